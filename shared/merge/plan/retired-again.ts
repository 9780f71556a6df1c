/** A value that we had retired, and that someone has written again. The note must keep what both writes meant. */

import { fieldOf, isRecord } from "../../support/json.js";
import type { Displaced } from "../note/note.js";
import { ownedValues } from "../ownership/extract.js";
import { membersOf, treeOf } from "../ownership/ownership.js";
import {
  ancestorsOf,
  isNamedBy,
  itemWithValue,
  keysOfItem,
  type Path,
  valueAt,
  withValue,
} from "../paths.js";
import type { Shape } from "../schema/shape.js";

/**
 * Whoever edits the stored object sees nothing of what we took out, so their value joins the earlier one.
 * A manager that applies again states all that it wants, so its part of the earlier value is dropped.
 */
export function joinedWithEarlier(shape: Shape, earlier: Displaced | undefined, fresh: Displaced): Displaced {
  const { path } = fresh;
  if (!earlier?.retired || !fresh.retired || typeof fresh.value !== "object") return fresh;
  const appliers = fresh.holders.filter(({ operation }) => operation === "Apply");
  if ([...ancestorsOf(path), path].some((each) => shape.isAtomic(each)))
    return appliers.length > 0 ? fresh : { ...fresh, value: joined(shape, path, earlier.value, fresh.value) };

  const others = earlier.holders.filter(
    ({ manager, operation }) => operation !== "Apply" || !appliers.some((each) => each.manager === manager),
  );
  const members = others.flatMap(({ held = {} }) => membersOf(held, path));
  const fieldsV1 = treeOf([...members, ...members.flatMap(ancestorsOf).flatMap(keysOfItem)]);
  const entry = { manager: "others", operation: "Apply", fieldsV1 };
  const before = withValue(
    withValue(shape.live, path, earlier.value),
    ["metadata", "managedFields"],
    [entry],
  );
  const theirs = valueAt(ownedValues({ metadata: {}, ...before }, entry.manager), path);
  return {
    ...fresh,
    value: joined(shape, path, theirs, fresh.value),
    holders: [...others, ...fresh.holders],
  };
}

/** `later` wins wherever both have a value. */
function joined(shape: Shape, path: Path, earlier: unknown, later: unknown): unknown {
  if (Array.isArray(earlier) && Array.isArray(later)) {
    const steps = shape.stepsOf(path, earlier) ?? earlier.map(itemWithValue);
    const items = steps.map((step, index) => ({
      step,
      item: earlier[index],
      isBack: later.some(isNamedBy(step)),
    }));
    const missing = items.filter(({ isBack }) => !isBack).map(({ item }) => item);
    const merged = later.map((item) => {
      const same = items.find(({ step }) => isNamedBy(step)(item));
      return same ? joined(shape, [...path, same.step], same.item, item) : item;
    });
    // With some of the earlier items back, the later list is the one that has their order.
    return missing.length < earlier.length ? [...merged, ...missing] : [...missing, ...merged];
  }
  if (!isRecord(earlier) || !isRecord(later)) return later ?? earlier;
  const keys = Object.keys({ ...earlier, ...later });
  return Object.fromEntries(
    keys.map((key) => [key, joined(shape, [...path, key], fieldOf(earlier, key), fieldOf(later, key))]),
  );
}
