/** What a Graft with no option set must not lose, leak or call right. */

import { dirname } from "node:path";
import { beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { graftAdmit } from "../../functions/graft-admit/index.js";
import { admitterFor } from "../../shared/admission/rule-admitter.js";
import { ApiError } from "../../shared/kube/errors.js";
import { PAUSED } from "../../shared/kube/objects.js";
import { WEBHOOK_CONFIGURATION } from "../../shared/rulesets/admission-obstacles.js";
import { CONTROLLER_REVISION } from "../../shared/rulesets/finished-specs.js";
import { deploymentWith, podSpecOf, tolerating } from "../support/admitting.js";
import {
  DEPLOYMENT,
  edited,
  graftOf,
  labelled,
  onConfigMaps,
  useGraftCluster,
  v1,
} from "../support/grafts.js";
import { configMap, deployment, refOf, secret, unique } from "../support/objects.js";
import { enforce, tryPatch } from "../support/policies.js";
import { settingValue, valueIn } from "../support/readiness.js";
import { scratchFile } from "../support/scratch.js";
import { applyGently } from "../support/trial.js";
import { main } from "../support/workloads.js";

const cluster = useGraftCluster();
const HOME = "kubegraft-system";

let ns;
beforeEach(async () => {
  await cluster.configure({ graft: {} });
  ns = await cluster.namespace();
});

const sweep = (graft) => cluster.sweepGraft(graft, { unpaced: true });
const installed = async (graft) => sweep(await cluster.install(graft)).then(() => graft);
const deleted = async (graft) => cluster.delete(graft).then(() => sweep(graft));
const onPods = (pod, spec, home = ns) =>
  graftOf(home, { match: { workloads: ["Deployment"] }, pod, ...spec });
const podOf = async (workload) => podSpecOf(await cluster.get(workload));

describe("a Secret", () => {
  const onSecrets = (spec) => graftOf(ns, { match: { kinds: [v1("Secret")] }, ...spec });

  it.each([{ set: { stringData: { password: "ours" } } }, { remove: ["data.password"] }])(
    "keeps its owner's key against %j",
    async (spec) => {
      const db = await cluster.apply(secret(ns, "db", { password: "theirs" }));
      const graft = await installed(onSecrets(spec));
      expect(await cluster.condition(graft)).toMatchObject({
        reason: "Rejected",
        message: expect.stringContaining("onRelease: remove"),
      });
      await deleted(graft);
      expect((await cluster.get(db)).data).toEqual(db.data);
    },
  );

  it("is overwritten with onRelease: remove", async () => {
    const db = await cluster.apply(secret(ns, "db", { password: "theirs" }));
    await installed(onSecrets({ set: { stringData: { password: "ours" } }, onRelease: "remove" }));
    expect((await cluster.get(db)).data).toEqual({ password: btoa("ours") });
  });

  it("reaches a workload through the reconciler, and never through the webhook", async () => {
    await cluster.apply(secret(ns, "db", { password: "hunter2" }));
    const spec = { sources: { db: { ...v1("Secret"), name: "db" } } };
    const graft = await installed(onPods(settingValue("${sources.db.data.password}"), spec));
    const admitter = admitterFor(graftAdmit, { client: cluster.client, settings: cluster.engine.settings });
    const web = deploymentWith(ns, "web");
    expect((await admitter.admit({ operation: "CREATE", userInfo: {}, object: web })).patch).toEqual([]);
    await cluster.apply(web);
    await sweep(graft);
    expect(valueIn(await cluster.get(web))).toBe(btoa("hunter2"));

    await sweep(await cluster.apply(edited(graft, { at: "admission" })));
    expect(await cluster.condition(graft)).toMatchObject({
      reason: "Invalid",
      message: expect.stringContaining("secretKeyRef"),
    });
  });
});

it.each(["both", "reconcile"])("at %s, set joins the owner's keys of an atomic map", async (at) => {
  const web = await applyGently(
    cluster,
    deploymentWith(ns, "web", { nodeSelector: { arch: "arm64", color: "red" } }),
  );
  const bare = await applyGently(cluster, deploymentWith(ns, "bare"));
  const graft = await installed(onPods({ set: { spec: { nodeSelector: { color: "orange" } } } }, { at }));
  expect((await podOf(web)).nodeSelector).toEqual({ arch: "arm64", color: "orange" });
  await applyGently(cluster, deploymentWith(ns, "bare", { nodeSelector: { arch: "amd64" } }));
  await sweep(graft);
  expect((await podOf(bare)).nodeSelector).toEqual({ arch: "amd64", color: "orange" });
  await deleted(graft);
  expect([(await podOf(web)).nodeSelector, (await podOf(bare)).nodeSelector]).toEqual([
    { arch: "arm64", color: "red" },
    { arch: "amd64" },
  ]);
});

describe("a field that two Grafts want", () => {
  const labelling = (home, value, spec) =>
    graftOf(home, {
      match: { kinds: [DEPLOYMENT], namespaces: { names: [ns] } },
      set: labelled({ tier: value }),
      ...spec,
    });

  it.each([
    ["both", { tier: "owner" }],
    ["reconcile", { tier: "owner" }],
    ["both", {}],
    ["reconcile", {}],
  ])("at %s, goes to the platform's, and then back to the owner's %j", async (at, labels) => {
    const web = await cluster.apply(deployment(ns, "web", { labels }));
    const team = await installed(labelling(ns, "team", { at }));
    const platform = await installed(labelling(HOME, "platform", { at }));
    expect(await cluster.labels(web)).toEqual({ tier: "platform" });
    await deleted(team);
    await deleted(platform);
    expect(await cluster.labels(web)).toEqual(labels);
  });

  it("is not held by a Graft that no longer exists", async () => {
    const web = await cluster.apply(deployment(ns, "web", { labels: { tier: "owner" } }));
    const first = await installed(labelling(ns, "first"));
    await deleted(await cluster.apply(edited(first, { mode: "observe" })));
    const second = await installed(labelling(ns, "second"));
    expect([await cluster.reason(second), await cluster.labels(web)]).toEqual([
      "Settled",
      { tier: "second" },
    ]);
    await deleted(second);
    expect(await cluster.labels(web)).toEqual({ tier: "owner" });
  });
});

it("changes a pod template in kube-system only if it names that namespace, and always releases there", async () => {
  const dns = await cluster.apply(deploymentWith("kube-system", unique("dns")));
  const match = (names) => ({ workloads: ["Deployment"], names: [dns.metadata.name], namespaces: { names } });
  const graft = await cluster.install(onPods(settingValue("one"), { match: match(["kube-*"]) }));
  expect(
    await cluster.engine.invoke("graft", { type: "targets", refs: [refOf(dns)], instance: graft.metadata }),
  ).toMatchObject({ results: [{ outcome: "skipped", code: "protected" }] });
  await sweep(await cluster.apply(edited(graft, { match: match(["kube-system"]) })));
  expect(valueIn(await cluster.get(dns))).toBe("one");
  await deleted(await cluster.apply(edited(graft, { match: match(["kube-*"]) })));
  expect((await cluster.get(dns)).spec).toEqual(dns.spec);
});

it("is Rejected, and no command exits with 0, where set meets valueFrom", async () => {
  const env = [{ name: "VALUE", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } }];
  await cluster.apply(deploymentWith(ns, "web", main({ env })));
  const graft = await installed(onPods(settingValue("one")));
  expect(await cluster.condition(graft)).toMatchObject({
    reason: "Rejected",
    message: expect.stringContaining("valueFrom"),
  });
  const codes = await Promise.all(
    [["diff"], ["status"], ["run", "--once"]].map(async (args) => (await cluster.cli(args)).code),
  );
  expect(codes).toEqual([2, 1, 1]);
});

