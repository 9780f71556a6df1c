/** Small stand-ins for the CRDs that the built-in functions use, with only the fields that they read. */
import type { KubeObject } from "../../shared/kube/objects.js";

const text = { type: "string" };
const anything = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
const map = (properties: object) => ({ ...anything, properties });
const listOf = (items: object) => ({ type: "array", items });

const named = { topologyConstraint: map({ topologyName: text }) };
const packed = { topologyConstraint: anything };

function crd(group: string, kind: string, scope: "Cluster" | "Namespaced", spec: object) {
  const plural = `${kind.toLowerCase()}s`;
  const openAPIV3Schema = { type: "object", required: ["spec"], properties: { spec, status: anything } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope,
      names: { kind, plural },
      versions: [
        {
          name: "v1alpha1",
          served: true,
          storage: true,
          subresources: { status: {} },
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}

export const SANDBOX_CRDS: KubeObject[] = [
  crd("nvca.nvcf.nvidia.io", "MiniService", "Cluster", anything),
  crd(
    "grove.io",
    "PodCliqueSet",
    "Namespaced",
    map({
      template: map({ ...named, podCliqueScalingGroups: listOf(map(named)), cliques: listOf(map(named)) }),
    }),
  ),
  crd(
    "scheduler.grove.io",
    "PodGang",
    "Namespaced",
    map({
      ...packed,
      podgroups: listOf(map(packed)),
      topologyConstraintGroupConfigs: listOf(map(packed)),
    }),
  ),
];
