/** A Graft's status, its record and its finalizer, through edits, renames and deletions around it. */
import { beforeEach, describe, expect, it } from "vitest";
import { graftCrd } from "../../functions/graft/crd.js";
import { range, trusting } from "../support/crowds.js";
import {
  DEPLOYMENT,
  edited,
  graftOf,
  labelled,
  onConfigMaps,
  useGraftCluster,
  v1,
} from "../support/grafts.js";
import { configMap, deployment, namespace, refOf, secret, settingsMap } from "../support/objects.js";
import { contentOf } from "../support/trial.js";
import { inMain, inPod } from "../support/workloads.js";

const cluster = useGraftCluster();
let ns;
beforeEach(async () => {
  await cluster.configure({ graft: {} });
  ns = await cluster.namespace();
});

const statusOf = async (graft) => (await cluster.get(graft)).status;
const deliver = async (graft, ...objects) =>
  (
    await cluster.engine.invoke("graft", {
      type: "targets",
      refs: objects.map(refOf),
      instance: graft.metadata,
    })
  ).results;
const maps = (count, data = {}) =>
  cluster.applyAll(range(count).map((index) => configMap(ns, `map-${index}`, data)));

it("settles beside a Secret that holds the words of our own messages", async () => {
  await cluster.applyAll([
    secret(ns, "a", { text: "it does not match" }),
    secret(ns, "b", { wanted: "yes" }),
  ]);
  await cluster.settled(
    graftOf(ns, {
      match: { kinds: [v1("Secret")], when: "has(object.data.wanted)" },
      set: labelled({ a: "1" }),
    }),
  );
  expect(await cluster.labels(secret(ns, "b"))).toEqual({ a: "1" });
});

it("counts a computed map's keys as it counts those that are written out", async () => {
  const data = Object.fromEntries(range(4900).map((index) => [`k${index}`, "v"]));
  const [, target] = await cluster.applyAll([configMap(ns, "source", data), configMap(ns, "target", {})]);
  const sources = { s: { ...v1("ConfigMap"), name: "source" } };
  await cluster.settled(
    onConfigMaps(ns, { match: { names: ["target"] }, sources, set: { data: "${sources.s.data}" } }),
  );
  expect((await cluster.get(target)).data).toEqual(data);
});

describe.each([
  ["that has swept", () => {}],
  ["that knows nothing of the other targets", () => cluster.restartEngine()],
])("a process %s", (_, forget) => {
  it("keeps a target that the server refused among the problems, when it refuses another", async () => {
    const graft = onConfigMaps(ns, { set: { data: { a: "1" } } });
    await cluster.settled(graft);
    for (const name of ["a", "b"]) {
      forget();
      await deliver(graft, await cluster.apply({ ...configMap(ns, name, {}), immutable: true }));
    }
    expect(await statusOf(graft)).toMatchObject({ stale: true, conditions: [{ status: "False" }] });
    await cluster.sweepGraft(graft);
    const { problems, conditions } = await statusOf(graft);
    expect([conditions[0].reason, ...problems.map(({ target }) => target)]).toEqual([
      "Rejected",
      `ConfigMap ${ns}/a`,
      `ConfigMap ${ns}/b`,
    ]);
  });
});

it("asks for a survey, and makes none, when it cannot know the new count", async () => {
  const graft = onConfigMaps(ns, { set: labelled({ a: "1" }) });
  await cluster.settled(graft);
  cluster.restartEngine();
  cluster.proxy.reset();
  await deliver(graft, ...(await maps(2)));
  expect(await statusOf(graft)).toMatchObject({ stale: true, conditions: [{ reason: "Settled" }] });
  expect(cluster.proxy.requests.filter(({ path }) => path.endsWith("/configmaps"))).toEqual([]);
  await cluster.sweepGraft(graft);
  expect(await statusOf(graft)).toSatisfy(({ targets, stale }) => targets === 2 && !stale);
});

it("records no more places after many edits while it is not ready", async () => {
  await cluster.applyAll([
    trusting(ns, [ns]),
    configMap(ns, "bad", {}),
    ...range(12).map((index) => configMap(ns, `n${index}`, { v: "1" })),
  ]);
  const graft = onConfigMaps(ns, { set: labelled({ a: "${object.data.v}" }) });
  const requests = [];
  for (const index of range(12)) {
    await cluster.install(edited(graft, { match: { ...graft.spec.match, names: ["bad", `n${index}`] } }));
    cluster.proxy.reset();
    await cluster.sweepGraft(graft);
    requests.push(cluster.proxy.requests.length);
  }
  expect(await statusOf(graft)).toMatchObject({
    written: [{ names: ["bad", "n11"] }],
    conditions: [{ reason: "Rejected" }],
  });
  expect([requests[11], await cluster.labels(configMap(ns, "n10"))]).toEqual([requests[2], {}]);
});

