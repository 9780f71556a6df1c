import { parse } from "yaml";
import { configMap, configYaml, secret, unique } from "./objects.js";

export const SOURCE = { namespace: "default", name: "tls-source" };
export const copyIn = (namespace) => configMap(namespace, "nvcf-transport-trust-bundle");
export const caSecret = (pem, name = "transport-ca") => secret(SOURCE.namespace, name, { "ca.crt": pem });

export const trustSource = (more = {}, secretKeyRef = { name: "transport-ca", key: "ca.crt" }) =>
  configYaml(
    SOURCE.namespace,
    SOURCE.name,
    typeof more === "string"
      ? more
      : { workload: { transportTLS: { trustBundle: { secretKeyRef }, ...more } } },
  );

/** A record and a namespace selector for one test, with the source set to `pem`. */
export async function trustOn(cluster, pem, { settings = {}, source } = {}) {
  const labels = { trust: unique("set") };
  const record = configMap("kubegraft-system", unique("record"));
  const section = {
    source: SOURCE,
    resolved: record.metadata,
    namespaceSelector: { matchLabels: labels },
    // Each test's sweep deletes the copies of the tests before it.
    maxRemovals: "unlimited",
    rollout: false,
    ...settings,
  };
  await cluster.applyAll([caSecret(pem), trustSource(source)]);
  await cluster.configure({ tlsConfig: section });
  return {
    labels,
    record,
    section,
    namespace: () => cluster.namespace({ labels }),
    sync: () => cluster.invoke("tls-config", trustSource()),
    recorded: async () =>
      parse((await cluster.get(record))?.data["config.yaml"] ?? "")?.workload.transportTLS,
    copy: async (namespace) => (await cluster.get(copyIn(namespace)))?.data,
  };
}

export const workerPod = (namespace, { worker = {}, spec = {} } = {}) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { namespace, name: unique("worker") },
  spec: {
    initContainers: [{ name: "init", image: "example.com/init:1", imagePullPolicy: "Always" }],
    containers: [
      { name: "sidecar", image: "example.com/sidecar:1" },
      {
        name: "llm-worker",
        image: "example.com/worker:1",
        resources: { limits: { cpu: "2" }, requests: { cpu: "1" } },
        ...worker,
      },
    ],
    ...spec,
  },
});

/** The registration, as the Helm chart renders it. */
export const webhookFor = (clientConfig, { matchExpressions = [], ...selector }) => ({
  name: "tls-inject.kubegraft.dev",
  admissionReviewVersions: ["v1"],
  clientConfig,
  rules: [
    {
      operations: ["CREATE"],
      apiGroups: [""],
      apiVersions: ["v1"],
      resources: ["pods"],
      scope: "Namespaced",
    },
  ],
  failurePolicy: "Fail",
  sideEffects: "None",
  timeoutSeconds: 5,
  reinvocationPolicy: "IfNeeded",
  namespaceSelector: {
    ...selector,
    matchExpressions: [
      ...matchExpressions,
      { key: "kubernetes.io/metadata.name", operator: "NotIn", values: ["kube-system", "kubegraft-system"] },
      { key: "control-plane", operator: "NotIn", values: ["true"] },
      { key: "kubernetes.azure.com/managedby", operator: "NotIn", values: ["aks"] },
    ],
  },
  matchConditions: [
    { name: "has-worker", expression: 'object.spec.containers.exists(c, c.name == "llm-worker")' },
  ],
});

export const registration = (...webhooks) => ({
  apiVersion: "admissionregistration.k8s.io/v1",
  kind: "MutatingWebhookConfiguration",
  metadata: { name: "kubegraft" },
  webhooks,
});
