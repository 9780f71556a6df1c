/**
 * What the API server fills into built-in types and does not say in its OpenAPI document. It matters inside an atomic
 * value, where no ownership tells a default from a field that we no longer want, and in a map that we are leaving.
 * A default that is missing here costs a dry run, or leaves that map in place; it loses nothing.
 */
import { type Fields, isRecord } from "../../support/json.js";

export type Defaults = (value: Fields) => Fields;

const FILE_MODE = { defaultMode: 0o644 };
const ANY_SCOPE = { scope: "*" };

const BY_TYPE = new Map<string, Fields | Defaults>(
  Object.entries({
    ConfigMapVolumeSource: FILE_MODE,
    DownwardAPIVolumeSource: FILE_MODE,
    GRPCAction: { service: "" },
    HTTPGetAction: { path: "/", scheme: "HTTP" },
    HostPathVolumeSource: { type: "" },
    LimitRangeItem: limitDefaults,
    NamedRuleWithOperations: ANY_SCOPE,
    NetworkPolicyPort: { protocol: "TCP" },
    ObjectFieldSelector: { apiVersion: "v1" },
    EndpointPort: { protocol: "TCP" },
    PersistentVolumeClaimSpec: { volumeMode: "Filesystem" },
    Probe: { timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3 },
    ProjectedVolumeSource: FILE_MODE,
    ResourceFieldSelector: { divisor: "0" },
    RoleRef: { apiGroup: "rbac.authorization.k8s.io" },
    RuleWithOperations: ANY_SCOPE,
    SecretVolumeSource: FILE_MODE,
    ServiceAccountTokenProjection: { expirationSeconds: 3600 },
    ServiceReference: { port: 443 },
    Subject: ({ kind }: Fields) =>
      kind === "ServiceAccount" ? {} : { apiGroup: "rbac.authorization.k8s.io" },
  }),
);

const HISTORY = { revisionHistoryLimit: 10 };

/** These stand apart from those above, which go into the hashes in stored notes and so may never change. */
const USUAL_BY_TYPE = new Map<string, Fields | Defaults>(
  Object.entries({
    Container: ({ image }: Fields) => ({
      imagePullPolicy: /(:latest|^[^:@]*|\/[^/:@]*)$/.test(String(image)) ? "Always" : "IfNotPresent",
      terminationMessagePath: "/dev/termination-log",
      terminationMessagePolicy: "File",
    }),
    CronJobSpec: {
      concurrencyPolicy: "Allow",
      failedJobsHistoryLimit: 1,
      successfulJobsHistoryLimit: 3,
      suspend: false,
    },
    DaemonSetSpec: HISTORY,
    DaemonSetUpdateStrategy: { type: "RollingUpdate" },
    DeploymentSpec: { ...HISTORY, progressDeadlineSeconds: 600, replicas: 1 },
    DeploymentStrategy: { type: "RollingUpdate" },
    JobSpec: {
      backoffLimit: 6,
      completionMode: "NonIndexed",
      completions: 1,
      parallelism: 1,
      suspend: false,
    },
    PodSpec: {
      dnsPolicy: "ClusterFirst",
      enableServiceLinks: true,
      restartPolicy: "Always",
      schedulerName: "default-scheduler",
      terminationGracePeriodSeconds: 30,
    },
    RollingUpdateDaemonSet: { maxSurge: 0, maxUnavailable: 1 },
    RollingUpdateDeployment: { maxSurge: "25%", maxUnavailable: "25%" },
    Secret: { type: "Opaque" },
    ServiceSpec: {
      externalTrafficPolicy: "Cluster",
      internalTrafficPolicy: "Cluster",
      sessionAffinity: "None",
      type: "ClusterIP",
    },
    StatefulSetPersistentVolumeClaimRetentionPolicy: { whenDeleted: "Retain", whenScaled: "Retain" },
    StatefulSetSpec: { ...HISTORY, podManagementPolicy: "OrderedReady", replicas: 1 },
    StatefulSetUpdateStrategy: { type: "RollingUpdate" },
  }),
);

/** The fields of a built-in type of which it takes only one. */
export function exclusiveFields(type: string | undefined, fields: string[]): string[] | undefined {
  if (type === "Probe") return ["exec", "grpc", "httpGet", "tcpSocket"];
  const takesOne = ["EnvVar", "EnvVarSource", "LifecycleHandler", "Volume"].includes(type ?? "");
  return takesOne ? fields.filter((field) => field !== "name") : undefined;
}

const lookUpIn = (table: typeof BY_TYPE) => (type: string | undefined, value: Fields) => {
  const defaults = table.get(type ?? "") ?? {};
  return typeof defaults === "function" ? defaults(value) : defaults;
};

export const serverDefaults = lookUpIn(BY_TYPE);
export const usualValues = lookUpIn(USUAL_BY_TYPE);

/** A container's limit defaults to its maximum, and its request to its limit or else its minimum. */
function limitDefaults(item: Fields): Fields {
  const merged = (...keys: string[]) => Object.assign({}, ...keys.map((key) => item[key]).filter(isRecord));
  if (item.type !== "Container") return {};
  return {
    default: merged("max", "default"),
    defaultRequest: merged("min", "max", "default", "defaultRequest"),
  };
}
