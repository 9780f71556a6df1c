/** Each recipe as it is published, under the chart's pod, with only its printed roles and with pods that run. */

import { readdirSync, readFileSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, expect, it, onTestFinished } from "vitest";
import { v1 } from "../support/grafts.js";
import { namespace, secret } from "../support/objects.js";
import { rayJobCrd } from "../support/ray.js";
import { scratchFile } from "../support/scratch.js";
import { applyGently } from "../support/trial.js";
import {
  app,
  applyGrafts,
  cluster,
  hasVariable,
  inPod,
  installChart,
  kubectl,
  podsIn,
  runningPods,
  SYSTEM,
  uninstallChart,
} from "./fixture/cluster.js";
import { SLEEPER } from "./fixture/images.js";

beforeAll(() => installChart({ settings: { graft: {} } }));
afterAll(uninstallChart);

let ns;
beforeEach(async () => {
  ns = await cluster.namespace({ labels: { tenant: "true", "cost-center": "4711" } });
  return () => cluster.delete(namespace(ns));
});

const fileOf = (name) => `docs/recipes/${name}.yaml`;
const variablesIn = (pod, ...names) =>
  inPod(pod, "sh", "-c", `echo ${names.map((name) => `$${name}`).join(" ")}`);
const listIn = (apiVersion, kind) => cluster.list({ apiVersion, kind, namespace: ns });

