/** Wanted fields, split into the units in which the server tracks their ownership. */

import { type Fields, isRecord } from "../../support/json.js";
import { fieldsKey } from "../ownership/ownership.js";
import { identityOf, type Path, type Step, valueAt } from "../paths.js";
import type { Shape } from "./shape.js";

export type Leaf = {
  path: Path;
  value: unknown;
  /**
   * - `value`: a scalar, or an atomic list, map or item.
   * - `item`: the keys of a list item. Its other fields are leaves of their own, which follow it.
   * - `present`: a map or a list that merges, and only has to exist.
   */
  is: "value" | "item" | "present";
  /** The item only says where the fields in it go. */
  isFrame?: true;
};

const FRAME = Symbol("frame");

/** Marks a list item that is named only because the object has it. */
export function asFrame(item: Fields): Fields {
  return Object.defineProperty(item, FRAME, { value: true });
}

export function leavesIn(fields: Fields, shape: Shape): Leaf[] {
  return Object.entries(fields).flatMap(([key, value]) => split(value, [key], shape));
}

export function split(value: unknown, path: Path, shape: Shape): Leaf[] {
  if (value === undefined || value === null) return [];
  if (Array.isArray(value)) return splitList(value, path, shape);
  const current = valueAt(shape.live, path) ?? {};
  if (!isRecord(value) || !isRecord(current) || shape.isAtomicMap(path))
    return [{ path, value, is: "value" }];
  const leaves = Object.entries(value).flatMap(([key, child]) => split(child, [...path, key], shape));
  if (leaves.length > 0) return leaves;
  shape.needed(path);
  return [{ path, value: {}, is: "present" }];
}

function splitList(items: unknown[], path: Path, shape: Shape): Leaf[] {
  const steps = shape.stepsOf(path, items);
  if (!steps) return [{ path, value: items, is: "value" }];
  if (steps.length === 0) return [{ path, value: [], is: "present" }];
  return steps.flatMap((step, index): Leaf[] => {
    const [item, at, identity] = [items[index], [...path, step], identityOf(step)];
    if (!isRecord(item) || !isRecord(identity) || shape.isAtomicMap(at))
      return [{ path: at, value: item, is: "value" }];
    const [keys, others] = [true, false].map((isKey) =>
      Object.entries(item).filter(([key]) => Object.hasOwn(identity, key) === isKey),
    );
    return [
      {
        path: at,
        value: { ...Object.fromEntries(keys ?? []), ...identity },
        is: "item",
        ...(FRAME in item && { isFrame: true }),
      },
      ...(others ?? []).flatMap(([key, child]) => split(child, [...at, key], shape)),
    ];
  });
}

/** The members of `managedFields` that stand for a leaf. */
export function membersFor({ path, value, is }: Leaf): Path[] {
  return [path, ...(is === "item" && isRecord(value) ? Object.keys(value).map((key) => [...path, key]) : [])];
}

/** The fields that these leaves were split from. It changes no leaf's value. */
export function assembled(leaves: readonly Leaf[], depth = 0): unknown {
  const own = leaves.find(({ path }) => path.length === depth);
  const groups = new Map<string, { step: Step; under: Leaf[] }>();
  for (const leaf of leaves) {
    const step = leaf.path[depth];
    if (step === undefined) continue;
    const group = groups.get(fieldsKey(step)) ?? { step, under: [] };
    group.under.push(leaf);
    groups.set(fieldsKey(step), group);
  }
  const parts = [...groups.values()].map(({ step, under }) => [step, assembled(under, depth + 1)] as const);
  if (parts.length === 0) return own ? own.value : {};
  if (parts.some(([step]) => typeof step === "object")) return parts.map(([, item]) => item);
  return { ...(isRecord(own?.value) && own.value), ...Object.fromEntries(parts) };
}
