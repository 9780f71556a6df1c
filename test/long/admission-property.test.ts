/** One owner writes the same to three Deployments: one through the webhook, one that is only reconciled, and one that no Graft matches. */

import fc from "fast-check";
import { expect, it } from "vitest";
import {
  deploymentWith,
  MIRROR,
  onWorkloads,
  podSpecOf,
  tolerating,
  useAdmittingCluster,
} from "../support/admitting.js";
import { deployment } from "../support/objects.js";
import { applyGently } from "../support/trial.js";

const cluster = useAdmittingCluster();
const RUNS = Number(process.env.KUBEGRAFT_TEST_RUNS ?? 6);

const inEach = (change) => ({ each: [{ in: "spec.containers", ...change }] });
const CHANGES = [
  MIRROR,
  tolerating("shared"),
  tolerating("spot"),
  { addFirst: { spec: { initContainers: [{ name: "setup", image: "setup:1" }] } } },
  { defaults: { spec: { securityContext: { runAsNonRoot: true } } } },
  { set: { spec: { terminationGracePeriodSeconds: 5 } } },
  { add: { spec: { nodeSelector: { pool: "ours" } } } },
  inEach({ defaults: { resources: { requests: { cpu: "50m" } } } }),
  inEach({ addFirst: { env: [{ name: "REGION", value: "eu" }] } }),
  inEach({ set: { env: [{ name: "OWN_NAME", value: "${item.name}" }] } }),
  inEach({ remove: ["workingDir"] }),
  inEach({ when: "item.name == 'debug'", drop: true }),
];

const maybe = (...values) => fc.constantFrom(undefined, ...values);
const container = (name) =>
  fc.record({
    name: fc.constant(name),
    image: fc.constantFrom("web:1", "web:2", "quay.io/web:1"),
    env: maybe([{ name: "MODE", value: "a" }], [{ name: "OWN_NAME", value: "theirs" }]),
    resources: maybe({ requests: { cpu: "1" } }, { limits: { memory: "1Gi" } }),
    workingDir: maybe("/work"),
  });
const ownersPod = fc.record({
  containers: fc.tuple(container("main"), fc.option(container("debug"))).map((all) => all.filter(Boolean)),
  initContainers: maybe([{ name: "migrate", image: "migrate:1" }]),
  tolerations: maybe([{ key: "theirs", operator: "Exists" }]),
  nodeSelector: maybe({ zone: "a" }),
  terminationGracePeriodSeconds: maybe(60),
  securityContext: maybe({ runAsNonRoot: false }),
});

const OWNERS = {
  apply: (manifest) => applyGently(cluster, manifest),
  replace: async (manifest) =>
    (await cluster.get(manifest)) ? cluster.replace(manifest, "creator") : cluster.create(manifest),
};

async function play(write, changes, pods) {
  const ns = await cluster.namespace();
  const match = { workloads: ["Deployment"], exclude: ["twin"] };
  const grafts = changes.map((pod, index) => onWorkloads(ns, pod, { match }, `graft-${index}`));
  for (const graft of grafts) await cluster.settled(graft);
  cluster.answer = (review) =>
    review?.object.metadata.name === "reconciled" ? { patch: [] } : cluster.admitter.admit(review);
  const podOf = async (name) => podSpecOf(await cluster.get(deployment(ns, name)));

  for (const pod of pods) {
    for (const name of ["twin", "reconciled"]) await write(deploymentWith(ns, name, pod));
    const admitted = await write(deploymentWith(ns, "admitted", pod));
    for (const graft of [...grafts, ...grafts]) await cluster.sweepGraft(graft);
    expect((await cluster.get(admitted)).metadata.resourceVersion, "a sweep writes nothing").toBe(
      admitted.metadata.resourceVersion,
    );
    expect(await podOf("reconciled"), "reconciling gives the same").toEqual(podSpecOf(admitted));
    const again = await cluster.admitter.admit({
      operation: "UPDATE",
      userInfo: {},
      object: admitted,
      oldObject: admitted,
    });
    expect(again.patch, "a second call changes nothing").toEqual([]);
  }

  for (const graft of grafts) await cluster.deleted(graft);
  expect(await podOf("admitted"), "a release equals the twin").toEqual(await podOf("twin"));
}

it.for(Object.keys(OWNERS))(
  "admits as it would reconcile, for an owner that uses %s",
  { timeout: RUNS * 60_000 },
  async (owner) => {
    const changes = fc.shuffledSubarray(CHANGES, { minLength: 2, maxLength: 4 });
    const pods = fc.array(ownersPod, { minLength: 3, maxLength: 3 });
    await fc.assert(
      fc.asyncProperty(fc.noBias(changes), fc.noBias(pods), (...drawn) => play(OWNERS[owner], ...drawn)),
      { numRuns: RUNS, endOnFailure: true },
    );
  },
);
