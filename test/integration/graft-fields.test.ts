/** What a Graft does to the objects that it matches. Each acts as its account, with only its generated roles. */
import { beforeEach, expect, it, onTestFinished, vi } from "vitest";
import { installCrd } from "../../infra/sandbox/sandbox.js";
import { Preview } from "../../shared/engine/read/preview.js";
import {
  DEPLOYMENT,
  edited,
  graftOf,
  labelled,
  onConfigMaps,
  useGraftCluster,
  v1,
} from "../support/grafts.js";
import { configMap, deployment, namespace, secret, unique } from "../support/objects.js";
import { crdOf } from "../support/ray.js";
import { applyGently, contentOf } from "../support/trial.js";

const cluster = useGraftCluster();
let ns;
beforeEach(async () => {
  await cluster.configure({ graft: {} });
  ns = await cluster.namespace({ labels: { team: "blue" } });
});

const outcomes = (results) =>
  Object.fromEntries(results.map(({ target, outcome }) => [target.name, outcome]));

const { settled, deleted } = cluster;

it("matches by name, label, namespace and expression, and stays at home unless told", async () => {
  const [other, barred] = [
    await cluster.namespace({ labels: { team: "blue" } }),
    await cluster.namespace({ labels: { team: "red" } }),
  ];
  const chosen = { labels: { pick: "me" } };
  const maps = await cluster.applyAll([
    configMap(ns, "app-1", { on: "y" }, chosen),
    configMap(other, "app-2", { on: "y" }, chosen),
    configMap(barred, "app-3", { on: "y" }, chosen),
    configMap(ns, "app-old", { on: "y" }, chosen),
    configMap(ns, "app-off", { on: "n" }, chosen),
    configMap(ns, "app-bare", { on: "y" }),
    configMap(ns, "db", { on: "y" }, chosen),
  ]);
  const match = {
    names: ["app-*"],
    exclude: ["*-old"],
    selector: { matchLabels: { pick: "me" } },
    when: "object.data.on == 'y'",
  };
  const graft = onConfigMaps(ns, {
    match,
    set: labelled({ team: "${namespaceObject.metadata.labels.team}" }),
  });
  expect(outcomes(await settled(graft))).toEqual({ "app-1": "patched" });

  const namespaces = { selector: { matchLabels: { team: "blue" } }, names: ["ns-*"], exclude: [ns] };
  await settled(edited(graft, { match: { ...graft.spec.match, namespaces } }));
  const teams = await Promise.all(maps.map(async (map) => (await cluster.labels(map)).team));
  expect(teams).toEqual([undefined, "blue", ...Array(5).fill(undefined)]);
  expect((await cluster.get(graft)).status).toMatchObject({ targets: 1, right: 1, pending: 0, problems: [] });
});

it("fetches only metadata for a rule on labels, and no schema", async () => {
  await cluster.apply(deployment(ns, "web"));
  await settled(
    graftOf(ns, {
      match: { kinds: [DEPLOYMENT] },
      set: labelled({ id: "${object.kind}-${object.metadata.name}" }),
    }),
  );
  const asked = cluster.proxy.requests.filter(({ path }) => /deployments|openapi/.test(path));
  expect(asked.length).toBeGreaterThan(2);
  expect(asked.filter(({ headers }) => !headers.accept.includes("PartialObjectMetadata"))).toEqual([]);
  expect(await cluster.labels(deployment(ns, "web"))).toEqual({ id: "Deployment-web" });
});

