/** The chart's own pod under the kubelet, beside Helm releases of other teams. */

import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { REFLECTOR } from "../../functions/reflect/annotations.js";
import { DEPLOYMENT, edited, graftOf, labelled, v1 } from "../support/grafts.js";
import { configMap, namespace, RELOADING, secret } from "../support/objects.js";
import { hasReleases, VERSION_3 } from "../support/released.js";
import { scratchFile } from "../support/scratch.js";
import { available } from "../support/tools.js";
import { contentOf } from "../support/trial.js";
import { inMain, inPod as inTemplate } from "../support/workloads.js";
import {
  app,
  applyGrafts,
  chartOf,
  cluster,
  hasVariable,
  helm,
  inPod,
  installChart,
  kubectl,
  kubegraft,
  logsOfKubegraft,
  podsIn,
  runningPods,
  STATE,
  SYSTEM,
  uninstallChart,
} from "./fixture/cluster.js";

const TOLERATION = { key: "ours", operator: "Exists" };
const proxyGraft = (ns) =>
  graftOf(ns, {
    match: { kinds: [DEPLOYMENT] },
    set: inMain({ env: [{ name: "PROXY", value: "on" }] }),
    add: inTemplate({ tolerations: [TOLERATION] }),
    rollout: { soak: "1s" },
  });
const isReady = ({ metadata }) =>
  kubectl(
    "wait",
    "--for=condition=Ready",
    "-n",
    metadata.namespace,
    `graft/${metadata.name}`,
    "--timeout=90s",
  );
const ownPod = async () =>
  (await podsIn(SYSTEM, "app.kubernetes.io/component=bridge")).find(
    ({ metadata }) => !metadata.deletionTimestamp,
  );
const admitted = async (ns) => (await cluster.create(app(ns, "probe"), { dryRun: "All" })).spec.template.spec;

describe("an install", () => {
  beforeAll(() => installChart({ settings: { graft: {} } }));
  afterAll(uninstallChart);

  it("has a webhook that changes a deploy, and that refuses a call from another pod", async () => {
    const ns = await cluster.namespace();
    const graft = proxyGraft(ns);
    await applyGrafts(scratchFile("graft.json", graft));
    await isReady(graft);
    expect((await cluster.get(graft)).status.conditions[0].message).not.toContain("not admitting");
    await expect.poll(() => admitted(ns)).toMatchObject({ tolerations: [TOLERATION] });

    const service = await cluster.get({
      ...v1("Service"),
      metadata: { namespace: SYSTEM, name: "kubegraft-graft-admit" },
    });
    const call = `process.env.NODE_TLS_REJECT_UNAUTHORIZED = "0"; fetch("https://${service.spec.clusterIP}/", { method: "POST", body: "{}" }).then(({ status }) => console.log(status))`;
    expect(await inPod(await ownPod(), "node", "-e", call)).toBe("403\n");
    await kubectl("delete", "graft", "--all", "-n", ns);
  });

  it("runs as user and group 1000", async () => {
    const pod = await ownPod();
    expect([await inPod(pod, "id", "-u"), await inPod(pod, "id", "-g")]).toEqual(["1000\n", "1000\n"]);
  });

  it("keeps a Graft's fields on a Helm release through an upgrade and a rollback, and takes them back", async () => {
    const ns = await cluster.namespace();
    const chart = chartOf(
      app(ns, "web", {
        container: { env: [{ name: "RELEASE", value: "{{ .Values.release }}" }] },
        pod: { tolerations: [{ key: "release-{{ .Values.release }}", operator: "Exists" }] },
      }),
    );
    const deploy = (release) =>
      helm("upgrade", "--install", "web", chart, "-n", ns, `--set=release=${release}`);
    async function expectRunning(release, withOurs) {
      const isRight = (pod) => {
        const keys = pod.spec.tolerations.map(({ key }) => key);
        const ours = [keys.includes("ours"), Boolean(hasVariable("PROXY")(pod))];
        return keys.includes(`release-${release}`) && ours.every((each) => each === withOurs);
      };
      const [pod] = await runningPods(ns, "web", 1, isRight);
      expect(await inPod(pod, "sh", "-c", 'echo "$RELEASE $PROXY"')).toBe(
        `${release} ${withOurs ? "on" : ""}\n`,
      );
    }
    await deploy("a");
    const asDeployed = await cluster.get(app(ns, "web"));
    const graft = proxyGraft(ns);
    await applyGrafts(scratchFile("graft.json", graft));
    await expectRunning("a", true);

    await deploy("b");
    await expectRunning("b", true);
    await helm("rollback", "web", "-n", ns);
    await expectRunning("a", true);

    await kubectl("delete", "graft", graft.metadata.name, "-n", ns);
    await expectRunning("a", false);
    const released = await cluster.get(asDeployed);
    expect(released.spec).toEqual(asDeployed.spec);
    expect(JSON.stringify(released)).not.toContain("kubegraft");
    await cluster.delete(namespace(ns));
  });

  it("takes back the copies of a Graft that a chart holds beside its roles, when that chart is uninstalled", async () => {
    const [home, away] = [await cluster.namespace(), await cluster.namespace()];
    await cluster.apply(secret(home, "original", { token: "a" }));
    const graft = graftOf(home, {
      match: { kinds: [v1("Namespace")], names: [away] },
      sources: { original: { ...v1("Secret"), namespace: home, name: "original" } },
      create: [
        { template: { ...v1("Secret"), metadata: { name: "copy" }, data: "${sources.original.data}" } },
      ],
    });
    const roles = await kubegraft("rbac", "-f", scratchFile("graft.json", graft));
    await helm("install", "copies", chartOf(graft, roles), "-n", home);
    await isReady(graft);
    expect((await cluster.get(secret(away, "copy"))).data).toEqual({ token: btoa("a") });

    await helm("uninstall", "copies", "-n", home);
    await expect.poll(() => cluster.get(graft)).toBeUndefined();
    expect(await cluster.get(secret(away, "copy"))).toBeUndefined();
  });

  it("logs no error when an upgrade adds a section, whose roles come after its settings", async () => {
    const names = await Promise.all(
      Array.from({ length: 30 }, () => cluster.namespace({ labels: { late: "yes" } })),
    );
    const before = await logsOfKubegraft();
    const rules = [{ selector: { matchLabels: { late: "yes" } }, labels: { cost: "1" } }];
    await installChart({ settings: { graft: {}, namespaceMetadata: { rules } } });
    for (const name of names)
      await expect.poll(() => cluster.labels(namespace(name))).toMatchObject({ cost: "1" });
    const since = (await logsOfKubegraft()).slice(before.length);
    expect(since.filter(({ severity }) => severity === "ERROR")).toEqual([]);
  });

  it("fails an upgrade to invalid settings, says why, and changes nothing", async () => {
    const settings = () => cluster.get(configMap(SYSTEM, "kubegraft"));
    const before = await settings();
    await expect(installChart({ settings: { graft: {}, namespaceMetadata: { rule: [] } } })).rejects.toThrow(
      /namespaceMetadata\.rule is an unknown key/,
    );
    expect(await settings()).toEqual(before);
    await kubectl("delete", "job", "kubegraft-set-up", "-n", SYSTEM);
  });
});

