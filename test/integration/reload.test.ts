import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished } from "vitest";
import { hashOfSource, seenOn } from "../../functions/reload/seen.js";
import { digestOfData } from "../../functions/reload/stamps.js";
import { needsAttention } from "../../shared/engine/report/report.js";
import { sameValue } from "../../shared/support/json.js";
import { deploymentWith, podSpecOf } from "../support/admitting.js";
import { useCluster } from "../support/cluster.js";
import { labelled } from "../support/grafts.js";
import { configMap, deployment, RELOADING, secret } from "../support/objects.js";
import { watchUnproven } from "../support/readiness.js";
import { applyGently } from "../support/trial.js";
import { main } from "../support/workloads.js";

const cluster = useCluster();

const UNPACED = { unpaced: true };

/** A Deployment that uses a ConfigMap and a Secret, and that `reload` has seen once. */
async function adopted({ settings = {}, annotations = RELOADING } = {}) {
  const ns = await cluster.namespace();
  await cluster.configure({ reload: { namespaces: { names: [ns] }, ...settings } });
  const set = (value, name = "knobs") => cluster.apply(configMap(ns, name, { a: value }));
  await Promise.all([set("1"), cluster.apply(secret(ns, "token", { password: "hunter2-hunter2" }))]);
  const manifest = deploymentWith(
    ns,
    "web",
    main({ envFrom: [{ configMapRef: { name: "knobs" } }, { secretRef: { name: "token" } }] }),
    { annotations },
  );
  const first = await cluster.apply(manifest, "helm");
  const look = () => cluster.reconcile("reload", manifest, UNPACED);
  const template = async () => (await cluster.get(manifest)).spec.template;
  /** Whether a look after the change restarts it. */
  async function restarts(change) {
    await change();
    const before = await template();
    expect((await look()).outcome).toMatch(/patched|unchanged|skipped/);
    return !sameValue(before, await template());
  }
  expect(await restarts(() => {})).toBe(false);
  return { ns, manifest, first, set, look, template, restarts };
}

it("restarts once for changed data, names the source, and shows nothing of a Secret", async () => {
  const { ns, manifest, set, look, restarts } = await adopted();
  const changing = set("2").then(look);
  await sleep(500);
  await cluster.apply(secret(ns, "token", { password: "another-password" }));
  expect(await changing).toMatchObject({ outcome: "patched", restarts: true });
  expect(await restarts(() => {})).toBe(false);
  const events = (await cluster.events("Reloaded")).filter(({ metadata }) => metadata.namespace === ns);
  expect(events).toMatchObject([
    { type: "Normal", message: expect.stringContaining(`ConfigMap ${ns}/knobs, Secret ${ns}/token`) },
  ]);
  expect(JSON.stringify([await changing, await cluster.get(manifest), events])).not.toMatch(
    /password|cGFzc3dvcm/,
  );
});

it("restarts nothing for metadata, a deletion, a return, a new annotation or a release", async () => {
  const { ns, manifest, set, restarts, template } = await adopted();
  const knobs = configMap(ns, "knobs");
  expect(await restarts(() => cluster.patch(knobs, labelled({ a: "b" })))).toBe(false);
  expect(await restarts(() => cluster.delete(knobs))).toBe(false);
  expect(await restarts(() => set("1"))).toBe(false);
  await set("1", "extra");
  expect(
    await restarts(() =>
      cluster.patch(manifest, {
        metadata: { annotations: { "configmap.reloader.stakater.com/reload": "ex.ra" } },
      }),
    ),
  ).toBe(false);
  expect(await restarts(() => set("2", "extra"))).toBe(true);
  expect(await restarts(() => cluster.configure({ reload: { mode: "release" } }))).toBe(false);
  expect(await cluster.annotations(manifest)).not.toHaveProperty(["kubegraft.dev/reload-seen"]);
  expect((await template()).metadata.annotations).toHaveProperty(["kubegraft.dev/reloaded"]);
});

it("restarts nothing that its owner rolled after the change, and restarts what was rolled before it", async () => {
  const { manifest, set, restarts } = await adopted();
  const roll = (image) => {
    podSpecOf(manifest).containers[0].image = image;
    return cluster.apply(manifest, "helm");
  };
  expect(await restarts(() => set("2").then(() => roll("web:2")))).toBe(false);
  expect(
    await restarts(() =>
      roll("web:3")
        .then(() => sleep(1100))
        .then(() => set("3")),
    ),
  ).toBe(true);
});

it.each(["annotation", "stakater"])(
  "with the stamp %s, answers no rollback, replace or new container with a restart",
  async (stamp) => {
    const { manifest, set, restarts } = await adopted({ settings: { stamp } });
    const old = await cluster.get(manifest);
    expect(await restarts(() => set("2"))).toBe(true);
    expect(await restarts(() => applyGently(cluster, manifest, "helm"))).toBe(false);
    const undo = async () => {
      const now = await cluster.get(manifest);
      await cluster.replace(
        { ...now, metadata: { ...now.metadata, annotations: old.metadata.annotations }, spec: old.spec },
        "kubectl",
      );
    };
    expect(await restarts(undo)).toBe(false);
    expect(await restarts(() => set("3"))).toBe(true);
    podSpecOf(manifest).containers[0].name = "renamed";
    expect(await restarts(() => cluster.apply(manifest, "helm"))).toBe(false);
    expect(await restarts(() => cluster.replace(manifest))).toBe(false);
  },
);

