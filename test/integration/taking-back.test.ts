/** Rules that change their minds, and owners that change theirs. Each story ends with the object as its owner has it. */
import { expect, it } from "vitest";
import { installCrd } from "../../infra/sandbox/sandbox.js";
import { useCluster } from "../support/cluster.js";
import { configMap, secret, unique } from "../support/objects.js";
import { crdOf } from "../support/ray.js";
import { applyGently, contentOf, govern, trial } from "../support/trial.js";
import { inMain, inPod, main, named, objectOf, POD, workload } from "../support/workloads.js";

const cluster = useCluster({ crds: () => [], functions: [trial] });
const RESTORE = { onRelease: "restore" };
const ANYWHERE = { covers: [POD], retires: [POD] };
const tolerating = (...keys) => ({ tolerations: keys.map((key) => ({ key, operator: "Exists" })) });
const withX = (variable) => ({ env: [{ name: "X", ...variable }] });
const fromSecret = (name) => ({ valueFrom: { secretKeyRef: { name, key: "k" } } });
const gpu = inPod(tolerating("gpu"));

it.each([
  ["add, then fields", tolerating("team"), [{ add: gpu }, { fields: gpu }], tolerating("gpu")],
  ["fields, then add", tolerating("team"), [{ fields: gpu }, { add: gpu }], tolerating("team", "gpu")],
  [
    "a member in place of one that is retired",
    { tolerations: [{ key: "gpu", value: "old" }] },
    [{ add: gpu, retire: [[...POD, "tolerations", { item: 'k:{"key":"gpu"}' }]] }],
    tolerating("gpu"),
  ],
  ["a default that the server drops", {}, [{ defaults: inPod({ hostNetwork: false, tolerations: [] }) }], {}],
  [
    "a default variable, then one in another form",
    {},
    [{ defaults: inMain(withX({ value: "a" })) }, { fields: inMain(withX(fromSecret("ours"))) }],
    main(withX(fromSecret("ours"))),
  ],
  [
    "their variable, then the form that it cannot have",
    main(withX({ value: "theirs" })),
    [{ fields: inMain(withX({ value: "ours" })) }, { fields: inMain(withX(fromSecret("ours"))) }],
    main(withX({ value: "theirs" })),
  ],
  [
    "their reference to a Secret",
    main(withX(fromSecret("theirs"))),
    [{ add: inMain(withX(fromSecret("ours"))) }],
    main(withX(fromSecret("ours"))),
  ],
  [
    "arguments that repeat theirs",
    main({ args: ["--workers", "2"] }),
    ["2", "3"].map((level) => ({ add: inMain({ args: ["--v", level] }) })),
    main({ args: ["--workers", "2", "--v", "3"] }),
  ],
  [
    "the arguments of our own container",
    {},
    ["80", "81"].map((port) => ({
      add: inPod({ containers: [{ name: "ours", image: "a", args: ["--port", port, "--v"] }] }),
    })),
    { containers: [{ name: "main" }, { args: ["--port", "81", "--v"] }] },
  ],
  [
    "a default probe beside one with another handler",
    main({ livenessProbe: { tcpSocket: { port: 80 } } }),
    [{ defaults: inMain({ livenessProbe: { httpGet: { port: 80 } } }) }],
    {},
  ],
])("settles on %s, and gives it all back", async (_, theirs, wishes, meanwhile) => {
  const { web, podNow } = await workload(cluster, theirs);
  const rule = await govern(cluster, web, ANYWHERE, RESTORE);
  for (const wish of wishes) await rule.sweep(wish);
  expect(await podNow()).toMatchObject(meanwhile);
  await rule.release();
  expect(contentOf(await cluster.get(web))).toEqual(contentOf(web));
});

it("keeps our arguments together when the owner's come to hold one of the same words", async () => {
  const { web, sync, podNow } = await workload(cluster, main({ args: ["--workers", "1"] }));
  const rule = await govern(cluster, web, { ...ANYWHERE, wish: { add: inMain({ args: ["--v", "2"] }) } });
  await rule.sweep();
  await sync(main({ args: ["--workers", "2"] }));
  await rule.sweep();
  expect((await podNow()).containers[0].args).toEqual(["--workers", "2", "--v", "2"]);
  await rule.release();
  expect((await podNow()).containers[0].args).toEqual(["--workers", "2"]);
});

