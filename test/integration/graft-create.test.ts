/** What a Graft creates, and what it will and will not delete. */
import { beforeEach, expect, it } from "vitest";
import { DEPLOYMENT, edited, graftOf, onConfigMaps, useGraftCluster, v1 } from "../support/grafts.js";
import { configMap, deployment, namespace, secret, unique } from "../support/objects.js";

const cluster = useGraftCluster();
let [ns, tenant] = [];
beforeEach(async () => {
  await cluster.configure({ graft: {} });
  [ns, tenant] = [await cluster.namespace(), unique("tenant")];
});

const aMap = (name, data = { a: "1" }, metadata = {}) => ({
  ...v1("ConfigMap"),
  metadata: { name, ...metadata },
  data,
});
const tenants = (count) =>
  Promise.all(Array.from({ length: count }, () => cluster.namespace({ labels: { tenant } })));
const forTenants = (create, more) =>
  graftOf(ns, {
    match: { kinds: [v1("Namespace")], selector: { matchLabels: { tenant } } },
    create,
    ...more,
  });
const sweep = async (graft) =>
  (await cluster.sweepGraft(await cluster.install(graft))).map(({ outcome }) => outcome);
const dataOf = async (place, name) => (await cluster.get(configMap(place, name)))?.data;

it("creates with one request, follows its source, and rewrites nothing for an edit that changes nothing", async () => {
  const [a, b] = await tenants(2);
  const original = await cluster.apply(secret(ns, "original", { key: "one" }));
  const template = {
    ...v1("Secret"),
    metadata: { name: "copy" },
    type: "${sources.s.type}",
    data: "${sources.s.data}",
  };
  const graft = forTenants([{ template }], {
    sources: { s: { ...v1("Secret"), namespace: ns, name: "original" } },
  });
  expect(await sweep(graft)).toEqual(["created", "created"]);
  const toCopies = () => cluster.proxy.writes.filter(({ path }) => path.endsWith("/copy"));
  expect(toCopies()).toHaveLength(2);

  await cluster.invoke("graft", await cluster.patch(namespace(a), { metadata: { labels: { other: "1" } } }));
  expect(
    await sweep(edited(graft, { maxRemovals: 5, match: { ...graft.spec.match, when: "true" } })),
  ).toEqual(["unchanged", "unchanged"]);
  expect(toCopies()).toHaveLength(2);

  await cluster.invoke("graft", await cluster.apply(secret(ns, "original", { key: "two" })));
  await cluster.purge(namespace(a));
  await cluster.delete(original);
  await cluster.invoke("graft", namespace(a), original);
  await cluster.sweepGraft(graft);
  expect((await cluster.get(secret(b, "copy"))).data).toEqual({ key: btoa("two") });
});

it("never takes, or deletes, an object that it did not create, unless told to adopt its fields", async () => {
  const [a, b] = await tenants(2);
  const graft = forTenants([{ template: aMap("shared") }]);
  await cluster.apply(configMap(a, "shared", { theirs: "1" }));
  cluster.proxy.beforeWrite(
    () => cluster.apply(configMap(b, "shared", { theirs: "1" })),
    ({ method, path }) => method === "PATCH" && path.includes(`/${b}/configmaps`),
  );
  const reason = "it exists, and we did not create it; delete it, choose another name, or set adopt: true";
  expect(await cluster.sweepGraft(await cluster.install(graft))).toMatchObject([{ reason }, { reason }]);
  expect(await dataOf(b, "shared")).toEqual({ theirs: "1" });

  expect(await sweep(edited(graft, { create: [{ template: aMap("shared"), adopt: true }] }))).toEqual([
    "patched",
    "patched",
  ]);
  expect(await dataOf(a, "shared")).toEqual({ theirs: "1", a: "1" });
  await cluster.delete(graft);
  await cluster.sweepGraft(graft);
  expect(await Promise.all([dataOf(a, "shared"), dataOf(b, "shared"), cluster.get(graft)])).toEqual([
    { theirs: "1" },
    { theirs: "1" },
    undefined,
  ]);
});

