/** Tenants beside the platform, and the two ways to leave. */

import { beforeEach, expect, it, onTestFinished } from "vitest";
import { parseAllDocuments } from "yaml";
import { adminOf } from "../support/admin.js";
import { tolerating } from "../support/admitting.js";
import { clientFor } from "../support/cluster.js";
import { hasControllers, launchControllers } from "../support/controllers.js";
import { graftOf, labelled, onConfigMaps, useGraftCluster, v1 } from "../support/grafts.js";
import { configMap, deployment, kubeconfigFor, unique } from "../support/objects.js";
import { run } from "../support/process.js";
import { scratchFile } from "../support/scratch.js";
import { available, runs } from "../support/tools.js";
import { contentOf } from "../support/trial.js";

const cluster = useGraftCluster();
beforeEach(() => cluster.configure({ graft: { priorityNamespaces: ["kubegraft-system"] } }));

const RBAC = "rbac.authorization.k8s.io";
const binding = (namespace, name, role, account) => ({
  apiVersion: `${RBAC}/v1`,
  kind: "RoleBinding",
  metadata: { namespace, name },
  roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: role },
  subjects: [{ kind: "ServiceAccount", name: account }],
});

/** A kubeconfig for one who has only this ClusterRole, in one namespace. */
async function personWith(role, namespace) {
  const name = unique("person");
  await cluster.applyAll([
    { ...v1("ServiceAccount"), metadata: { namespace, name } },
    binding(namespace, name, role, name),
  ]);
  const { status } = await cluster.call(
    "POST",
    `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`,
    { body: { spec: {} } },
  );
  await expect
    .poll(() =>
      cluster.allows(`system:serviceaccount:${namespace}:${name}`, {
        group: "kubegraft.dev",
        resource: "grafts",
        namespace,
        verb: "get",
      }),
    )
    .toBe(true);
  const KUBECONFIG = scratchFile("kubeconfig", kubeconfigFor(cluster.proxy.cluster, { token: status.token }));
  return {
    ...adminOf(clientFor(KUBECONFIG)),
    cli: (...args) => cluster.cli([...args, "-n", namespace], { env: { KUBECONFIG } }),
  };
}

it.runIf(hasControllers() && available("Helm", runs("helm", "version")))(
  "a namespace admin goes the whole way alone",
  async () => {
    const chart = await run("helm", [
      "template",
      "infra/helm",
      "--set=rbac.aggregate=true",
      "-s",
      "templates/tenant-roles.yaml",
    ]);
    await cluster.applyAll(parseAllDocuments(chart.stdout).map((each) => each.toJS()));
    const aggregator = launchControllers(cluster, "clusterrole-aggregation");
    onTestFinished(() => aggregator.kill());
    const ns = await cluster.namespace();
    const [admin, viewer] = [await personWith("admin", ns), await personWith("view", ns)];
    await expect.poll(() => admin.apply(configMap(ns, "mine", {})).catch(() => {})).toBeDefined();
    await cluster.run();

    const graft = onConfigMaps(ns, { set: labelled({ a: "b" }), maxRemovals: 0 });
    const file = scratchFile("graft.json", graft);
    expect(await admin.cli("diff", "-f", file, "--prune")).toMatchObject({ code: 1, stderr: "" });
    const { items } = JSON.parse((await admin.cli("rbac", "-f", file, "-o", "json")).stdout);
    for (const object of [...items, graft]) await admin.apply(object);
    expect(await admin.cli("status", "--wait")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("1 right"),
    });
    expect(await admin.cli("diff")).toMatchObject({ code: 0 });
    expect((await viewer.cli("explain", "cm/mine")).stdout).toContain('set metadata.labels.a: "b"');
    await expect(viewer.delete(graft)).rejects.toThrow("forbidden");

    await admin.delete(graft);
    await cluster.reaches(graft, "RemovalsHeld");
    // The rights that the manual names for an approval.
    const rules = [
      { apiGroups: ["kubegraft.dev"], resources: ["grafts"], verbs: ["get"] },
      { apiGroups: ["kubegraft.dev"], resources: ["grafts/status"], verbs: ["patch"] },
      { apiGroups: [""], resources: ["serviceaccounts"], resourceNames: ["graft"], verbs: ["impersonate"] },
      { apiGroups: [""], resources: ["namespaces"], verbs: ["get"] },
    ];
    await cluster.apply({
      apiVersion: `${RBAC}/v1`,
      kind: "ClusterRole",
      metadata: { name: "approver" },
      rules,
    });
    expect(
      await (await personWith("approver", ns)).cli("approve", `graft/${graft.metadata.name}`),
    ).toMatchObject({ code: 0 });
    await expect.poll(() => cluster.get(graft)).toBeUndefined();
  },
);

