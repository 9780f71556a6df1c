/** What goes: what is retired, and what we own and no longer want. What we displaced comes back. */

import type { Draft } from "./draft.js";
import { membersFor } from "./leaves.js";
import { type Displaced, notePath } from "./note.js";
import { appliedTree, subtreeAt } from "./ownership.js";
import {
  ancestorsOf,
  formatPath,
  identityOf,
  isEmptyMap,
  isFields,
  isKeyOfItem,
  isMetadata,
  itemAround,
  overlap,
  type Path,
  pathKey,
  samePath,
  sameValue,
  startsWith,
  valueAt,
} from "./paths.js";
import { matches, pathsMatching } from "./patterns.js";
import { excludedBy } from "./plan-fields.js";
import { holdsOnlyDefaults, isZero, mayBeDefaulted } from "./spelling.js";
import { pathAsStored } from "./string-data.js";

export function planRetirement(draft: Draft): void {
  for (const pattern of (draft.intent.retire ?? []).map((path) => pathAsStored(draft.live, path))) {
    draft.retired.push(pattern);
    for (const path of pathsMatching(draft.shape, pattern)) {
      const from = valueAt(draft.after, path);
      if (from === undefined || isWanted(draft, path, from)) continue;
      const root = draft.atomicAround(path);
      const holders = draft.holdersOf(root ?? path);
      // Ours alone, it goes as any field does that we no longer want.
      const released = !root && draft.owned.some((ours) => samePath(ours, path));
      if ((released && holders.length === 0) || draft.yields(path, holders)) continue;
      const mayBeDefault = isServersOwn(draft, path);
      if (mayBeDefault && draft.displacedAt(path)) draft.keepDisplaced(path);
      else if (!mayBeDefault && (holders.length > 0 || !draft.owns(root ?? path)))
        draft.displace(path, from, { retired: true });
      if (root) draft.borrow(root);
      draft.forced.push(path);
      const change = draft.change({ path }, from, holders);
      if (!mayBeDefault) continue;
      draft.doubtful.add(change);
      draft.needsPatch = true;
    }
  }
}

function isWanted({ wanted, shape }: Draft, path: Path, value: unknown): boolean {
  return wanted.some((leaf) => {
    const within = startsWith(path, leaf.path)
      ? valueAt(leaf.value, path.slice(leaf.path.length, -1))
      : undefined;
    const members = Array.isArray(within) ? within : [];
    return (
      samePath(leaf.path, path) || members.some((member) => mayBeDefaulted(member, value, shape.at(path)))
    );
  });
}

/** A declared field that nobody owns is most likely a default, which the server would fill in again. */
function isServersOwn(draft: Draft, path: Path): boolean {
  if (isMetadata(path) || draft.owns(path) || draft.holdersOf(draft.atomicAround(path) ?? path).length > 0)
    return false;
  return draft.shape.needed(path.slice(0, -1)).fields?.has(String(path.at(-1))) ?? false;
}

export function planRelease(draft: Draft): void {
  const { live, manager } = draft;
  const gone = [...draft.forced];
  const wanted = new Set(draft.wanted.flatMap(membersFor).map(pathKey));
  for (const path of draft.owned) {
    if (
      wanted.has(pathKey(path)) ||
      samePath(path, notePath(manager)) ||
      gone.some((each) => startsWith(path, each))
    )
      continue;
    const isItem = typeof path.at(-1) === "object";
    const isLeaf = isEmptyMap(subtreeAt(appliedTree(live, manager), path));
    if (!isItem && !isLeaf) continue;
    if (draft.wanted.some((leaf) => leaf.is === "value" && overlap(leaf.path, path))) continue;
    draft.released.push(path);

    const from = valueAt(live, path);
    if (from === undefined) {
      // The server dropped our value, which had still taken another's place.
      if (draft.intent.onRelease === "restore" && draft.displacedAt(path)) letGo(draft, path);
      continue;
    }
    const ourItem = isItem && draft.ownsItem(path) && !isTakenOver(draft, path);
    // An apply that leaves out an item of ours removes it whole.
    if (isItem && !ourItem) draft.needsPatch ||= !isLeaf;
    // An item that another owns too stays. A map that only had to exist goes later, if nothing is left in it.
    const isFrame = isItem ? !ourItem && !isLeaf : typeof from === "object" && isMerged(draft, path, from);
    if (isFrame || isKeyOfItem(path)) continue;
    const holders = ourItem ? [] : draft.othersAt(path);
    if (holders.length > 0) {
      draft.warnings.push(
        `${formatPath(path)} is released but stays, since ${holders.join(", ")} also owns it`,
      );
    } else {
      letGo(draft, path);
      gone.push(path);
    }
  }
}

