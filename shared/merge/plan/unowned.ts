/**
 * What we put there and do not own, since owning it would block its owner: members of an atomic list or map, and
 * defaults. The note holds a hash of each, and it is ours for as long as that matches.
 */

import { fieldOf, isEmptyMap, isRecord, sameValue } from "../../support/json.js";
import { type Added, hashOf } from "../note/note.js";
import { holdersAt } from "../ownership/hand-back.js";
import { entriesAt, entriesOverlapping, entriesWithin, hasAround, hasAt } from "../path-index.js";
import { ancestorsOf, formatPath, itemWithValue, type Path, startsWith, valueAt } from "../paths.js";
import { assembled, type Leaf } from "../schema/leaves.js";
import { storedAlike } from "../schema/spelling.js";
import { isCommandLine, joinArguments } from "./arguments.js";
import { displace, keepDisplaced } from "./displaced.js";
import type { Draft, Joining } from "./draft.js";
import { entryHolding, isAsWanted } from "./lent.js";
import { excludedBy } from "./obstacles.js";
import { isOursWhole, releaseValue } from "./removals.js";

/** The members of `add` for one atomic list or map. */
export function planMembers(draft: Draft, { path: root, value }: Leaf): void {
  // Whatever we applied whole, as in a new object, becomes members like any other.
  const applied = draft.owns(root) && draft.othersAt(root).length === 0;
  if (draft.owns(root)) draft.patchFor("ownership");
  draft.wanted.push({ path: root, value, is: "value" });
  draft.unowned.push(root);

  function join(wanted: unknown, path: Path): void {
    const current = valueAt(draft.live, path) ?? undefined;
    if (Array.isArray(wanted) && (current === undefined || Array.isArray(current))) {
      joinList(draft, { root, path, wanted, current: current ?? [], applied });
    } else if (isRecord(wanted) && !isEmptyMap(wanted) && (current === undefined || isRecord(current))) {
      for (const [key, child] of Object.entries(wanted)) join(child, [...path, key]);
      for (const key of applied ? Object.keys(current ?? {}) : [])
        if (!Object.hasOwn(wanted, key)) takeOut(draft, [...path, key], root);
    } else if (wanted !== undefined && wanted !== null)
      joinKey(draft, { root, path, wanted, current, applied });
  }
  const before = draft.changes.length;
  join(value, root);
  if (draft.changes.length > before) draft.respectPeers(root, draft.othersAt(root));
}

function joinList(draft: Draft, joining: Joining<unknown[]>): void {
  const join = isCommandLine(joining.path, [...joining.wanted, ...joining.current])
    ? joinArguments
    : joinMembers;
  join(draft, joining);
}

function joinMembers(draft: Draft, { root, path, wanted, current, applied }: Joining<unknown[]>): void {
  const schema = draft.shape.at(path).items ?? {};
  const members = current.map((value) => ({ value, hash: hashOf(value, schema) }));
  const unmatched = byHash(members, ({ hash }) => hash);
  const noted = entriesAt(draft.note.added, path).filter((entry) => entry.at !== undefined);
  const ours = noted.flatMap((entry) => {
    const member = unmatched.get(entry.stored ?? entry.hash)?.pop();
    return member ? [{ entry, member }] : [];
  });
  for (const alike of applied ? unmatched.values() : [])
    for (const member of alike.splice(0)) ours.push({ entry: { path, hash: member.hash, at: 0 }, member });

  const [staying, missing]: [Added[], unknown[]] = [[], []];
  const unwanted = byHash(ours, ({ entry }) => entry.hash);
  for (const value of wanted) {
    const hash = hashOf(value, schema);
    const kept = unwanted.get(hash)?.shift();
    if (kept) staying.push(kept.entry);
    else if (unmatched.get(hash)?.pop()) {
      // Another webhook has put the whole list there, and the member becomes ours.
      if (draft.hasNoOwner(root)) staying.push({ path, hash, at: 0 });
    } else if (!draft.circumstances.onlyRemove) missing.push(value);
  }
  const going = new Set([...unwanted.values()].flat().map(({ member }) => member));
  for (const { value } of going) takeOut(draft, [...path, itemWithValue(value)], root);

  const leading = draft.leadingMembers(path);
  const others = members.filter((member) => !going.has(member)).map(({ hash }) => hash);
  const place =
    missing.length > 0 ? placesAmongPeers(draft, path, others, staying, leading) : { first: 0, last: 0 };
  for (const value of missing) {
    const at = leading.some((each) => sameValue(each, value)) ? place.first++ : place.last;
    place.last++;
    draft.borrow(root);
    draft.change({ path: [...path, itemWithValue(value)], to: value, at }, undefined);
    staying.push({ path, hash: hashOf(value, schema), at });
  }
  for (const entry of staying) draft.nextNote.added.push(entry);
  draft.joined.push(path);
}

