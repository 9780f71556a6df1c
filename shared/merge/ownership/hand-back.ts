/**
 * Ownership after a JSON Patch. The server gives the patch's manager all that it changed, so a patch goes under an interim
 * name, and the next request sorts that out: what we claim joins our `Apply` entry, what we borrowed returns to its
 * holders, and the rest has no owner. If that request never comes, the object alone shows what is left to do.
 */

import { type Fields, fieldOf, isEmptyMap, isRecord, sameValue } from "../../support/json.js";
import type { Edit } from "../json-patch.js";
import {
  type Added,
  type Borrowed,
  type Holder,
  hashOf,
  type Note,
  notePath,
  noteText,
  readNote,
  saysNothing,
} from "../note/note.js";
import { entriesWithin, hasAround, hasAt, hasWithin } from "../path-index.js";
import { itemAround, type Path, samePath, startsWith, valueAt } from "../paths.js";
import type { Schema } from "../schema/schema.js";
import { Shape } from "../schema/shape.js";
import {
  appliedTree,
  isApplyOf,
  isInterimOf,
  type Managed,
  type ManagedFieldsEntry,
  membersOf,
  otherEntries,
  ownsNode,
  subtreeAt,
  treeOf,
} from "./ownership.js";

/** The holders of the field at `path` or of anything under it, other than us. */
export function holdersAt(live: Managed, path: Path, manager: string): Holder[] {
  return otherEntries(live, manager).flatMap(
    ({ manager: name, operation, apiVersion = "", subresource, fieldsV1 }) => {
      const held = subtreeAt(fieldsV1, path);
      if (!isRecord(held)) return [];
      const entry = {
        manager: name,
        operation: operation === "Apply" ? "Apply" : "Update",
        apiVersion,
        subresource,
      } as const;
      return { ...entry, held: isEmptyMap(held) ? undefined : held };
    },
  );
}

/** The entries, with ours holding just these members at this version, and each borrowed path given to its holders. */
export function entriesWith(
  entries: readonly ManagedFieldsEntry[],
  {
    manager,
    apiVersion,
    members,
    borrowed,
  }: { manager: string; apiVersion?: string; members: Path[]; borrowed: Borrowed[] },
): ManagedFieldsEntry[] {
  const fieldsType = "FieldsV1";
  const old = entries.find((entry) => isApplyOf(entry, manager));
  const result = entries.filter((entry) => entry !== old && !isInterimOf(entry, manager));
  const lent = borrowed.flatMap(({ path, holders }) =>
    holders.map(({ held = {}, ...holder }) => ({ holder, members: membersOf(held, path) })),
  );
  for (const { holder } of lent)
    if (!result.some((entry) => isSameManager(entry, holder))) result.push({ ...holder, fieldsType });
  for (const [index, entry] of result.entries()) {
    const returned = lent.flatMap(({ holder, members }) => (isSameManager(entry, holder) ? members : []));
    const lacks = (path: Path) => {
      const held = subtreeAt(entry.fieldsV1, path);
      return !isRecord(held) || !ownsNode(held);
    };
    if (returned.some(lacks))
      result[index] = { ...entry, fieldsV1: treeOf([...membersOf(entry.fieldsV1 ?? {}), ...returned]) };
  }
  const time = entries.find((entry) => isInterimOf(entry, manager))?.time ?? old?.time;
  const ours = { manager, operation: "Apply", apiVersion, time, fieldsType, fieldsV1: treeOf(members) };
  return members.length > 0 ? [...result, ours] : result;
}

/** The object as it would be if the manager owned these members too. */
export function withMembers<O extends Managed>(live: O, manager: string, gained: readonly Path[]): O {
  const managedFields = entriesWith(live.metadata.managedFields ?? [], {
    manager,
    apiVersion: String(fieldOf(live, "apiVersion")),
    members: [...membersOf(appliedTree(live, manager)), ...gained],
    borrowed: [],
  });
  return { ...live, metadata: { ...live.metadata, managedFields } };
}

