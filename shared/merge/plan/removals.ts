/** What goes: what is retired, and what we own and no longer want. What we displaced comes back. */

import { isEmptyMap, isRecord, sameValue } from "../../support/json.js";
import { type Displaced, notePath } from "../note/note.js";
import { appliedTree, subtreeAt } from "../ownership/ownership.js";
import {
  entriesAround,
  entriesAt,
  entriesOverlapping,
  entriesWithin,
  hasAround,
  hasAt,
  hasWithin,
} from "../path-index.js";
import {
  ancestorsOf,
  formatPath,
  identityOf,
  isKeyOfItem,
  isMetadata,
  itemAround,
  overlap,
  type Path,
  pathKey,
  samePath,
  startsWith,
  valueAt,
} from "../paths.js";
import { matchesIn, pathsMatching } from "../patterns.js";
import { membersFor } from "../schema/leaves.js";
import { Shape } from "../schema/shape.js";
import { holdsOnlyDefaults, isZero, mayBeDefaulted } from "../schema/spelling.js";
import { pathAsStored } from "../schema/string-data.js";
import { displace, displacedAt, keepDisplaced, retiredBeside } from "./displaced.js";
import type { Draft } from "./draft.js";
import { entryHolding } from "./lent.js";
import { excludedBy } from "./obstacles.js";

export function planRetirement(draft: Draft): void {
  for (const pattern of (draft.intent.retire ?? []).map((path) => pathAsStored(draft.live, path))) {
    draft.retired.push(pattern);
    for (const path of pathsMatching(draft.shape, pattern)) {
      const from = valueAt(draft.after, draft.pathNow(path));
      if (from === undefined || isWanted(draft, path, from)) continue;
      const root = draft.atomicAround(path);
      const holders = draft.holdersOf(root ?? path);
      // Ours alone, it goes as any field does that we no longer want.
      const released = !root && hasAt(draft.owned, path);
      if ((released && holders.length === 0) || draft.yields(path, holders)) continue;
      if (holdsWhatWeRelease(draft, path)) {
        draft.unfinished = true;
        draft.patchFor("ownership");
        continue;
      }
      const mayBeDefault = isServersOwn(draft, path);
      if (mayBeDefault && displacedAt(draft, path)) keepDisplaced(draft, path);
      else if (!mayBeDefault && (holders.length > 0 || !draft.owns(root ?? path)))
        displace(draft, path, from, { retired: true });
      if (root) draft.borrow(root);
      draft.forced.push(path);
      const change = draft.change({ path }, from, holders);
      if (!mayBeDefault) continue;
      draft.doubtful.add(change);
      draft.patchFor("change");
    }
  }
}

/** Such a value is retired only by the next plan, or what is ours in it would be noted as its owner's. */
function holdsWhatWeRelease({ intent, manager, owned, wanted, note, nextNote }: Draft, path: Path): boolean {
  if (intent.onRelease !== "restore") return false;
  const isWantedNow = (ours: Path) => hasAround(wanted, ours) || hasWithin(wanted, ours);
  return (
    entriesWithin(owned, path).some(
      (ours) => ours.length > path.length && !isWantedNow(ours) && !samePath(ours, notePath(manager)),
    ) || note.added.some((entry) => overlap(entry.path, path) && !hasAt(nextNote.added, entry.path))
  );
}