/**
 * Where our new members go, among the members with these hashes. The `first` place is after what earlier peers have at the
 * list's start, and the `last` is before what later peers have at its end. So the order does not depend on who wrote first.
 */
function placesAmongPeers(draft: Draft, path: Path, hashes: string[], ours: Added[], leading: unknown[]) {
  const storedOf = (entries: Added[]) => new Set(entries.map(({ hash, stored = hash }) => stored));
  const ofPeers = (side: "before" | "after") =>
    draft.peersNamed(side).flatMap(({ note }) => entriesAt(note.added, path));
  const leadingHashes = leading.map((value) => hashOf(value, draft.shape.at(path).items ?? {}));
  const earlier = storedOf([
    ...ofPeers("before"),
    ...ours.filter(({ hash }) => leadingHashes.includes(hash)),
  ]);
  const later = storedOf(ofPeers("after"));
  const first = [...hashes, ""].findIndex((hash) => !earlier.has(hash));
  return { first, last: Math.max(first, hashes.findLastIndex((hash) => !later.has(hash)) + 1) };
}

function byHash<T>(items: readonly T[], hashOfItem: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items)
    if (!groups.get(hashOfItem(item))?.push(item)) groups.set(hashOfItem(item), [item]);
  return groups;
}

function joinKey(draft: Draft, { root, path, wanted, current, applied }: Joining<unknown>): void {
  const entry = entryHolding(draft, path);
  const schema = draft.shape.at(path);
  const hash = hashOf(wanted, schema);
  const ours = applied || entry !== undefined;
  if (ours) keepDisplaced(draft, path);
  if (isAsWanted(entry, wanted, current, schema)) {
    if (ours) draft.nextNote.added.push(entry ?? { path, hash });
    return;
  }
  const holders = current === undefined || ours ? [] : draft.holdersOf(root);
  if (draft.circumstances.onlyRemove || draft.yields(path, holders)) return;
  if (current !== undefined && !ours) displace(draft, path, current);
  draft.borrow(root);
  draft.change({ path, to: wanted }, current, holders);
  draft.nextNote.added.push({ path, hash });
}

export function planDefaults(draft: Draft, leaves: readonly Leaf[]): void {
  let settled: Path | undefined;
  for (const leaf of leaves) {
    const { path } = leaf;
    if (settled && startsWith(path, settled)) continue;
    const current = valueAt(draft.live, path) ?? undefined;
    const entry = entryHolding(draft, path);
    const ours = entry !== undefined || (leaf.is === "item" ? draft.ownsItem(path) : draft.owns(path));
    // Another's item only says where the defaults inside it go.
    if (leaf.is === "item" && current !== undefined && !(ours && draft.othersAt(path).length === 0)) continue;
    settled = path;
    const otherForms = excludedBy(draft, path);
    const inTheWay = [
      // The server stores no empty value, though its applier holds the field.
      ...(current !== undefined || (leaf.is === "value" && draft.othersAt(path).length > 0) ? [path] : []),
      ...otherForms.filter((each) => valueAt(draft.live, each) !== undefined),
      // Another's variable with no value is an empty one.
      ...otherForms
        .map((each) => each.slice(0, -1))
        .filter((item) => typeof item.at(-1) === "object" && !entry && !ours),
    ];
    if (entriesOverlapping(draft.wanted, path).some((other) => other.is !== "item")) continue;
    if (inTheWay.some((each) => (each !== path || !entry) && draft.holdersOf(each).length > 0)) {
      warnOfServerDefault(draft, leaf, current);
      if (leaf.is === "value" && !storedAlike(leaf.value, current, draft.shape.needed(path)))
        draft.overridden.push(path);
      continue;
    }
    // Another's default has no owner either, and the first one stays.
    if (current !== undefined && !entry && draft.notersOf(path).length > 0) continue;
    if (leaf.is === "present" && current !== undefined && !entry) continue;
    const parts = entriesWithin(leaves, path);
    setDefault(draft, { path, value: assembled(parts, path.length), is: "value" }, { current, entry, ours });
  }
}

