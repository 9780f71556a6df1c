import fc from "fast-check";
import { expect, it } from "vitest";
import { useCluster } from "../support/cluster.js";
import { entriesOf, labelsOf, namespace, unique } from "../support/objects.js";

const cluster = useCluster({ crds: () => [] });
/** With no note, an object holds only what the rules name. safe-sections.test.ts covers the default. */
const rules = (...list) =>
  cluster.configure({ namespaceMetadata: { rules: list, onRelease: "remove", maxRemovals: "unlimited" } });
const reconcile = (ns) => cluster.reconcile("namespace-metadata", ns);

it("applies every matching rule, and the later one wins on a key", async () => {
  const ns = await cluster.apply(namespace(unique("ns"), { labels: { team: "ml", theirs: "x" } }));
  const selector = { matchLabels: { team: "ml" } };
  await rules(
    { selector, labels: { a: "first", b: "first", dropped: "first" }, removeLabels: ["restored", "theirs"] },
    {
      name: ns.metadata.name,
      labels: { b: "second", restored: "second" },
      removeLabels: ["dropped"],
      annotations: { note: "n" },
    },
    { selector: { matchLabels: { team: "web" } }, labels: { a: "never" } },
  );
  await reconcile(ns);
  expect(await cluster.labels(ns)).toEqual({ team: "ml", a: "first", b: "second", restored: "second" });
  expect(await cluster.annotations(ns)).toEqual({ note: "n" });
});

it("creates a missing namespace only when told to", async () => {
  const [made, bare, absent] = ["made", "bare", "absent"].map((name) => namespace(name));
  await rules(
    { name: "made", create: true, labels: { a: "1" } },
    { name: "bare", create: true },
    { name: "absent", labels: { a: "1" } },
  );
  const results = await cluster.invoke("namespace-metadata", absent, bare, made);
  expect(results.map(({ outcome }) => outcome)).toEqual(["skipped", "created", "created"]);
  expect(await cluster.labels(made)).toEqual({ a: "1" });
  expect(await cluster.get(absent)).toBeUndefined();
  expect((await reconcile(bare)).outcome).toBe("unchanged");
});

it("gives a new namespace the keys of a rule that selects it by name", async () => {
  await rules(
    { name: "picked", create: true },
    { selector: { matchLabels: { "kubernetes.io/metadata.name": "picked" } }, labels: { a: "1" } },
  );
  await reconcile(namespace("picked"));
  expect(await cluster.labels(namespace("picked"))).toEqual({ a: "1" });
});

it.each([
  ["other keys", { theirs: "x" }],
  ["a value of its own for our key", { theirs: "x", a: "theirs" }],
])("merges into a namespace whose creator won the race with %s", async (_, labels) => {
  const ns = namespace(unique("ns"), { labels });
  await rules({ name: ns.metadata.name, create: true, labels: { a: "1" } });
  cluster.proxy.beforeWrite(() => cluster.create(ns));
  expect((await reconcile(ns)).outcome).toBe("patched");
  expect(cluster.proxy.writes.map(({ status }) => status)).toEqual([409, 200]);
  expect(await cluster.labels(ns)).toEqual({ theirs: "x", a: "1" });
});

it("leaves a paused namespace alone, although it was absent when it was read", async () => {
  const ns = namespace(unique("ns"), { annotations: { "kubegraft.dev/paused": "true" } });
  await rules({ name: ns.metadata.name, create: true, labels: { a: "1" } });
  cluster.proxy.beforeWrite(() => cluster.create(ns));
  expect((await reconcile(ns)).outcome).toBe("skipped");
  expect(await cluster.labels(ns)).toEqual({});
});

it("creates a wanted namespace again if it is deleted between read and write", async () => {
  const ns = await cluster.apply(namespace(unique("ns"), { labels: { old: "x" } }));
  await rules({ name: ns.metadata.name, create: true, labels: { a: "1" } });
  cluster.proxy.beforeWrite(() => cluster.purge(ns));
  expect((await reconcile(ns)).outcome).toBe("created");
  expect(await cluster.labels(ns)).toEqual({ a: "1" });
});