it("a Graft of a priority namespace wins a field, and the tenant's returns when it goes", async () => {
  const ns = await cluster.namespace();
  const map = await cluster.apply(configMap(ns, "mine", {}));
  const tenant = onConfigMaps(ns, { set: labelled({ tier: "gold", debug: "on" }) });
  const platform = onConfigMaps("kubegraft-system", {
    match: { namespaces: { names: [ns] } },
    set: labelled({ tier: "basic" }),
    remove: ["metadata.labels.debug"],
  });
  await cluster.settled(tenant);
  await cluster.settled(platform);
  await cluster.sweepGraft(tenant);
  expect([await cluster.labels(map), await cluster.reason(tenant)]).toEqual([{ tier: "basic" }, "Rejected"]);
  await cluster.deleted(platform);
  await cluster.settled(tenant);
  expect(await cluster.labels(map)).toEqual({ tier: "gold", debug: "on" });
});

it("a full release passes its check when a Graft made the tenant's account", async () => {
  const ns = await cluster.namespace();
  const role = { apiVersion: `${RBAC}/v1`, kind: "ClusterRole", metadata: { name: "tenant-graft" } };
  await cluster.apply({
    ...role,
    rules: [{ apiGroups: [""], resources: ["configmaps", "events"], verbs: ["*"] }],
  });
  const templates = [
    { ...v1("ServiceAccount"), metadata: { name: "graft" } },
    binding(undefined, "graft", "tenant-graft", "graft"),
  ];
  const accounts = graftOf("kubegraft-system", {
    match: { kinds: [v1("Namespace")], names: [ns] },
    create: templates.map((template) => ({ template })),
  });
  await cluster.settled(accounts);
  const map = await cluster.apply(configMap(ns, "mine", {}));
  await cluster.run();
  await cluster.reaches(await cluster.apply(onConfigMaps(ns, { set: labelled({ a: "b" }) })), "Settled");

  await cluster.configure({ graft: { mode: "release" } });
  await expect.poll(() => cluster.get(binding(ns, "graft"))).toBeUndefined();
  await expect.poll(async () => (await cluster.cli(["diff"])).code).toBe(0);
  expect(await cluster.labels(map)).toEqual({});
});

it("detach drops the finalizers beside a running kubegraft, changes no target, and lists what is left", async () => {
  const ns = await cluster.namespace();
  const web = await cluster.apply(deployment(ns, "web"));
  const graft = await cluster.install(
    graftOf(ns, { match: { workloads: ["Deployment"] }, pod: tolerating("spot"), rollout: false }),
  );
  await cluster.run();
  await cluster.reaches(graft, "Settled");
  const before = await cluster.get(web);
  const { code, stdout } = await cluster.cli(["detach"]);
  expect(code).toBe(0);
  for (const left of [
    `serviceaccount graft -n ${ns}`,
    "configmap kubegraft -n kubegraft-system",
    "customresourcedefinition grafts.kubegraft.dev",
  ])
    expect(stdout).toContain(`kubectl delete ${left}`);
  await cluster.reaches(graft, "Paused");
  await cluster.delete(graft);
  expect([await cluster.get(graft), contentOf(await cluster.get(web))]).toEqual([
    undefined,
    contentOf(before),
  ]);
});