it("sets, defaults, adds and removes, lets the owner go on, and takes it all back", async () => {
  const manifest = deployment(ns, "web", { labels: { "example.com/old": "1", tier: "gold" } });
  const pod = {
    containers: [{ name: "a", image: "a", env: [{ name: "DEBUG", value: "1" }] }],
    tolerations: [{ key: "theirs", operator: "Exists" }],
  };
  manifest.spec.template.spec = pod;
  const before = await applyGently(cluster, manifest);
  const inPod = (spec) => ({ spec: { template: { spec } } });
  const graft = graftOf(ns, {
    match: { kinds: [DEPLOYMENT] },
    set: inPod({
      volumes: [{ name: "scratch", emptyDir: {} }],
      containers: [{ name: "*", env: [{ name: "WHERE", value: "$${HOME}/${object.spec.replicas + 1}" }] }],
    }),
    defaults: labelled({ tier: "bronze", zone: "a", absent: "${object.metadata.labels.?none}" }),
    add: inPod({ tolerations: [{ key: "ours", operator: "Exists" }] }),
    remove: ['metadata.labels["example.com/old"]', "spec.template.spec.containers[*].env[name=DEBUG]"],
  });
  await settled(graft);
  const { metadata, spec } = await cluster.get(manifest);
  expect(metadata.labels).toEqual({ tier: "gold", zone: "a" });
  expect(spec.template.spec).toMatchObject({
    volumes: [{ name: "scratch", emptyDir: {} }],
    containers: [{ name: "a", env: [{ name: "WHERE", value: "${HOME}/2" }] }],
    tolerations: [{ key: "theirs" }, { key: "ours" }],
  });
  await deleted(graft);
  expect(contentOf(await cluster.get(manifest))).toEqual(contentOf(before));
  pod.containers[0].name = "b";
  expect((await applyGently(cluster, manifest)).spec.template.spec.containers).toMatchObject([{ name: "b" }]);
});

it.each(["restore", "remove"])(
  "sees an object as it would be without itself, under onRelease: %s",
  async (onRelease) => {
    const map = await cluster.apply(
      configMap(ns, "a", { text: "x", old: "moved" }, { labels: { stage: "raw" } }),
    );
    const graft = onConfigMaps(ns, {
      match: { when: "!has(object.metadata.labels.done)", selector: { matchLabels: { stage: "raw" } } },
      set: {
        ...labelled({ done: "yes", stage: "cooked" }),
        data: { text: "${object.data.text}!", new: "${object.data.old}" },
      },
      remove: ["data.old"],
      onRelease,
    });
    await settled(graft);
    expect((await cluster.get(map)).data).toEqual({ text: "x!", new: "moved" });
    await deleted(graft);
    expect((await cluster.get(map)).data).toEqual(onRelease === "restore" ? map.data : undefined);
  },
);

it("reads sources by name, by computed names and by selector, and waits for a missing one", async () => {
  const [web] = await cluster.applyAll([
    deployment(ns, "web", { annotations: { uses: "b,none,a" } }),
    ...["b", "a"].map((name) => configMap(ns, name, { v: name.toUpperCase() }, { labels: { part: "yes" } })),
  ]);
  const sources = {
    own: { ...v1("ConfigMap"), name: "${object.metadata.name}-config" },
    used: { ...v1("ConfigMap"), names: "${object.metadata.annotations.uses.split(',')}", optional: true },
    parts: { ...v1("ConfigMap"), selector: { matchLabels: { part: "yes" } } },
    extra: { ...v1("ConfigMap"), namespace: "default", name: "none", optional: true },
  };
  const labels = {
    own: "${fromYaml(sources.own.data.doc).size}",
    used: "${sources.used.map(m, m.data.v).join('')}",
    parts: "${sources.parts.map(m, m.metadata.name).join('')}",
    extra: "${sources.?extra.data.v}",
  };
  const graft = graftOf(ns, { match: { kinds: [DEPLOYMENT] }, sources, set: labelled(labels) });
  const own = await cluster.apply(configMap(ns, "web-config", { doc: "size: large" }));
  await settled(graft);
  const right = { own: "large", used: "AB", parts: "ab" };
  expect(await cluster.labels(web)).toEqual(right);

  await cluster.delete(own);
  expect(await cluster.invoke("graft", own)).toMatchObject([
    { outcome: "skipped", instance: `${ns}/${graft.metadata.name}` },
  ]);
  expect((await cluster.get(graft)).status.stale).toBe(true);
  await cluster.sweepGraft(graft);
  expect(await cluster.labels(web)).toEqual(right);
  expect((await cluster.get(graft)).status).toMatchObject({
    conditions: [{ status: "False", reason: "Rejected" }],
    problems: [
      {
        target: `Deployment ${ns}/web`,
        message: `the source own is missing: ConfigMap ${ns}/web-config does not exist`,
      },
    ],
  });
  await cluster.invoke("graft", await cluster.apply(configMap(ns, "web-config", { doc: "size: small" })));
  expect([(await cluster.labels(web)).own, (await cluster.get(graft)).status.stale]).toEqual(["small", true]);
  await cluster.sweepGraft(graft);
  expect(await cluster.reason(graft)).toBe("Settled");
});

