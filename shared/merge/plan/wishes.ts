/** Splits what is wanted into leaves, and sends each to the step that plans its sort. */

import { InputError } from "../../support/errors.js";
import { type Fields, isRecord, sameValue } from "../../support/json.js";
import { concatenated } from "../combine.js";
import { entriesOverlapping, entriesWithin, hasAround } from "../path-index.js";
import { formatPath, itemAround, pathKey, pruned, samePath, startsWith, valueAt } from "../paths.js";
import { matches, touches } from "../patterns.js";
import { type Leaf, leavesIn, membersFor } from "../schema/leaves.js";
import { asStored } from "../schema/string-data.js";
import { displacedAt } from "./displaced.js";
import type { Draft } from "./draft.js";
import { planFields } from "./fields.js";
import { entryHolding } from "./lent.js";
import { isStillRetired } from "./removals.js";
import { planDefaults, planMembers } from "./unowned.js";

/** Returns all the leaves that the intent names. */
export function planWishes(draft: Draft): Leaf[] {
  const { intent, shape, live } = draft;
  const leavesOf = (part: Fields | undefined) =>
    part ? withinReach(draft, leavesIn(asStored(live, pruned(part)), shape)) : [];
  const [fields, defaults] = [leavesOf(intent.fields), leavesOf(intent.defaults)];
  const add = leavesOf(intent.addFirst ? concatenated(intent.addFirst, intent.add ?? {}) : intent.add);
  if (intent.addFirst) draft.leading = leavesIn(asStored(live, pruned(intent.addFirst)), shape);
  // Whether an absent map is atomic, only the schema knows.
  for (const { path } of [...add, ...defaults]) shape.needed(path);
  const owned = withoutRepeats([...fields, ...add]);
  // A new object is applied whole. The next plan, which knows its uid, gives up what we should not own.
  if (draft.circumstances.isNew) {
    const free = defaults.filter(
      (leaf) => !entriesOverlapping(owned, leaf.path).some((other) => other.is !== "item"),
    );
    planFields(draft, withoutRepeats([...owned, ...free]));
    return [...owned, ...defaults];
  }
  const textMaps = intent.created ? [] : fields.filter((leaf) => isTextMap(draft, leaf));
  const members = new Set([...textMaps, ...add].filter((leaf) => isJoined(draft, leaf)));
  const restarting = [
    ...owned.filter((leaf) => changesItsWay(draft, leaf, members.has(leaf))),
    ...[...owned, ...defaults].filter((leaf) => awaitsReturn(draft, leaf, members.has(leaf))),
    ...defaults.filter((leaf) => standsOverTheirs(draft, leaf, owned)),
  ];
  const isNow = (leaf: Leaf) => !hasAround(restarting, leaf.path);
  for (const { path } of restarting)
    draft.warnings.push(`${formatPath(path)} is released first, and then set again`);
  draft.unfinished = restarting.length > 0;
  const now = owned.filter(isNow);
  planFields(
    draft,
    now.filter((leaf) => !members.has(leaf)),
  );
  for (const leaf of now) if (members.has(leaf)) planMembers(draft, leaf);
  planDefaults(draft, defaults.filter(isNow));
  return [...owned, ...defaults];
}

/** Whether a leaf of `fields` is an atomic map of text, such as `nodeSelector`. Its keys join the owner's, as in any other map. */
function isTextMap({ live, shape }: Draft, { path, value, is }: Leaf): boolean {
  const parent = path.slice(0, -1);
  const mayBeInAbsentMap =
    parent.length > 1 && !parent.includes("metadata") && valueAt(live, parent) === undefined;
  if (typeof value === "string" && mayBeInAbsentMap) shape.needed(parent);
  const texts = is === "value" && isRecord(value) ? Object.values(value) : [];
  return (
    texts.length > 0 &&
    texts.every((each) => typeof each === "string") &&
    shape.needed(path).values !== undefined
  );
}

/** Whether a leaf has members that join another's. Any other is a value of ours, as in `fields`. */
function isJoined(draft: Draft, { path, value, is }: Leaf): boolean {
  if (is !== "value" || typeof value !== "object" || typeof path.at(-1) !== "string") return false;
  const item = itemAround(path);
  if (item.length > 0 && (valueAt(draft.live, item) === undefined || draft.ownsItem(item))) return false;
  // Such as a reference to a Secret's key, half of which means nothing.
  const isStruct = isRecord(value) && Object.values(value).every((child) => typeof child !== "object");
  return !(isStruct && draft.shape.at(path).fields?.size);
}

/** Whether the rule has moved this between `fields`, `add` and `defaults` in a way that one write cannot follow. */
function changesItsWay(draft: Draft, { path, is }: Leaf, joined: boolean): boolean {
  const isLent = entryHolding(draft, path)?.set;
  if (joined)
    return (
      isLent ||
      (draft.intent.onRelease === "restore" && draft.owns(path) && displacedAt(draft, path) !== undefined)
    );
  if (isLent && !draft.intent.lends && displacedAt(draft, path)) return true;
  return entriesWithin(draft.note.added, path).some((entry) =>
    is === "item"
      ? samePath(entry.path, path)
      : is === "value" &&
        startsWith(entry.path, path) &&
        (entry.at !== undefined || entry.path.length > path.length),
  );
}

/** Whether a value that we retired must first come back to this place, so that it is displaced or joined and not lost. */
function awaitsReturn(draft: Draft, { path, is }: Leaf, joined: boolean): boolean {
  if (draft.intent.onRelease !== "restore") return false;
  return entriesOverlapping(draft.note.displaced, path).some(
    (entry) =>
      entry.retired &&
      (startsWith(path, entry.path) || (is === "value" && !joined && startsWith(entry.path, path))) &&
      valueAt(draft.live, entry.path) === undefined &&
      !isStillRetired(draft, entry),
  );
}

/** Whether a value that we hold against another's has become a default, which must give way to theirs. */
function standsOverTheirs(draft: Draft, { path, is }: Leaf, owned: readonly Leaf[]): boolean {
  if (is === "item" || draft.intent.onRelease !== "restore") return false;
  return entriesWithin(draft.note.displaced, path).some(
    (entry) =>
      !entry.retired &&
      (entry.path.length > path.length ||
        (entry.holders.length > 0 && (draft.owns(path) || entryHolding(draft, path)?.set))) &&
      !entriesOverlapping(owned, entry.path).some((leaf) => leaf.is === "value"),
  );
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
  return leaves.filter((leaf) => !hasAround(absent, leaf.path));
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
