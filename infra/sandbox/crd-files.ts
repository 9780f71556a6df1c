import * as z from "zod/mini";
import { kindName } from "../../shared/kube/names.js";
import { formatPath } from "../../shared/merge/paths.js";
import { InputError } from "../../shared/support/errors.js";
import { fileLabel, MIB, readTextFile } from "../../shared/support/files.js";
import { checked } from "../../shared/support/issues.js";
import { fieldOf, isRecord } from "../../shared/support/json.js";
import { parseDocuments, toValue, yamlError } from "../../shared/support/yaml/tree.js";

const LIMITS = { bytes: 32 * MIB, levels: 128, values: 2_000_000, asKubectl: true };

/** The parts of a structural schema that decide a type. The rest only narrows values. */
export type CrdSchema = {
  type?: string;
  description?: string;
  enum?: unknown[];
  nullable?: boolean;
  properties?: Record<string, CrdSchema>;
  additionalProperties?: CrdSchema | boolean;
  items?: CrdSchema;
  "x-kubernetes-int-or-string"?: boolean;
  "x-kubernetes-preserve-unknown-fields"?: boolean;
  "x-kubernetes-embedded-resource"?: boolean;
};

const flag = z.optional(z.boolean());
const schema: z.ZodMiniType<CrdSchema> = z.lazy(() =>
  z.looseObject({
    type: z.optional(z.enum(["object", "array", "string", "integer", "number", "boolean"])),
    description: z.optional(z.string()),
    enum: z.optional(z.array(z.unknown())),
    nullable: flag,
    properties: z.optional(z.record(z.string(), schema)),
    additionalProperties: z.optional(z.union([z.boolean(), schema])),
    items: z.optional(schema),
    "x-kubernetes-int-or-string": flag,
    "x-kubernetes-preserve-unknown-fields": flag,
    "x-kubernetes-embedded-resource": flag,
  }),
);

const version = z.looseObject({
  name: z.string(),
  served: z.boolean(),
  schema: z.looseObject({ openAPIV3Schema: schema }),
});

const crd = z.looseObject({
  apiVersion: z.literal("apiextensions.k8s.io/v1"),
  kind: z.literal("CustomResourceDefinition"),
  metadata: z.looseObject({ name: z.string() }),
  spec: z.looseObject({
    group: z.string(),
    scope: z.enum(["Namespaced", "Cluster"]),
    names: z.looseObject({ kind: kindName }),
    versions: z.array(version),
  }),
});

export type Crd = z.infer<typeof crd>;

/** As for the server, a key with no value is not there. */
function withoutUnset(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutUnset);
  if (!isRecord(value)) return value;
  const set = Object.entries(value).filter(([, child]) => child !== null);
  return Object.fromEntries(
    set.map(([key, child]) => [key, key === "default" ? child : withoutUnset(child)]),
  );
}

/** The CRDs in a file of documents or Lists. Other objects, as in an install bundle, are passed over. */
export async function readCrdFile(path: string): Promise<Crd[]> {
  const where = fileLabel(path);
  const crds = parseDocuments(await readTextFile(path, LIMITS.bytes), where, LIMITS).flatMap((node) => {
    const document = toValue(node);
    const items = fieldOf(document, "items");
    return (Array.isArray(items) ? items : [document])
      .filter((item) => fieldOf(item, "kind") === "CustomResourceDefinition")
      .map((item) => {
        const result = checked(crd, withoutUnset(item));
        if (result.ok) return result.data;
        throw yamlError(where, node.line, `in this CRD, ${formatPath(result.path)} ${result.problem}`);
      });
  });
  if (crds.length === 0) throw new InputError(`${where} holds no CustomResourceDefinition`);
  return crds;
}
