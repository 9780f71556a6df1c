/** Today's build opens what version 3 added to the stored formats. test/node/chart.test.ts covers its chart. */

import { readFileSync } from "node:fs";
import { beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { graftCrd } from "../../functions/graft/crd.js";
import { REFLECTOR } from "../../functions/reflect/annotations.js";
import { installCrd } from "../../infra/sandbox/sandbox.js";
import { sameValue } from "../../shared/support/json.js";
import { deploymentWith, MIRROR, onWorkloads, podSpecOf, tolerating } from "../support/admitting.js";
import { makeCa } from "../support/certificates.js";
import { graftOf, useGraftCluster } from "../support/grafts.js";
import { configMap, RELOADING, secret } from "../support/objects.js";
import { fleetIn } from "../support/paced.js";
import { start } from "../support/process.js";
import { settingValue, standInForController } from "../support/readiness.js";
import { buildRelease, hasReleases, VERSION_3 } from "../support/released.js";
import { available } from "../support/tools.js";
import { applyGently, contentOf } from "../support/trial.js";
import { main } from "../support/workloads.js";

describe.runIf(available("The released commits", hasReleases()))("after an upgrade from version 3", () => {
  const cluster = useGraftCluster();
  const startReleased = (...args) =>
    start(process.execPath, [VERSION_3.cli, ...args], { env: { KUBECONFIG: cluster.kubeconfig } });

  async function released(...args) {
    const { code, stdout, stderr } = await startReleased(...args).exited;
    expect(code, stdout + stderr).toBe(0);
    return stdout;
  }

  async function sweepToday() {
    const { code, stdout, stderr } = await cluster.cli(["run", "--once"]);
    expect(code, stdout + stderr).toBe(0);
  }

  const upgradeCrd = () => installCrd(cluster.client, graftCrd());

  beforeAll(() => buildRelease(VERSION_3), 600_000);
  beforeEach(async () => {
    await installCrd(cluster.client, JSON.parse(await released("crd", "-o", "json")));
    await cluster.configure({ graft: { admission: {} } });
  });

  /** Has the API server call version 3's webhook while `work` runs. */
  async function throughReleasedWebhook(namespace, work) {
    const { caFile, keyFile } = cluster.plane;
    const flags = ["--port=0", `--tls-cert=${caFile}`, `--tls-key=${keyFile}`];
    const [, url] = await startReleased("serve", "graft-admit", ...flags).prints(/"url":"([^"]+)"/);
    const registered = await cluster.apply({
      apiVersion: "admissionregistration.k8s.io/v1",
      kind: "MutatingWebhookConfiguration",
      metadata: { name: "released" },
      webhooks: [
        {
          name: "released.kubegraft.dev",
          admissionReviewVersions: ["v1"],
          sideEffects: "None",
          failurePolicy: "Ignore",
          clientConfig: { url, caBundle: readFileSync(caFile, "base64") },
          namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
          rules: [{ operations: ["CREATE"], apiGroups: ["apps"], apiVersions: ["v1"], resources: ["*"] }],
        },
      ],
    });
    const probe = () => cluster.create(deploymentWith(namespace, "probe"), { dryRun: "All" });
    await expect.poll(async () => (await probe()).metadata.annotations).toBeDefined();
    return work().finally(() => cluster.delete(registered));
  }

  it("keeps what its webhook wrote, and releases it whole", async () => {
    const ns = await cluster.namespace();
    const graft = await cluster.install(onWorkloads(ns, { ...MIRROR, ...tolerating("spot") }));
    await released("run", "--once");
    const web = await throughReleasedWebhook(ns, () => applyGently(cluster, deploymentWith(ns, "web")));
    expect(podSpecOf(web).containers[0].image).toBe("mirror.test/library/web:1");

    await upgradeCrd();
    await sweepToday();
    expect((await cluster.get(web)).spec).toEqual(web.spec);
    await cluster.delete(graft);
    await cluster.sweepGraft(graft, { unpaced: true });
    const twin = await applyGently(cluster, deploymentWith(await cluster.namespace(), "web"));
    expect(contentOf(await cluster.get(web))).toEqual(contentOf(twin));
  });

  it("restarts nothing for a Graft that names neither at nor rollout", async () => {
    const fleet = await fleetIn(cluster, 2);
    const pod = { ...settingValue("one"), ...MIRROR, ...tolerating("spot") };
    await cluster.install(graftOf(fleet.ns, { match: { workloads: "all" }, pod }));
    await released("run", "--once");
    const specs = () => Promise.all(fleet.manifests.map(async (each) => (await cluster.get(each)).spec));
    const before = await specs();
    expect(await fleet.having("one")).toHaveLength(2);

    await upgradeCrd();
    await sweepToday();
    expect(await specs()).toEqual(before);
  });

  it("goes on with a rollout in mid-flight, and undoes it to the spec that version 3 finished", async () => {
    const fleet = await fleetIn(cluster, 4);
    await cluster.install(fleet.graft("one"));
    await released("run", "--once");
    const graft = await cluster.apply(fleet.graft("two", { maxInFlight: 1, soak: "3s" }));
    const running = startReleased("run");
    await expect.poll(() => fleet.having("two")).toHaveLength(1);
    await running.kill("SIGTERM");
    expect((await cluster.get(graft)).status.rollout).toMatchObject({ inFlight: 1, waiting: 3 });

    await upgradeCrd();
    fleet.unproven.most = 0;
    await cluster.run();
    await expect.poll(() => fleet.having("two")).toHaveLength(2);
    expect(fleet.unproven.most).toBe(1);
    expect(await cluster.cli(["rollout", "undo", "graft/paced", "-n", fleet.ns])).toMatchObject({ code: 0 });
    await expect.poll(() => fleet.having("one")).toHaveLength(4);
  });

  it("reads reload's hashes: it restarts only for data that changed during the upgrade", async () => {
    const ns = await cluster.namespace();
    await cluster.configure({ reload: { namespaces: { names: [ns] }, rollout: { soak: "0" } } });
    onTestFinished(standInForController(cluster.client, ns));
    const workloads = [];
    for (const name of ["same", "changed"]) {
      await cluster.applyAll([secret(ns, name, { pin: "1" }), configMap(ns, name, { a: "1" })]);
      const pod = main({ envFrom: [{ secretRef: { name } }, { configMapRef: { name } }] });
      workloads.push(await cluster.apply(deploymentWith(ns, name, pod, { annotations: RELOADING })));
    }
    await released("run", "--once");
    await cluster.apply(secret(ns, "changed", { pin: "2" }));
    const isRestarted = async (each) => !sameValue((await cluster.get(each)).spec, each.spec);

    await sweepToday();
    expect(await Promise.all(workloads.map(isRestarted))).toEqual([false, true]);
    await cluster.apply(secret(ns, "same", { pin: "2" }));
    await sweepToday();
    expect(await isRestarted(workloads[0])).toBe(true);
  });

  it("sends no write to its copies or its named bundles, and goes on updating them", async () => {
    const home = await cluster.namespace();
    const away = await cluster.namespace({ labels: { trust: home } });
    const annotations = {
      [`${REFLECTOR}reflection-allowed`]: "true",
      [`${REFLECTOR}reflection-auto-enabled`]: "true",
      [`${REFLECTOR}reflection-auto-namespaces`]: away,
    };
    const setSources = async (pem) =>
      cluster.applyAll([secret(home, "ca", { "ca.crt": pem }), secret(home, "db", { pem }, { annotations })]);
    const corp = {
      sources: [{ secret: { namespace: home, name: "ca", key: "ca.crt" } }],
      namespaceSelector: { matchLabels: { trust: home } },
      secretName: "corp",
    };
    await cluster.configure({ reflect: { from: { names: [home] } }, tlsConfig: { bundles: { corp } } });
    const copies = () =>
      Promise.all([secret(away, "db"), configMap(away, "corp"), secret(away, "corp")].map(cluster.get));
    await setSources((await makeCa("first")).pem);
    await released("run", "--once");
    const before = await copies();

    await sweepToday();
    expect(await copies()).toEqual(before);
    const { pem } = await makeCa("second");
    await setSources(pem);
    await sweepToday();
    const [db, map, stored] = await copies();
    expect([atob(db.data.pem), map.data["corp.pem"].trim(), atob(stored.data["corp.pem"]).trim()]).toEqual([
      pem,
      pem.trim(),
      pem.trim(),
    ]);
  });
});
