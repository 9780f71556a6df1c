/** How the server merges and spells each field of a kind, from its OpenAPI v3 document. */
import { type Fields, fieldOf, isRecord } from "../../support/json.js";
import type { Path, Step } from "../paths.js";
import { type Defaults, exclusiveFields, serverDefaults, usualValues } from "./server-defaults.js";

export type Schema = {
  /** A list or a map that is one value, with one set of owners. */
  atomic?: boolean;
  /** The fields that tell a list's items apart. A list that has none and is not atomic is a set. */
  keys?: readonly string[];
  items?: Schema;
  /** Declared fields. Any other key has the schema `values`, or none. */
  fields?: ReadonlyMap<string, Schema>;
  values?: Schema;
  /** The fields that the server fills in. */
  defaults?: Defaults;
  /** Those, and the ones that are left out of the hashes in notes. */
  allDefaults?: Defaults;
  /** A number that may have a fraction. JSON cannot tell its 2.0 from 2. */
  isDouble?: boolean;
  /** Fields of which it takes only one, as a variable takes `value` or `valueFrom`. */
  oneOf?: readonly string[];
  /** The server stores it through a Go type, which drops some zero values and may have defaults that we do not know. */
  builtIn?: boolean;
  spelling?: "quantity" | "time" | "bytes";
};

/** Within it, maps merge by key and lists are atomic. */
const SCHEMALESS: Schema = {};
const TEXT_MAP: Schema = { values: {} };

/** Every kind has it, so a rule on metadata needs no document. */
export const METADATA_ONLY: Schema = {
  fields: new Map([
    [
      "metadata",
      {
        builtIn: true,
        fields: new Map<string, Schema>([
          ["labels", TEXT_MAP],
          ["annotations", TEXT_MAP],
          ["finalizers", { items: {} }],
          ["ownerReferences", { keys: ["uid"], items: { atomic: true } }],
        ]),
      },
    ],
  ]),
};

export function schemaUnder(schema: Schema, step: Step): Schema {
  return (
    (typeof step === "string" ? (schema.fields?.get(step) ?? schema.values) : schema.items) ?? SCHEMALESS
  );
}

export function schemaAt(schema: Schema, path: Path): Schema {
  return path.reduce(schemaUnder, schema);
}

const BUILT_IN = /^io\.k8s\.(api|apimachinery|apiextensions-apiserver|kube-aggregator)\./;
const SPELLINGS: Record<string, Schema["spelling"]> = { Quantity: "quantity", Time: "time" };

/** Each kind of a group version's document, by name. Nothing of the document is kept. */
export function schemasIn(document: unknown, apiVersion: string): Map<string, Schema> {
  const found = fieldOf(fieldOf(document, "components"), "schemas");
  const definitions = isRecord(found) ? found : {};
  const named = new Map<string, Schema>();

  function resolve(name: string): Schema {
    const known = named.get(name);
    if (known) return known;
    // It is known before its fields are, since a type may contain itself.
    const fields = new Map<string, Schema>();
    const schema: Schema = { fields };
    named.set(name, schema);
    const type = BUILT_IN.test(name) ? name.slice(name.lastIndexOf(".") + 1) : undefined;
    return Object.assign(schema, compile(definitions[name], type, fields));
  }

  /** `type` is the name of a built-in type, or empty for a part of one. */
  function compile(node: unknown, type: string | undefined, fields = new Map<string, Schema>()): Schema {
    const inner = type === undefined ? undefined : "";
    const mapType = fieldOf(node, "x-kubernetes-map-type");
    const [wrapped = node] = [fieldOf(node, "allOf") ?? []].flat();
    const ref = fieldOf(wrapped, "$ref");
    if (typeof ref === "string") {
      const target = resolve(ref.slice(ref.lastIndexOf("/") + 1));
      return mapType ? { ...target, atomic: mapType === "atomic" } : target;
    }
    if (fieldOf(node, "type") === "array")
      return { ...listMergeOf(node), items: compile(fieldOf(node, "items"), inner) };

    const declared: Fields = {};
    for (const [key, child] of Object.entries(fieldOf(node, "properties") ?? {})) {
      fields.set(key, compile(child, inner));
      const given = fieldOf(child, "default");
      // A built-in type lists Go's zero value for each field that is no pointer, and fills in none of those but `{}`.
      if (type === undefined ? given !== undefined : given) declared[key] = given;
    }
    const values = fieldOf(node, "additionalProperties");
    const defaults: Defaults = (value) => ({ ...declared, ...serverDefaults(type, value) });
    return {
      atomic: mapType === "atomic",
      fields,
      values: isRecord(values) ? compile(values, inner) : undefined,
      defaults,
      allDefaults: (value) => ({ ...defaults(value), ...usualValues(type, value) }),
      isDouble: fieldOf(node, "type") === "number",
      oneOf: exclusiveFields(type, [...fields.keys()]),
      builtIn: type !== undefined && fields.size > 0,
      spelling: type !== undefined && fieldOf(node, "format") === "byte" ? "bytes" : SPELLINGS[type ?? ""],
    };
  }

  const kinds = new Map<string, Schema>();
  for (const [name, definition] of Object.entries(definitions)) {
    for (const served of [fieldOf(definition, "x-kubernetes-group-version-kind") ?? []].flat()) {
      const version = [fieldOf(served, "group"), fieldOf(served, "version")].filter(Boolean).join("/");
      if (version === apiVersion) kinds.set(String(fieldOf(served, "kind")), resolve(name));
    }
  }
  return kinds;
}

/** Older servers mark a built-in list only with its strategic merge. */
function listMergeOf(node: unknown): Pick<Schema, "atomic" | "keys"> {
  const merges = String(fieldOf(node, "x-kubernetes-patch-strategy")).includes("merge");
  const listType = fieldOf(node, "x-kubernetes-list-type") ?? (merges ? "map" : "atomic");
  const keys = fieldOf(node, "x-kubernetes-list-map-keys") ?? fieldOf(node, "x-kubernetes-patch-merge-key");
  if (listType === "atomic") return { atomic: true };
  return listType === "map" && keys ? { keys: [keys].flat().map(String) } : {};
}
