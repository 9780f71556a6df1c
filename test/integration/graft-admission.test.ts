import { setTimeout as sleep } from "node:timers/promises";
import { beforeEach, describe, expect, it } from "vitest";
import { reviewAnswer } from "../../shared/events/review.js";
import { withValue } from "../../shared/merge/paths.js";
import {
  deploymentWith,
  MIRROR,
  onWorkloads,
  podSpecOf,
  tolerating,
  useAdmittingCluster,
} from "../support/admitting.js";
import { edited, graftOf, labelled, onConfigMaps, v1 } from "../support/grafts.js";
import { configMap, labelsOf, unique } from "../support/objects.js";
import { post } from "../support/process.js";
import { applyGently } from "../support/trial.js";

const cluster = useAdmittingCluster();
let ns;
beforeEach(async () => {
  ns = await cluster.namespace();
});

const running = (image) => ({ containers: [{ name: "main", image }] });
const imageOf = (workload) => podSpecOf(workload).containers[0].image;
const keysIn = (workload) => podSpecOf(workload).tolerations?.map(({ key }) => key);
const pod = (metadata) => ({
  ...v1("Pod"),
  metadata: { namespace: ns, ...metadata },
  spec: { ...running("web:1"), automountServiceAccountToken: false },
});
/** What the caller gets. */
async function lastAnswer() {
  const review = cluster.reviews.findLast((each) => each?.object.kind === "Deployment" && !each.dryRun);
  return reviewAnswer("uid", await cluster.admitter.admit(review)).response;
}

async function expectNoWrite(...grafts) {
  for (const graft of grafts)
    expect((await cluster.sweepGraft(graft)).filter(({ outcome }) => outcome !== "unchanged")).toEqual([]);
}

it("changes a write on its way in, blocks no apply, and gives the owner's value back", async () => {
  const graft = onWorkloads(ns, MIRROR);
  await cluster.settled(graft);
  const first = await applyGently(cluster, deploymentWith(ns, "web"));
  expect([imageOf(first), first.metadata.generation]).toEqual(["mirror.test/library/web:1", 1]);
  await expectNoWrite(graft);

  const second = await applyGently(cluster, deploymentWith(ns, "web", running("web:2")));
  expect([imageOf(second), second.metadata.generation]).toEqual(["mirror.test/library/web:2", 2]);
  await expectNoWrite(graft);

  await cluster.deleted(graft);
  const released = await cluster.get(first);
  expect(imageOf(released)).toBe("web:2");
  expect(JSON.stringify(released)).not.toContain("kubegraft");
});

it("leaves a template as it is when its owner changes nothing in it, though the Graft has changed", async () => {
  const graft = onWorkloads(ns, tolerating("old"));
  await cluster.settled(graft);
  const web = deploymentWith(ns, "web", { tolerations: [{ key: "theirs", operator: "Exists" }] });
  await applyGently(cluster, web);
  await cluster.apply(edited(graft, { pod: tolerating("new") }));
  expect(keysIn(await applyGently(cluster, { ...web, spec: { ...web.spec, replicas: 3 } }))).toEqual([
    "theirs",
    "old",
  ]);
  await cluster.sweepGraft(graft);
  expect(keysIn(await cluster.get(web))).toEqual(["theirs", "new"]);
});

it("applies nothing twice on an edit or a re-applied export", async () => {
  const prefix = { each: [{ in: "spec.containers", set: { image: "cache.test/${item.image}" } }] };
  await cluster.settled(onWorkloads(ns, prefix));
  const web = await applyGently(cluster, deploymentWith(ns, "web"));
  const afterEdit = await cluster.replace(withValue(web, ["spec", "template", "spec", "hostname"], "edited"));
  const afterExport = await cluster.apply(
    withValue(afterEdit, ["metadata", "managedFields"], undefined),
    "exporter",
  );
  expect([web, afterEdit, afterExport].map(imageOf)).toEqual(Array(3).fill("cache.test/web:1"));
});

it("changes a Pod as it is created, and skips one that exists or that a Deployment made", async () => {
  await cluster.apply({ ...v1("ServiceAccount"), metadata: { namespace: ns, name: "default" } });
  const older = await cluster.create(pod({ name: "older" }));
  const graft = onWorkloads(ns, MIRROR);
  await cluster.settled(graft);
  const ownerReferences = [
    { apiVersion: "apps/v1", kind: "ReplicaSet", name: "web-1", uid: "1", controller: true },
  ];
  const pods = [
    await cluster.get(older),
    await cluster.create(pod({ generateName: "bare-" })),
    await cluster.create(pod({ name: "made", ownerReferences, labels: { "pod-template-hash": "1" } })),
  ];
  expect(pods.map(({ spec }) => spec.containers[0].image)).toEqual([
    "web:1",
    "mirror.test/library/web:1",
    "web:1",
  ]);
  await cluster.deleted(graft);
});

