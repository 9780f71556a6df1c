/** Builders of objects that both the real CRDs and our stand-ins accept. */
import { stringify } from "yaml";

let count = 0;

/** Tests in one file share a cluster, so each names its objects apart. */
export const unique = (prefix) => `${prefix}-${++count}`;

export const namespace = (name, metadata = {}) => ({
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name, ...metadata },
});

export const configMap = (namespace, name, data, metadata = {}) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { namespace, name, ...metadata },
  data,
});

export const secret = (namespace, name, stringData, metadata = {}) => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { namespace, name, ...metadata },
  stringData,
});

const yamlText = (content) => (typeof content === "string" ? content : stringify(content));

export const configYaml = (namespace, name, content, metadata) =>
  configMap(namespace, name, { "config.yaml": yamlText(content) }, metadata);

export const settingsMap = (content, metadata) =>
  configYaml("kubegraft-system", "kubegraft", content, metadata);

export const FLAG = "StatusByWorkerReadiness";
export const flagsMap = (namespace, content) => configYaml(namespace, "nvcf-workload-config", content);
export const flagged = (namespace, value) => flagsMap(namespace, { featureFlags: { [FLAG]: value } });

export const miniService = (name, spec) => ({
  apiVersion: "nvca.nvcf.nvidia.io/v1alpha1",
  kind: "MiniService",
  metadata: { name },
  spec,
});

export const nvcaSpec = (namespace) => ({
  namespace,
  icmsRequestName: "request-1",
  helmChartConfig: { url: "oci://charts.example.com/a" },
});

export const podSpec = { containers: [{ name: "main", image: "example.com/main:1" }] };

export const clique = (name, more = {}) => ({
  name,
  spec: { roleName: name, replicas: 1, podSpec },
  ...more,
});

export const podCliqueSet = (namespace, name, metadata = {}, template = {}) => ({
  apiVersion: "grove.io/v1alpha1",
  kind: "PodCliqueSet",
  metadata: { namespace, name, ...metadata },
  spec: { replicas: 1, template: { cliques: [clique("worker")], ...template } },
});

export const controlledBy = ({ apiVersion, kind, metadata: { name, uid } }) => [
  { apiVersion, kind, name, uid, controller: true },
];

export const podGroup = (more = {}) => ({ name: "worker", minReplicas: 1, podReferences: [], ...more });

export const podGang = (set, name, metadata = {}, spec = {}) => ({
  apiVersion: "scheduler.grove.io/v1alpha1",
  kind: "PodGang",
  metadata: { namespace: set.metadata.namespace, name, ownerReferences: controlledBy(set), ...metadata },
  spec: { podgroups: [podGroup()], ...spec },
});

export const deployment = (namespace, name, metadata = {}) => ({
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata: { namespace, name, ...metadata },
  spec: {
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: podSpec },
  },
});

export const refOf = ({ apiVersion, kind, metadata: { namespace, name } }) => ({
  apiVersion,
  kind,
  ...(namespace && { namespace }),
  name,
});

/** A namespace's labels, less the one that the server adds. */
export function labelsOf(object) {
  const { "kubernetes.io/metadata.name": _, ...labels } = object?.metadata.labels ?? {};
  return labels;
}

export const entriesOf = (object, manager) =>
  (object.metadata.managedFields ?? []).filter((entry) => entry.manager === manager);

export const kubeconfigFor = (cluster, user) => ({
  apiVersion: "v1",
  kind: "Config",
  "current-context": "test",
  contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
  clusters: [{ name: "test", cluster }],
  users: [{ name: "test", user }],
});

/** Reflector's annotations for a source, by what follows `reflection-`. */
export const reflecting = (keys) =>
  Object.fromEntries(
    Object.entries(keys).map(([key, value]) => [`reflector.v1.k8s.emberstack.com/reflection-${key}`, value]),
  );

export const RELOADING = { "reloader.stakater.com/auto": "true" };
