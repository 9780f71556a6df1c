/** Paths as a rule declares them: `*` stands for each item of a list, and an item may be named by some of its fields. */

import { isRecord } from "../support/json.js";
import { identityOf, isNamedBy, itemWithValue, type Path, type Step, valueAt, withValue } from "./paths.js";
import type { Shape } from "./schema/shape.js";

function fits(step: Step | undefined, pattern: Step): boolean {
  if (typeof step !== "object") return step === pattern;
  if (typeof pattern === "string") return pattern === "*";
  return step.item === pattern.item || isNamedBy(pattern)(identityOf(step));
}

/** Whether `path` is one that the pattern names, or lies under one. */
export function matches(path: Path, pattern: Path): boolean {
  return pattern.every((step, depth) => fits(path[depth], step));
}

/**
 * As `matches`, for a path of this object, so the pattern may name an item by fields that are not its key.
 * A `value` is what was at the path, and stands in for what is there now.
 */
export function matchesIn(
  object: unknown,
  { path, value }: { path: Path; value?: unknown },
  pattern: Path,
): boolean {
  function itemAt(depth: number): unknown {
    const [item, rest] = [valueAt(object, path.slice(0, depth + 1)), path.slice(depth + 1)];
    if (value === undefined) return item;
    return rest.length === 0 ? value : withValue(isRecord(item) ? item : {}, rest, value);
  }
  return pattern.every(
    (step, depth) =>
      fits(path[depth], step) ||
      (typeof step === "object" && typeof path[depth] === "object" && isNamedBy(step)(itemAt(depth))),
  );
}

/** As `matches`, or `path` contains such a one. */
export function touches(path: Path, pattern: Path): boolean {
  return matches(path, pattern.slice(0, path.length));
}

/** Each item of a list is the list, to a rule that covers them. */
export function withoutLastStar(pattern: Path): Path {
  return pattern.at(-1) === "*" ? pattern.slice(0, -1) : pattern;
}

/** The paths of the object that the pattern names. An item of an atomic list is named by its whole value. */
export function pathsMatching(shape: Shape, pattern: Path, at: Path = []): Path[] {
  const [step, value] = [pattern[at.length], valueAt(shape.live, at)];
  if (value === undefined) return [];
  if (step === undefined) return [at];
  if (!Array.isArray(value)) return pathsMatching(shape, pattern, [...at, step]);
  const items = step === "*" ? value : typeof step === "object" ? value.filter(isNamedBy(step)) : [];
  const steps = shape.stepsOf(at, items) ?? items.map(itemWithValue);
  return steps.flatMap((item) => pathsMatching(shape, pattern, [...at, item]));
}