describe("the limit of 1,000 watches", () => {
  /** It watches a hundred sources in each of so many namespaces. */
  const watching = (prefix, count, name) => {
    const names = (source) => range(10).map((index) => `${prefix}-${source}-${index}`);
    const sources = Object.fromEntries(
      range(10).map((index) => [`s${index}`, { ...v1("ConfigMap"), names: names(index), optional: true }]),
    );
    const namespaces = { names: range(count).map((index) => `place-${index}`) };
    return graftOf(
      ns,
      { match: { kinds: [v1("ConfigMap")], namespaces }, sources, set: labelled({ a: "1" }) },
      name,
    );
  };
  async function conditionOf(graft) {
    await cluster.sweepGraft(await cluster.apply(graft));
    return cluster.condition(graft);
  }

  it("holds for one Graft, whose sources have several names each", async () => {
    expect(await conditionOf(watching("a", 10))).toMatchObject({
      reason: "Invalid",
      message: expect.stringContaining("over 1000 watches"),
    });
  });

  it("holds for a namespace, where a watch that Grafts share counts once", async () => {
    await cluster.applyAll([watching("a", 6, "first"), watching("a", 6, "same")]);
    expect(await conditionOf(watching("b", 6, "third"))).toMatchObject({
      reason: "Invalid",
      message: expect.stringContaining("older Grafts of its namespace"),
    });
    await cluster.apply(trusting(ns, [ns]));
    expect((await conditionOf(watching("a", 6, "same"))).reason).toBe("Settled");
  });
});

it("resets the brake once nothing is held any more", async () => {
  await maps(3);
  const setSource = (data) => cluster.apply({ ...secret(ns, "source"), data });
  await setSource({ a: btoa("1") });
  const sources = { s: { ...v1("Secret"), name: "source" } };
  const graft = onConfigMaps(ns, {
    match: { selector: { matchExpressions: [{ key: "out", operator: "DoesNotExist" }] } },
    sources,
    set: labelled({ a: "${sources.s.data[?'a'].optMap(each, 'on')}" }),
    maxRemovals: 2,
  });
  await cluster.settled(graft);
  await setSource({ b: btoa("1") });
  await cluster.sweepGraft(graft);
  expect(await cluster.reason(graft)).toBe("RemovalsHeld");
  await setSource({ a: btoa("1") });
  await cluster.settled(graft);
  const lone = await cluster.apply(configMap(ns, "map-0", {}, { labels: { out: "yes" } }));
  expect(await deliver(graft, lone)).toMatchObject([{ outcome: "patched" }]);
});

