/** JSON to CEL's values and back. CEL needs whole numbers as `BigInt`, and a `Map` can hold any key. */
import { isUtf8 } from "node:buffer";
import { Optional } from "@marcbachmann/cel-js";
import { type Schema, schemaUnder } from "../merge/schema/schema.js";
import { isInexact, isRecord } from "../support/json.js";
import { onceFor } from "../support/memo.js";

/** A fault in an expression's work, whose message repeats no value. */
export class Refusal extends Error {}

/** A whole number that its schema says is a fraction. */
class Double {
  constructor(readonly value: number) {}
}

/** Stands for a number whose last digits were lost when it was read. Only an expression that uses it fails. */
const INEXACT = 2n ** 200n;

export function assertExact(value: unknown): void {
  if (value === INEXACT) throw new Refusal("it reads a whole number over 2^53, which cannot be read exactly");
}

/** The JSON value, with each whole number marked that the schema says is a fraction. It is only for `celValue`. */
export function withDoubles(json: unknown, schema: Schema): unknown {
  if (typeof json === "number") return schema.isDouble ? new Double(json) : json;
  if (Array.isArray(json)) return json.map((item) => withDoubles(item, schema.items ?? {}));
  if (!isRecord(json)) return json;
  return Object.fromEntries(
    Object.entries(json).map(([key, value]) => [key, withDoubles(value, schemaUnder(schema, key))]),
  );
}

/** What an expression gave, as another expression takes it. It may be more than JSON can hold, such as an image. */
export class Computed {
  constructor(readonly value: unknown) {}
}

/** A map whose values are worked out when an expression first asks for them. */
export function lazyMap(computes: ReadonlyMap<string, () => Computed>): Computed {
  // The library takes only a plain `Map`.
  const map = new Map<string, unknown>([...computes.keys()].map((key) => [key, null]));
  const known = new Map<string, unknown>();
  map.get = (key) => {
    if (!known.has(key)) known.set(key, computes.get(key)?.().value);
    return known.get(key);
  };
  return new Computed(map);
}

export function celValue(json: unknown): unknown {
  if (json instanceof Double || json instanceof Computed) return json.value;
  if (typeof json === "number")
    return isInexact(json) ? INEXACT : Number.isInteger(json) ? BigInt(json) : json;
  return typeof json === "object" && json !== null ? converted(json) : json;
}

/** A source that many targets share is converted once. */
const converted = onceFor((json: object): unknown =>
  Array.isArray(json)
    ? json.map(celValue)
    : new Map(
        Object.entries(json).flatMap(([key, value]) => (value === undefined ? [] : [[key, celValue(value)]])),
      ),
);

export function entriesOf(value: unknown): [unknown, unknown][] | undefined {
  if (value instanceof Map) return [...value];
  if (Array.isArray(value)) return value.map((item, index) => [BigInt(index), item]);
  return isRecord(value) && value.constructor === Object ? Object.entries(value) : undefined;
}

export function textOf(bytes: Uint8Array): string {
  if (!isUtf8(bytes)) throw new Refusal("the bytes are not UTF-8 text; base64.encode() can carry them");
  return Buffer.from(bytes).toString();
}

const MOST_LEVELS = 64;

/** An empty optional is `undefined`. It is left out of a list, and stays as that in a map. Keys are sorted, so equal values read alike. */
export function jsonValue(value: unknown, depth = 0): unknown {
  if (depth > MOST_LEVELS) throw new Refusal(`the value is nested over the limit of ${MOST_LEVELS} levels`);
  assertExact(value);
  if (value instanceof Optional) return value.hasValue() ? jsonValue(value.value(), depth + 1) : undefined;
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "bigint" && Number.isSafeInteger(Number(value))) return Number(value);
  if (typeof value === "number" && Number.isFinite(value)) return value;
  if (typeof value !== "object") throw new Refusal("the number is too large to be written exactly");
  if (value instanceof Uint8Array) return textOf(value);
  const entries = entriesOf(value)?.map(([key, child]) => [key, jsonValue(child, depth + 1)] as const);
  if (!entries) throw new Refusal("the value is a type, a quantity or an image, which no field can hold");
  if (Array.isArray(value)) return entries.map(([, child]) => child).filter((child) => child !== undefined);
  if (entries.some(([key]) => typeof key !== "string")) throw new Refusal("a map's keys must be text");
  return Object.fromEntries(entries.sort(([a], [b]) => (String(a) < String(b) ? -1 : 1)));
}
