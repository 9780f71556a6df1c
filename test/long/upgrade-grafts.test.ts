/** Today's build beside version 2, for what that version added: Grafts, notes, trust sources and rule keys. */
import { symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { beforeAll, beforeEach, describe, expect, it } from "vitest";
import { installCrd } from "../../infra/sandbox/sandbox.js";
import { makeCa } from "../support/certificates.js";
import { DEPLOYMENT, edited, graftOf, labelled, useGraftCluster, v1 } from "../support/grafts.js";
import { configMap, deployment, secret } from "../support/objects.js";
import { start } from "../support/process.js";
import { buildRelease, hasReleases, VERSION_2 } from "../support/released.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";
import { available } from "../support/tools.js";
import { applyGently, contentOf, ownershipOf } from "../support/trial.js";
import { inMain, inPod, main } from "../support/workloads.js";

const BUILDS = { released: VERSION_2.folder, today: resolve(".") };

describe.runIf(available("The released commits", hasReleases()))("after an upgrade from version 2", () => {
  const cluster = useGraftCluster();
  const startOf = (build, args, env) =>
    start(process.execPath, [join(BUILDS[build], "dist/cli.js"), ...args], {
      env: { KUBECONFIG: cluster.kubeconfig, ...env },
    });
  async function printedBy(build, ...args) {
    const { code, stdout, stderr } = await startOf(build, [...args, "-o", "json"]).exited;
    expect(code, `${stdout}${stderr}`).toBe(0);
    return JSON.parse(stdout);
  }
  const sweepWith = (build, ...flags) => printedBy(build, "run", "--once", ...flags);

  /** The writes that a sweep sends, to Grafts too. */
  async function writesOf(build, ...flags) {
    cluster.proxy.reset();
    await sweepWith(build, ...flags);
    return cluster.proxy.writes.map(({ method, path }) => `${method} ${path}`);
  }

  let ns;
  beforeAll(() => buildRelease(VERSION_2), 600_000);
  beforeEach(async () => {
    // Today's build must work before the chart has upgraded the CRD.
    await installCrd(cluster.client, await printedBy("released", "crd"));
    await cluster.configure({ graft: {} });
    ns = await cluster.namespace();
  });

  /** A Graft that leaves each sort of entry in a note, with only the roles that version 2 printed for it. */
  async function installEverySort() {
    const manifest = deployment(ns, "web");
    manifest.spec.replicas = 5;
    manifest.spec.template.spec = {
      ...main({ tty: true, args: ["--theirs"] }),
      tolerations: [{ key: "theirs", operator: "Exists" }],
    };
    const web = await applyGently(cluster, manifest);
    await cluster.apply(secret(ns, "original", { token: "first" }));
    const image = "mirror/${object.spec.template.spec.containers[0].image}";
    const graft = graftOf(ns, {
      match: { kinds: [DEPLOYMENT] },
      sources: { original: { ...v1("Secret"), name: "original" } },
      set: { spec: { replicas: 0, ...inMain({ image, env: [{ name: "PROXY", value: "on" }] }).spec } },
      defaults: labelled({ tier: "bronze" }),
      add: inPod({
        tolerations: [{ key: "gpu1", operator: "Exists" }],
        containers: [{ name: "main", args: ["--v", "2"] }],
      }),
      remove: ["spec.template.spec.containers[*].tty"],
      create: [
        { template: { ...v1("Secret"), metadata: { name: "copy" }, data: "${sources.original.data}" } },
      ],
    });
    await cluster.applyAll((await printedBy("released", "rbac", "-f", scratchFile("g.json", graft))).items);
    const mayPatch = { group: "apps", resource: "deployments", namespace: ns, verb: "patch" };
    await expect.poll(() => cluster.allows(`system:serviceaccount:${ns}:graft`, mayPatch)).toBe(true);
    await cluster.apply(graft);
    const imageNow = async () => (await cluster.get(web)).spec.template.spec.containers[0].image;
    return { web, graft, copy: secret(ns, "copy"), imageNow };
  }

  async function expectReleased({ web, graft, copy }) {
    const now = await cluster.get(web);
    expect([contentOf(now), ownershipOf(now)]).toEqual([contentOf(web), ownershipOf(web)]);
    expect([await cluster.get(graft), await cluster.get(copy)]).toEqual([undefined, undefined]);
  }

  it("keeps what version 2 stored right, and releases it whole", async () => {
    const made = await installEverySort();
    await sweepWith("released");
    const stored = await cluster.get(made.web);
    expect(await made.imageNow()).toBe("mirror/example.com/main:1");

    await sweepWith("today");
    expect((await cluster.get(made.web)).spec, "no workload restarts").toEqual(stored.spec);
    expect((await writesOf("today")).filter((write) => /deployments|secrets/.test(write))).toEqual([]);

    await cluster.apply(secret(ns, "original", { token: "second" }));
    await sweepWith("today");
    expect((await cluster.get(made.copy)).data).toEqual({ token: btoa("second") });
    await cluster.delete(made.graft);
    await sweepWith("today");
    await expectReleased(made);
  });

  it("changes no value for version 2's notes and created objects, and writes nothing more under today's CRD", async () => {
    const { graft, web, copy } = await installEverySort();
    await sweepWith("released");
    const { status } = await cluster.get(graft);
    const stored = async () => [(await cluster.get(web)).spec, await cluster.get(copy)];
    const before = await stored();
    await sweepWith("today");
    await installCrd(cluster.client, await printedBy("today", "crd"));
    await sweepWith("today");
    expect([await writesOf("today"), await stored()]).toEqual([[], before]);
    expect(await cluster.get(graft)).toMatchObject({
      spec: graft.spec,
      // It is now at: both, and its message goes on to say that this cluster has no webhook.
      status: {
        ...status,
        conditions: [
          { ...status.conditions[0], message: expect.stringContaining(status.conditions[0].message) },
        ],
      },
    });
  });

  it("keeps version 2's hold on removals, and takes its approval", async () => {
    const map = await cluster.apply(configMap(ns, "map", {}));
    const spec = { match: { kinds: [v1("ConfigMap")] }, set: labelled({ a: "1" }), maxRemovals: 0 };
    const graft = await cluster.install(graftOf(ns, spec));
    await sweepWith("released");
    await cluster.apply(edited(graft, { set: labelled({ b: "1" }) }));
    for (const build of ["released", "today"]) {
      expect(await startOf(build, ["run", "--once"]).exited).toMatchObject({ code: 1 });
      expect([await cluster.reason(graft), await cluster.labels(map)]).toEqual(["RemovalsHeld", { a: "1" }]);
    }
    await startOf("released", ["approve", `graft/${graft.metadata.name}`, "-n", ns]).exited;
    await sweepWith("today");
    expect([await cluster.reason(graft), await cluster.labels(map)]).toEqual(["Settled", { b: "1" }]);
  });

  it("keeps the trust record with its overlap, and restarts no workload", async () => {
    const [first, second] = await Promise.all([makeCa("first"), makeCa("second")]);
    const web = await cluster.apply(deployment(ns, "web", { labels: { trust: ns } }));
    await cluster.configure({
      tlsConfig: {
        sources: [{ secret: { namespace: ns, name: "ca", key: "ca.crt" } }],
        overlap: "30d",
        formats: ["pkcs12", "jks"],
        namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": ns } },
        restart: [{ kind: "Deployment", selector: { matchLabels: { trust: ns } } }],
      },
    });
    for (const { pem } of [first, second]) {
      await cluster.apply(secret(ns, "ca", { "ca.crt": pem }));
      await sweepWith("released");
    }
    expect((await cluster.get(web)).spec.template).not.toEqual(web.spec.template);
    expect(await writesOf("today")).toEqual([]);
    const { data } = await cluster.get(configMap(ns, "nvcf-transport-trust-bundle"));
    expect(data["nvcf-ca-bundle.pem"].match(/BEGIN/g)).toHaveLength(2);
  });

  it("runs a function that uses version 2's rule keys, with the same reports", async () => {
    await cluster.apply(configMap(ns, "parent", { size: "1" }, { labels: { parent: "true" } }));
    const flagsFor = (build) => {
      const folder = scratchFolder();
      scratchFile("node_modules/.keep", "", folder);
      symlinkSync(join(BUILDS[build], "node_modules/zod"), join(folder, "node_modules/zod"));
      return ["--functions", scratchFile("keys.mjs", functionIn(ns), folder)];
    };
    await cluster.configure({ keys: { onRelease: "restore" } });
    const previews = [];
    for (const build of Object.keys(BUILDS)) {
      const { stdout } = await startOf(build, ["diff", "-o", "json", ...flagsFor(build)]).exited;
      previews.push(JSON.parse(stdout));
    }
    expect(previews[1]).toMatchObject(previews[0]);
    expect(previews[0][0].results).toMatchObject([{ outcome: "created" }]);

    await sweepWith("released", ...flagsFor("released"));
    expect(await writesOf("today", ...flagsFor("today"))).toEqual([]);
    await cluster.delete(configMap(ns, "parent"));
    await sweepWith("today", ...flagsFor("today"));
    expect(await cluster.list({ ...v1("ServiceAccount"), namespace: ns })).toEqual([]);
  });
});

/** Makes a ServiceAccount for each labelled ConfigMap of the namespace. */
const functionIn = (namespace) => `
import * as z from "zod";
const target = { apiVersion: "v1", kind: "ServiceAccount", namespace: "${namespace}" };
const parents = {
  apiVersion: "v1", kind: "ConfigMap", namespace: "${namespace}",
  selector: { matchLabels: { parent: "true" } },
  implies: ({ metadata }) => metadata,
};
export default {
  name: "keys",
  settings: z.object({}),
  doubts: () => [],
  faults: () => [],
  rules: () => [{
    target,
    sources: [parents],
    covers: [["metadata", "labels"], ["imagePullSecrets"]],
    createsWithin: [target],
    rereads: [["imagePullSecrets"]],
    deleteCreated: true, guarded: true, secretive: true,
    concerns: ({ metadata }) => metadata.name === "parent",
    due: () => undefined,
    async want(account, read) {
      const [parent] = await read.all(parents);
      if (!parent) return { fields: {}, unmatched: true, orphaned: true, spared: false };
      const { imagePullSecrets = [] } = await read.withoutOurs(account);
      const name = await read.inTurn(() => "after-" + imagePullSecrets.length);
      return {
        add: { imagePullSecrets: [{ name }] },
        defaults: { metadata: { labels: parent.data } },
        creation: { for: "parent" },
      };
    },
  }],
};
`;