function isWanted({ wanted, shape }: Draft, path: Path, value: unknown): boolean {
  return entriesAround(wanted, path).some((leaf) => {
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
    if (wanted.has(pathKey(path)) || samePath(path, notePath(manager)) || hasAround(gone, path)) continue;
    const isItem = typeof path.at(-1) === "object";
    const isLeaf = isEmptyMap(subtreeAt(appliedTree(live, manager), path));
    if (!isItem && !isLeaf) continue;
    if (entriesOverlapping(draft.wanted, path).some((leaf) => leaf.is === "value")) continue;
    draft.released.push(path);

    const from = valueAt(live, path);
    if (from === undefined) {
      // The server dropped our value, which had still taken another's place.
      if (draft.intent.onRelease === "restore" && displacedAt(draft, path)) releaseValue(draft, path);
      continue;
    }
    const ourItem = isItem && isOursWhole(draft, path);
    // An apply that leaves out an item of ours removes it whole.
    if (isItem && !ourItem && !isLeaf) draft.patchFor("change");
    // An item that another owns too stays. A map that only had to exist goes later, if nothing is left in it.
    const isFrame = isItem ? !ourItem && !isLeaf : typeof from === "object" && isMerged(draft, path, from);
    if (isFrame || isKeyOfItem(path)) continue;
    const holders = ourItem ? [] : draft.othersAt(path);
    if (holders.length > 0) {
      draft.warnings.push(
        `${formatPath(path)} is released but stays, since ${holders.join(", ")} also owns it`,
      );
    } else {
      releaseValue(draft, path);
      gone.push(path);
    }
  }
}

/** Whether we made the item, and nobody has taken it over. A field that another adds to our sidecar does not take it over. */
export function isOursWhole(draft: Draft, item: Path): boolean {
  if (!draft.ownsItem(item)) return false;
  const restores = draft.intent.onRelease === "restore";
  const isTheirs = (path: Path) => restores && (displacedAt(draft, path)?.holders.length ?? 0) > 0;
  // Another's source for a variable or a volume stands in place of ours.
  const lent = draft.shape.at(item).oneOf
    ? []
    : entriesWithin(draft.note.added, item).filter(({ path, set }) => set && entryHolding(draft, path));
  const fields = [...entriesWithin(draft.owned, item), ...lent.map(({ path }) => path)].filter(
    (path) => path.length > item.length && !isKeyOfItem(path),
  );
  return !fields.every(isTheirs) || (fields.length === 0 && draft.othersAt(item).length === 0);
}

function isMerged({ shape }: Draft, path: Path, value: unknown): boolean {
  if (Array.isArray(value)) return shape.stepsOf(path, []) !== undefined;
  return !shape.isAtomicMap(path);
}

/** Removes a value of ours, or puts back the one that it displaced. */
export function releaseValue(draft: Draft, path: Path): void {
  const displaced = draft.intent.onRelease === "restore" ? displacedAt(draft, path) : undefined;
  if (draft.isIrreversible(path)) return;
  if (displaced) restore(draft, displaced);
  else draft.change({ path }, valueAt(draft.after, draft.pathNow(path)));
}

function restore(draft: Draft, { path, value, at, holders }: Displaced): void {
  const from = valueAt(draft.after, draft.pathNow(path));
  const root = draft.atomicAround(path);
  // The server forgets who owned an atomic list when its last member goes.
  const wentWithIt = root && valueAt(draft.live, root) === undefined;
  const rootHolders = wentWithIt && entriesAt(draft.note.borrowed, root)[0]?.holders;
  draft.borrow(root ?? path, root ? rootHolders || undefined : holders);
  const stillOut =
    at === undefined
      ? []
      : retiredBeside(draft, path, draft.nextNote.displaced).filter((other) => other < at);
  const edit = {
    path,
    to: value,
    ...(from === undefined && at !== undefined && { at: at - stillOut.length }),
  };
  if (sameValue(from, value)) return;
  draft.change(edit, from);
  draft.givesUp ||= from !== undefined;
}

/** Whether the entry is about something that must still be absent. */
export function isStillRetired({ live, intent }: Draft, entry: { path: Path; value?: unknown }): boolean {
  return intent.retire?.some((pattern) => matchesIn(live, entry, pathAsStored(live, pattern))) ?? false;
}

/** What we retired is remembered while it must be absent, and then returns, unless its place is taken or gone. */
export function planReturns(draft: Draft): void {
  const outerFirst = draft.note.displaced
    .filter(({ retired }) => retired)
    .sort((a, b) => a.path.length - b.path.length || (a.at ?? 0) - (b.at ?? 0));
  const isBack = ({ path }: Displaced) =>
    valueAt(draft.live, path) !== undefined && !isServersOwn(draft, path);
  // An atomic value with a retired part back in it has been written afresh, so its other parts are not missed.
  const rewritten = outerFirst.filter(isBack).map(({ path }) => draft.atomicAround(path));
  for (const entry of outerFirst) {
    const { path } = entry;
    if (isBack(entry) || rewritten.some((root) => root && startsWith(path, root))) continue;
    const now = (each: Path) => valueAt(draft.after, draft.pathNow(each));
    const hasPlace = now(itemAround(path.slice(0, -1))) !== undefined;
    const isInsideNoted = draft.nextNote.displaced.some((outer) => startsWith(path.slice(0, -1), outer.path));
    if (!hasPlace && !isInsideNoted) continue;
    draft.shape.needed(path);
    const isFree =
      sameValue(now(path), valueAt(draft.live, path)) &&
      excludedBy(draft, path).every((other) => now(other) === undefined);
    if (isInsideNoted || isStillRetired(draft, entry)) keepDisplaced(draft, path);
    else if (draft.intent.onRelease === "restore" && isFree && !draft.isIrreversible(path))
      restore(draft, entry);
  }
}

/** A value that has come back may hold something that is retired, which only the next plan can take out. */
export function planRetiredAgain(draft: Draft): void {
  const returned = draft.changes.filter(
    ({ path, to }) => to !== undefined && displacedAt(draft, path)?.value === to,
  );
  if (returned.length === 0) return;
  const shape = new Shape({ ...draft.live, ...draft.after }, draft.circumstances.schema);
  const retired = draft.retired.flatMap((pattern) => pathsMatching(shape, pattern));
  draft.unfinished ||= retired.some((path) => hasAround(returned, path));
}

/** Gives each displaced value its path as this plan leaves the object, so that the next plan finds it. */
export function placeDisplaced(draft: Draft): void {
  const placed = draft.nextNote.displaced.map((entry) => ({
    ...entry,
    path: [...draft.pathNow(entry.path.slice(0, -1)), ...entry.path.slice(-1)],
  }));
  draft.nextNote.displaced = placed.filter((entry) => entriesAt(placed, entry.path)[0] === entry);
}

/** Removes each map and list that only our fields kept, and another's item of which we have left nothing but its keys. */
export function planCleanUp(draft: Draft): void {
  const removed = draft.changes.filter(({ to }) => to === undefined).map(({ path }) => path);
  if (removed.length + draft.released.length === 0) return;
  const starts = [...removed.map((path) => draft.pathNow(path.slice(0, -1))), ...draft.released];
  const seen = new Map(starts.map((path) => [pathKey(path), path]));
  for (const start of [...seen.values()].sort((a, b) => b.length - a.length)) {
    for (const path of [start, ...ancestorsOf(start).reverse()]) {
      const value = valueAt(draft.after, path);
      if (value === undefined) continue;
      if (draft.isIrreversible(path)) break;
      if (isBareItem(draft, path, value)) {
        draft.patchFor("change");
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
  const overwrote = entriesWithin(draft.note.displaced, path).some((entry) =>
    samePath(itemAround(entry.path.slice(0, -1)), path),
  );
  return overwrote && hasWithin(draft.released, path);
}

/** Whether this is a map or a list in which nobody will own anything. An apply removes such a one whole. */
export function isAbandoned(draft: Draft, path: Path): boolean {
  if (typeof path.at(-1) !== "string" || samePath(path, ["metadata"])) return false;
  const kept = hasWithin(draft.wanted, path) || hasWithin(draft.nextNote.added, path);
  // Inside an atomic value nothing has an owner of its own.
  return !kept && draft.othersAt(path).length === 0;
}

/** What a mutating webhook adds has no owner, and is still not ours to delete. The server's defaults may go. */
export function isVacant({ shape, live }: Draft, path: Path, value: unknown): boolean {
  if (!isRecord(value) || isEmptyMap(value)) return typeof value === "object" && isZero(value);
  if (live.kind === "Namespace" && samePath(path, ["metadata", "labels"]))
    return Object.keys(value).join() === "kubernetes.io/metadata.name";
  return holdsOnlyDefaults(value, shape.needed(path));
}

/**
 * What a policy keeps us from releasing stays in our entry and in the note, so that a later release finds it.
 * So does what can never change back, if the webhook must keep it in its owner's later writes.
 */
export function keepStaying(draft: Draft): void {
  const { paths, isForGood } = draft.circumstances.staying ?? {};
  if (!paths || (isForGood && !draft.intent.lends)) return;
  if (isForGood) draft.nextNote.left = true;
  const stays = (path: Path) => paths.some((staying) => overlap(path, staying));
  for (const path of draft.owned.filter(stays))
    draft.claims.push({ path, value: valueAt(draft.live, path), is: "value" });
  const { note, nextNote } = draft;
  nextNote.added.push(...note.added.filter(({ path }) => stays(path)));
  for (const { path } of note.displaced) if (stays(path)) keepDisplaced(draft, path);
}
