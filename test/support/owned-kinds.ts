/** An owner's manifest for each kind of the differential test, and changes that are known to meet that kind's checks. */
import { crdOf } from "./ray.js";

const text = { type: "string" };
const fixed = { ...text, "x-kubernetes-validations": [{ rule: "self == oldSelf" }] };
const spec = {
  type: "object",
  properties: { image: text, zone: fixed, tier: text, size: { type: "integer", maximum: 9 } },
  "x-kubernetes-validations": [{ rule: "has(self.zone) == has(oldSelf.zone)" }],
};
export const PINNED_CRD = crdOf("example.com", "Pinned", { type: "object", properties: { spec } });

const labels = { app: "a" };
const selector = { matchLabels: labels };
const pod = (image, more) => ({
  metadata: { labels },
  spec: { containers: [{ name: "main", image }], automountServiceAccountToken: false, ...more },
});
const job = (image) => ({ template: pod(image, { restartPolicy: "Never" }) });
const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };

const inMain = (fields) => ({ spec: { containers: [{ name: "main", ...fields }] } });
const ON_PODS = [
  { each: [{ in: "spec.containers", set: { image: "mirror.test/${item.image}" } }] },
  { add: { spec: { tolerations: [{ key: "ours", operator: "Exists" }] } } },
  { add: { spec: { containers: [{ name: "side", image: "side:1" }] } } },
  { set: inMain({ env: [{ name: "A", value: "1" }] }) },
  { set: inMain({ env: [{ name: "A", value: "${object.metadata.labels.size()}" }] }) },
  { set: inMain({ volumeMounts: [{ name: "none", mountPath: "/none" }] }) },
  { defaults: inMain({ resources: { requests: { cpu: "lots" } } }) },
  { defaults: { spec: { priorityClassName: "system-cluster-critical" } } },
  { set: { metadata: { labels: { app: "${'another'}" } } } },
  { remove: ["spec.automountServiceAccountToken"] },
].map((change) => ({ pod: change }));

const CLASS = { spec: { storageClassName: "fast" } };
const kindOf = (apiVersion, kind, content, known) => ({ apiVersion, kind, content, known });

export const OWNED_KINDS = [
  kindOf("apps/v1", "Deployment", (image) => ({ spec: { selector, template: pod(image) } }), ON_PODS),
  kindOf("apps/v1", "DaemonSet", (image) => ({ spec: { selector, template: pod(image) } }), ON_PODS),
  kindOf(
    "apps/v1",
    "StatefulSet",
    (image) => ({
      spec: {
        selector,
        serviceName: "a",
        template: pod(image),
        volumeClaimTemplates: [{ metadata: { name: "data" }, spec: claim }],
      },
    }),
    [
      ...ON_PODS.slice(0, 3),
      { each: [{ in: "spec.volumeClaimTemplates", defaults: CLASS }] },
      { set: { spec: { podManagementPolicy: "Parallel" } } },
    ],
  ),
  kindOf("batch/v1", "Job", (image) => ({ spec: job(image) }), ON_PODS),
  kindOf(
    "batch/v1",
    "CronJob",
    (image) => ({ spec: { schedule: "0 0 * * *", jobTemplate: { spec: job(image) } } }),
    ON_PODS,
  ),
  kindOf("v1", "Pod", (image) => ({ spec: pod(image).spec }), ON_PODS),
  kindOf("v1", "Service", (image) => ({ spec: { selector: { app: image.at(-1) }, ports: [{ port: 80 }] } }), [
    { set: { spec: { clusterIP: "None" } } },
    { set: { spec: { externalTrafficPolicy: "Local" } } },
  ]),
  kindOf("v1", "PersistentVolumeClaim", () => ({ spec: claim }), [
    { defaults: CLASS },
    { set: { spec: { accessModes: ["ReadWriteMany"] } } },
  ]),
  kindOf("v1", "ConfigMap", () => ({ immutable: true, data: { theirs: "1" } }), [
    { set: { data: { ours: "1" } } },
    { set: { data: { theirs: "2" } } },
    { remove: ["data.theirs"] },
  ]),
  kindOf("example.com/v1", "Pinned", (image) => ({ spec: { image } }), [
    { defaults: { spec: { zone: "east" } } },
    { set: { spec: { zone: "${object.spec.image}" } } },
    { set: { spec: { size: 10 } } },
  ]),
];

/** For any kind. The first gives a label that is not valid. */
export const ON_METADATA = [
  { set: { metadata: { labels: { team: "${object.metadata.annotations.team}" } } } },
  { set: { metadata: { labels: { ours: "1" } } } },
];
