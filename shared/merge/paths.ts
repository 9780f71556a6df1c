import type { Fields } from "../support/json.js";
import { asGoWrites, fieldOf, isEmptyMap, isRecord, sameValue } from "../support/json.js";
import { formatKeys } from "../support/key-path.js";
import { onceFor, onceForText } from "../support/memo.js";
import { itemsLike, LONG_LIST } from "./list-index.js";

/** One item of a keyed list or a set, named as `managedFields` names it: `k:{"name":"web"}` or `v:"a"`. */
export type ItemStep = { readonly item: string };
export type Step = string | ItemStep;

/** A field's address. A key is one step, dots and all: `["metadata", "labels", "example.com/team"]`. */
export type Path = readonly Step[];

const MEANT_EMPTY = Symbol.for("kubegraft.emptyMap");

/** An empty map that is meant as a value. Its mark is a registered symbol, so any copy of this package knows it. */
export const EMPTY_MAP: Readonly<Record<string, never>> = Object.freeze(
  Object.defineProperty({}, MEANT_EMPTY, { value: true }),
);

export function isMetadata([first]: Path): boolean {
  return first === "metadata";
}

type ParsedStep = { identity: unknown; names(item: unknown): boolean };

function parseStep(text: string): ParsedStep {
  const identity: unknown = JSON.parse(text.slice(2));
  if (!text.startsWith("k:") || !isRecord(identity))
    return { identity, names: (item) => sameValue(identity, item) };
  const keys = Object.entries(identity);
  return {
    identity,
    names: (item) => keys.length > 0 && keys.every(([key, value]) => sameValue(fieldOf(item, key), value)),
  };
}

/** The same keys name items in most objects. A value may be large or secret, so it is kept only as long as its step. */
const parsedKeys = onceForText(parseStep);
const parsedValue = onceFor(({ item }: ItemStep) => parseStep(item));
const parsed = (step: ItemStep) => (step.item.startsWith("k:") ? parsedKeys(step.item) : parsedValue(step));

/** The key fields of a keyed list's item, or the value of a set's. */
export function identityOf(step: ItemStep): unknown {
  return parsed(step).identity;
}

export function itemWithKeys(keys: Fields): ItemStep {
  return { item: `k:${asGoWrites(keys)}` };
}

export function itemWithValue(value: unknown): ItemStep {
  return { item: `v:${asGoWrites(value)}` };
}

/** Whether the step names a member of a set or of an atomic list. */
export function isNamedByValue(step: Step | undefined): boolean {
  return typeof step === "object" && step.item.startsWith("v:");
}

export function isItemText(item: string): boolean {
  try {
    const identity = identityOf({ item });
    return item.startsWith("v:") || (item.startsWith("k:") && isRecord(identity) && !isEmptyMap(identity));
  } catch {
    return false;
  }
}

/** A test for the items that `step` names. */
export function isNamedBy(step: ItemStep): (item: unknown) => boolean {
  return parsed(step).names;
}

/** The items that `step` names, in the list's order. */
export function itemsNamed(list: readonly unknown[], step: ItemStep): readonly unknown[] {
  if (list.length < LONG_LIST) return list.filter(isNamedBy(step));
  const identity = identityOf(step);
  const keys = step.item.startsWith("k:") && isRecord(identity) ? Object.keys(identity) : undefined;
  const found = itemsLike(list, identity, keys);
  return found.length > 1 ? list.filter(isNamedBy(step)) : found;
}

/** Of several items with one key, the last is the one that counts. */
export function childAt(value: unknown, step: Step): unknown {
  if (typeof step === "string") return fieldOf(value, step);
  return Array.isArray(value) ? itemsNamed(value, step).at(-1) : undefined;
}

export function valueAt(value: unknown, path: Path): unknown {
  return path.reduce(childAt, value);
}