describe.runIf(available("The released commits", hasReleases()))("an install of version 3", () => {
  let ns, away, settings, web, graft;
  const uids = async () =>
    (await runningPods(ns, "web", 2, hasVariable("PROXY"))).map(({ metadata }) => metadata.uid);

  beforeAll(async () => {
    [ns, away] = [await cluster.namespace(), await cluster.namespace()];
    // An uninstall of today's chart leaves this Secret, and version 3 never had it.
    await cluster.delete(secret(SYSTEM, "kubegraft-graft-admit-credentials")).catch(() => {});
    const earlier = {
      graft: { admission: {} },
      namespaceMetadata: { rules: [{ name: ns, labels: { cost: "1" } }] },
      reload: {},
      reflect: {},
    };
    // The changelog's step.
    settings = { ...earlier, reflect: { from: { names: [ns] } } };
    await installChart(
      { settings: earlier },
      { chart: join(VERSION_3.folder, "infra/helm"), tag: "version-3" },
    );
    const annotations = Object.fromEntries(
      Object.entries({ allowed: "true", "auto-enabled": "true", "auto-namespaces": away }).map(
        ([key, value]) => [`${REFLECTOR}reflection-${key}`, value],
      ),
    );
    await cluster.apply(secret(ns, "db", { pin: "1" }, { annotations }));
    const manifest = app(ns, "web", { replicas: 2, container: { envFrom: [{ secretRef: { name: "db" } }] } });
    web = await cluster.apply({
      ...manifest,
      metadata: { ...manifest.metadata, annotations: RELOADING },
    });
    graft = edited(proxyGraft(ns), { rollout: undefined });
    graft.spec.defaults = labelled({ tier: "bronze" });
    await applyGrafts(scratchFile("graft.json", graft, STATE));
    await isReady(graft);
  });
  afterAll(uninstallChart);

  it("is upgraded with no workload restarted, nothing deleted and its certificate kept", async () => {
    const before = await uids();
    const { spec } = await cluster.get(web);
    const copy = await cluster.get(secret(away, "db"));
    const certificateIn = async (name) =>
      (await cluster.get(secret(SYSTEM, `kubegraft-graft-admit-${name}`))).data["tls.crt"];
    const certificate = await certificateIn("generated");

    await installChart({ settings });
    expect(await certificateIn("credentials")).toBe(certificate);
    await expect.poll(() => admitted(ns)).toMatchObject({ tolerations: [TOLERATION] });
    await expect
      .poll(async () => (await podsIn(SYSTEM)).map(({ spec }) => spec.containers[0].image))
      .toEqual(Array(3).fill("localhost/kubegraft:today"));
    // Once today's pod has served this one, it has swept the first too.
    const late = await cluster.apply(app(ns, "late", { replicas: 0 }));
    await expect.poll(() => cluster.labels(late)).toEqual({ tier: "bronze" });
    await kubegraft("status", "--wait");
    expect([await uids(), (await cluster.get(web)).spec, await cluster.get(copy)]).toEqual([
      before,
      spec,
      copy,
    ]);
  });

  it("is released and uninstalled as the docs say", async () => {
    const releasing = Object.entries(settings).map(([key, section]) => [
      key,
      { ...section, mode: "release" },
    ]);
    await installChart({ settings: Object.fromEntries(releasing) });
    await expect
      .poll(() =>
        kubegraft("diff").then(
          () => 0,
          ({ code }) => code,
        ),
      )
      .toBe(0);
    await expect.poll(async () => (await cluster.get(graft)).metadata.finalizers).toBeUndefined();
    await uninstallChart();
    await kubectl("delete", "crd", "grafts.kubegraft.dev");

    await runningPods(ns, "web", 2, (pod) => !hasVariable("PROXY")(pod));
    const { "deployment.kubernetes.io/revision": _, ...left } = await cluster.annotations(web);
    expect([contentOf(await cluster.get(web)).spec, left]).toEqual([web.spec, RELOADING]);
    expect([await cluster.labels(web), await cluster.labels(namespace(ns))]).toEqual([{}, {}]);
    await cluster.delete(namespace(ns));
  });
});
