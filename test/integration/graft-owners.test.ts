/** What a Graft must not lose, block or misread of an owner's. The random stories of e2e/graft-promises add to these. */
import { text } from "node:stream/consumers";
import { beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { installCrd } from "../../infra/sandbox/sandbox.js";
import { send as sendRequest } from "../../shared/support/send.js";
import {
  DEPLOYMENT,
  edited,
  graftOf,
  labelled,
  onConfigMaps,
  useGraftCluster,
  v1,
} from "../support/grafts.js";
import { configMap, deployment, podSpec, secret, unique } from "../support/objects.js";
import { crdOf } from "../support/ray.js";
import { applyGently, contentOf } from "../support/trial.js";
import { inMain, inPod } from "../support/workloads.js";

const cluster = useGraftCluster();
const { settled, deleted } = cluster;
let ns;
beforeEach(async () => {
  await cluster.configure({ graft: {} });
  ns = await cluster.namespace();
});

const onDeployments = (spec) => graftOf(ns, { match: { kinds: [DEPLOYMENT] }, ...spec });
const tolerating = (...keys) => ({ tolerations: keys.map((key) => ({ key, operator: "Exists" })) });
const podOf = async (web) => (await cluster.get(web)).spec.template.spec;
const noteKeyOf = ({ metadata }) =>
  `kubegraft.dev/note.kubegraft-graft.${metadata.namespace}.${metadata.name}`;

function webWith(pod, name = "web") {
  const manifest = deployment(ns, name);
  manifest.spec.template.spec = { ...podSpec, ...pod };
  return manifest;
}

/** As a tool that does not put `managedFields` back. `change` edits the backup. */
async function restored(object, change = () => {}) {
  const { metadata, status: _, ...content } = await cluster.get(object);
  const { name, namespace, labels, annotations } = metadata;
  const backup = { ...content, metadata: { name, namespace, labels, annotations } };
  change(backup);
  await cluster.delete(object);
  return cluster.create(backup, { fieldManager: "restorer" });
}

describe("a copied Secret", () => {
  const copying = (options) =>
    graftOf(ns, {
      match: { kinds: [v1("ConfigMap")] },
      sources: { original: { ...v1("Secret"), name: "original" } },
      create: [
        {
          ...options,
          template: { ...v1("Secret"), metadata: { name: "copy" }, data: "${sources.original.data}" },
        },
      ],
    });
  const rotate = (data) => cluster.apply(secret(ns, "original", data));
  const copied = async () => (await cluster.get(secret(ns, "copy")))?.data;
  beforeEach(async () => {
    await cluster.apply(configMap(ns, "parent", {}));
    await rotate({ token: "first" });
  });

  it.each([{}, { adopt: true }])("is corrected after an edit and still rotates, with %j", async (options) => {
    if (options.adopt) await cluster.apply(secret(ns, "copy", { token: "theirs" }));
    const graft = copying(options);
    await settled(graft);
    await cluster.patch(secret(ns, "copy"), { stringData: { token: "tampered" } });
    await rotate({ token: "second" });
    await settled(graft);
    expect(await copied()).toEqual({ token: btoa("second") });
  });

  it("still rotates after a restore, and goes with its Graft", async () => {
    const graft = copying();
    await settled(graft);
    await restored(secret(ns, "copy"));
    await settled(graft);
    await rotate({ token: "second" });
    await settled(graft);
    expect(await copied()).toEqual({ token: btoa("second") });
    await deleted(graft);
    expect(await copied()).toBeUndefined();
  });

  it("may overwrite a key of a matched Secret from the same key of another", async () => {
    const target = await cluster.apply(secret(ns, "target", { token: "theirs" }));
    const { sources } = copying().spec;
    const set = { data: { token: "${sources.original.data.token}" } };
    await settled(
      graftOf(ns, { match: { kinds: [v1("Secret")], names: ["target"] }, sources, set, onRelease: "remove" }),
    );
    expect((await cluster.get(target)).data).toEqual({ token: btoa("first") });
  });
});

describe("a note", () => {
  it("from version 2, which has no fingerprints, still counts after a restore", async () => {
    const web = await applyGently(cluster, webWith());
    const graft = onDeployments({
      set: inMain({ image: "mirror/${object.spec.template.spec.containers[0].image}" }),
    });
    await settled(graft);
    await restored(web, ({ metadata: { annotations } }) => {
      const { name: _name, written: _written, ...older } = JSON.parse(annotations[noteKeyOf(graft)]);
      annotations[noteKeyOf(graft)] = JSON.stringify(older);
    });
    await settled(graft);
    expect((await podOf(web)).containers[0].image).toBe("mirror/example.com/main:1");
    await deleted(graft);
    expect(contentOf(await cluster.get(web))).toEqual(contentOf(web));
  });

  it("that is forged reaches only the paths that the Graft writes", async () => {
    const map = await cluster.apply(configMap(ns, "map", { mode: "safe" }, { labels: { tier: "a" } }));
    const graft = onConfigMaps(ns, { set: labelled({ tier: "ours" }) });
    await settled(graft);
    const note = JSON.parse((await cluster.annotations(map))[noteKeyOf(graft)]);
    note.displaced[0].value = "forged";
    note.displaced.push(
      { path: ["metadata", "labels", "other"], value: "forged", retired: true },
      { path: ["metadata", "finalizers"], value: ["example.com/forged"], retired: true },
      { path: ["binaryData"], value: { a: btoa("forged") }, retired: true },
    );
    note.written.push({ path: ["data"] }, { path: ["data", "mode"] }, { path: ["metadata"] });
    await cluster.patch(map, { metadata: { annotations: { [noteKeyOf(graft)]: JSON.stringify(note) } } });
    await deleted(graft);
    expect(contentOf(await cluster.get(map))).toEqual({
      metadata: { labels: { tier: "forged" } },
      data: { mode: "safe" },
    });
  });
});

it("prefixes each member of an atomic list once, however often the owner appends to it", async () => {
  const web = await applyGently(cluster, webWith(tolerating("a")));
  const tolerations =
    "${object.spec.template.spec.tolerations.map(t, {'key': 'p-' + t.key, 'operator': t.operator})}";
  const graft = onDeployments({ set: inPod({ tolerations }) });
  await settled(graft);
  for (const key of ["b", "c"]) {
    await cluster.patch(
      web,
      inPod({ tolerations: [...(await podOf(web)).tolerations, { key, operator: "Exists" }] }),
    );
    await settled(graft);
  }
  expect(await podOf(web)).toMatchObject(tolerating("p-a", "p-b", "p-c"));
  await deleted(graft);
  expect(await podOf(web)).toMatchObject(tolerating("a", "b", "c"));
});

it("counts no changed member as a removal, and still holds one that goes", async () => {
  const web = await applyGently(cluster, webWith(tolerating("theirs")));
  const adding = (name, args) => ({
    add: inPod({ ...tolerating(name), imagePullSecrets: [{ name }], containers: [{ name: "main", args }] }),
  });
  const graft = onDeployments({ ...adding("first", ["--v", "2"]), maxRemovals: 0 });
  await settled(graft);
  await settled(edited(graft, adding("second", ["--quiet"])));
  expect(await podOf(web)).toMatchObject({
    ...tolerating("theirs", "second"),
    imagePullSecrets: [{ name: "second" }],
    containers: [{ args: ["--quiet"] }],
  });
  await cluster.sweepGraft(await cluster.install(edited(graft, adding("second", []))));
  expect(await cluster.reason(graft)).toBe("RemovalsHeld");
});

it("says why a default is not set where a create has taken the server's default for its own", async () => {
  const [applied, created] = [
    await applyGently(cluster, webWith({}, "applied")),
    await cluster.create(webWith({}, "created")),
  ];
  const results = await settled(onDeployments({ defaults: inMain({ imagePullPolicy: "Always" }) }));
  expect(results.map(({ warnings }) => warnings)).toEqual([
    [],
    [expect.stringMatching(/imagePullPolicy keeps its value.*creator did not use server-side apply/)],
  ]);
  const policies = await Promise.all([applied, created].map(podOf));
  expect(policies.map(({ containers }) => containers[0].imagePullPolicy)).toEqual(["Always", "IfNotPresent"]);
});

it("writes nothing where a policy would take our patch and refuse its hand-back", async ({ skip }) => {
  skip(
    Number((await cluster.call("GET", "/version")).minor) < 30,
    "admission policies came with Kubernetes 1.30",
  );
  const metadata = { name: unique("policy") };
  const apiVersion = "admissionregistration.k8s.io/v1";
  const resourceRules = [
    { operations: ["UPDATE"], apiGroups: ["apps"], apiVersions: ["v1"], resources: ["deployments"] },
  ];
  const validations = [{ expression: "object.spec != oldObject.spec", message: "change the spec" }];
  const policy = await cluster.applyAll([
    {
      apiVersion,
      kind: "ValidatingAdmissionPolicy",
      metadata,
      spec: { matchConstraints: { resourceRules }, validations },
    },
    {
      apiVersion,
      kind: "ValidatingAdmissionPolicyBinding",
      metadata,
      spec: {
        policyName: metadata.name,
        validationActions: ["Deny"],
        matchResources: { namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": ns } } },
      },
    },
  ]);
  onTestFinished(() => Promise.all(policy.map(cluster.delete)));
  const web = await applyGently(cluster, webWith(tolerating("theirs")));
  await expect
    .poll(() => cluster.patch(web, {}).catch(({ message }) => message))
    .toContain("change the spec");

  const graft = await cluster.install(onDeployments({ add: inPod(tolerating("ours")) }));
  expect(await cluster.sweepGraft(graft)).toMatchObject([
    { outcome: "rejected", reason: expect.stringMatching(/change the spec.*nothing was written/) },
  ]);
  expect(await cluster.get(web)).toEqual(web);
  await applyGently(cluster, webWith(tolerating("theirs", "more")));
  await deleted(graft);
});

describe("what cannot be undone", () => {
  it.each([
    [
      "a Pod's toleration",
      "Pod",
      { spec: podSpec },
      { add: { spec: tolerating("ours") } },
      "spec.tolerations",
    ],
    [
      "immutable: true",
      "ConfigMap",
      { data: { a: "1" } },
      { set: { immutable: true, data: { b: "2" } } },
      "immutable",
    ],
  ])(
    "stays, as %s does, and the Graft takes back the rest and goes",
    async (_, kind, content, { set, add }, path) => {
      const object = await cluster.apply({ ...v1(kind), metadata: { namespace: ns, name: "a" }, ...content });
      const graft = graftOf(ns, {
        at: "reconcile",
        match: { kinds: [v1(kind)] },
        add,
        set: { ...set, ...labelled({ ours: "1" }) },
      });
      await settled(graft);
      const { metadata: _written, ...before } = contentOf(await cluster.get(object));
      await deleted(graft);
      const now = await cluster.get(object);
      expect(contentOf(now)).toEqual({ ...before, metadata: {} });
      expect(JSON.stringify(now.metadata)).not.toContain("kubegraft");
      const events = (await cluster.events("LetGo")).filter(({ metadata }) => metadata.namespace === ns);
      expect(events).toMatchObject([
        { involvedObject: { kind: "Graft" }, message: expect.stringContaining(path) },
      ]);
    },
  );
});

describe("numbers in a custom resource", () => {
  const KIND = { apiVersion: "example.com/v1", kind: "Meter" };
  const BIG = "1234567890123456789";
  const [integer, number] = [{ type: "integer" }, { type: "number" }];
  const spec = { type: "object", properties: { id: integer, count: integer, ratio: number, share: number } };
  beforeAll(() =>
    installCrd(cluster.client, crdOf("example.com", "Meter", { type: "object", properties: { spec } })),
  );

  /** As text, since JavaScript would round the number on its way. */
  async function send(method, name, body) {
    const url = new URL(`${cluster.proxy.url}/apis/example.com/v1/namespaces/${ns}/meters${name}`);
    const headers = { authorization: `Bearer ${cluster.plane.token}`, "content-type": "application/json" };
    return text(
      await sendRequest(url, { method, headers, body, agent: cluster.proxy.agent, idleMs: 10_000 }),
    );
  }
  const onMeters = (set) => graftOf(ns, { match: { kinds: [KIND] }, set });
  beforeEach(() =>
    send(
      "POST",
      "",
      `{"apiVersion":"example.com/v1","kind":"Meter","metadata":{"name":"a"},"spec":{"id":${BIG},"count":2,"ratio":2.0}}`,
    ),
  );

  it.each([
    ["read", labelled({ id: "${string(object.spec.id)}" })],
    ["joined into text", labelled({ id: "id-${object.spec.id}" })],
    ["copied with its map", { metadata: { annotations: { all: "${sha256(object.spec)}" } } }],
    ["displaced", { spec: { id: 1 } }],
  ])("refuses one over 2^53 that would be %s", async (_, set) => {
    const results = await cluster.sweepGraft(await cluster.install(onMeters(set)));
    expect(results).toMatchObject([{ outcome: "rejected", reason: expect.stringContaining("2^53") }]);
    expect(await send("GET", "/a")).toContain(BIG);
  });

  it("divides a stored 2.0 as a fraction, and leaves a large number beside it exact", async () => {
    const graft = onMeters({
      spec: { share: "${object.spec.ratio / 4}", count: "${object.spec.count / 4}" },
    });
    await settled(graft);
    expect(JSON.parse(await send("GET", "/a")).spec).toMatchObject({ share: 0.5, count: 0 });
    await deleted(graft);
    expect(await send("GET", "/a")).toContain(`"spec":{"count":2,"id":${BIG},"ratio":2}`);
  });
});
