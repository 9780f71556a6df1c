/** The items that we put in a list whose items have keys, and where each goes. */

import { isRecord } from "../../support/json.js";
import { branchesOf, ownsNode, subtreeAt } from "../ownership/ownership.js";
import { entriesWithin, hasAround, hasAt } from "../path-index.js";
import type { Step } from "../paths.js";
import { childAt, itemAround, type Path, pathKey, valueAt } from "../paths.js";
import { assembled, type Leaf, membersFor } from "../schema/leaves.js";
import { isZero } from "../schema/spelling.js";
import { keepDisplaced } from "./displaced.js";
import type { Draft } from "./draft.js";
import { isLendable, noteLent } from "./lent.js";

/** For each item, the next one of its list that is there already and is ours. */
export function nextOwnItems(draft: Draft, leaves: readonly Leaf[]): Map<Leaf, Path | undefined> {
  const nextInList = new Map<string, Path>();
  const found = new Map<Leaf, Path | undefined>();
  for (const leaf of leaves.filter(({ path }) => typeof path.at(-1) === "object").reverse()) {
    const list = pathKey(leaf.path.slice(0, -1));
    found.set(leaf, nextInList.get(list));
    if (draft.ownsItem(leaf.path)) nextInList.set(list, leaf.path);
  }
  return found;
}

/** It goes before the `next` of our own items, since a variable can refer only to earlier ones. */
export function addItem(draft: Draft, { path }: Leaf, parts: readonly Leaf[], next: Path | undefined): void {
  if (draft.circumstances.onlyRemove) return;
  const list = valueAt(draft.after, path.slice(0, -1));
  const place = Array.isArray(list) ? placeFor(draft, path, list, next) : undefined;
  draft.change(
    { path, to: assembled(parts, path.length), ...(place !== undefined && { at: place }) },
    undefined,
  );
  for (const part of parts) {
    if (isLendable(draft, part)) noteLent(draft, part);
    else draft.claims.push(part);
  }
}

/** `undefined` is the end of the list. */
function placeFor(draft: Draft, path: Path, list: unknown[], next: Path | undefined): number | undefined {
  const isLeading = hasAt(draft.leading, path);
  if (next && hasAt(draft.leading, next) === isLeading) return list.indexOf(valueAt(draft.after, next));
  const later = itemsOfPeers(draft, "after", path, list);
  const place = isLeading
    ? endOfLeading(draft, path, list)
    : list.findLastIndex((item) => !later.has(item)) + 1;
  // An apply would put the item at the end.
  if (place < list.length) draft.patchFor("change");
  return place < list.length ? place : undefined;
}

/** The place after the items that earlier peers, and then we, have at the start of the list. */
function endOfLeading(draft: Draft, path: Path, list: unknown[]): number {
  const ours = entriesWithin(draft.leading, path.slice(0, -1))
    .filter((leaf) => leaf.path.length === path.length)
    .map((leaf) => valueAt(draft.after, leaf.path));
  const leading = new Set([...itemsOfPeers(draft, "before", path, list), ...ours]);
  const place = list.findIndex((item) => !leading.has(item));
  return place < 0 ? list.length : place;
}

/** Peers' items stand in the order of the peers' names, so that the list does not depend on who wrote first. */
function itemsOfPeers(
  { live, manager, intent }: Draft,
  side: "before" | "after",
  path: Path,
  list: unknown[],
): Set<unknown> {
  const peers = (live.metadata.managedFields ?? []).filter(
    ({ manager: other = "", operation }) =>
      operation === "Apply" &&
      other !== manager &&
      other > manager === (side === "after") &&
      intent.peerNamed?.(other),
  );
  const steps = peers.flatMap(({ fieldsV1 }) => branchesOf(subtreeAt(fieldsV1, path.slice(0, -1))));
  return new Set(steps.flatMap(([step, tree]) => (ownsNode(tree) ? [childAt(list, step)] : [])));
}

/** Another's item only says where our fields go. Owning its keys would stop its owner from removing or renaming it. */
export function keepItem(draft: Draft, leaf: Leaf): void {
  if (draft.ownsItem(leaf.path)) {
    draft.claims.push(leaf);
    keepDisplaced(draft, leaf.path);
    if (hasAt(draft.leading, leaf.path)) moveToFront(draft, leaf.path);
  } else if (hasAt(draft.owned, leaf.path)) draft.patchFor("ownership");
}

/**
 * Another webhook leaves what it adds with no owner. Such an item becomes ours if we want all of it.
 * If we only put fields into it, it is still that webhook's.
 */
export function noteOrphan(draft: Draft, leaf: Leaf, leaves: readonly Leaf[], current: unknown): void {
  const { path } = leaf;
  if (leaf.isFrame || !isRecord(current) || draft.ownsItem(path) || !draft.hasNoOwner(path)) return;
  const outer = itemAround(path.slice(0, -1));
  if (
    hasAround(draft.orphans, path) ||
    (outer.length > 0 && !draft.ownsItem(outer) && draft.hasNoOwner(outer))
  )
    return;
  const parts = entriesWithin(leaves, path);
  const known = {
    ...draft.shape.needed(path).allDefaults?.(current),
    ...Object(assembled(parts, path.length)),
  };
  if (Object.entries(current).every(([key, value]) => Object.hasOwn(known, key) || isZero(value)))
    draft.orphans.push(
      ...parts.flatMap(membersFor).filter((each) => valueAt(draft.live, each) !== undefined),
    );
}

/** An owner's patch may put a new item ahead of ours. Any other order stays, since a move restarts pods. */
function moveToFront(draft: Draft, path: Path): void {
  const [list, item] = [valueAt(draft.after, path.slice(0, -1)), valueAt(draft.after, path)];
  if (!Array.isArray(list) || draft.circumstances.onlyRemove) return;
  const at = endOfLeading(draft, path, list);
  const ahead = list.slice(at, Math.max(at, list.indexOf(item)));
  const steps = ahead.length > 0 ? (draft.shape.stepsOf(path.slice(0, -1), ahead) ?? []) : [];
  const isOwners = (step: Step) =>
    draft.othersAt(path.with(-1, step)).some((other) => !draft.intent.peerNamed?.(other));
  if (!steps.some(isOwners)) return;
  draft.patchFor("change");
  draft.edit({ path });
  draft.change({ path, to: item, at }, undefined);
}
