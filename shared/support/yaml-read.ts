/**
 * Reads YAML as its schema expects: `yes` is true where a boolean is wanted, and `1.10` stays "1.10" where
 * text is. An object's unknown keys are errors unless it is a `looseObject`, and `key:` with no value is unset.
 */
import type * as core from "zod/v4/core";
import { quoted } from "./display.js";
import { checked } from "./issues.js";
import { formatKeys } from "./key-path.js";
import { didYouMean } from "./suggest.js";
import { isNull, parseDocument, toValue, type YamlNode, yamlError } from "./yaml-tree.js";

type Place = {
  where: string;
  path: (string | number)[];
  /** Keys of this map that another schema reads, to be suggested too. */
  siblings?: string[];
};

/** An empty document reads as an empty map. Throws an `InputError` with the line and the path. */
export function readYaml<S extends core.$ZodType>(text: string, schema: S, where: string): core.output<S> {
  return readNode(parseDocument(text, where) ?? emptyMap(1), schema, { where, path: [] });
}

export function emptyMap(line: number): YamlNode {
  return { type: "map", line, size: 1, depth: 1, entries: new Map() };
}

export function readNode<S extends core.$ZodType>(node: YamlNode, schema: S, place: Place): core.output<S> {
  const result = checked(schema, shaped(node, schema, place));
  if (result.ok) return result.data;
  throw problemAt(
    { ...place, path: [...place.path, ...result.path] },
    lineAt(node, result.path),
    result.problem,
  );
}

export function unknownKey(place: Place, key: string, line: number, known: string[]): Error {
  const shown = key.length > 100 ? quoted(key) : key;
  const hint = didYouMean(key, [...known, ...(place.siblings ?? [])]);
  return problemAt({ ...place, path: [...place.path, shown] }, line, `is an unknown key${hint}`);
}

export function problemAt({ where, path }: Place, line: number, problem: string): Error {
  return yamlError(where, line, `${formatKeys(path) || "the document"} ${problem}`);
}

function lineAt(node: YamlNode, [step, ...rest]: Place["path"], line = node.line): number {
  if (node.type === "map" && typeof step === "string") {
    const entry = node.entries.get(step);
    return entry ? lineAt(entry.node, rest, entry.line) : line;
  }
  const item = node.type === "list" && typeof step === "number" ? node.items[step] : undefined;
  return item ? lineAt(item, rest) : line;
}

/** The schema under its defaults, options and transforms. */
function definitionOf(schema: core.$ZodType): core.$ZodTypes["_zod"]["def"] {
  // Every schema is one of zod's own kinds; the cast is zod's documented way to inspect one.
  const { def } = (schema as core.$ZodTypes)._zod;
  if (def.type === "pipe") return definitionOf(def.in._zod.def.type === "transform" ? def.out : def.in);
  if (def.type === "lazy") return definitionOf(def.getter());
  return "innerType" in def ? definitionOf(def.innerType) : def;
}

function shaped(node: YamlNode, schema: core.$ZodType, place: Place): unknown {
  const def = definitionOf(schema);
  const inside = (step: string | number) => ({ where: place.where, path: [...place.path, step] });
  if (node.type === "list" && def.type === "array") {
    return node.items.map((item, index) => shaped(item, def.element, inside(index)));
  }
  if (node.type === "map" && (def.type === "object" || def.type === "record")) {
    const entries = [...node.entries].flatMap(([key, { line, node: child }]) => {
      if (key === "__proto__") throw problemAt(inside(key), line, "is not a usable key");
      if (def.type === "record") return [[key, shaped(child, def.valueType, inside(key))]];
      const field = Object.hasOwn(def.shape, key) ? def.shape[key] : def.catchall;
      if (!field || definitionOf(field).type === "never")
        throw unknownKey(place, key, line, Object.keys(def.shape));
      return isNull(child) ? [] : [[key, shaped(child, field, inside(key))]];
    });
    return Object.fromEntries(entries);
  }
  if (node.type !== "scalar") return toValue(node);
  if (def.type === "boolean") return BOOLEANS.get(node.typed.toLowerCase()) ?? node.typed;
  const wantsText =
    def.type === "string" || (def.type === "enum" && Object.values(def.entries).includes(node.typed));
  return wantsText ? node.typed : node.value;
}

const BOOLEANS = new Map([
  ...["true", "yes", "on"].map((word) => [word, true] as const),
  ...["false", "no", "off"].map((word) => [word, false] as const),
]);