it("rejects only the target for which an expression fails, says where, and removes nothing", async () => {
  const [a, b] = await cluster.applyAll(["a", "b"].map((name) => configMap(ns, name, { v: "1" })));
  const graft = onConfigMaps(ns, { set: labelled({ v: "v-${object.data.v}" }) });
  await settled(graft);
  await cluster.applyAll([configMap(ns, "a", { w: "2" }), configMap(ns, "b", { v: "2" })]);
  expect(await cluster.sweepGraft(graft)).toMatchObject([
    { outcome: "rejected", reason: "spec.set.metadata.labels.v, at character 17: No such key: v" },
    { outcome: "patched" },
  ]);
  expect([await cluster.labels(a), await cluster.labels(b)]).toEqual([{ v: "v-1" }, { v: "v-2" }]);
  expect((await cluster.get(graft)).status).toMatchObject({ targets: 2, right: 1, rejected: 1 });
});

it("removes nothing on an invalid edit, and still releases when it is deleted as such", async () => {
  const map = await cluster.apply(configMap(ns, "a", {}));
  const graft = onConfigMaps(ns, { set: labelled({ a: "1" }) });
  await settled(graft);
  await cluster.apply(edited(graft, { set: labelled({ b: "${objekt.kind}" }) }));
  expect(await cluster.sweepGraft(graft)).toMatchObject([{ outcome: "rejected" }]);
  expect(await cluster.condition(graft)).toMatchObject({
    reason: "Invalid",
    message: expect.stringMatching(/labels\.b.*did you mean object/),
  });
  expect(await cluster.labels(map)).toEqual({ a: "1" });
  await deleted(graft);
  expect(await cluster.labels(map)).toEqual({});
});

const tolerating = (key) => ({
  spec: { template: { spec: { tolerations: [{ key, operator: "Exists" }] } } },
});
const onNodes = (zone) => ({ spec: { template: { spec: { nodeSelector: { zone } } } } });
it.each([
  ["a label", { set: labelled({ x: "1" }) }, { set: labelled({ x: "2" }) }],
  ["a label that the other removes", { set: labelled({ x: "1" }) }, { remove: ["metadata.labels.x"] }],
  ["a default that the other removes", { defaults: labelled({ x: "1" }) }, { remove: ["metadata.labels.x"] }],
  ["a key of an atomic map", { add: onNodes("a") }, { add: onNodes("b") }],
  ["a list that the other has joined", { add: tolerating("a") }, { set: tolerating("b") }],
  ["a list that the other has set", { set: tolerating("a") }, { add: tolerating("b") }],
])("lets the holder keep %s, and rejects the second Graft by its name", async (_what, ...specs) => {
  const web = await cluster.apply(deployment(ns, "web"));
  const [first, second] = specs.map((spec) => graftOf(ns, { match: { kinds: [DEPLOYMENT] }, ...spec }));
  await settled(first);
  const held = await cluster.get(web);
  expect(await cluster.sweepGraft(await cluster.install(second))).toMatchObject([
    { outcome: "rejected", reason: expect.stringContaining(`is held by Graft ${ns}/${first.metadata.name}`) },
  ]);
  expect(await cluster.get(web)).toEqual(held);
  await deleted(first);
  await settled(second);
});