it.each(["before", "in the middle of"])("keeps all that others wrote %s the reconcile", async (when) => {
  const ns = await cluster.apply(namespace(unique("ns"), { labels: { old: "x" } }));
  const theirs = {
    annotations: { "argocd.argoproj.io/tracking-id": "app" },
    finalizers: ["example.com/backup"],
    ownerReferences: [{ apiVersion: "v1", kind: "Node", name: "n", uid: "1234" }],
  };
  const write = () => cluster.patch(ns, { metadata: { ...theirs, labels: { theirs: "x" } } });
  await rules({ name: ns.metadata.name, labels: { a: "1" }, removeLabels: ["old"] });
  if (when === "before") await write();
  else cluster.proxy.beforeWrite(write);
  await reconcile(ns);
  const after = await cluster.get(ns);
  expect(after).toMatchObject({ metadata: theirs, spec: { finalizers: ["kubernetes"] } });
  expect(labelsOf(after)).toEqual({ a: "1", theirs: "x" });
});

it("tells a label from an annotation with the same key", async () => {
  const both = { a: "x", b: "x" };
  const ns = await cluster.apply(namespace(unique("ns"), { labels: both, annotations: both }));
  await rules({ name: ns.metadata.name, removeLabels: ["a"], removeAnnotations: ["b"] });
  await reconcile(ns);
  expect([await cluster.labels(ns), await cluster.annotations(ns)]).toEqual([{ b: "x" }, { a: "x" }]);
});

it("takes its keys from a namespace that stops matching, and never deletes one", async () => {
  const ns = namespace(unique("ns"));
  await rules({ name: ns.metadata.name, create: true, labels: { a: "1" }, annotations: { b: "2" } });
  await reconcile(ns);
  await rules();
  expect((await reconcile(ns)).outcome).toBe("patched");
  const after = await cluster.get(ns);
  expect([labelsOf(after), after.metadata.annotations, after.status.phase]).toEqual([
    {},
    undefined,
    "Active",
  ]);
  expect(entriesOf(after, "kubegraft-namespace-metadata")).toEqual([]);
});

it("skips a terminating namespace", async () => {
  const ns = await cluster.apply(namespace(unique("ns")));
  await cluster.delete(ns);
  await rules({ name: ns.metadata.name, create: true, labels: { a: "1" } });
  expect(await reconcile(ns)).toMatchObject({ outcome: "skipped", reason: "it is terminating" });
  expect(cluster.proxy.writes).toEqual([]);
});

it("stores values as they were typed", async () => {
  const ns = await cluster.apply(namespace("typed"));
  await cluster.configure(
    "namespaceMetadata:\n  rules:\n  - name: typed\n    labels: {v: 1.10, ok: yes, id: 007, constructor: true, none: ''}\n",
  );
  await reconcile(ns);
  expect(await cluster.labels(ns)).toEqual({
    v: "1.10",
    ok: "yes",
    id: "007",
    constructor: "true",
    none: "",
  });
});

it("never changes a foreign key, and a second reconcile is a no-op, whatever came before", async () => {
  const keys = (...names) =>
    fc.dictionary(fc.constantFrom(...names), fc.constantFrom("", "1", "2"), { noNullPrototype: true });
  const step = fc.record({
    theirs: keys("a", "b", "c", "x", "y"),
    ours: keys("a", "b", "c"),
    byPatch: fc.boolean(),
    retire: fc.boolean(),
  });
  const property = fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 4 }), async (steps) => {
    const ns = await cluster.create(namespace(unique("ns"), { annotations: { tracked: "yes" } }));
    const { name } = ns.metadata;
    for (const { theirs, ours, byPatch, retire } of steps) {
      if (byPatch) await cluster.patch(ns, { metadata: { labels: theirs } });
      else await cluster.apply(namespace(name, { labels: theirs }));
      const before = await cluster.get(ns);
      const foreign =
        before.metadata.managedFields?.filter(({ manager }) => !manager.startsWith("kubegraft")) ?? [];
      const kept = Object.entries(labelsOf(before)).filter(
        ([key]) =>
          !(retire && key === "y") &&
          foreign.some(({ fieldsV1 }) => fieldsV1["f:metadata"]?.["f:labels"]?.[`f:${key}`]),
      );
      await rules({ name, labels: ours, removeLabels: retire ? ["y"] : [] });
      await reconcile(ns);
      expect(await cluster.labels(ns)).toEqual({ ...Object.fromEntries(kept), ...ours });
      cluster.proxy.reset();
      expect((await reconcile(ns)).outcome).toBe("unchanged");
      expect(cluster.proxy.writes).toEqual([]);
    }
  });
  await fc.assert(property, { numRuns: 60 });
});