it("takes a copy of what it created, with the note and the ownership, for another's", async () => {
  const [a] = await tenants(1);
  const graft = forTenants([{ template: aMap("made") }]);
  await sweep(graft);
  const { metadata, ...made } = await cluster.get(configMap(a, "made"));
  const copy = await cluster.create({
    ...made,
    metadata: { namespace: ns, name: "made", annotations: metadata.annotations },
  });
  await cluster.patch(copy, { metadata: { managedFields: metadata.managedFields } });
  expect(await sweep(graft)).not.toContain("deleted");
  expect(await cluster.get(copy)).toBeDefined();
});

it("heeds once and keep, and never deletes a Namespace or a claim", async () => {
  const [a] = await tenants(1);
  const claim = {
    ...v1("PersistentVolumeClaim"),
    metadata: { name: "disk" },
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
  };
  const create = (data) => [
    { template: aMap("once", data), once: true },
    { template: aMap("kept", data), keep: true },
    { template: aMap("plain", data) },
    { template: claim },
    {
      template: {
        ...v1("Namespace"),
        metadata: { name: "${object.metadata.name}-jobs", labels: { tenant } },
      },
    },
  ];
  const graft = forTenants(create({ v: "1" }));
  await sweep(graft);
  await sweep(edited(graft, { create: create({ v: "2" }) }));
  const all = () => Promise.all(["once", "kept", "plain"].map((name) => dataOf(a, name)));
  expect(await all()).toEqual([{ v: "1" }, { v: "2" }, { v: "2" }]);
  expect(await cluster.get(namespace(`${a}-jobs-jobs`)), "what it creates never matches").toBeUndefined();

  await cluster.delete(graft);
  await cluster.sweepGraft(graft);
  expect([await all(), await cluster.get(graft)]).toEqual([[undefined, { v: "2" }, undefined], undefined]);
  for (const kept of [namespace(`${a}-jobs`), { ...claim, metadata: { namespace: a, name: "disk" } }])
    expect((await cluster.get(kept)).metadata.deletionTimestamp).toBeUndefined();
});

it("rejects a change to an immutable field, and does not delete to make it", async () => {
  const [a] = await tenants(1);
  const typed = (type) => [{ template: { ...v1("Secret"), metadata: { name: "s" }, type } }];
  const graft = forTenants(typed("example.com/a"));
  await sweep(graft);
  const before = await cluster.get(secret(a, "s"));
  expect(await sweep(edited(graft, { create: typed("example.com/b") }))).toEqual(["rejected"]);
  expect(await cluster.condition(graft)).toMatchObject({
    reason: "Rejected",
    message: expect.stringMatching(/immutable; keep that field as it is, or delete/),
  });
  expect(await cluster.get(before)).toEqual(before);
});

it("holds deletions under the brake, but not those whose matched object was deleted", async () => {
  const webs = await cluster.applyAll(["a", "b", "c", "d"].map((name) => deployment(ns, name)));
  const graft = graftOf(ns, {
    match: { kinds: [DEPLOYMENT] },
    create: [{ template: aMap("${object.metadata.name}-info") }],
    maxRemovals: 1,
  });
  await sweep(graft);
  for (const web of webs.slice(0, 2)) await cluster.delete(web);
  expect(await cluster.invoke("graft", ...webs.slice(0, 2))).toMatchObject([
    { outcome: "deleted" },
    { outcome: "deleted" },
  ]);

  expect(await sweep(edited(graft, { match: { kinds: [DEPLOYMENT], names: ["typo"] } }))).toEqual([
    "rejected",
    "rejected",
  ]);
  expect(await cluster.get(graft)).toMatchObject({
    status: {
      held: 2,
      conditions: [
        {
          reason: "RemovalsHeld",
          message: expect.stringContaining(`kubegraft approve graft/${graft.metadata.name} -n ${ns}`),
        },
      ],
    },
  });
  expect(await sweep(graft)).toEqual(["unchanged", "unchanged"]);
});