it.each([{ onConflict: "yield" }, RESTORE])(
  "leaves our variable to the one who gave it a value, with %j",
  async (section) => {
    const { web, podNow } = await workload(cluster);
    const rule = await govern(
      cluster,
      web,
      { ...ANYWHERE, wish: { fields: inMain(withX({ value: "ours" })) } },
      section,
    );
    await rule.sweep();
    const live = await cluster.get(web);
    live.spec.template.spec.containers[0].env[0].value = "theirs";
    await cluster.replace(live, "helm");
    await rule.sweep();
    await rule.release();
    expect((await podNow()).containers[0].env).toEqual([{ name: "X", value: "theirs" }]);
  },
);

it("stores nothing more once a retired field is back at its default, and restores it", async () => {
  const { web } = await workload(cluster, main({ imagePullPolicy: "Always" }));
  const wish = { fields: {}, retire: [[...POD, "containers", "*", "imagePullPolicy"]] };
  const rule = await govern(cluster, web, { ...ANYWHERE, wish }, RESTORE);
  await rule.once();
  expect(await rule.once()).toMatchObject({ outcome: "unchanged", warnings: [] });
  await rule.release();
  expect(contentOf(await cluster.get(web))).toEqual(contentOf(web));
});

it.each([
  ["a default", { defaults: { stringData: { password: "ours" } } }, {}],
  ["a rule that yields", { fields: { stringData: { password: "ours" } } }, { onConflict: "yield" }],
])("leaves a key that its owner applied as stringData to %s", async (_, wish, section) => {
  const theirs = await applyGently(cluster, secret("default", unique("secret"), { password: "theirs" }));
  await (await govern(cluster, theirs, { covers: [["data"]], wish }, section)).sweep();
  expect(await cluster.get(theirs)).toEqual(theirs);
});

it("changes a Secret's default with no trace of its value in the note", async () => {
  const theirs = await applyGently(cluster, secret("default", unique("secret"), { other: "x" }));
  const rule = await govern(cluster, theirs, { covers: [["data"]] });
  const notes = [];
  for (const password of ["one", "two"]) {
    await rule.sweep({ defaults: { stringData: { password } } });
    expect((await cluster.get(theirs)).data.password).toBe(btoa(password));
    notes.push(await cluster.annotations(theirs));
  }
  expect(notes[0]).toEqual(notes[1]);
});

it("lets the first of two defaults stay", async () => {
  const map = await cluster.apply(configMap("default", unique("map"), { a: "1" }));
  for (const fieldManager of ["one", "two", "one"])
    await (
      await govern(
        cluster,
        map,
        { covers: [["data"]], wish: { defaults: { data: { k: fieldManager } } } },
        { fieldManager },
      )
    ).sweep();
  expect([(await cluster.get(map)).data.k, Object.keys(await cluster.annotations(map))]).toEqual([
    "one",
    ["kubegraft.dev/note.one"],
  ]);
});

it("takes a default finalizer from a terminating object", async () => {
  const map = await cluster.apply(configMap("default", unique("map"), { a: "1" }));
  const wish = { defaults: { metadata: { finalizers: ["example.com/ours"] } } };
  const rule = await govern(cluster, map, { covers: [["metadata", "finalizers"]], wish });
  await rule.sweep();
  await cluster.delete(map);
  expect([(await rule.once({ fields: {} })).outcome, await cluster.get(map)]).toEqual(["patched", undefined]);
});

it("deletes an object that held only what we added", async () => {
  const account = objectOf("v1", "ServiceAccount");
  const wish = { add: { imagePullSecrets: named("regcred") } };
  const rule = await govern(cluster, account, {
    covers: [["imagePullSecrets"]],
    creates: [account.metadata],
    deleteWhenEmpty: true,
    wish,
  });
  await rule.sweep();
  expect((await rule.release()).outcome).toBe("deleted");
});

it("leaves no stub in a custom resource's atomic map, and puts no keys in another's text", async () => {
  const loose = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
  const properties = { selector: { ...loose, "x-kubernetes-map-type": "atomic" }, free: loose };
  await installCrd(cluster.client, crdOf("example.com", "Thing", { type: "object", properties }));
  const theirs = await applyGently(
    cluster,
    objectOf("example.com/v1", "Thing", { selector: { labels: { a: "1" } }, free: { a: "text" } }),
  );
  const wish = { add: { selector: { expressions: ["x"] } }, fields: { free: { a: { b: 1 } } } };
  const rule = await govern(cluster, theirs, { covers: [["selector"], ["free"]], wish }, RESTORE);
  expect((await rule.sweep()).warnings).toEqual([expect.stringContaining("free.a is left to argo")]);
  await rule.release();
  expect(contentOf(await cluster.get(theirs))).toEqual(contentOf(theirs));
});