it("makes diff exit with 2 for a misspelt source", async () => {
  await cluster.apply(configMap(ns, "knobs", { a: "1" }));
  const graft = onConfigMaps(ns, {
    sources: { knobs: { ...v1("ConfigMap"), name: "knbos" } },
    set: labelled({ a: "${sources.knobs.data.a}" }),
  });
  expect(await cluster.cli(["diff", "-f", scratchFile("graft.json", graft)])).toMatchObject({ code: 2 });
});

it("names the deployed Grafts that a folder lacks, in the totals of diff", async () => {
  const gone = await installed(onConfigMaps(ns, { set: labelled({ a: "1" }) }));
  const folder = dirname(scratchFile("kept.json", onConfigMaps(ns, { set: labelled({ b: "1" }) })));
  const [totals] = (await cluster.cli(["diff", "-f", folder])).stdout.split("\n");
  expect(totals).toMatch(new RegExp(`Not counted.*${gone.metadata.name}.*--prune`));
});

it("is ready with a paused target, counts it, and lets it go at a deletion", async () => {
  const [map] = await cluster.applyAll([configMap(ns, "a", {}), configMap(ns, "b", {})]);
  const graft = await installed(onConfigMaps(ns, { set: labelled({ a: "1" }) }));
  await cluster.patch(map, { metadata: { annotations: { [PAUSED]: "true" } } });
  await sweep(graft);
  expect((await cluster.get(graft)).status).toMatchObject({
    targets: 2,
    right: 1,
    paused: 1,
    conditions: [{ status: "True" }],
  });
  await cluster.deleted(graft);
  expect(await cluster.events("LetGo")).toContainEqual(
    expect.objectContaining({ message: expect.stringContaining("1 paused target") }),
  );
});