const TRIALS = {
  async "cost-labels"(start) {
    const web = await cluster.apply(app(ns, "web"));
    const [before] = await runningPods(ns, "web");
    await start();
    expect(await cluster.labels(web)).toEqual({ "cost-center": "4711", tier: "bronze" });
    expect((await runningPods(ns, "web"))[0].metadata.uid).toBe(before.metadata.uid);
  },

  async "copy-secret"(start) {
    await cluster.apply(
      secret(SYSTEM, "metrics", { username: "agent", token: "first", adminToken: "private" }),
    );
    await start();
    await cluster.apply(app(ns, "web", { container: { envFrom: [{ secretRef: { name: "metrics" } }] } }));
    const [pod] = await runningPods(ns, "web");
    expect(await variablesIn(pod, "METRICS_USER", "METRICS_TOKEN", "adminToken")).toBe("agent first\n");
  },

  async "pull-secret"(start) {
    const auths = (registry) => ({ ".dockerconfigjson": JSON.stringify({ auths: { [registry]: {} } }) });
    const rotate = (registry) =>
      cluster.apply({
        ...secret(SYSTEM, "regcred", auths(registry)),
        type: "kubernetes.io/dockerconfigjson",
      });
    const copy = secret(ns, "regcred");
    const copied = async () => ({
      ".dockerconfigjson": atob((await cluster.get(copy)).data[".dockerconfigjson"]),
    });
    await rotate("first.test");
    await start();
    await expect.poll(async () => (await listIn("v1", "ServiceAccount"))[0].imagePullSecrets).toBeDefined();
    await cluster.apply(app(ns, "web"));
    expect((await runningPods(ns, "web"))[0].spec.imagePullSecrets).toEqual([{ name: "regcred" }]);

    await cluster.patch(copy, { stringData: auths("tampered.test") });
    await expect.poll(copied).toEqual(auths("first.test"));
    await rotate("second.test");
    await expect.poll(copied).toEqual(auths("second.test"));
  },

  async "tenant-defaults"(start) {
    await start();
    await expect.poll(async () => (await listIn("v1", "ResourceQuota"))[0]?.status.used).toBeDefined();
    await kubectl("run", "bare", "-n", ns, `--image=${SLEEPER}`, "--labels=app=bare");
    expect((await runningPods(ns, "bare"))[0].spec.containers[0].resources.requests).toEqual({
      cpu: "100m",
      memory: "256Mi",
    });
    // A limit below the default request, and then a request above it with no limit.
    for (const resources of [{ limits: { memory: "32Mi" } }, { requests: { memory: "512Mi" } }]) {
      await applyGently(cluster, app(ns, "web", { container: { resources } }));
      const [memory] = Object.values(resources).map((each) => each.memory);
      await runningPods(ns, "web", 1, ({ spec }) => spec.containers[0].resources.requests.memory === memory);
    }
  },

  async "disruption-budget"(start) {
    await cluster.applyAll(["guarded", "bare"].map((name) => app(ns, name, { replicas: 2 })));
    await kubectl("create", "pdb", "theirs", "-n", ns, "--selector=app=guarded", "--min-available=1");
    await start();
    const allowed = async () =>
      (await listIn("policy/v1", "PodDisruptionBudget")).map(
        ({ metadata, status }) => `${metadata.name} ${status.disruptionsAllowed}`,
      );
    await expect.poll(allowed).toEqual(["bare 1", "theirs 1"]);
    // This is what a drain asks for each pod.
    const evict = ({ metadata: { name } }) =>
      cluster.call("POST", `/api/v1/namespaces/${ns}/pods/${name}/eviction`, {
        body: { apiVersion: "policy/v1", kind: "Eviction", metadata: { name } },
      });
    await kubectl("cordon", "node");
    onTestFinished(() => kubectl("uncordon", "node"));
    for (const name of ["guarded", "bare"]) {
      const [first, second] = await podsIn(ns, `app=${name}`);
      await evict(first);
      await expect(evict(second)).rejects.toMatchObject({ status: 429 });
    }
  },

  async "proxy-variables"(start) {
    await cluster.apply(app(ns, "web", { container: { env: [{ name: "NO_PROXY", value: "theirs" }] } }));
    await start();
    const [pod] = await runningPods(ns, "web", 1, hasVariable("HTTPS_PROXY"));
    expect(await variablesIn(pod, "HTTPS_PROXY", "NO_PROXY")).toBe("http://proxy.example.com:3128 theirs\n");
  },

  /** The node has no registry, so these pods never start. */
  async "image-mirror"(start) {
    await start();
    await cluster.apply(app(ns, "web", { container: { image: "nginx:1.27" } }));
    await expect
      .poll(async () => (await podsIn(ns)).map(({ spec }) => spec.containers[0].image))
      .toEqual(["mirror.example.com/library/nginx:1.27"]);
    expect(await listIn("apps/v1", "ReplicaSet")).toHaveLength(1);
  },

  async "default-requests"(start) {
    await start();
    await cluster.apply(app(ns, "web", { container: { resources: { limits: { memory: "32Mi" } } } }));
    const [pod] = await runningPods(ns, "web");
    expect(pod.spec.containers[0].resources.requests).toEqual({ cpu: "50m", memory: "32Mi" });
  },

  async "restricted-defaults"(start) {
    await kubectl(
      "label",
      "namespace",
      ns,
      "restricted=true",
      "pod-security.kubernetes.io/enforce=restricted",
    );
    await start();
    await cluster.apply(app(ns, "web", { pod: { securityContext: { runAsUser: 1000 } } }));
    const [pod] = await runningPods(ns, "web");
    expect(await inPod(pod, "cat", "/proc/self/status")).toMatch(/NoNewPrivs:\s+1/);
  },

  async sidecar(start) {
    await start((text) => text.replace("example.com/log-shipper:1", SLEEPER));
    await cluster.apply(app(ns, "web", { labels: { logging: "on" } }));
    const [pod] = await runningPods(ns, "web");
    expect(pod.status.initContainerStatuses).toMatchObject([{ name: "log-shipper", started: true }]);
  },

  async "gpu-toleration"(start) {
    const node = { ...v1("Node"), metadata: { name: "node" } };
    await cluster.patch(
      node,
      { status: { capacity: { "nvidia.com/gpu": "2" } } },
      "device-plugin",
      "/status",
    );
    await kubectl("taint", "node", "node", "nvidia.com/gpu=present:NoSchedule");
    onTestFinished(() => kubectl("taint", "node", "node", "nvidia.com/gpu-"));
    await cluster.apply(app(ns, "train", { container: { resources: { limits: { "nvidia.com/gpu": 1 } } } }));
    await cluster.apply(app(ns, "web"));
    await start();
    await runningPods(ns, "train");
    expect(await podsIn(ns, "app=web")).toMatchObject([{ status: { phase: "Pending" } }]);
  },

  /** KubeRay's operator cannot be had here, so this job has no pods. */
  async "suspend-rayjobs"(start) {
    await cluster.apply(rayJobCrd());
    await expect.poll(() => kubectl("api-resources", "--api-group=ray.io")).toContain("rayjobs");
    const job = { apiVersion: "ray.io/v1", kind: "RayJob", metadata: { namespace: ns, name: "train" } };
    await cluster.apply({ ...job, spec: { entrypoint: "train", suspend: false } });
    await start();
    const isSuspended = async () => (await cluster.get(job)).spec.suspend;
    await kubectl("label", "namespace", ns, "maintenance=true");
    await expect.poll(isSuspended).toBe(true);
    await kubectl("label", "namespace", ns, "maintenance-");
    await expect.poll(isSuspended).toBe(false);
  },
};

it("has a trial for every recipe", () => {
  const recipes = readdirSync("docs/recipes").flatMap((file) => /^(.*)\.test\.yaml$/.exec(file)?.[1] ?? []);
  expect(Object.keys(TRIALS).sort()).toEqual(recipes.sort());
});

it.each(Object.keys(TRIALS))("%s does its job beside running pods, and can be deleted", async (name) => {
  await TRIALS[name](async (adapted = (text) => text) => {
    await applyGrafts(scratchFile("recipe.yaml", adapted(readFileSync(fileOf(name), "utf8"))));
    // A workload whose pods are not running is waited for a minute, and its soak follows.
    await kubectl("wait", "--for=condition=Ready", "-n", SYSTEM, `graft/${name}`, "--timeout=150s");
  });
  await kubectl("delete", "-f", fileOf(name), "--timeout=90s");
  const left = await kubectl(
    "get",
    "deployments,secrets,serviceaccounts,pdb,quota,limits,netpol",
    "-n",
    ns,
    "-o",
    "json",
    "--show-managed-fields",
  );
  expect(left).not.toContain("kubegraft");
});
