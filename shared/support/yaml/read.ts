/**
 * Reads YAML as its schema expects: `yes` is true where a boolean is wanted, and `1.10` stays "1.10" where
 * text is. An object's unknown keys are errors unless it is a `looseObject`, and `key:` with no value is unset.
 */
import type * as core from "zod/v4/core";
import { quoted } from "../display.js";
import type { InputError } from "../errors.js";
import { checked, type Problem } from "../issues.js";
import { formatKeys } from "../key-path.js";
import { didYouMean } from "../suggest.js";
import { isNull, parseDocument, toValue, type YamlNode, yamlError } from "./tree.js";

type Place = {
  where: string;
  path: (string | number)[];
  /** Keys of this map that another schema reads, to be suggested too. */
  siblings?: string[];
  /** The keys of the maps around this one, and where each belongs. */
  outer?: ReadonlyMap<string, Place["path"]>;
  refusesBlanks?: boolean;
};

const REFUSING_BLANKS = new WeakSet<core.$ZodType>();

/** For a field that grants more when a key in it is unset. Anywhere inside it, `key:` with no value is an error. */
export function withNoBlanks<S extends core.$ZodType>(field: S): S {
  REFUSING_BLANKS.add(field);
  return field;
}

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
  throw problemIn(node, place, result);
}

/** A problem at a path under `node`. */
export function problemIn(node: YamlNode, place: Place, { path, problem }: Problem): InputError {
  return problemAt({ ...place, path: [...place.path, ...path] }, lineAt(node, path), problem);
}

export function unknownKey(
  place: Place,
  key: string,
  line: number,
  known: string[],
  inner?: Place["path"],
): InputError {
  const shown = key.length > 100 ? quoted(key) : key;
  const home = place.outer?.get(key) ?? (inner && [...place.path, ...inner]);
  const keys = [...known, ...(place.siblings ?? [])];
  const hint = home
    ? `; it belongs ${home.length > 0 ? `in ${formatKeys(home)}` : "at the top"}`
    : didYouMean(key, keys) ||
      (place.path.length > 0 && keys.length > 0 ? `; the keys here are ${keys.join(", ")}` : "");
  return problemAt({ ...place, path: [...place.path, shown] }, line, `is an unknown key${hint}`);
}

export function problemAt({ where, path }: Place, line: number, problem: string): InputError {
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
  const here = def.type === "object" ? [...Object.keys(def.shape), ...(place.siblings ?? [])] : [];
  const outer =
    here.length === 0
      ? place.outer
      : new Map([...(place.outer ?? []), ...here.map((key) => [key, place.path] as const)]);
  const refusesBlanks = place.refusesBlanks || REFUSING_BLANKS.has(schema);
  const inside = (step: string | number) => ({
    where: place.where,
    path: [...place.path, step],
    outer,
    refusesBlanks,
  });
  if (node.type === "list" && def.type === "array") {
    return node.items.map((item, index) => shaped(item, def.element, inside(index)));
  }
  if (node.type === "list" && def.type === "tuple") {
    return node.items.map((item, index) => {
      const element = def.items[index] ?? def.rest;
      return element ? shaped(item, element, inside(index)) : toValue(item);
    });
  }
  if (def.type === "union") return shapedAsOneOf(node, def.options, place);
  if (node.type === "map" && def.type === "intersection") return shapedAsBoth(node, def, place);
  if (node.type === "map" && (def.type === "object" || def.type === "record")) {
    const entries = [...node.entries].flatMap(([key, { line, node: child }]) => {
      if (key === "__proto__") throw problemAt(inside(key), line, "is not a usable key");
      if (def.type === "record") return [[key, shaped(child, def.valueType, inside(key))]];
      const field = Object.hasOwn(def.shape, key) ? def.shape[key] : def.catchall;
      if (!field || definitionOf(field).type === "never")
        throw unknownKey(place, key, line, Object.keys(def.shape), homeOf(key, def));
      if (refusesBlanks && isNull(child))
        throw problemAt(inside(key), line, "has no value; give it one, or remove the key");
      return isNull(child) ? [] : [[key, shaped(child, field, inside(key))]];
    });
    return Object.fromEntries(entries);
  }
  if (node.type !== "scalar") return toValue(node);
  if (def.type === "boolean") return BOOLEANS.get(node.typed.toLowerCase()) ?? node.typed;
  if (def.type === "number" && /^-?\d+(\.\d+)?$/.test(node.typed)) return Number(node.typed);
  const wantsText =
    def.type === "string" || (def.type === "enum" && Object.values(def.entries).includes(node.typed));
  return wantsText ? node.typed : node.value;
}

/** The first option that fits, as YAML reads the value if any does. If none fits, the nearest one says why. */
function shapedAsOneOf(node: YamlNode, options: readonly core.$ZodType[], place: Place): unknown {
  const readings = options.map((option) => {
    try {
      return { option, value: shaped(node, option, place) };
    } catch (error) {
      return { option, error };
    }
  });
  const clean = readings.filter((reading) => "value" in reading);
  const plain = toValue(node);
  if (clean.some(({ option }) => checked(option, plain).ok)) return plain;
  const fitting = clean.find(({ option, value }) => checked(option, value).ok);
  if (fitting) return fitting.value;
  const likeness = ({ option }: { option: core.$ZodType }) =>
    keysOf(option).filter((key) => node.type === "map" && node.entries.has(key)).length;
  const [nearest] = readings
    .filter((reading) => "error" in reading)
    .sort((a, b) => likeness(b) - likeness(a));
  if (nearest) throw nearest.error;
  const ofMap = node.type === "map" && clean.find(({ option }) => keysOf(option).length > 0);
  return ofMap ? ofMap.value : plain;
}

/** Each side reads the map without the keys that only the other one declares. */
function shapedAsBoth(
  node: YamlNode & { type: "map" },
  { left, right }: core.$ZodIntersectionDef,
  place: Place,
) {
  const read = (side: core.$ZodType, other: core.$ZodType) => {
    const [own, siblings] = [keysOf(side), keysOf(other)];
    const takesAny = definitionOf(other).type === "record";
    const entries = [...node.entries].filter(
      ([key]) => own.includes(key) || !(takesAny || siblings.includes(key)),
    );
    return shaped({ ...node, entries: new Map(entries) }, side, { ...place, siblings });
  };
  return Object.assign({}, read(left, right), read(right, left));
}

/** The field of this map that has such a key, itself or in its items. */
function homeOf(key: string, { shape }: core.$ZodObjectDef): Place["path"] | undefined {
  for (const [name, field] of Object.entries(shape)) {
    const def = definitionOf(field);
    if (keysOf(def.type === "array" ? def.element : field).includes(key))
      return def.type === "array" ? [name, 0] : [name];
  }
  return undefined;
}

function keysOf(schema: core.$ZodType): string[] {
  const def = definitionOf(schema);
  if (def.type === "union") return def.options.flatMap(keysOf);
  if (def.type === "intersection") return [def.left, def.right].flatMap(keysOf);
  return def.type === "object" ? Object.keys(def.shape) : [];
}

const BOOLEANS = new Map([
  ...["true", "yes", "on"].map((word) => [word, true] as const),
  ...["false", "no", "off"].map((word) => [word, false] as const),
]);
