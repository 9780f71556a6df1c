/** Each of an owner's writes goes to two namespaces, of which one is under random Grafts. What succeeds in the other must succeed there. */
import fc from "fast-check";
import { afterAll, beforeAll, expect, it } from "vitest";
import { servePinning, useAdmittingCluster } from "../support/admitting.js";
import { graftOf, v1 } from "../support/grafts.js";
import { namespace, unique } from "../support/objects.js";
import { ON_METADATA, OWNED_KINDS, PINNED_CRD } from "../support/owned-kinds.js";
import { applyGently } from "../support/trial.js";

const cluster = useAdmittingCluster({
  crds: [PINNED_CRD],
  kinds: OWNED_KINDS.slice(6).map(({ apiVersion, kind }) => ({ apiVersion, kind })),
});
const RUNS = Number(process.env.KUBEGRAFT_TEST_RUNS ?? 6);
const [TWIN, GRAFTED] = ["twin", "grafted"];
const OTHER_WEBHOOKS = ["earlier", "later"];
const webhooks = [];
const counts = { writes: 0, succeeded: 0, leftOut: 0 };

beforeAll(async () => {
  const rbac = "rbac.authorization.k8s.io";
  for (const name of [TWIN, GRAFTED]) {
    await cluster.apply(namespace(name));
    await cluster.apply({ ...v1("ServiceAccount"), metadata: { namespace: name, name: "default" } });
  }
  await cluster.apply({
    apiVersion: `${rbac}/v1`,
    kind: "RoleBinding",
    metadata: { namespace: GRAFTED, name: "graft" },
    roleRef: { apiGroup: rbac, kind: "ClusterRole", name: "cluster-admin" },
    subjects: [{ kind: "ServiceAccount", namespace: GRAFTED, name: "graft" }],
  });
  for (const name of OTHER_WEBHOOKS) webhooks.push(await servePinning(cluster, name));
});
afterAll(async () => {
  await Promise.all(webhooks.map(({ close }) => close()));
  if (process.env.KUBEGRAFT_TEST_RUNS) console.log(counts);
});

const VALUES = ["text", "Not a name!", "", "1Gi", "${3}", "${-1}", "${true}", 7, false];

/** A template for one field of the schema, which the numbers choose. Its value need not fit. */
function templateIn(schema, [choice = 0, ...rest], value, key) {
  if (schema.items) {
    const item = templateIn(schema.items, [choice, ...rest], value);
    return [key === "containers" && typeof item === "object" ? { ...item, name: "main" } : item];
  }
  if (schema.values) return { ours: value };
  const keys = [...(schema.fields?.keys() ?? [])].filter(
    (each) => !/^(apiVersion|kind|metadata|status)$/.test(each),
  );
  if (keys.length === 0) return value;
  // Half of the choices lead on towards the pod.
  const next =
    (choice % 2 && keys.find((each) => /^(spec|template|jobTemplate|containers)$/.test(each))) ||
    keys[(choice >> 1) % keys.length];
  return { [next]: templateIn(schema.fields.get(next), rest, value, next) };
}

function changesFor({ known }, schema) {
  const fromSchema = fc
    .tuple(
      fc.constantFrom("set", "defaults", "add"),
      fc.array(fc.nat(255), { minLength: 8, maxLength: 8 }),
      fc.constantFrom(...VALUES),
    )
    .map(([verb, choices, value]) => ({ [verb]: templateIn(schema, choices, value) }));
  return fc.oneof(fc.constantFrom(...known), fc.constantFrom(...known, ...ON_METADATA), fromSchema);
}

const WRITES = {
  apply: (manifest) => applyGently(cluster, manifest),
  image: (manifest) => applyGently(cluster, manifest),
  label: (manifest) => cluster.patch(manifest, { metadata: { labels: { step: unique("s") } } }),
  async replace(manifest) {
    const { resourceVersion } = (await cluster.get(manifest)).metadata;
    return cluster.replace({ ...manifest, metadata: { ...manifest.metadata, resourceVersion } }, "argo");
  },
  finalizer: (manifest) => cluster.patch(manifest, { metadata: { finalizers: null } }),
};

