/** Reads Kyverno's objects, and what the conversion must know of the cluster around them. */

import type { KubeClient } from "../../../../shared/kube/client.js";
import { hasStatus } from "../../../../shared/kube/errors.js";
import { everyObject } from "../../../../shared/kube/listing.js";
import type { Kind, KubeObject } from "../../../../shared/kube/objects.js";
import { CONFIG_MAP, groupOf } from "../../../../shared/kube/objects.js";
import { WORKLOADS } from "../../../../shared/kube/workloads.js";
import { valueAt, valuesAt } from "../../../../shared/merge/paths.js";
import { fieldOf } from "../../../../shared/support/json.js";
import { settingsPlace } from "../../../hosts/environment.js";
import { installsAmong, isOn } from "../installs.js";
import type { Setting } from "./rule.js";

const KINDS = [
  ...["ClusterPolicy", "Policy"].map((kind) => ({ apiVersion: "kyverno.io/v1", kind })),
  { apiVersion: "kyverno.io/v2", kind: "PolicyException" },
  ...["MutatingPolicy", "GeneratingPolicy"].flatMap((kind) =>
    ["v1", "v1beta1", "v1alpha1"].map((version) => ({ apiVersion: `policies.kyverno.io/${version}`, kind })),
  ),
];

export async function policiesIn(client: KubeClient): Promise<KubeObject[]> {
  const found = (await Promise.all(KINDS.map((kind) => everyObject(client, kind)))).flat();
  return [...new Map(found.map((object) => [object.metadata.uid, object])).values()];
}

/** Kyverno's Deployments and settings, and the CRDs. A caller who may not read them gets Kyverno's defaults. */
export async function surroundingsIn(client: KubeClient): Promise<KubeObject[]> {
  const collections = [
    WORKLOADS.Deployment,
    { ...CONFIG_MAP, name: "kyverno" },
    { apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition" },
  ];
  const lists = collections.map((each) =>
    everyObject(client, each).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      console.error(`warning: you may not list each ${each.kind}, so Kyverno's defaults are assumed`);
      return [];
    }),
  );
  return (await Promise.all(lists)).flat();
}

const BUILT_IN = Object.entries({
  v1: "ConfigMap Endpoints LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount",
  "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
  "batch/v1": "CronJob Job",
  "autoscaling/v2": "HorizontalPodAutoscaler",
  "policy/v1": "PodDisruptionBudget",
  "networking.k8s.io/v1": "Ingress IngressClass NetworkPolicy",
  "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
  "scheduling.k8s.io/v1": "PriorityClass",
  "storage.k8s.io/v1": "StorageClass",
}).flatMap(([apiVersion, names]) => names.split(" ").map((kind) => ({ apiVersion, kind })));

/** Each `{apiVersion, kind}` in a value, as in an owner reference. */
function kindsMentionedIn(value: unknown): Kind[] {
  if (typeof value !== "object" || value === null) return [];
  const [apiVersion, kind] = [fieldOf(value, "apiVersion"), fieldOf(value, "kind")];
  const own = typeof apiVersion === "string" && typeof kind === "string" ? [{ apiVersion, kind }] : [];
  return [...own, ...Object.values(value).flatMap(kindsMentionedIn)];
}

function kindDefinedBy(crd: KubeObject): Kind {
  const stored = valuesAt(crd, ["spec", "versions", "*"]).find((version) => fieldOf(version, "storage"));
  return {
    apiVersion: `${valueAt(crd, ["spec", "group"])}/${fieldOf(stored, "name")}`,
    kind: String(valueAt(crd, ["spec", "names", "kind"])),
  };
}

export function settingAmong(objects: KubeObject[]): Setting {
  const ofKind = (...kinds: string[]) => objects.filter(({ kind }) => kinds.includes(kind));
  const custom = [
    ...ofKind("CustomResourceDefinition").map(kindDefinedBy),
    ...ofKind("ClusterPolicy", "Policy").flatMap((policy) => kindsMentionedIn(fieldOf(policy, "spec"))),
  ];
  const filters = ofKind("ConfigMap")
    .flatMap((each) => valueAt(each, ["data", "resourceFilters"]) ?? [])
    .join();
  const filtered = [...filters.matchAll(/\[\s*\*(?:\/\*)?\s*,\s*([^,\s]+)\s*,\s*\*\s*\]/g)].flatMap(
    ([, name]) => name ?? [],
  );
  const honouring = installsAmong(ofKind("Deployment")).filter((each) =>
    isOn([each], "enablePolicyException"),
  );
  const homes = honouring.flatMap(({ flag }) => flag("exceptionNamespace"));
  return {
    kinds: [...BUILT_IN, ...custom.filter(({ kind }) => !BUILT_IN.some((each) => each.kind === kind))],
    // A default-deny NetworkPolicy in our own namespace would cut off the webhook.
    skipped: [
      ...new Set([
        ...(filters ? filtered : ["kube-system", "kube-public", "kube-node-lease"]),
        "kyverno",
        ...[settingsPlace().ref.namespace ?? []].flat(),
      ]),
    ],
    exceptions: ofKind("PolicyException").filter(
      ({ apiVersion, metadata }) =>
        groupOf(apiVersion) === "kyverno.io" &&
        homes.some((home) => home === "*" || home === metadata.namespace),
    ),
  };
}