it("says that it is not admitting while no webhook is registered, or its account may not create", async () => {
  const graft = await installed(onPods(settingValue("one")));
  expect((await cluster.condition(graft)).message).toContain("not admitting, since no webhook is registered");
  const { apiVersion, kind } = WEBHOOK_CONFIGURATION;
  const registered = await cluster.apply({ apiVersion, kind, metadata: { name: "kubegraft-graft-admit" } });
  onTestFinished(() => cluster.delete(registered));
  await sweep(graft);
  expect((await cluster.condition(graft)).message).not.toContain("not admitting");
  await cluster.grant(edited(graft, { at: "reconcile" }));
  await expect
    .poll(() => sweep(graft).then(() => cluster.condition(graft)))
    .toMatchObject({ message: expect.stringContaining("may not create Deployment") });
});

it("runs no spec that someone writes into its status", async () => {
  const web = await cluster.apply(deploymentWith(ns, "web"));
  const graft = await installed(onPods(settingValue("one")));
  await cluster.apply(edited(graft, { pod: settingValue("two") }));
  const forged = { generation: 1, spec: JSON.stringify(edited(graft, { pod: settingValue("forged") }).spec) };
  const setStatus = (status) => cluster.patch(graft, { status }, "kubegraft-graft", "/status");
  await expect(setStatus({ finished: forged })).rejects.toThrow("can only be removed");
  await setStatus({ rollout: { undone: 2 } });
  await sweep(graft);
  expect(valueIn(await cluster.get(web))).toBe("one");
  await deleted(graft);
  const records = await cluster.list({ ...CONTROLLER_REVISION, namespace: HOME });
  expect(records.filter(({ data }) => data.spec.includes(graft.metadata.name))).toEqual([]);
});

it("waits ten minutes for roles that were deleted with it", async () => {
  await cluster.apply(configMap(ns, "map", {}));
  const graft = await installed(onConfigMaps(ns, { set: labelled({ a: "1" }) }));
  await cluster.delete(
    (
      await cluster.list({ apiVersion: "rbac.authorization.k8s.io/v1", kind: "RoleBinding", namespace: ns })
    )[0],
  );
  await expect
    .poll(() =>
      cluster.allows(`system:serviceaccount:${ns}:graft`, {
        resource: "configmaps",
        namespace: ns,
        verb: "list",
      }),
    )
    .toBe(false);
  await deleted(graft);
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 590_000 });
  onTestFinished(() => vi.useRealTimers());
  await sweep(graft);
  expect(await cluster.reason(graft)).toBe("Forbidden");
  vi.setSystemTime(Date.now() + 20_000);
  await sweep(graft);
  expect(await cluster.get(graft)).toBeUndefined();
});

describe("under a validating policy", () => {
  it("writes a change that makes an old workload pass", async () => {
    const web = await applyGently(cluster, deploymentWith(ns, "web"));
    const expression = "has(object.spec.template.spec.tolerations)";
    await enforce(cluster, ns, {
      resources: ["deployments"],
      expression,
      probe: () => tryPatch(cluster, web, {}),
    });
    const graft = await installed(onPods(tolerating("spot")));
    expect([await cluster.reason(graft), (await podOf(web)).tolerations]).toMatchObject([
      "Settled",
      [{ key: "spot" }],
    ]);
  });

  it("releases what the policy lets go, says why in one line, and releases the rest later", async () => {
    const map = await cluster.apply(configMap(ns, "map", {}, { labels: { owner: "theirs" } }));
    const graft = await installed(onConfigMaps(ns, { set: labelled({ owner: "ours", tier: "ours" }) }));
    const lift = await enforce(cluster, ns, {
      resources: ["configmaps"],
      expression: "object.metadata.labels.owner == 'ours'",
      message: "the owner stays",
      probe: () => tryPatch(cluster, map, labelled({ owner: "x" })),
    });
    await deleted(graft);
    expect(await cluster.labels(map)).toEqual({ owner: "ours" });
    expect(await cluster.condition(graft)).toMatchObject({
      reason: "Rejected",
      message: expect.stringContaining("the owner stays"),
    });
    await lift();
    await sweep(graft);
    expect([await cluster.get(graft), await cluster.labels(map)]).toEqual([undefined, { owner: "theirs" }]);
  });

  it("says why its finalizer stays", async () => {
    const graft = await installed(onConfigMaps(ns, { set: labelled({ a: "1" }) }));
    await enforce(cluster, ns, {
      resources: ["grafts"],
      expression: "has(object.metadata.finalizers)",
      message: "finalizers stay",
      probe: () => tryPatch(cluster, graft, { metadata: { finalizers: null } }),
    });
    await deleted(graft);
    expect(await cluster.condition(graft)).toMatchObject({
      reason: "Rejected",
      message: expect.stringContaining("finalizers stay"),
    });
  });

  it("shows a denial of several lines as one", () => {
    expect(new ApiError("patch it", 400, { message: "denied:\n\n  rule a\n  rule b\n" }).message).toBe(
      "cannot patch it: denied: rule a rule b (HTTP 400)",
    );
  });
});