it.each(["annotation", "stakater"])(
  "beside a Reloader that still runs, adds no restart with the stamp %s",
  async (stamp) => {
    const { manifest, set, restarts } = await adopted({ settings: { stamp } });
    const asReloader = async () => {
      const [source, now] = [await set("2"), await cluster.get(manifest)];
      podSpecOf(now).containers[0].env = [{ name: "STAKATER_KNOBS_CONFIGMAP", value: digestOfData(source) }];
      await cluster.replace(now, "Reloader");
    };
    expect(await restarts(asReloader)).toBe(false);
  },
);

it("under run, waits out a pause period and then restarts once, and never pauses the Deployment", async () => {
  const annotations = { ...RELOADING, "deployment.reloader.stakater.com/pause-period": "4s" };
  const { ns, manifest, first, set, template } = await adopted({ annotations });
  const seen = watchUnproven(cluster.client, ns);
  onTestFinished(seen.stop);
  const running = await cluster.run();
  await set("2");
  await expect.poll(() => cluster.annotations(manifest).then(JSON.stringify)).toContain("since");
  await set("3");
  expect(await template()).toEqual(first.spec.template);
  await expect.poll(template).not.toEqual(first.spec.template);
  expect(await cluster.annotations(manifest).then(JSON.stringify)).not.toContain("since");
  expect((await cluster.get(manifest)).spec.paused).toBeUndefined();
  await running.kill("SIGTERM");
  expect(await cluster.reconcile("reload", manifest, UNPACED)).toMatchObject({ outcome: "unchanged" });
  await expect.poll(() => seen.changes).toHaveLength(1);
});

it("refuses a costly pattern on that workload alone, and needs no Argo CRD", async () => {
  const { ns } = await adopted();
  await cluster.apply(
    deployment(ns, "costly", { annotations: { "secret.reloader.stakater.com/reload": "(.{99}){99}" } }),
  );
  const { results } = await cluster.engine.sweep("reload", UNPACED);
  expect(results.filter(needsAttention)).toMatchObject([
    { target: { name: "costly" }, reason: expect.stringContaining("too costly") },
  ]);
});

it("records a hash of a Secret that confirms no guess, and restarts nothing when the key is lost", async () => {
  const { ns, manifest, first, restarts } = await adopted();
  const token = await cluster.get(secret(ns, "token"));
  const recorded = async () =>
    seenOn(await cluster.get(manifest), "kubegraft-reload").sources["Secret/token"];
  const before = await recorded();
  expect(before).not.toBe(hashOfSource(token, first, undefined));
  expect(await restarts(() => cluster.delete(secret("kubegraft-system", "kubegraft-hash-key")))).toBe(false);
  expect(await recorded()).not.toBe(before);
  expect(await restarts(() => cluster.apply(secret(ns, "token", { password: "another" })))).toBe(true);
});

it("restarts once after a replace of the changed ConfigMap and then of the Deployment", async () => {
  const { ns, manifest, restarts } = await adopted();
  // The times in managedFields have whole seconds.
  await sleep(1100);
  const replaceBoth = () =>
    cluster.replace(configMap(ns, "knobs", { a: "2" })).then(() => cluster.replace(manifest));
  expect([await restarts(replaceBoth), await restarts(() => {})]).toEqual([true, false]);
});

it.each([
  ["adds match", { "reloader.stakater.com/search": "true" }, {}, { "reloader.stakater.com/match": "true" }],
  ["drops ignore", RELOADING, { "reloader.stakater.com/ignore": "true" }, {}],
])("restarts when one write changes the data and %s", async (_, annotations, before, after) => {
  const { ns, restarts } = await adopted({ annotations });
  const set = (a, given) => () => cluster.apply(configMap(ns, "knobs", { a }, { annotations: given }));
  expect([await restarts(set("2", before)), await restarts(set("3", after))]).toEqual([false, true]);
});

it("with the stamp stakater, restarts for a ConfigMap that is reverted after a deploy", async () => {
  const { manifest, set, restarts } = await adopted({ settings: { stamp: "stakater" } });
  expect(await restarts(() => set("2"))).toBe(true);
  podSpecOf(manifest).containers[0].image = "web:2";
  expect(await restarts(() => set("3").then(() => cluster.apply(manifest, "helm")))).toBe(false);
  expect(await restarts(() => set("2"))).toBe(true);
});

it("restarts for a change that came between a deploy and a change of scale, all while it was down", async () => {
  const { manifest, set, restarts } = await adopted();
  const deploy = (replicas) =>
    cluster.apply(
      {
        ...manifest,
        spec: {
          ...manifest.spec,
          replicas,
          template: {
            ...manifest.spec.template,
            metadata: { ...manifest.spec.template.metadata, annotations: { build: "2" } },
          },
        },
      },
      "helm",
    );
  async function whileDown() {
    const rolledOut = {
      type: "Progressing",
      status: "True",
      lastUpdateTime: (await deploy(1)).metadata.managedFields.find(({ manager }) => manager === "helm").time,
    };
    await sleep(1100);
    await set("2");
    const { generation } = (await deploy(2)).metadata;
    await cluster.patch(
      manifest,
      { status: { observedGeneration: generation, conditions: [rolledOut] } },
      "controller",
      "/status",
    );
  }
  expect(await restarts(whileDown)).toBe(true);
});
