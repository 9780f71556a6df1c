/** Splits what is wanted into leaves, and sends each to the step that plans its sort. */

import { InputError } from "../support/errors.js";
import type { Draft } from "./draft.js";
import { type Leaf, leavesIn, membersFor } from "./leaves.js";
import { formatPath, overlap, pathKey, pruned, sameValue, startsWith, valueAt } from "./paths.js";
import { matches, touches } from "./patterns.js";
import { planFields } from "./plan-fields.js";
import { planDefaults, planMembers } from "./plan-unowned.js";
import { asStored } from "./string-data.js";

/** Returns all the leaves that the intent names. */
export function planWishes(draft: Draft): Leaf[] {
  const { intent, shape, live } = draft;
  const [fields = [], add = [], defaults = []] = [intent.fields, intent.add, intent.defaults].map(
    (part = {}) => withinReach(draft, leavesIn(asStored(live, pruned(part)), shape)),
  );
  // Whether an absent map is atomic, only the schema knows.
  for (const { path } of [...add, ...defaults]) shape.needed(path);
  const owned = withoutRepeats([...fields, ...add]);
  // A new object is applied whole. The next plan, which knows its uid, gives up what we should not own.
  if (!live.metadata.uid) {
    const free = defaults.filter(
      (leaf) => !owned.some((other) => other.is !== "item" && overlap(other.path, leaf.path)),
    );
    planFields(draft, withoutRepeats([...owned, ...free]));
    return [...owned, ...defaults];
  }
  const isAtomic = (leaf: Leaf) =>
    leaf.is === "value" && typeof leaf.value === "object" && typeof leaf.path.at(-1) === "string";
  const members = new Set(add.filter(isAtomic));
  planFields(
    draft,
    owned.filter((leaf) => !members.has(leaf)),
  );
  for (const leaf of owned) if (members.has(leaf)) planMembers(draft, leaf);
  planDefaults(draft, defaults);
  return [...owned, ...defaults];
}

/** A rule that covers only fields inside a list's items never makes an item, which would hold nothing else. */
function withinReach({ live, warnings, circumstances: { reach } }: Draft, leaves: Leaf[]): Leaf[] {
  const absent = leaves.filter(
    (leaf) =>
      leaf.is === "item" &&
      reach?.some((pattern) => touches(leaf.path, pattern)) &&
      !membersFor(leaf).some((path) => reach.some((pattern) => matches(path, pattern))) &&
      valueAt(live, leaf.path) === undefined,
  );
  for (const { path } of absent) warnings.push(`${formatPath(path)} does not exist, so nothing is put in it`);
  return leaves.filter((leaf) => !absent.some(({ path }) => startsWith(leaf.path, path)));
}

/** A list item may be named twice, to put fields in it. A value may be given twice only if both agree. */
function withoutRepeats(leaves: Leaf[]): Leaf[] {
  const unique = new Map<string, Leaf>();
  for (const leaf of leaves) {
    const first = unique.get(pathKey(leaf.path)) ?? leaf;
    if (!sameValue(first.value, leaf.value))
      throw new InputError(`${formatPath(leaf.path)} is wanted twice, with different values`);
    unique.set(pathKey(leaf.path), first);
  }
  return [...unique.values()];
}