async function play({ apiVersion, kind, content }, { changes, at, steps, born, gone, sweeps, webhook }) {
  const name = unique("object");
  const match = { kinds: [{ apiVersion, kind }], names: [name] };
  const grafts = changes.map((change) =>
    graftOf(GRAFTED, { at, match, maxRemovals: "unlimited", ...change }),
  );
  let version = 1;
  const manifestIn = (place) => ({
    apiVersion,
    kind,
    metadata: {
      namespace: place,
      name,
      labels: { app: "a", [webhook]: "yes" },
      annotations: { team: "Team Payments" },
      finalizers: ["example.com/theirs"],
    },
    ...content(`web:${version}`),
  });
  const errorOf = (write, place) =>
    write(manifestIn(place)).then(
      () => undefined,
      ({ message }) => message,
    );

  for (const [index, step] of ["apply", ...steps, "finalizer"].entries()) {
    if (index === born) await cluster.applyAll(grafts);
    if (index === born + gone) for (const graft of grafts) await cluster.delete(graft);
    if (index > born && (sweeps || index === born + gone))
      for (const graft of grafts) await cluster.sweepGraft(graft);
    if (step === "image") version++;
    counts.writes++;
    const withoutUs = await errorOf(WRITES[step], TWIN);
    if (withoutUs && step === "image") version--;
    if (withoutUs) continue;
    counts.succeeded++;
    expect(await errorOf(WRITES[step], GRAFTED), `write ${index}, ${step}`).toBeUndefined();
  }
  for (const each of [...grafts, ...[TWIN, GRAFTED].map(manifestIn)]) {
    await cluster.patch(each, { metadata: { finalizers: null } }).catch(() => {});
    await cluster.delete(each).catch(() => {});
  }
}

it.for(OWNED_KINDS)("blocks no write to a $kind", { timeout: RUNS * 20_000 }, async (subject) => {
  cluster.answer = async (write) => {
    const answer = await cluster.admitter.admit(write);
    counts.leftOut += answer.leftOut?.length ?? 0;
    return answer;
  };
  const story = fc.record({
    changes: fc.array(changesFor(subject, await cluster.client.schemas.of(subject)), {
      minLength: 1,
      maxLength: 2,
    }),
    at: fc.constantFrom("both", "both", "admission"),
    steps: fc.shuffledSubarray(["apply", "apply", "image", "label", "replace"], { minLength: 5 }),
    /** The Grafts come before the write of this number, and go this many writes later. */
    born: fc.constantFrom(0, 0, 1),
    gone: fc.constantFrom(1, 3, 99),
    sweeps: fc.boolean(),
    webhook: fc.constantFrom("none", "none", ...OTHER_WEBHOOKS),
  });
  await fc.assert(
    fc.asyncProperty(fc.noBias(story), (drawn) => play(subject, drawn)),
    { numRuns: RUNS, endOnFailure: true },
  );
});

const REPLACED = {
  at: "both",
  steps: ["replace", "image"],
  born: 0,
  gone: 99,
  sweeps: false,
  webhook: "none",
};

it.for([
  ["the last key of a map is removed", "ConfigMap", { changes: [{ remove: ["data.theirs"] }] }],
  ["an atomic map is added to", "Service", { changes: [{ add: { spec: { selector: { ours: "1" } } } }] }],
  [
    "the Graft has gone",
    "Pinned",
    { changes: [{ set: { spec: { image: "ours" } } }], at: "admission", gone: 1 },
  ],
  [
    "the server has changed our value",
    "Pod",
    { changes: [{ defaults: { spec: { terminationGracePeriodSeconds: -1 } } }] },
  ],
  [
    "the server has derived a value from ours",
    "Pod",
    {
      changes: [{ pod: { each: [{ in: "spec.containers", set: { resources: { limits: { cpu: "1" } } } }] } }],
    },
  ],
])("blocks no owner that applies and replaces, when %s", async ([, kind, story]) => {
  await play(
    OWNED_KINDS.find((each) => each.kind === kind),
    { ...REPLACED, ...story },
  );
});