it("writes nothing while it observes or is paused, and takes all back under release", async () => {
  const map = await cluster.apply(configMap(ns, "a", {}));
  const graft = onConfigMaps(ns, { set: labelled({ a: "1" }) });
  await cluster.sweepGraft(await cluster.install(edited(graft, { mode: "observe" })));
  expect(await cluster.get(graft)).toMatchObject({
    status: { pending: 1, conditions: [{ reason: "Observing", status: "True" }] },
  });
  expect((await cluster.get(graft)).metadata.finalizers).toBeUndefined();
  await cluster.sweepGraft(
    await cluster.install({
      ...graft,
      metadata: { ...graft.metadata, annotations: { "kubegraft.dev/paused": "true" } },
    }),
  );
  expect([await cluster.reason(graft), await cluster.labels(map)]).toEqual(["Paused", {}]);

  await settled(graft);
  await cluster.configure({ graft: { mode: "release" } });
  await cluster.sweepGraft(graft);
  expect([await cluster.labels(map), (await cluster.get(graft)).metadata.finalizers]).toEqual([
    {},
    undefined,
  ]);
});

it("stops an expression that is too much work, for that target alone", async () => {
  await cluster.applyAll([configMap(ns, "big", { n: "x".repeat(200) }), configMap(ns, "small", { n: "x" })]);
  const cube = "cel.bind(l, object.data.n.split(''), l.map(a, l.map(b, l.map(c, 1))).size())";
  const results = await cluster.sweepGraft(
    await cluster.install(onConfigMaps(ns, { set: labelled({ n: `n\${${cube}}` }) })),
  );
  expect(results).toMatchObject([
    { outcome: "rejected", reason: expect.stringContaining("limit of 400000 steps") },
    { outcome: "patched" },
  ]);
});

it("shows no value of a Graft that reads a Secret, in a report, an Event or the status", async () => {
  const hush = unique("correct-horse");
  await cluster.applyAll([
    secret(ns, "key", { text: hush }),
    ...["a", "b", "c"].map((name) => configMap(ns, name, {})),
  ]);
  const text = "string(base64.decode(sources.key.data.text)).upperAscii().reverse()";
  const graft = onConfigMaps(ns, {
    sources: { key: { ...v1("Secret"), name: "key" } },
    set: labelled({
      v: `\${{'a': ${text}, 'b': ${text} + '!', 'c': object.metadata.name == 'c' ? object.metadata[${text}] : ''}[object.metadata.name]}`,
    }),
  });
  const results = await cluster.sweepGraft(await cluster.install(graft));
  expect(outcomes(results)).toEqual({ a: "patched", b: "rejected", c: "rejected" });
  const changed = (await cluster.labels(configMap(ns, "a"))).v;
  expect(changed).toBe([...hush.toUpperCase()].reverse().join(""));
  const said = JSON.stringify([results, (await cluster.get(graft)).status, await cluster.events("Rejected")]);
  for (const form of [hush, changed, btoa(hush)]) expect(said).not.toContain(form);
  expect(results[2].reason).toMatch(/^spec\.set\.metadata\.labels\.v, at character \d+: no such key$/);
});

it("lets go, with an Event, when it has lost its rights or its namespace is terminating", async () => {
  const map = await cluster.apply(configMap(ns, "a", {}));
  const home = await cluster.namespace();
  const [poor, homeless] = [
    onConfigMaps(ns, { set: labelled({ a: "1" }) }),
    onConfigMaps(home, { match: { namespaces: { names: [ns] } }, set: labelled({ b: "1" }) }),
  ];
  for (const graft of [poor, homeless]) await settled(graft);
  const name = `kubegraft-graft.${ns}.${poor.metadata.name}`;
  await cluster.delete({
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "RoleBinding",
    metadata: { namespace: ns, name },
  });
  await expect
    .poll(() =>
      cluster.allows(`system:serviceaccount:${ns}:graft`, {
        namespace: ns,
        resource: "configmaps",
        verb: "list",
      }),
    )
    .toBe(false);
  await cluster.delete(namespace(home));
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 610_000 });
  onTestFinished(() => vi.useRealTimers());
  for (const graft of [poor, homeless]) await deleted(graft);
  expect(await cluster.labels(map)).toEqual({ a: "1", b: "1" });
  expect((await cluster.events("LetGo")).map(({ message }) => message).sort()).toEqual([
    expect.stringMatching(/since it has lost its rights/),
    expect.stringMatching(/since its namespace is terminating/),
  ]);
});

