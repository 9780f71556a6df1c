/**
 * A client-side apply owns only the fields that it changes. So `managedFields` misses a value that it declares where ours
 * is equal, and a field that it stops declaring where we have removed it. kubectl's record of the manifest shows both.
 */

import { type Fields, isRecord } from "../../support/json.js";
import { type Added, type Displaced, type Note, notePath } from "../note/note.js";
import { holdsAdded } from "../note/note-check.js";
import { LAST_APPLIED, lastAppliedTo } from "../ownership/applied-data.js";
import { type ManagedFieldsEntry, membersOf, subtreeAt, treeOf } from "../ownership/ownership.js";
import { hasAt } from "../path-index.js";
import { ancestorsOf, keysOfItem, type Path, valueAt } from "../paths.js";
import type { Schema } from "../schema/schema.js";
import { Shape } from "../schema/shape.js";

/** The note and the entries as they would be had that apply been server-side. No `entries` means no change to them. */
export function afterLastApply(
  shape: Shape,
  note: Note,
  { manager, schema }: { manager: string; schema?: Schema },
): { note: Note; entries?: ManagedFieldsEntry[] } {
  const { managedFields = [] } = shape.live.metadata;
  const applier = managedFields.find(
    ({ operation, fieldsV1 }) => operation === "Update" && subtreeAt(fieldsV1, LAST_APPLIED),
  );
  if (!applier || note.added.length + note.displaced.length === 0) return { note };
  const manifest = lastAppliedTo(shape.live);
  // An export holds our values beside the owner's.
  if (!isRecord(manifest) || valueAt(manifest, notePath(manager)) !== undefined) return { note };

  const asDeclared = new Shape({ ...manifest, metadata: Object(manifest.metadata) }, schema);
  const declared = note.added
    .filter(({ path }) => valueAt(manifest, path) !== undefined && !hasAt(note.displaced, path))
    .filter((entry) => holdsAdded(shape, entry) && holdsAdded(asDeclared, entry));
  const isDropped = ({ path, retired, holders }: Displaced) =>
    retired &&
    holders.length > 0 &&
    holders.every((holder) => holder.manager === applier.manager) &&
    surelyLacks(manifest, path);
  const next = {
    ...note,
    added: note.added.filter((entry) => !declared.includes(entry)),
    displaced: note.displaced.filter((entry) => !isDropped(entry)),
  };
  if (declared.length === 0) return { note: next };
  const fieldsV1 = treeOf([
    ...membersOf(applier.fieldsV1 ?? {}),
    ...declared.flatMap((entry) => fieldsOf(shape, entry)),
  ]);
  return {
    note: next,
    entries: managedFields.map((entry) => (entry === applier ? { ...entry, fieldsV1 } : entry)),
  };
}

/** A manifest may leave out a default that is part of an item's identity, such as a port's protocol. A name is never left out. */
function surelyLacks(manifest: Fields, path: Path): boolean {
  const absent = [...ancestorsOf(path), path].find((each) => valueAt(manifest, each) === undefined);
  if (!absent) return false;
  return (
    typeof absent.at(-1) === "string" ||
    keysOfItem(absent)
      .map((key) => key.at(-1))
      .join() === "name"
  );
}

/** What an apply of that value would own: the items around it, and the value or its fields. */
function fieldsOf(shape: Shape, { path }: Added): Path[] {
  const value = valueAt(shape.live, path);
  const root = ancestorsOf(path).find((each) => shape.isAtomic(each)) ?? path;
  const items = [...ancestorsOf(root), root].filter((each) => typeof each.at(-1) === "object");
  const keys = root === path && isRecord(value) && !shape.isAtomic(path) ? Object.keys(value) : [];
  return [root, ...items, ...items.flatMap(keysOfItem), ...keys.map((key) => [...path, key])];
}