describe("a rename", () => {
  const renamed = (graft, spec) => ({
    ...edited(graft, spec),
    metadata: { namespace: ns, name: `${graft.metadata.name}-new` },
  });
  const POLICY = { apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy" };
  const SPEC = {
    match: { kinds: [DEPLOYMENT] },
    set: inMain({
      image: "mirror/${object.spec.template.spec.containers[0].image}",
      env: [{ name: "OURS", value: "1" }],
    }),
    defaults: labelled({ tier: "bronze" }),
    add: inPod({ tolerations: [{ key: "ours", operator: "Exists" }] }),
    remove: ["spec.template.metadata.labels.legacy"],
    create: [
      { template: { ...POLICY, metadata: { name: "${object.metadata.name}" }, spec: { podSelector: {} } } },
    ],
    maxRemovals: 1,
  };
  function workloads(count) {
    const all = range(count).map((index) => deployment(ns, `web-${index}`));
    for (const each of all)
      each.spec.template.metadata.labels = { ...each.spec.template.metadata.labels, legacy: "yes" };
    return cluster.applyAll(all);
  }
  const identities = async () =>
    [
      ...(await cluster.list({ ...DEPLOYMENT, namespace: ns })),
      ...(await cluster.list({ ...POLICY, namespace: ns })),
    ].map(({ metadata: { uid, generation, labels }, spec }) => ({
      uid,
      labels,
      spec,
      generation: spec.template ? undefined : generation,
    }));

  it.each([
    ["has been swept", (graft) => cluster.sweepGraft(graft)],
    ["has not been swept yet", () => {}],
  ])("changes no value when the new Graft %s, and that one can release all", async (_, prepare) => {
    const before = await workloads(3);
    const old = graftOf(ns, SPEC);
    await cluster.settled(edited(old, { maxRemovals: 3 }));
    await cluster.settled(old);
    const [standing, next] = [await identities(), renamed(old)];
    await prepare(await cluster.install(next));
    cluster.proxy.reset();
    await cluster.deleted(old);
    const bodies = cluster.proxy.writes
      .filter(({ path }) => !/\/(grafts|controllerrevisions)\//.test(path))
      .flatMap(({ body }) => body);
    expect(bodies.filter(({ path }) => !path?.startsWith("/metadata/"))).toEqual([]);
    await cluster.settled(next);
    expect(await identities()).toEqual(standing);
    expect(JSON.stringify(await cluster.get(before[0]))).not.toMatch(
      new RegExp(`${old.metadata.name}(?!-new)`),
    );

    await cluster.settled(edited(next, { maxRemovals: 10 }));
    await cluster.deleted(next);
    expect(contentOf(await cluster.get(before[0]))).toEqual(contentOf(before[0]));
    expect(await cluster.list({ ...POLICY, namespace: ns })).toEqual([]);
  });

  it("releases what the new Graft does not want", async () => {
    const [map] = await maps(1);
    const old = onConfigMaps(ns, { set: labelled({ a: "1", b: "1" }) });
    await cluster.settled(old);
    await cluster.settled(renamed(old, { set: labelled({ a: "1" }) }));
    await cluster.deleted(old);
    expect(await cluster.labels(map)).toEqual({ a: "1" });
  });

  it("hands nothing to a Graft of another namespace, or to one that only observes", async () => {
    const [map] = await maps(1);
    const old = onConfigMaps(ns, { match: { namespaces: { names: [ns] } }, set: labelled({ a: "1" }) });
    await cluster.settled(old);
    await cluster.install(renamed(old, { mode: "observe" }));
    await cluster.install({ ...old, metadata: { namespace: await cluster.namespace(), name: "other" } });
    await cluster.deleted(old);
    expect(await cluster.labels(map)).toEqual({});
  });
});

it("gives the members of three Grafts one order, whichever writes first", async () => {
  const adding = (name) =>
    graftOf(
      ns,
      {
        match: { kinds: [DEPLOYMENT] },
        add: inPod({
          tolerations: [{ key: name, operator: "Exists" }],
          containers: [{ name: "main", args: [`--${name}`, "on"], env: [{ name, value: "1" }] }],
        }),
      },
      name,
    );
  const grafts = await Promise.all(["a", "b", "c"].map((name) => cluster.install(adding(name))));
  const manifest = deployment(ns, "web");
  manifest.spec.template.spec = {
    tolerations: [{ key: "z", operator: "Exists" }],
    containers: [{ name: "main", image: "a", args: ["z"] }],
  };
  for (const order of [
    [2, 1, 0],
    [1, 2, 0],
    [0, 2, 1],
  ]) {
    await cluster.apply(manifest);
    for (const index of order) await cluster.sweepGraft(grafts[index]);
    const {
      tolerations,
      containers: [{ args, env }],
    } = (await cluster.get(manifest)).spec.template.spec;
    expect([
      tolerations.map(({ key }) => key).join(""),
      args.join(" "),
      env.map(({ name }) => name).join(""),
    ]).toEqual(["zabc", "z --a on --b on --c on", "abc"]);
  }
});

it("lets its namespace go when the settings have gone first", async () => {
  const graft = onConfigMaps(ns, { set: labelled({ a: "1" }) });
  const elsewhere = onConfigMaps(await cluster.namespace(), { set: labelled({ a: "1" }) });
  for (const each of [graft, elsewhere]) await cluster.settled(each);
  for (const each of [namespace(ns), settingsMap({}), graft, elsewhere]) await cluster.delete(each);
  for (const each of [graft, elsewhere]) await cluster.sweepGraft(each);
  expect([await cluster.get(graft), (await cluster.get(elsewhere)).metadata.finalizers]).toEqual([
    undefined,
    ["kubegraft.dev/release"],
  ]);
});

it("releases nothing when its CRD is deleted", async () => {
  const [map] = await maps(1);
  const graft = onConfigMaps(ns, { set: labelled({ a: "1" }) });
  await cluster.settled(graft);
  await cluster.delete(graftCrd());
  await expect.poll(async () => (await cluster.get(graft)).metadata.deletionTimestamp).toBeDefined();
  expect(await cluster.sweepGraft(graft)).toMatchObject([{ code: "orphaned" }]);
  await expect.poll(() => cluster.get(graftCrd())).toBeUndefined();
  expect(await cluster.labels(map)).toEqual({ a: "1" });
  await cluster.apply(graftCrd());
  await expect.poll(() => cluster.list(graft).catch(() => undefined)).toEqual([]);
});
