/** Writes that a Graft's change would make the server refuse. */
import { setTimeout as sleep } from "node:timers/promises";
import { beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { withValue } from "../../shared/merge/paths.js";
import {
  DIGEST,
  deploymentWith,
  MIRROR,
  onWorkloads,
  podSpecOf,
  servePinning,
  tolerating,
  useAdmittingCluster,
} from "../support/admitting.js";
import { edited, graftOf, labelled, v1 } from "../support/grafts.js";
import { labelsOf, namespace } from "../support/objects.js";
import { enforce } from "../support/policies.js";
import { scratchFile } from "../support/scratch.js";
import { applyGently } from "../support/trial.js";

const CLAIM = v1("PersistentVolumeClaim");
const cluster = useAdmittingCluster({ kinds: [CLAIM] });
let ns;
let answers;
beforeEach(async () => {
  ns = await cluster.namespace();
  await cluster.apply({ ...v1("ServiceAccount"), metadata: { namespace: ns, name: "default" } });
  answers = [];
  cluster.answer = async (write) => {
    const answer = await cluster.admitter.admit(write);
    answers.push(answer);
    return answer;
  };
});

const warnings = () => answers.flatMap((answer) => answer.warnings ?? []);
const PREFIX = { each: [{ in: "spec.containers", set: { image: "mirror.test/${item.image}" } }] };
const inMain = (fields) => ({ spec: { containers: [{ name: "main", ...fields }] } });
const imageOf = (workload) => podSpecOf(workload).containers[0].image;
const podWith = (image, spec) => ({
  ...v1("Pod"),
  metadata: { namespace: ns, name: "bare" },
  spec: { containers: [{ name: "main", image }], automountServiceAccountToken: false, ...spec },
});
const jobWith = (metadata) => ({
  apiVersion: "batch/v1",
  kind: "Job",
  metadata: { namespace: ns, ...metadata },
  spec: { template: { spec: { restartPolicy: "Never", containers: [{ name: "main", image: "web:1" }] } } },
});

describe("a change that the server refuses", () => {
  it.each([
    [
      "a number as text",
      { pod: { set: inMain({ env: [{ name: "N", value: "${object.spec.replicas}" }] }) } },
      {},
    ],
    [
      "a label with a space",
      { set: labelled({ team: "${object.metadata.annotations.team}" }) },
      { team: "Team Payments" },
    ],
    ["a note past the annotations' limit", { pod: MIRROR }, { big: "x".repeat(256 * 1024 - 100) }],
  ])("is left out, and the other Grafts apply: %s", async (_, change, annotations) => {
    const bad = await cluster.install(onWorkloads(ns, undefined, change, "bad"));
    const other = { add: { spec: { containers: [{ name: "side", image: "example.com/side:1" }] } } };
    if (!annotations.big) await cluster.install(onWorkloads(ns, other, {}, "good"));
    const web = await cluster.create(deploymentWith(ns, "web", {}, { annotations }));
    expect(podSpecOf(web).containers).toHaveLength(annotations.big ? 1 : 2);
    expect(warnings()).toEqual([expect.stringMatching(`^Graft ${ns}/bad `)]);
    await expect
      .poll(async () => (await cluster.get(bad)).status?.leftOut)
      .toMatchObject({ writes: 1, target: `Deployment ${ns}/web` });
  });

  it("leaves an older claim as it is, and keeps a newer one's value after the Graft has gone", async () => {
    const claim = (name) => ({
      ...CLAIM,
      metadata: { namespace: ns, name },
      spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
    });
    await cluster.create(claim("older"));
    const graft = graftOf(ns, {
      match: { kinds: [CLAIM] },
      at: "both",
      set: { spec: { accessModes: ["ReadWriteMany"] } },
    });
    await cluster.sweepGraft(await cluster.install(graft));
    expect(labelsOf(await cluster.patch(claim("older"), labelled({ a: "1" })))).toEqual({ a: "1" });
    expect(warnings()).toEqual([expect.stringContaining("spec is immutable")]);
    const { metadata } = await cluster.create(claim("newer"));
    await cluster.deleted(graft);
    expect(
      (
        await cluster.replace({
          ...claim("newer"),
          metadata: { ...claim("newer").metadata, uid: metadata.uid },
        })
      ).spec.accessModes,
    ).toEqual(["ReadWriteMany"]);
  });

  it("blocks nobody under restricted Pod Security", async () => {
    await cluster.apply(namespace(ns, { labels: { "pod-security.kubernetes.io/enforce": "restricted" } }));
    await cluster.install(onWorkloads(ns, { set: { spec: { hostNetwork: true } } }));
    const securityContext = { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } };
    const container = { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } };
    const pod = podWith("web:1", {
      securityContext,
      ...inMain({ image: "web:1", securityContext: container }).spec,
    });
    expect((await cluster.create(pod)).spec.hostNetwork).toBeUndefined();
    expect(warnings()).toEqual([expect.stringContaining("violates PodSecurity")]);
  });

  it.each([
    ["its change", "!('ours' in object.metadata.labels)", undefined],
    ["its account", "!request.userInfo.username.endsWith(':graft')", "1"],
  ])("follows a policy that refuses %s", async (_, expression, ours) => {
    await cluster.grant(onWorkloads(ns, undefined, { set: labelled({ ours: "1" }) }));
    const account = cluster.client.as({ namespace: ns, name: "graft" });
    const probe = () =>
      account.tryOut(deploymentWith(ns, "probe", {}, { labels: { ours: "1" } }), { fieldManager: "probe" });
    await enforce(cluster, ns, { resources: ["deployments"], operations: ["CREATE"], expression, probe });
    await cluster.install(onWorkloads(ns, undefined, { set: labelled({ ours: "1" }) }));
    expect(labelsOf(await cluster.create(deploymentWith(ns, "web", {}, { labels: { a: "1" } }))).ours).toBe(
      ours,
    );
  });

  it("gives way when the owner's change cannot stand beside a stored value of ours", async () => {
    await cluster.install(
      onWorkloads(ns, { defaults: inMain({ securityContext: { allowPrivilegeEscalation: false } }) }),
    );
    await applyGently(cluster, deploymentWith(ns, "web"));
    const securityContext = { capabilities: { add: ["CAP_SYS_ADMIN"] } };
    const web = await applyGently(
      cluster,
      deploymentWith(ns, "web", inMain({ image: "web:1", securityContext }).spec),
    );
    expect(podSpecOf(web).containers[0].securityContext).toEqual(securityContext);
  });
});