/** The server keeps one `Apply` entry for a manager, and one `Update` entry for each version. */
function isSameManager(entry: ManagedFieldsEntry, holder: Holder): boolean {
  const keys = [
    "manager",
    "operation",
    "subresource",
    ...(holder.operation === "Update" ? ["apiVersion" as const] : []),
  ] as const;
  return keys.every((key) => entry[key] === holder[key]);
}

/** An empty list would leave the entries as they are. */
export function ownershipEdit(entries: ManagedFieldsEntry[]): Edit {
  return { path: ["metadata", "managedFields"], to: entries.length > 0 ? entries : [{}] };
}

export function isInterrupted(live: Managed, manager: string): boolean {
  return live.metadata.managedFields?.some((entry) => isInterimOf(entry, manager)) ?? false;
}

/**
 * The entries and the note as they should be once a patch is stored. `claims` are what its plan meant to own. Without
 * them we keep all that it changed, and the next plan releases what is not wanted.
 */
export function handedBack(shape: Shape, manager: string, note: Note, claims?: readonly Path[]) {
  const { live } = shape;
  const entries = live.metadata.managedFields ?? [];
  const interim = entries.filter((entry) => isInterimOf(entry, manager));
  const taken = interim.flatMap(({ fieldsV1 = {} }) => membersOf(fieldsV1));
  const isTaken = (path: Path) => hasWithin(taken, path);
  const notOurs = [...note.borrowed, ...note.added].map(({ path }) => path);
  const meant = (path: Path) =>
    claims
      ? hasAt(claims, path)
      : !hasAround(notOurs, path) &&
        (typeof path.at(-1) === "object" ||
          !entriesWithin(taken, path).some((under) => under.length > path.length));

  // While the interim entry holds a value, it is as our patch left it, so what we added is where we put it.
  const added = note.added.map((entry): Added => {
    const value = valueAt(live, entry.path);
    const member = entry.at !== undefined && Array.isArray(value);
    const asStored = member ? value[entry.at ?? 0] : value;
    const root = note.borrowed.find(({ path }) => startsWith(entry.path, path))?.path ?? entry.path;
    if (!isTaken(root) || asStored === undefined || entry.run) return entry;
    const schema = shape.needed(entry.path);
    const stored = hashOf(asStored, member ? (schema.items ?? {}) : schema);
    return { ...entry, stored: stored === entry.hash ? undefined : stored };
  });
  const next = { ...note, added, borrowed: stillBorrowed(note) };
  // The server takes a field that it dropped, such as `false`, from every entry. Ours must say that it was sent.
  const dropped = (claims ?? []).filter(
    (path) => valueAt(live, path) === undefined && valueAt(live, itemAround(path)) !== undefined,
  );
  const kept = [...membersOf(appliedTree(live, manager)), ...taken.filter(meant), ...dropped];
  const hasNote = !saysNothing(next);
  return {
    note: next,
    entries: entriesWith(entries, {
      manager,
      apiVersion: interim[0]?.apiVersion ?? String(fieldOf(live, "apiVersion")),
      members: kept.filter((path) => hasNote || !samePath(path, notePath(manager))),
      borrowed: note.borrowed.filter(({ path }) => isTaken(path)),
    }),
  };
}

/** Dropping one of these takes a write of its own, so it stays for as long as the note says anything else about its path. */
export function stillBorrowed({ added, displaced, borrowed }: Note): Borrowed[] {
  return borrowed.filter(({ path }) => hasWithin(added, path) || hasWithin(displaced, path));
}

/** The request that follows a patch. It is empty when nothing is left to do. */
export function handBackEdits(
  live: Fields & Managed,
  manager: string,
  claims: readonly Path[],
  schema?: Schema,
): Edit[] {
  const at = notePath(manager);
  const { note, entries } = handedBack(new Shape(live, schema), manager, readNote(live, manager), claims);
  const text = noteText(note, live.metadata.uid);
  const kept = appliedTree({ metadata: { managedFields: entries } }, manager);
  if (!isInterrupted(live, manager) && sameValue(kept, appliedTree(live, manager))) return [];
  const ours = hasAt(claims, at);
  return [...(ours && text !== valueAt(live, at) ? [{ path: at, to: text }] : []), ownershipEdit(entries)];
}