/** Every value at a path in which `*` stands for each item of a list. */
export function valuesAt(value: unknown, path: Path): unknown[] {
  const star = path.indexOf("*");
  if (star < 0) return [valueAt(value, path)];
  const list = valueAt(value, path.slice(0, star));
  return Array.isArray(list) ? list.flatMap((item) => valuesAt(item, path.slice(star + 1))) : [];
}

/** A copy with `next` at `path`. `undefined` removes the field. */
export function withValue(root: Fields, path: Path, next: unknown): Fields {
  const result = replaced(root, path, next);
  return isRecord(result) ? result : {};
}

function replaced(value: unknown, [step, ...rest]: Path, next: unknown): unknown {
  if (step === undefined) return next;
  const old = childAt(value, step);
  if (old === undefined && next === undefined) return value;
  const child = replaced(old, rest, next);
  if (typeof step === "string") {
    const fields = isRecord(value) ? value : {};
    if (child !== undefined) return { ...fields, [step]: child };
    const { [step]: _, ...others } = fields;
    return others;
  }
  const items: unknown[] = Array.isArray(value) ? value : [];
  if (old === undefined) return [...items, child];
  return items.toSpliced(items.findLastIndex(isNamedBy(step)), 1, ...(child === undefined ? [] : [child]));
}

/** Drops `null`, `undefined` and maps left empty, but for `EMPTY_MAP`. Lists stay as given. */
export function pruned(fields: Fields): Fields {
  const entries = Object.entries(fields).flatMap(([key, value]) => {
    if (!isRecord(value) || MEANT_EMPTY in value)
      return value === null || value === undefined ? [] : [[key, value]];
    const kept = pruned(value);
    return isEmptyMap(kept) ? [] : [[key, kept]];
  });
  return Object.fromEntries(entries);
}

/** Whether `path` is `prefix` or lies under it. */
export function startsWith(path: Path, prefix: Path): boolean {
  return prefix.every((step, index) => {
    const other = path[index];
    return typeof step === "object" && typeof other === "object" ? step.item === other.item : step === other;
  });
}

/** Whether one path contains the other. */
export function overlap(a: Path, b: Path): boolean {
  return startsWith(a, b) || startsWith(b, a);
}

export function samePath(a: Path, b: Path): boolean {
  return a.length === b.length && startsWith(a, b);
}

/** Equal for equal paths, for sets and maps of them. */
export function pathKey(path: Path): string {
  return path.map((step) => (typeof step === "string" ? `${step.length}:${step}` : step.item)).join();
}

/** The paths that contain this one, outermost first. */
export function ancestorsOf(path: Path): Path[] {
  return path.slice(1).map((_, depth) => path.slice(0, depth + 1));
}

/** The innermost list item that `path` is or lies in, or else the object itself. */
export function itemAround(path: Path): Path {
  return path.slice(0, path.findLastIndex((step) => typeof step === "object") + 1);
}

/** Whether the path ends in one of the fields that name its list item. */
export function isKeyOfItem(path: Path): boolean {
  const [step, key] = path.slice(-2);
  return typeof step === "object" && typeof key === "string" && fieldOf(identityOf(step), key) !== undefined;
}

/** The fields that name the list item at `path`. Any other path has none. */
export function keysOfItem(path: Path): Path[] {
  const step = path.at(-1);
  const identity = typeof step === "object" && !isNamedByValue(step) && identityOf(step);
  return Object.keys(isRecord(identity) ? identity : {}).map((key) => [...path, key]);
}

/** For people: `spec.containers[name=web].image`, `metadata.labels["example.com/team"]`. */
export function formatPath(path: readonly (Step | number)[]): string {
  return formatKeys(path, formatItem);
}

function formatItem(step: ItemStep): string {
  const identity = identityOf(step);
  if (!isRecord(identity)) return `[=${JSON.stringify(identity)}]`;
  return `[${Object.entries(identity).map(([key, value]) => `${key}=${typeof value === "object" ? JSON.stringify(value) : value}`)}]`;
}