it("makes only the changes that are stored when the dry run gets no answer", async () => {
  const graft = await cluster.install(onWorkloads(ns, tolerating("old")));
  const manifest = (image) =>
    deploymentWith(ns, "web", {
      ...inMain({ image }).spec,
      tolerations: [{ key: "theirs", operator: "Exists" }],
    });
  await applyGently(cluster, manifest("web:1"));
  await cluster.apply(edited(graft, { pod: tolerating("new") }));
  cluster.answer = async (write) =>
    write?.dryRun ? sleep(2500, { patch: [] }) : cluster.admitter.admit(write);
  const web = await applyGently(cluster, manifest("web:2"));
  expect([imageOf(web), ...podSpecOf(web).tolerations.map(({ key }) => key)]).toEqual([
    "web:2",
    "theirs",
    "old",
  ]);
});

it("sends one dry run for many Grafts, and none for a write that stores nothing new", async () => {
  for (const key of "abcde")
    await cluster.install(onWorkloads(ns, undefined, { set: labelled({ [key]: "1" }) }));
  const before = cluster.reviews.length;
  for (const _ of [1, 2]) await applyGently(cluster, deploymentWith(ns, "web"));
  expect(cluster.reviews.slice(before).filter((each) => each?.dryRun)).toHaveLength(1);
});

it("has no name for an object with generateName", async () => {
  await cluster.install(onWorkloads(ns, undefined, { set: labelled({ name: "${object.metadata.name}" }) }));
  expect(labelsOf(await cluster.create(jobWith({ generateName: "run-" }))).name).toBeUndefined();
  expect(warnings()).toEqual([expect.stringContaining("failed, and was not applied")]);
});

it("gives a bare Pod a priority class", async () => {
  await cluster.apply({
    apiVersion: "scheduling.k8s.io/v1",
    kind: "PriorityClass",
    metadata: { name: "usual" },
    value: 100,
  });
  await expect
    .poll(() =>
      cluster.client.tryOut(podWith("a", { priorityClassName: "usual" }), { fieldManager: "probe" }),
    )
    .toBeDefined();
  await cluster.install(onWorkloads(ns, { defaults: { spec: { priorityClassName: "usual" } } }));
  expect((await cluster.create(podWith("web:1"))).spec).toMatchObject({
    priorityClassName: "usual",
    priority: 100,
  });
});

it("keeps our values when a Pod is applied again, and mirrors its new image", async () => {
  await cluster.install(
    onWorkloads(ns, { ...PREFIX, ...tolerating("ours"), set: inMain({ env: [{ name: "A", value: "1" }] }) }),
  );
  const { spec } = await applyGently(cluster, podWith("web:1"));
  expect((await applyGently(cluster, podWith("web:1"))).spec).toEqual(spec);
  expect((await applyGently(cluster, podWith("web:2"))).spec).toEqual({
    ...spec,
    containers: [{ ...spec.containers[0], image: "mirror.test/web:2", env: [{ name: "A", value: "1" }] }],
  });
});

