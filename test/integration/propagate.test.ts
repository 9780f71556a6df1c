import { expect, it } from "vitest";
import { useCluster } from "../support/cluster.js";
import { configMap, controlledBy, deployment, namespace, podSpec } from "../support/objects.js";

const cluster = useCluster({ crds: () => [] });
const NAMESPACE = { apiVersion: "v1", kind: "Namespace" };
const DEPLOYMENT = { apiVersion: "apps/v1", kind: "Deployment" };
const CONFIG_MAP = { apiVersion: "v1", kind: "ConfigMap" };
const rules = (...list) => cluster.configure({ propagate: { rules: list } });

it("adds, changes and removes keys from a Namespace, in the target's own metadata only", async () => {
  await rules({ from: NAMESPACE, to: DEPLOYMENT, labels: ["cost", "team.example.com/*"] });
  const ns = await cluster.namespace({
    labels: { cost: "1", "team.example.com/a": "x", unnamed: "x" },
    annotations: { cost: "1" },
  });
  const [child, bystander] = await cluster.applyAll([
    deployment(ns, "web", { labels: { own: "x" } }),
    deployment("default", "web"),
  ]);
  await cluster.invoke("propagate", namespace(ns));
  expect(await cluster.labels(child)).toEqual({ own: "x", cost: "1", "team.example.com/a": "x" });
  await cluster.invoke("propagate", await cluster.apply(namespace(ns, { labels: { cost: "2" } })));
  expect([await cluster.labels(child), await cluster.annotations(child)]).toEqual([
    { own: "x", cost: "2" },
    {},
  ]);
  expect((await cluster.get(child)).spec).toEqual(child.spec);
  expect(await cluster.get(bystander)).toEqual(bystander);
});

it("follows an owner to what it controls, and copies no tool's tracking key under *", async () => {
  await rules({ from: DEPLOYMENT, to: CONFIG_MAP, labels: ["*"], annotations: ["*"] });
  const ns = await cluster.namespace();
  const tracked = (note) => ({
    labels: {
      "app.kubernetes.io/instance": "app",
      "app.kubernetes.io/managed-by": "Helm",
      "kustomize.toolkit.fluxcd.io/name": "app",
    },
    annotations: {
      "argocd.argoproj.io/tracking-id": "app",
      "meta.helm.sh/release-name": "app",
      "kubectl.kubernetes.io/last-applied-configuration": "{}",
      note,
    },
  });
  const owner = await cluster.apply(deployment(ns, "web", tracked("1")));
  const [child, stranger] = await cluster.applyAll([
    configMap(ns, "child", {}, { ownerReferences: controlledBy(owner) }),
    configMap(ns, "stranger"),
  ]);
  for (const note of ["1", "2", undefined]) {
    await cluster.invoke("propagate", await cluster.apply(deployment(ns, "web", tracked(note))));
    expect([
      await cluster.labels(child),
      await cluster.annotations(child),
      await cluster.annotations(stranger),
    ]).toEqual([{}, { note }, {}]);
  }
});

it("combines rules with the same target, the later winning, and follows a chain in one pass", async () => {
  await rules(
    { from: NAMESPACE, to: CONFIG_MAP, labels: ["a", "b"] },
    { from: DEPLOYMENT, to: CONFIG_MAP, labels: ["b", "c"] },
    { from: NAMESPACE, to: DEPLOYMENT, labels: ["c"] },
  );
  const ns = await cluster.namespace({ labels: { a: "namespace", b: "namespace", c: "chained" } });
  const owner = await cluster.apply(deployment(ns, "web", { labels: { b: "owner" } }));
  const child = await cluster.apply(configMap(ns, "child", {}, { ownerReferences: controlledBy(owner) }));
  await cluster.invoke("propagate", namespace(ns));
  expect(await cluster.labels(child)).toEqual({ a: "namespace", b: "owner", c: "chained" });
});

it("reaches a child created later, and follows a cluster-scoped owner, through the bridge", async () => {
  const role = (labels) => ({
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "ClusterRole",
    metadata: { name: "parent", labels },
  });
  await rules({
    from: { apiVersion: role().apiVersion, kind: "ClusterRole" },
    to: CONFIG_MAP,
    labels: ["tier"],
  });
  const owner = await cluster.apply(role({ tier: "1" }));
  await cluster.run();
  const children = await cluster.applyAll(
    Array.from({ length: 15 }, (_, index) =>
      configMap("default", `later-${index}`, {}, { ownerReferences: controlledBy(owner) }),
    ),
  );
  await expect
    .poll(() => Promise.all(children.map(cluster.labels)))
    .toEqual(children.map(() => ({ tier: "1" })));
  await cluster.apply(role({ tier: "2" }));
  await expect
    .poll(() => Promise.all(children.map(cluster.labels)))
    .toEqual(children.map(() => ({ tier: "2" })));
});

it.each(["from", "to"])("says so when the kind in %s is unknown", async (end) => {
  await rules({
    from: NAMESPACE,
    to: CONFIG_MAP,
    [end]: { apiVersion: "apps/v1", kind: "Deploymnet" },
    labels: ["a"],
  });
  const { code, stdout } = await cluster.cli(["run", "--once"]);
  expect(stdout.match(/does not serve Deploymnet in apps\/v1.*did you mean Deployment\?/g)).toHaveLength(1);
  expect(code).toBe(1);
});

it("does not change a label by which a controller may find its pod", async () => {
  await rules({ from: NAMESPACE, to: { apiVersion: "v1", kind: "Pod" }, labels: ["team", "cost"] });
  const ns = await cluster.namespace({ labels: { team: "a", cost: "1" } });
  const ownerReferences = controlledBy(await cluster.apply(deployment(ns, "web")));
  const metadata = { namespace: ns, name: "web", labels: { team: "b" }, ownerReferences };
  const pod = await cluster.apply({ apiVersion: "v1", kind: "Pod", metadata, spec: podSpec });
  expect((await cluster.reconcile("propagate", pod)).warnings).toEqual([
    expect.stringContaining("the label team keeps its own value"),
  ]);
  expect(await cluster.labels(pod)).toEqual({ team: "b", cost: "1" });
});

it("lets no odd owner reference stop the rest of a batch", async () => {
  await rules({ from: DEPLOYMENT, to: CONFIG_MAP, labels: ["a"] });
  const ns = await cluster.namespace();
  const owners = await cluster.applyAll(
    Array.from({ length: 15 }, (_, index) => deployment(ns, `web-${index}`, { labels: { a: "1" } })),
  );
  const odd = { ...owners[0], metadata: { name: "..", uid: "1" } };
  const children = await cluster.applyAll(
    [odd, ...owners].map((owner, index) =>
      configMap(ns, `child-${index}`, {}, { ownerReferences: controlledBy(owner) }),
    ),
  );
  const results = await cluster.invoke("propagate", ...children);
  expect(results.map(({ outcome }) => outcome)).toEqual(["rejected", ...owners.map(() => "patched")]);
});

it("writes nothing, not even an Event, for a reference that cannot be read", async () => {
  await rules({ from: NAMESPACE, to: CONFIG_MAP, labels: ["a"] });
  expect(await cluster.reconcile("propagate", configMap(undefined, "forged"))).toMatchObject({
    outcome: "rejected",
  });
  expect(cluster.proxy.requests.filter(({ method }) => method !== "GET")).toEqual([]);
});
