/** The values that we own: `fields`, and what of `add` the server can track. */

import { sameValue } from "../../support/json.js";
import { entriesWithin } from "../path-index.js";
import { itemAround, type Path, startsWith, valueAt } from "../paths.js";
import type { Leaf } from "../schema/leaves.js";
import type { Shape } from "../schema/shape.js";
import { isZero, mayBeDefaulted, mayBeRespelled, storedAlike } from "../schema/spelling.js";
import { displace, keepDisplaced } from "./displaced.js";
import type { Draft } from "./draft.js";
import { addItem, keepItem, nextOwnItems, noteOrphan } from "./items.js";
import { isLendable, lendValue } from "./lent.js";
import { maySet } from "./obstacles.js";

export function planFields(draft: Draft, leaves: readonly Leaf[]): void {
  let newItem: Path | undefined;
  const nextOwn = nextOwnItems(draft, leaves);
  for (const leaf of leaves) {
    draft.wanted.push(leaf);
    if (newItem && startsWith(leaf.path, newItem)) continue;
    const current = valueAt(draft.live, leaf.path) ?? undefined;
    if (current !== undefined && typeof leaf.path.at(-1) === "object")
      noteOrphan(draft, leaf, leaves, current);
    if (current === undefined && typeof leaf.path.at(-1) === "object") {
      newItem = leaf.path;
      addItem(draft, leaf, entriesWithin(leaves, leaf.path), nextOwn.get(leaf));
    } else if (leaf.is === "item") keepItem(draft, leaf);
    else if (isLendable(draft, leaf)) lendValue(draft, leaf, current);
    else if (isRight(draft, leaf, current)) keepValue(draft, leaf);
    else if (draft.circumstances.onlyRemove) keepValue(draft, { ...leaf, value: current });
    else setValue(draft, leaf, current);
  }
}

function isRight(draft: Draft, { path, value, is }: Leaf, current: unknown): boolean {
  // We own it and it is not there, so the server dropped it.
  if (current === undefined) return isZero(value) && draft.owns(path);
  if (is === "present" || sameValue(value, current)) return true;
  const schema = typeof value === "object" || mayBeRespelled(value, current) ? draft.shape.needed(path) : {};
  return storedAlike(value, current, schema);
}

/** A value that we only agree with is not claimed. One that we share is given up with our next write. */
function keepValue(draft: Draft, leaf: Leaf): void {
  if (draft.isNoted(leaf.path)) draft.patchFor("ownership");
  else if (!draft.owns(leaf.path)) return;
  // Another manager now wants this value too, so the one that we displaced is out of date.
  if (draft.othersAt(leaf.path).length > 0) return;
  draft.claims.push(leaf);
  keepDisplaced(draft, leaf.path);
}

function setValue(draft: Draft, leaf: Leaf, current: unknown): void {
  const { path, value } = leaf;
  const holders = current === undefined ? [] : draft.holdersOf(path);
  if (!maySet(draft, leaf, current, holders)) return;

  const ours = (draft.owns(path) || draft.isNoted(path)) && holders.length === 0;
  if (ours) keepDisplaced(draft, path);
  else if (current !== undefined)
    displace(draft, path, current, { inTheirItem: isFieldOfTheirItem(draft, path) });
  draft.claims.push(leaf);
  const change = draft.change({ path, to: value }, current, holders);
  if (ours && current !== undefined && mayBeNoChange(draft.shape, leaf, current)) draft.doubtful.add(change);
}

function mayBeNoChange(shape: Shape, { path, value }: Leaf, current: unknown): boolean {
  if (value === "" || value === 0) return shape.at(path.slice(0, -1)).builtIn ?? false;
  return typeof value === "object" && mayBeDefaulted(value, current, shape.at(path));
}

function isFieldOfTheirItem(draft: Draft, path: Path): boolean {
  const item = itemAround(path.slice(0, -1));
  const isItsOnly = item.length === path.length - 1 || draft.shape.at(item).oneOf !== undefined;
  return item.length > 0 && isItsOnly && !draft.ownsItem(item);
}
