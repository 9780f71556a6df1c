import { describe, expect, it } from "vitest";
import { FUNCTIONS } from "../../functions/index.js";
import { makeCa } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import {
  deployment,
  FLAG,
  flagged,
  miniService,
  namespace,
  nvcaSpec,
  podCliqueSet,
  podGang,
  unique,
} from "../support/objects.js";
import { FULL_SETTINGS, inMode } from "../support/scenario.js";
import { caSecret, copyIn, trustSource } from "../support/trust.js";

const cluster = useCluster();
const PAUSED = { annotations: { "kubegraft.dev/paused": "true" } };
const rule = (name, more, section) => ({ namespaceMetadata: { ...section, rules: [{ name, ...more }] } });
const reconcile = (ns) => cluster.reconcile("namespace-metadata", ns);
const sent = () => cluster.proxy.requests.filter(({ method }) => method !== "GET");

it("observes: the same report as a real run, and no request that writes", async () => {
  const ns = await cluster.apply(namespace(unique("ns"), { labels: { a: "theirs", old: "x" } }));
  const wanted = { labels: { a: "ours" }, removeLabels: ["old"] };
  await cluster.configure(rule(ns.metadata.name, wanted, { mode: "observe" }));
  const observed = await cluster.engine.sweep("namespace-metadata");
  expect([observed.dryRun, sent()]).toEqual([true, []]);
  await cluster.configure(rule(ns.metadata.name, wanted));
  const byPath = ({ results }) => results.map((result) => ({ ...result, changes: new Set(result.changes) }));
  expect(byPath(await cluster.engine.sweep("namespace-metadata"))).toEqual(byPath(observed));
});

describe("yield", () => {
  const yielding = (name, more) => cluster.configure(rule(name, more, { onConflict: "yield" }));

  it("leaves contested fields, applies the rest, and names field and owner", async () => {
    const ns = await cluster.apply(namespace(unique("ns"), { labels: { a: "theirs", old: "x" } }), "argocd");
    await yielding(ns.metadata.name, { labels: { a: "ours", b: "ours" }, removeLabels: ["old"] });
    const warnings = ["a", "old"].map(
      (key) => `metadata.labels.${key} is left to argocd, which wants another value`,
    );
    expect(await reconcile(ns)).toMatchObject({ outcome: "patched", warnings });
    expect(await reconcile(ns)).toMatchObject({ outcome: "unchanged", warnings });
    expect(await cluster.labels(ns)).toEqual({ a: "theirs", b: "ours", old: "x" });
    await cluster.apply(namespace(ns.metadata.name), "argocd");
    await reconcile(ns);
    expect(await cluster.labels(ns)).toEqual({ a: "ours", b: "ours" });
  });

  it("yields to an owner that arrives between read and write, and does not repeat the refused apply", async () => {
    const ns = await cluster.apply(namespace(unique("ns"), { labels: { x: "1" } }));
    await yielding(ns.metadata.name, { labels: { a: "ours", b: "ours" } });
    cluster.proxy.beforeWrite(() => cluster.patch(ns, { metadata: { labels: { a: "theirs" } } }));
    await reconcile(ns);
    expect(
      cluster.proxy.writes.map(({ status, body }) => [status, Object.keys(body.metadata.labels)]),
    ).toEqual([
      [409, ["a", "b"]],
      [200, ["b"]],
    ]);
    expect(await cluster.labels(ns)).toEqual({ x: "1", a: "theirs", b: "ours" });
  });
});

describe("pause", () => {
  it("stops writes to the target that bears it", async () => {
    const ns = await cluster.apply(namespace(unique("ns"), PAUSED));
    await cluster.configure(rule(ns.metadata.name, { labels: { a: "1" } }));
    expect(await reconcile(ns)).toMatchObject({
      outcome: "skipped",
      reason: expect.stringContaining("paused"),
    });
    expect(sent()).toEqual([]);
  });

  it("stops all writes from the settings ConfigMap, even in the middle of a sweep", async () => {
    await cluster.applyAll(
      Array.from({ length: 520 }, (_, index) => namespace(`a-${index}`, { labels: { swept: "yes" } })),
    );
    const settings = {
      namespaceMetadata: { rules: [{ selector: { matchLabels: { swept: "yes" } }, labels: { a: "1" } }] },
    };
    await cluster.configure(settings);
    cluster.proxy.beforeWrite(() => cluster.configure(settings, PAUSED));
    await cluster.engine.sweep("namespace-metadata");
    await cluster.engine.sweep("namespace-metadata");
    expect(sent()).toHaveLength(500);
  });
});

it("releases each object to how others had it, but for a restart's stamp", async () => {
  const name = await cluster.namespace({
    labels: { team: "ml", old: "retired", cost: "overwritten" },
    annotations: { theirs: "x" },
  });
  const bare = await cluster.namespace({ labels: { team: "ml" } });
  const set = await cluster.apply(podCliqueSet(name, "set", { annotations: { queue: "a", same: "x" } }));
  await cluster.applyAll([flagged(name, true), caSecret((await makeCa("ca")).pem), trustSource()]);
  const objects = await cluster.applyAll([
    podGang(set, "gang", { annotations: { own: "x", same: "x" } }),
    miniService("released", nvcaSpec(name)),
    { ...copyIn(name), data: { theirs: "x" } },
    deployment("default", "agent"),
    deployment(name, "web", { labels: { own: "x" } }),
  ]);
  const content = async (object) => {
    const {
      metadata: { resourceVersion: _version, generation: _generation, managedFields, ...metadata },
      ...rest
    } = await cluster.get(object);
    return { ...rest, metadata, managers: managedFields.map(({ manager }) => manager).sort() };
  };
  const state = () => Promise.all([namespace(name), ...objects].map(content));
  async function sweepIn(mode) {
    const sections = Object.entries(inMode(mode)).map(([key, section]) => [
      key,
      { ...section, maxRemovals: "unlimited", rollout: false },
    ]);
    await cluster.configure(Object.fromEntries(sections));
    const outcomes = [];
    for (const each of FUNCTIONS)
      outcomes.push(...(await cluster.engine.sweep(each.name)).results.map(({ outcome }) => outcome));
    return outcomes;
  }

  const expected = await state();
  await sweepIn("enforce");
  const enforced = await state();
  for (const [index, object] of enforced.entries()) expect(object).not.toEqual(expected[index]);
  await sweepIn("release");

  expected[4] = enforced[4];
  expect(await state()).toEqual(expected);
  expect(await cluster.get(copyIn(bare))).toBeUndefined();
  expect(
    (await cluster.list({ apiVersion: "v1", kind: "ConfigMap", namespace: "kubegraft-system" })).map(
      ({ metadata }) => metadata.name,
    ),
  ).toSatisfy((names) => names.every((each) => /^kubegraft(-(brake|targets)-.*)?$/.test(each)));
  expect(await cluster.get(namespace(FULL_SETTINGS.namespaceMetadata.rules[0].name))).toBeDefined();
  expect(new Set(await sweepIn("release"))).toEqual(new Set(["unchanged", "skipped"]));
});

it("does not release NVCA's own value under NVCA's name", async () => {
  const workloadConfig = { featureFlags: { [FLAG]: true } };
  const service = await cluster.create(miniService("nvcas", nvcaSpec(await cluster.namespace())));
  await cluster.apply(miniService("nvcas", { workloadConfig }), "miniservice-controller");
  await cluster.configure({ workloadConfig: { mode: "release", fieldManager: "miniservice-controller" } });
  await cluster.reconcile("workload-config", service);
  expect((await cluster.get(service)).spec.workloadConfig).toEqual(workloadConfig);
});