it("finds the parents of a computed name, lets them share it, and keeps it when a name cannot be worked out", async () => {
  const member = (name, group, size = "1") =>
    configMap(ns, name, { size }, { labels: group ? { group } : {} });
  const [a] = await cluster.applyAll([member("a", "x"), member("b", "x"), member("c", "y")]);
  const graft = onConfigMaps(ns, {
    create: [{ template: aMap("group-${object.metadata.labels.group}", { size: "${object.data.size}" }) }],
  });
  await sweep(graft);
  expect([await dataOf(ns, "group-x"), await dataOf(ns, "group-y"), await cluster.reason(graft)]).toEqual([
    { size: "1" },
    { size: "1" },
    "Settled",
  ]);

  await cluster.applyAll([member("b", "x", "2"), member("c")]);
  await cluster.sweepGraft(graft);
  expect((await cluster.get(graft)).status.problems.map(({ message }) => message)).toEqual([
    expect.stringMatching(/metadata\.name, at character \d+: No such key: group/),
    `ConfigMap ${ns}/a and ConfigMap ${ns}/b would each create it, with different fields`,
    expect.stringMatching(/No such key: group/),
  ]);
  await cluster.delete(a);
  await cluster.sweepGraft(graft);
  expect([await dataOf(ns, "group-x"), await dataOf(ns, "group-y")]).toEqual([{ size: "2" }, { size: "1" }]);
});

it("settles on objects that are empty, or that the server fills in", async () => {
  const [a] = await tenants(1);
  const graft = forTenants([
    { template: { ...v1("ServiceAccount"), metadata: { name: "runner" } } },
    { template: aMap("empty", "${{}}", { labels: "${pick(object.metadata.labels, ['none'])}" }) },
    {
      template: {
        apiVersion: "networking.k8s.io/v1",
        kind: "NetworkPolicy",
        metadata: { name: "deny" },
        spec: { podSelector: {}, ingress: [] },
      },
    },
    {
      template: {
        ...v1("Service"),
        metadata: { name: "web" },
        spec: { ports: [{ port: 80 }], selector: { app: "web" } },
      },
    },
    {
      template: {
        ...v1("Secret"),
        metadata: { name: "text" },
        stringData: { home: "${object.metadata.name}" },
      },
    },
    { template: { ...deployment(undefined, "agent"), metadata: { name: "agent" } } },
  ]);
  expect(await sweep(graft)).toEqual(Array(6).fill("created"));
  const sent = cluster.proxy.writes.length;
  expect(await sweep(graft)).toEqual(Array(6).fill("unchanged"));
  expect(cluster.proxy.writes.slice(sent)).toEqual([]);
  await cluster.apply(namespace(a));
  expect(await sweep(graft)).toEqual(Array(6).fill("deleted"));
});

it("keeps what was told to be kept after it was made once, and only that", async () => {
  await cluster.apply(deployment(ns, "web"));
  const policy = {
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { name: "deny" },
    spec: { podSelector: {} },
  };
  const create = (keep) => [
    { template: policy, once: true, keep },
    { template: aMap("${object.metadata.name}"), keep },
    { template: aMap("${object.metadata.name}-tmp") },
  ];
  const graft = graftOf(ns, { match: { kinds: [DEPLOYMENT] }, create: create(false) });
  await sweep(graft);
  const made = await cluster.get({ ...policy, metadata: { namespace: ns, name: "deny" } });
  await sweep(edited(graft, { create: create(true) }));
  await cluster.sweepGraft(
    await cluster.apply(
      edited(graft, { create: create(true).slice(1), match: { kinds: [DEPLOYMENT], when: "false" } }),
    ),
  );
  expect([(await cluster.get(made))?.spec, await dataOf(ns, "web"), await dataOf(ns, "web-tmp")]).toEqual([
    made.spec,
    { a: "1" },
    undefined,
  ]);
});

it("lets Grafts create for one another's objects, and not without end", async () => {
  await cluster.apply(configMap(ns, "x", {}));
  const grafts = ["a", "b"].map((tail) =>
    onConfigMaps(ns, { create: [{ template: aMap(`\${object.metadata.name}-${tail}`) }] }),
  );
  for (const graft of [...grafts, ...grafts, ...grafts]) await sweep(graft);
  const names = (await cluster.list({ ...v1("ConfigMap"), namespace: ns })).map(
    ({ metadata }) => metadata.name,
  );
  expect(names).toEqual(["x", "x-a", "x-a-b", "x-b", "x-b-a"]);
});