it("takes a replaced Pod's new image, and leaves the server to refuse any other change of its owner's", async () => {
  await cluster.install(onWorkloads(ns, { defaults: inMain({ resources: { limits: { cpu: "1" } } }) }));
  await applyGently(cluster, podWith("web:1"));
  expect((await cluster.replace(podWith("web:2"))).spec.containers).toMatchObject([
    { image: "web:2", resources: { requests: { cpu: "1" } } },
  ]);
  for (const change of [
    { hostname: "new" },
    { nodeSelector: { a: "1" } },
    { initContainers: [{ name: "new", image: "new" }] },
  ])
    await expect(cluster.replace(podWith("web:2", change))).rejects.toThrow(/422/);
});

it("lets a Job be applied again after the Graft has gone", async () => {
  const graft = onWorkloads(ns, PREFIX);
  await cluster.settled(graft);
  await applyGently(cluster, jobWith({ name: "run" }));
  await cluster.deleted(graft);
  expect(imageOf(await applyGently(cluster, jobWith({ name: "run" })))).toBe("mirror.test/web:1");
});

it("computes nothing twice and forgets nothing when a later webhook has the server call it again", async () => {
  onTestFinished((await servePinning(cluster, "later")).close);
  const graft = onWorkloads(ns, { ...PREFIX, remove: ["spec.hostname"] });
  await cluster.settled(graft);
  const manifest = (image) =>
    deploymentWith(
      ns,
      "web",
      { ...inMain({ image }).spec, hostname: "theirs" },
      { labels: { later: "yes" } },
    );
  for (const image of ["web:1", "web:2", "web:2"])
    expect(imageOf(await applyGently(cluster, manifest(image)))).toBe(`mirror.test/${image}${DIGEST}`);
  await cluster.deleted(graft);
  expect(podSpecOf(await cluster.get(manifest()))).toMatchObject({
    hostname: "theirs",
    containers: [{ image: `web:2${DIGEST}` }],
  });
});

it("does not take a manager's name for our own", async () => {
  await cluster.install(onWorkloads(ns, PREFIX));
  const web = await cluster.create(deploymentWith(ns, "web"));
  const containers = ["spec", "template", "spec", "containers"];
  const edit = withValue(web, containers, [{ name: "main", image: "web:2" }]);
  expect(imageOf(await cluster.replace(edit, "kubegraft-me"))).toBe("mirror.test/web:2");
});

it("skips a ReplicaSet that a Deployment controls", async () => {
  const ownerReferences = [
    { apiVersion: "apps/v1", kind: "Deployment", name: "web", uid: "1", controller: true },
  ];
  const [owned, bare] = await cluster.applyAll(
    [{ ownerReferences }, {}].map((metadata, index) => ({
      ...deploymentWith(ns, `set-${index}`, {}, metadata),
      kind: "ReplicaSet",
    })),
  );
  await cluster.settled(
    graftOf(ns, { match: { kinds: [{ apiVersion: "apps/v1", kind: "ReplicaSet" }] }, pod: PREFIX }),
  );
  expect([imageOf(await cluster.get(owned)), imageOf(await cluster.get(bare))]).toEqual([
    "web:1",
    "mirror.test/web:1",
  ]);
});

it("passes over another Graft's sidecar under the name *, and joins two additions to one list", async () => {
  const adding = (argument) => ({
    in: "spec.containers",
    when: "item.name == 'main'",
    add: { args: [argument] },
  });
  const grafts = [
    onWorkloads(
      ns,
      { add: { spec: { containers: [{ name: "side", image: "side:1", imagePullPolicy: "Never" }] } } },
      {},
      "a",
    ),
    onWorkloads(
      ns,
      {
        set: { spec: { containers: [{ name: "*", imagePullPolicy: "Always" }] } },
        each: ["-a", "-b"].map(adding),
      },
      {},
      "b",
    ),
  ];
  const web = await cluster.create(deploymentWith(ns, "web"));
  for (const graft of grafts) await cluster.settled(graft);
  expect(podSpecOf(await cluster.get(web)).containers).toMatchObject([
    { name: "main", imagePullPolicy: "Always", args: ["-a", "-b"] },
    { name: "side", imagePullPolicy: "Never" },
  ]);
});

it("has status say when the server cannot reach the webhook", async () => {
  const saysSo = async () => (await cluster.cli(["status"])).stdout.includes("cannot call the webhook");
  expect(await saysSo()).toBe(false);
  cluster.answer = () => Promise.reject(new Error("down"));
  expect(await saysSo()).toBe(true);
});

it("lets a Graft from a file write, hand back and release as its caller", async () => {
  const web = await cluster.apply(deploymentWith(ns, "web"));
  const graft = onWorkloads(ns, tolerating("ours"), { rollout: false });
  const once = (spec) => cluster.cli(["run", "--once", "-f", scratchFile("graft.json", edited(graft, spec))]);
  expect(await once({})).toMatchObject({ code: 0 });
  expect(podSpecOf(await cluster.get(web)).tolerations).toHaveLength(1);
  expect(await once({ mode: "release" })).toMatchObject({ code: 0 });
  expect(JSON.stringify(await cluster.get(web))).not.toMatch(/kubegraft|ours/);
});