/** Whether an item that we made has a field of another's, and none of ours but where we displaced theirs. */
function isTakenOver(draft: Draft, item: Path): boolean {
  const restores = draft.intent.onRelease === "restore";
  const isTheirs = (path: Path) => restores && (draft.displacedAt(path)?.holders.length ?? 0) > 0;
  const fields = draft.owned.filter(
    (path) => path.length > item.length && startsWith(path, item) && !isKeyOfItem(path),
  );
  return fields.every(isTheirs) && (fields.length > 0 || draft.othersAt(item).length > 0);
}

function isMerged({ shape }: Draft, path: Path, value: unknown): boolean {
  if (Array.isArray(value)) return shape.stepsOf(path, []) !== undefined;
  return !shape.isAtomicMap(path);
}

/** Removes a value of ours, or puts back the one that it displaced. */
export function letGo(draft: Draft, path: Path): void {
  const displaced = draft.intent.onRelease === "restore" ? draft.displacedAt(path) : undefined;
  if (displaced) restore(draft, displaced);
  else draft.change({ path }, valueAt(draft.after, path));
}

function restore(draft: Draft, { path, value, at, holders }: Displaced): void {
  const from = valueAt(draft.after, path);
  const root = draft.atomicAround(path);
  draft.borrow(root ?? path, root ? undefined : holders);
  const edit = { path, to: value, ...(from === undefined && at !== undefined && { at }) };
  if (sameValue(from, value)) return;
  draft.change(edit, from);
  draft.givesUp ||= from !== undefined;
}

/** What we retired is remembered while it must be absent, and then returns, unless its place is taken or gone. */
export function planReturns(draft: Draft): void {
  const byPlace = draft.note.displaced.toSorted((a, b) => (a.at ?? 0) - (b.at ?? 0));
  for (const entry of byPlace) {
    const { path } = entry;
    const item = itemAround(path.slice(0, -1));
    if (!entry.retired || valueAt(draft.after, item) === undefined) continue;
    if (valueAt(draft.live, path) !== undefined && !isServersOwn(draft, path)) continue;
    draft.shape.needed(path);
    const excluded = excludedBy(draft, path).some((other) => valueAt(draft.after, other) !== undefined);
    if (draft.retired.some((pattern) => pattern.length === path.length && matches(path, pattern)))
      draft.keepDisplaced(path);
    else if (
      draft.intent.onRelease === "restore" &&
      !excluded &&
      sameValue(valueAt(draft.after, path), valueAt(draft.live, path))
    )
      restore(draft, entry);
  }
}

/** Removes each map and list that only our fields kept, and another's item of which we have left nothing but its keys. */
export function planCleanUp(draft: Draft): void {
  const removed = draft.changes.filter(({ to }) => to === undefined).map(({ path }) => path);
  if (removed.length + draft.released.length === 0) return;
  const starts = [...removed.map((path) => path.slice(0, -1)), ...draft.released];
  const seen = new Map(starts.map((path) => [pathKey(path), path]));
  for (const start of [...seen.values()].sort((a, b) => b.length - a.length)) {
    for (const path of [start, ...ancestorsOf(start).reverse()]) {
      const value = valueAt(draft.after, path);
      if (value === undefined) continue;
      if (isBareItem(draft, path, value)) {
        draft.needsPatch = true;
        draft.change({ path }, value, draft.othersAt(path));
      } else if (isAbandoned(draft, path) && isVacant(draft, path, value)) {
        draft.edit({ path });
        draft.emptied.push(path);
      } else break;
    }
  }
}

function isBareItem(draft: Draft, path: Path, value: unknown): boolean {
  const step = path.at(-1);
  if (typeof step !== "object" || !sameValue(value, identityOf(step))) return false;
  const overwrote = draft.note.displaced.some((entry) => samePath(itemAround(entry.path.slice(0, -1)), path));
  return overwrote && draft.released.some((ours) => startsWith(ours, path));
}

/** Whether this is a map or a list in which nobody will own anything. An apply removes such a one whole. */
export function isAbandoned(draft: Draft, path: Path): boolean {
  if (typeof path.at(-1) !== "string" || samePath(path, ["metadata"])) return false;
  const kept = [...draft.wanted, ...draft.nextNote.added].some((leaf) => startsWith(leaf.path, path));
  // Inside an atomic value nothing has an owner of its own.
  return !kept && draft.othersAt(path).length === 0;
}

/** What a mutating webhook adds has no owner, and is still not ours to delete. The server's defaults may go. */
export function isVacant({ shape, live }: Draft, path: Path, value: unknown): boolean {
  if (!isFields(value) || isEmptyMap(value)) return typeof value === "object" && isZero(value);
  if (live.kind === "Namespace" && samePath(path, ["metadata", "labels"]))
    return Object.keys(value).join() === "kubernetes.io/metadata.name";
  return holdsOnlyDefaults(value, shape.needed(path));
}
