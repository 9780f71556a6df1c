import { crdFor } from "./upstream.js";

const text = { type: "string" };
const object = (properties) => ({ type: "object", properties });
const textMap = { type: "object", additionalProperties: text };
const containers = {
  type: "array",
  items: { ...object({ name: text, image: text }), required: ["name"] },
  "x-kubernetes-list-type": "map",
  "x-kubernetes-list-map-keys": ["name"],
};
const template = object({
  metadata: object({ labels: textMap, creationTimestamp: text }),
  spec: object({ containers }),
});

export const crdOf = (group, kind, openAPIV3Schema, scope = "Namespaced") => ({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `${kind.toLowerCase()}s.${group}` },
  spec: {
    group,
    scope,
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [
      { name: "v1", served: true, storage: true, subresources: { status: {} }, schema: { openAPIV3Schema } },
    ],
  },
});

/** KubeRay's CRD if it is at hand, else the few fields of it that the tests use. */
export const rayJobCrd = () =>
  crdFor(
    crdOf(
      "ray.io",
      "RayJob",
      object({
        spec: object({
          entrypoint: text,
          jobId: text,
          suspend: { type: "boolean" },
          rayClusterSpec: object({ headGroupSpec: object({ rayStartParams: textMap, template }) }),
        }),
        status: object({ message: text }),
      }),
    ),
  );

export const rayJob = (namespace, name, spec) => ({
  apiVersion: "ray.io/v1",
  kind: "RayJob",
  metadata: { namespace, name },
  spec,
});

export const raySpec = {
  entrypoint: "python train.py",
  rayClusterSpec: {
    headGroupSpec: {
      rayStartParams: {},
      template: {
        metadata: { labels: { role: "head" } },
        spec: { containers: [{ name: "ray-head", image: "example.com/ray:1" }] },
      },
    },
  },
};
