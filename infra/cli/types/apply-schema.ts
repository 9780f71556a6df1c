/** A CRD's schema as the JSON Schema of its apply configuration: only fields that a client may mean to own. */
import type { JSONSchema } from "json-schema-to-typescript";
import type { Crd, CrdSchema } from "../../sandbox/crd-files.js";

const SERVER_SET = [
  "creationTimestamp",
  "deletionTimestamp",
  "deletionGracePeriodSeconds",
  "generation",
  "managedFields",
  "resourceVersion",
  "selfLink",
  "uid",
];

const text: CrdSchema = { type: "string" };
const textMap: CrdSchema = { type: "object", additionalProperties: text };
const yesOrNo: CrdSchema = { type: "boolean" };
const OWNER = {
  apiVersion: text,
  kind: text,
  name: text,
  uid: text,
  controller: yesOrNo,
  blockOwnerDeletion: yesOrNo,
};

/** A CRD never describes an object's metadata, since the server does. */
const METADATA: Record<string, CrdSchema> = {
  name: text,
  labels: textMap,
  annotations: textMap,
  finalizers: { type: "array", items: text },
  ownerReferences: { type: "array", items: { type: "object", properties: OWNER } },
};

export function applySchema({ spec }: Crd, version: Crd["spec"]["versions"][number]): JSONSchema {
  const { description, properties } = version.schema.openAPIV3Schema;
  const identity = spec.scope === "Namespaced" ? ["name", "namespace"] : ["name"];
  const metadata = convert({
    type: "object",
    properties: { ...Object.fromEntries(identity.map((key) => [key, text])), ...METADATA },
  });
  const { apiVersion: _version, kind: _kind, metadata: _metadata, ...content } = properties ?? {};
  const body = objectSchema({ ...version.schema.openAPIV3Schema, properties: content }, ["status"]);
  return {
    ...body,
    description,
    tsType: undefined,
    properties: {
      apiVersion: { enum: [`${spec.group}/${version.name}`] },
      kind: { enum: [spec.names.kind] },
      metadata: { ...metadata, required: identity },
      ...body.properties,
    },
    required: ["apiVersion", "kind", "metadata"],
  };
}

function convert(schema: CrdSchema, key?: string): JSONSchema {
  const plain = valueSchema(schema, key);
  const typed: JSONSchema = schema.nullable ? { anyOf: [plain, { type: "null" }] } : plain;
  return schema.description ? { ...typed, description: schema.description } : typed;
}

function valueSchema(schema: CrdSchema, key: string | undefined): JSONSchema {
  const literals = schema.enum?.filter((value) => typeof value !== "object");
  if (literals?.length) return { tsType: literals.map((value) => JSON.stringify(value)).join(" | ") };
  if (schema["x-kubernetes-int-or-string"]) return { tsType: "number | string" };
  switch (schema.type) {
    case undefined:
      return { tsType: "unknown" };
    case "array":
      return { type: "array", items: convert(schema.items ?? {}) };
    case "object":
      return nestedObject(schema, key);
    default:
      return { tsType: schema.type === "integer" ? "number" : schema.type };
  }
}

function nestedObject(schema: CrdSchema, key: string | undefined): JSONSchema {
  if (schema["x-kubernetes-embedded-resource"]) {
    const metadata = { type: "object", properties: { ...METADATA, namespace: text } };
    return objectSchema(
      { ...schema, properties: { apiVersion: text, kind: text, ...schema.properties, metadata } },
      ["status"],
    );
  }
  // A map that is only called `metadata`, or has a `status` of its own, is not an embedded object.
  const { labels, annotations, creationTimestamp, metadata, spec } = schema.properties ?? {};
  if (key === "metadata" && (labels || annotations || creationTimestamp))
    return objectSchema(schema, SERVER_SET);
  return objectSchema(schema, metadata && spec ? ["status"] : []);
}

function objectSchema(schema: CrdSchema, absent: string[]): JSONSchema {
  const extra = schema.additionalProperties;
  const open = extra === true || schema["x-kubernetes-preserve-unknown-fields"] === true;
  const kept = Object.entries(schema.properties ?? {}).filter(([key]) => !absent.includes(key));
  const properties = Object.fromEntries([
    ...kept.map(([key, child]) => [key, convert(child, key)]),
    // Where any key is allowed, a key is absent only if it is forbidden by name.
    ...(open ? absent.map((key) => [key, { tsType: "never" }]) : []),
  ]);
  const additionalProperties = typeof extra === "object" ? convert(extra) : open;
  // TypeScript's `{}` would accept anything.
  const empty = kept.length === 0 && !additionalProperties;
  return {
    type: "object",
    properties,
    additionalProperties,
    ...(empty && { tsType: "Record<string, never>" }),
  };
}
