import { beforeEach, expect, it } from "vitest";
import { GRAFT, PAUSED } from "../../shared/kube/objects.js";
import { FinishedSpecs } from "../../shared/rulesets/finished-specs.js";
import { hasFinalizer } from "../../shared/rulesets/grafts.js";
import { labelled, onConfigMaps, useGraftCluster, v1 } from "../support/grafts.js";
import { configMap, secret } from "../support/objects.js";
import { cli } from "../support/process.js";
import { applyGently } from "../support/trial.js";

const cluster = useGraftCluster();
beforeEach(() => cluster.configure({ graft: {} }, { annotations: { [PAUSED]: "false" } }));

it("leaves no finalizer on Grafts that are starting", async () => {
  const ns = await cluster.namespace();
  const grafts = Array.from({ length: 60 }, () => onConfigMaps(ns, { set: labelled({ a: "1" }) }));
  await cluster.grant(grafts[0]);
  await cluster.applyAll(grafts);
  // Each of these invocations has read the settings before the pause, and adds its finalizer after `detach` has ended.
  let detaching;
  const addsFinalizer = ({ method, body }) => method === "PATCH" && body.metadata?.finalizers?.length > 0;
  cluster.proxy.intercept(
    addsFinalizer,
    async ({ forward }) => {
      detaching ??= cli(["detach", "--kubeconfig", cluster.plane.kubeconfig]);
      await detaching;
      await forward();
    },
    Infinity,
  );
  await Promise.all(grafts.map((graft) => cluster.sweepGraft(graft)));
  expect(await detaching).toMatchObject({ code: 0 });
  expect((await cluster.list(GRAFT)).filter(hasFinalizer)).toEqual([]);
});

it("keeps each value, and lets its owner apply another with no conflict", async () => {
  const ns = await cluster.namespace();
  const manifest = configMap(ns, "map", { a: "theirs" });
  await applyGently(cluster, manifest);
  const create = [{ template: { ...v1("Secret"), metadata: { name: "made" }, stringData: { a: "ours" } } }];
  await cluster.settled(onConfigMaps(ns, { set: { data: { a: "ours" } }, create }));
  expect(await cluster.cli(["detach"])).toMatchObject({ code: 0 });
  expect((await cluster.get(manifest)).data).toEqual({ a: "ours" });
  expect((await applyGently(cluster, manifest)).data).toEqual({ a: "theirs" });
  const data = { a: btoa("theirs") };
  expect((await applyGently(cluster, { ...secret(ns, "made"), data })).data).toEqual(data);
});

it("has targets name the pause that keeps a target pending", async () => {
  const ns = await cluster.namespace();
  const graft = onConfigMaps(ns, { set: labelled({ a: "1" }) });
  await cluster.settled(graft);
  await cluster.apply(configMap(ns, "late", {}));
  const listed = async () =>
    (await cluster.cli(["targets", `graft/${graft.metadata.name}`, "-n", ns])).stdout;
  await cluster.patch(graft, { metadata: { annotations: { [PAUSED]: "true" } } });
  expect(await listed()).toMatch(/late +pending +the Graft is paused/);
  await cluster.cli(["detach"]);
  expect(await listed()).toMatch(/late +pending +all writes are paused/);
});

it("quotes a name for the shell, and lists no object of a team", async () => {
  const role = (home) => ({
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "Role",
    metadata: { namespace: home, name: "kubegraft-x; echo hi #" },
  });
  await cluster.applyAll([role("kubegraft-system"), role(await cluster.namespace())]);
  const { stdout } = await cluster.cli(["detach", "--dry-run"]);
  expect(stdout.split("\n").filter((line) => line.includes("echo"))).toEqual([
    "  kubectl delete role 'kubegraft-x; echo hi #' -n kubegraft-system",
  ]);
});

it("lists the record of a finished spec", async () => {
  const graft = await cluster.apply(onConfigMaps(await cluster.namespace(), { set: { data: { a: "b" } } }));
  await new FinishedSpecs(cluster.client, "kubegraft-system").save(graft, { generation: 1, spec: "{}" });
  const { stdout } = await cluster.cli(["detach", "--dry-run"]);
  expect(stdout).toContain(`kubectl delete controllerrevision finished-${graft.metadata.uid}-1 -n`);
});

it("fails, and names a section that is invalid, whose fields it cannot find", async () => {
  await cluster.configure({ namespaceMetadata: { mdoe: "observe" } });
  expect(await cluster.cli(["detach"])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/mdoe.*keep their owner/s),
  });
});