/** A create or an update owns the server's defaults too, where an apply owns only what it sent. */
function warnOfServerDefault(draft: Draft, { path, value }: Leaf, current: unknown): void {
  const holders = holdersAt(draft.live, path, draft.manager);
  if (holders.some(({ operation }) => operation === "Apply") || sameValue(value, current)) return;
  const parent = valueAt(draft.live, path.slice(0, -1));
  const { allDefaults } = draft.shape.needed(path.slice(0, -1));
  const filledIn = isRecord(parent) && allDefaults?.(parent);
  if (current === undefined || !sameValue(fieldOf(filledIn, String(path.at(-1))), current)) return;
  draft.warnings.push(
    `${formatPath(path)} keeps its value, which may be only the server's default: ${draft.holdersOf(path).join(", ")} did not use server-side apply, and so owns the defaults too. Use set to change it anyway`,
  );
}

function setDefault(
  draft: Draft,
  leaf: Leaf,
  { current, entry, ours }: { current: unknown; entry?: Added; ours: boolean },
) {
  const { path, value } = leaf;
  const schema = draft.shape.needed(path);
  const hash = hashOf(value, schema);
  draft.wanted.push(leaf);
  draft.unowned.push(path);
  if (draft.owns(path)) draft.patchFor("ownership");
  if (ours) keepDisplaced(draft, path);
  if (isAsWanted(entry, value, current, schema)) {
    if (ours) draft.nextNote.added.push(entry && !entry.set ? entry : { path, hash });
  } else if (!draft.circumstances.onlyRemove) {
    if (current !== undefined && !ours) displace(draft, path, current);
    draft.patchFor("change");
    draft.change({ path, to: value }, current);
    draft.nextNote.added.push({ path, hash });
  }
}

/** Takes out what the note calls ours and nothing wants any more. */
export function releaseUnowned(draft: Draft): void {
  const unowned = new Set(draft.unowned);
  const owned = draft.wanted.filter((leaf) => !unowned.has(leaf.path));
  for (const { path, at } of draft.note.added) {
    const current = valueAt(draft.live, path);
    const replaced = entriesAt(owned, path).some((leaf) => leaf.is === "value");
    const goesWithItem = ancestorsOf(path).some(
      (item) => typeof item.at(-1) === "object" && !hasAt(draft.wanted, item) && isOursWhole(draft, item),
    );
    if (replaced || goesWithItem || current === undefined || hasAround(draft.forced, path)) continue;
    draft.shape.needed(path);
    if (at !== undefined) {
      if (!Array.isArray(current) || hasAt(draft.joined, path)) continue;
      joinList(draft, { root: draft.atomicAround(path) ?? path, path, wanted: [], current, applied: false });
    } else if (entryHolding(draft, path) && !hasAt(draft.nextNote.added, path)) {
      takeOut(draft, path, draft.atomicAround(path));
    }
  }
}

function takeOut(draft: Draft, path: Path, root: Path | undefined): void {
  draft.patchFor("change");
  if (root) draft.borrow(root);
  releaseValue(draft, path);
}

/** Says where each member is in the lists that this plan writes, so that the hand-back can see how it was stored. */
export function placeMembers(draft: Draft): void {
  const { added, borrowed } = draft.nextNote;
  const hashesOf = new Map<unknown[], string[]>();
  for (const [index, entry] of added.entries()) {
    const list = valueAt(draft.after, entry.path);
    if (entry.at === undefined || entry.run || !Array.isArray(list)) continue;
    if (!borrowed.some(({ path }) => startsWith(entry.path, path))) continue;
    const hashes =
      hashesOf.get(list) ?? list.map((member) => hashOf(member, draft.shape.at(entry.path).items ?? {}));
    hashesOf.set(list, hashes);
    const at = hashes.lastIndexOf(entry.stored ?? entry.hash);
    added[index] = { ...entry, at: at < 0 ? list.length : at };
  }
}
