/**
 * Values that we set and do not own, for a rule that also runs at admission. The server judges conflicts before
 * admission, so a value that we owned would fail its owner's apply. The note says that the value is ours.
 */

import { fingerprintOf } from "../note/fingerprint.js";
import { type Added, hashOf } from "../note/note.js";
import { UNTRACKED } from "../ownership/ownership.js";
import { entriesAt } from "../path-index.js";
import { overlap, type Path, valueAt } from "../paths.js";
import type { Leaf } from "../schema/leaves.js";
import type { Schema } from "../schema/schema.js";
import { isZero, storedAlike } from "../schema/spelling.js";
import { displace, displacedAt, keepDisplaced } from "./displaced.js";
import type { Draft } from "./draft.js";
import { maySet } from "./obstacles.js";

/** We do own a list item that we make, and a map that only has to exist. Neither can conflict. */
export function isLendable({ intent, circumstances }: Draft, { path, is }: Leaf): boolean {
  return (
    Boolean(intent.lends) &&
    !intent.created &&
    !circumstances.isNew &&
    is === "value" &&
    typeof path.at(-1) === "string"
  );
}

export function lendValue(draft: Draft, leaf: Leaf, current: unknown): void {
  const { path, value } = leaf;
  const entry = entryHolding(draft, path);
  const wasOwned = draft.owns(path) && draft.othersAt(path).length === 0;
  const ours = entry !== undefined || wasOwned;
  if (draft.owns(path)) draft.patchFor("ownership");
  if (ours) keepDisplaced(draft, path);
  // The rule has only now begun to lend, so the field goes back to whomever we took it from.
  const takenFrom = wasOwned ? displacedAt(draft, path)?.holders : undefined;
  if (takenFrom) draft.borrow(path, takenFrom);

  const schema = draft.shape.needed(path);
  if (isAsWanted(entry, value, current, schema)) {
    if (ours) noteLent(draft, leaf, entry?.set ? entry : undefined);
    if (!storedAlike(value, current, schema) && !isEditOf(value, current)) tryAgain(draft, leaf, current);
    return;
  }
  const holders = current === undefined || ours ? [] : draft.holdersOf(path);
  if (draft.circumstances.onlyRemove || !maySet(draft, leaf, current, holders)) {
    if (ours) noteLent(draft, { ...leaf, value: current }, entry);
    return;
  }
  if (current !== undefined && !ours) displace(draft, path, current);
  if (draft.othersAt(path).length > 0) draft.borrow(path);
  draft.change({ path, to: value }, current);
  noteLent(draft, leaf);
}

/** Another webhook may add to our value, as it adds a digest to an image. */
function isEditOf(wanted: unknown, stored: unknown): boolean {
  if (typeof wanted === "object" || stored === undefined) return true;
  return typeof wanted === "string" && typeof stored === "string" && stored.includes(wanted);
}

/** Another webhook has replaced our value. A dry run shows whether it still does so. */
function tryAgain(draft: Draft, { path, value }: Leaf, current: unknown): void {
  if (draft.circumstances.isAdmitted || draft.circumstances.onlyRemove) return;
  if (draft.othersAt(path).length > 0) draft.borrow(path);
  draft.doubtful.add(draft.change({ path, to: value }, current));
  draft.overwritten = path;
}

/** Someone may edit a part of an atomic value, so that gets a fingerprint. */
export function noteLent(draft: Draft, { path, value }: Leaf, known?: Added): void {
  const schema = draft.shape.needed(path);
  const isAtomic = typeof value === "object";
  const derived = isAtomic && draft.intent.remember?.some((read) => overlap(read, path));
  const print = isAtomic ? fingerprintOf(value, schema) : undefined;
  draft.patchFor("change");
  draft.unowned.push(path);
  draft.nextNote.added.push(
    known ?? { path, hash: hashOf(value, schema), set: true, print, derived: derived || undefined },
  );
}

/** The note's entry for `path`, if the value there is still the one that we left, and nobody has taken it over. */
export function entryHolding(draft: Draft, path: Path): Added | undefined {
  const entry = entriesAt(draft.note.added, path).find((each) => each.at === undefined);
  // A value that stands in place of its owner's is still that owner's field.
  const mayHaveOwner = entry?.set && displacedAt(draft, path) !== undefined;
  if (!entry || (!mayHaveOwner && draft.othersAt(path).some((name) => name !== UNTRACKED))) return undefined;
  const value = valueAt(draft.live, path);
  const schema = draft.shape.needed(path);
  // The server drops such values as `false`.
  const held = value === undefined ? [false, 0, "", [], {}] : [value];
  return held.some((each) => hashOf(each, schema) === (entry.stored ?? entry.hash)) ? entry : undefined;
}

export function isAsWanted(
  entry: Added | undefined,
  wanted: unknown,
  current: unknown,
  schema: Schema,
): boolean {
  if (current !== undefined && storedAlike(wanted, current, schema)) return true;
  const changedByServer = current === undefined ? isZero(wanted) : entry?.stored !== undefined;
  return changedByServer && entry?.hash === hashOf(wanted, schema);
}