it("gives at: admission the request, and leaves stored objects alone", async () => {
  const older = await cluster.apply(configMap(ns, "older", {}));
  await cluster.settled(
    onConfigMaps(ns, { at: "admission", set: labelled({ came: "${request.operation}" }) }),
  );
  expect(labelsOf(await cluster.create(configMap(ns, "newer", {})))).toEqual({ came: "CREATE" });
  expect(await cluster.labels(older)).toEqual({});
});

it.each([
  ["admission", "Invalid", "lacks the v1 Service"],
  ["both", "Settled", "it is not admitting"],
])("says so when the webhook never sees the kind of a Graft with at: %s", async (at, reason, words) => {
  const graft = graftOf(ns, { at, match: { kinds: [v1("Service")] }, set: labelled({ a: "1" }) });
  await cluster.sweepGraft(await cluster.install(graft));
  expect(await cluster.condition(graft)).toMatchObject({ reason, message: expect.stringContaining(words) });
});

describe("a tenant's Graft", () => {
  const everywhere = { match: { workloads: ["Deployment"], namespaces: {} } };
  const roleOf = ({ metadata }) => ({
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "Role",
    metadata: { namespace: ns, name: `kubegraft-graft.${ns}.${metadata.name}` },
  });
  const imageOfNew = async (namespace) =>
    imageOf(await cluster.create(deploymentWith(namespace, unique("web")), { dryRun: "All" }));
  async function revoke(graft, keeps) {
    const role = await cluster.get(roleOf(graft));
    await cluster.replace({ ...role, rules: role.rules.flatMap(keeps) });
  }

  it("changes nothing where its account has no rights", async () => {
    const graft = onWorkloads(ns, MIRROR);
    await cluster.grant(graft);
    await cluster.apply(edited(graft, everywhere));
    expect([await imageOfNew(ns), await imageOfNew(await cluster.namespace())]).toEqual([
      "mirror.test/library/web:1",
      "web:1",
    ]);
  });

  it.each(["create", "patch"])("changes nothing once the right to %s is taken away", async (verb) => {
    const graft = await cluster.install(onWorkloads(ns, MIRROR));
    expect(await imageOfNew(ns)).toBe("mirror.test/library/web:1");
    await revoke(graft, (rule) => ({ ...rule, verbs: rule.verbs.filter((each) => each !== verb) }));
    await expect.poll(() => imageOfNew(ns)).toBe("web:1");
  });

  it("reads a source only while its account may, and tells the caller nothing of it", async () => {
    await cluster.apply(configMap(ns, "registry", { image: "private.test/web" }));
    const set = { each: [{ in: "spec.containers", set: { image: "${sources.registry.data.image}" } }] };
    const graft = await cluster.install(
      onWorkloads(ns, set, { sources: { registry: { ...v1("ConfigMap"), name: "registry" } } }),
    );
    expect(await imageOfNew(ns)).toBe("private.test/web");
    await revoke(graft, (rule) => (rule.resources[0] === "configmaps" ? [] : rule));
    await expect.poll(() => imageOfNew(ns)).toBe("web:1");
    expect(JSON.stringify(await lastAnswer())).not.toMatch(/private|registry/);
  });
});

describe("never denies", () => {
  it("leaves a write to the other Grafts when one fails, and names that one", async () => {
    await cluster.install(
      onWorkloads(
        ns,
        { set: { metadata: { labels: { a: "${object.metadata.labels.missing}" } } } },
        {},
        "broken",
      ),
    );
    await cluster.install(onWorkloads(ns, MIRROR, {}, "mirror"));
    expect(imageOf(await cluster.create(deploymentWith(ns, "web")))).toBe("mirror.test/library/web:1");
    expect((await lastAnswer()).warnings).toEqual([expect.stringContaining(`Graft ${ns}/broken failed`)]);
  });

  it.each([
    ["fails", () => Promise.reject(new Error("down"))],
    ["is too slow", () => sleep(11_000, { patch: [] })],
  ])("repairs a write afterwards when the webhook %s", async (_, answer) => {
    const graft = onWorkloads(ns, MIRROR);
    await cluster.settled(graft);
    cluster.answer = answer;
    const web = await applyGently(cluster, deploymentWith(ns, "web"));
    expect(imageOf(web)).toBe("web:1");
    cluster.answer = undefined;
    await cluster.sweepGraft(graft);
    expect(imageOf(await cluster.get(web))).toBe("mirror.test/library/web:1");
    expect(imageOf(await applyGently(cluster, deploymentWith(ns, "web", running("web:2"))))).toBe(
      "mirror.test/library/web:2",
    );
  });

  it.each([
    ["no JSON", "{", 400, /JSON/],
    ["no review", { kind: "AdmissionReview" }, 400, /not an AdmissionReview/],
    ["too large", { filler: "x".repeat(20 << 20) }, 400, /limit/],
  ])("answers a body that is %s with its cause", async (_, body, status, words) => {
    const answer = await post((await cluster.serve("graft-admit")).url, body);
    expect([answer.status, JSON.stringify(answer.body)]).toEqual([status, expect.stringMatching(words)]);
  });
});