it("hides what an earlier spec took from a Secret when that is released", async () => {
  await cluster.applyAll([secret(ns, "key", { text: "hunter-two" }), configMap(ns, "a", {})]);
  const graft = onConfigMaps(ns, {
    sources: { key: { ...v1("Secret"), name: "key" } },
    set: { data: { p: "${base64.decode(sources.key.data.text)}" } },
  });
  await settled(graft);
  const results = await cluster.sweepGraft(
    await cluster.apply({ ...graft, spec: { match: graft.spec.match, set: labelled({ a: "1" }) } }),
  );
  expect(results[0].changes).toContainEqual({ path: "data.p", from: "<hidden>" });
});

it("does not move a Secret's key, since it could not read it again, but sets one that is missing", async () => {
  const stored = await cluster.create(secret(ns, "a", { old: "value" }));
  const graft = graftOf(ns, {
    match: { kinds: [v1("Secret")] },
    set: { data: { new: "${object.data.?old}" } },
    remove: ["data.old"],
  });
  expect(await cluster.sweepGraft(await cluster.install(graft))).toMatchObject([
    { outcome: "rejected", reason: expect.stringContaining("is both read and") },
  ]);
  await settled({
    ...graft,
    spec: {
      match: { kinds: [v1("Secret")], when: "!has(object.data.new)" },
      set: { stringData: { new: "x" } },
    },
  });
  expect((await cluster.get(stored)).data).toEqual({ ...stored.data, new: btoa("x") });
});

it("counts a paused target, and not a paused object that is none", async () => {
  const paused = (on) => configMap(ns, "a", { on }, { annotations: { "kubegraft.dev/paused": "true" } });
  const graft = onConfigMaps(ns, { match: { when: "object.data.on == 'y'" }, set: labelled({ a: "1" }) });
  await cluster.apply(paused("n"));
  await settled(graft);
  await cluster.invoke("graft", await cluster.apply(paused("y")));
  expect((await cluster.get(graft)).status.stale).toBe(true);
  await cluster.sweepGraft(graft);
  expect([(await cluster.get(graft)).status.paused, await cluster.labels(paused())]).toEqual([1, {}]);
});

it("previews which of two Grafts would hold a field", async () => {
  await cluster.apply(configMap(ns, "a", {}));
  const [preview, outcomes] = [new Preview(), []];
  for (const x of ["1", "2"])
    outcomes.push(
      ...(await cluster.sweepGraft(await cluster.install(onConfigMaps(ns, { set: labelled({ x }) })), {
        preview,
      })),
    );
  expect(outcomes).toMatchObject([{ outcome: "patched" }, { outcome: "rejected" }]);
});

it("keeps its record small for a template with very many keys", async () => {
  const map = await cluster.apply(configMap(ns, "a", {}));
  const graft = onConfigMaps(ns, {
    set: { data: Object.fromEntries(Array.from({ length: 500 }, (_, index) => [`key-${index}`, "v"])) },
  });
  await settled(graft);
  expect((await cluster.get(graft)).status.written[0].paths).toEqual(["data"]);
  await deleted(graft);
  expect((await cluster.get(map)).data).toBeUndefined();
});

it("releases through another version when its own is no longer served", async () => {
  const crd = crdOf("retired.example.com", "Widget", { type: "object" });
  const versions = (served) => ({
    ...crd,
    spec: {
      ...crd.spec,
      versions: [...crd.spec.versions, { ...crd.spec.versions[0], name: "v1beta1", storage: false, served }],
    },
  });
  await installCrd(cluster.client, versions(true));
  const widget = await cluster.apply({
    apiVersion: "retired.example.com/v1",
    kind: "Widget",
    metadata: { namespace: ns, name: "a" },
  });
  const graft = graftOf(ns, {
    match: { kinds: [{ apiVersion: "retired.example.com/v1beta1", kind: "Widget" }] },
    set: labelled({ a: "1" }),
  });
  await settled(graft);
  await installCrd(cluster.client, versions(false));
  await expect
    .poll(() => cluster.call("GET", "/apis/retired.example.com/v1beta1").catch(({ status }) => status))
    .toBe(404);
  await deleted(graft);
  expect(await cluster.labels(widget)).toEqual({});
});
