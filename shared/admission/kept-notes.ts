/** Brings our notes up to date with a write, before any Graft is planned on it. Pure. */

import type { KubeObject } from "../kube/objects.js";
import type { Edit } from "../merge/json-patch.js";
import { hashOf, notePath, noteText, readNote } from "../merge/note/note.js";
import { appliedTree, otherOwners, subtreeAt } from "../merge/ownership/ownership.js";
import { type Path, valueAt } from "../merge/paths.js";
import { type Schema, schemaAt } from "../merge/schema/schema.js";
import type { Admission } from "../rules/admission.js";
import { sameValue } from "../support/json.js";

/** A write that replaces the whole object may drop our notes and keep our values. Those would then count as its owner's. */
export function editsKeepingNotes({ object, oldObject }: Admission, managers: string[]): Edit[] {
  return managers
    .map((manager) => ({ path: notePath(manager), to: valueAt(oldObject, notePath(manager)) }))
    .filter(({ path, to }) => to !== undefined && valueAt(object, path) === undefined);
}

/**
 * A note remembers what we removed, for the release. An apply by its owner, or a manifest that replaces the object, says
 * all that the owner declares. A removed value that such a write lacks must not come back. `noted` has the notes.
 */
export function editsForgettingUndeclared(
  admission: Admission,
  noted: KubeObject,
  managers: string[],
): Edit[] {
  const { object, fieldManager = "" } = admission;
  const entries = object.metadata.managedFields?.filter(({ manager }) => manager === fieldManager) ?? [];
  const isApply = entries.length > 0 && entries.every(({ operation }) => operation === "Apply");
  // In a second call for one apply we have removed the value already, and only the owner's entry still shows it.
  const isDeclared = (path: Path) =>
    valueAt(object, path) !== undefined ||
    (isApply && subtreeAt(appliedTree(object, fieldManager), path) !== undefined);
  return managers.flatMap((manager) => {
    if (isFromThisWrite(admission, manager)) return [];
    const note = readNote(noted, manager);
    const isFromManifest = valueAt(object, notePath(manager)) === undefined;
    const displaced = note.displaced.filter(({ retired, path, holders }) => {
      const saysAll =
        isFromManifest || (isApply && holders.every((holder) => holder.manager === fieldManager));
      return !retired || !saysAll || isDeclared(path);
    });
    if (displaced.length === note.displaced.length) return [];
    return { path: notePath(manager), to: noteText({ ...note, displaced }, object.metadata.uid) };
  });
}

/** Whether an earlier call for this very write has left the note. A note that the writer has sent is in the writer's entry. */
function isFromThisWrite({ object, oldObject }: Admission, manager: string): boolean {
  const path = notePath(manager);
  const text = valueAt(object, path);
  return (
    text !== undefined && text !== valueAt(oldObject, path) && otherOwners(object, path, manager).length === 0
  );
}

/** The server calls us again if a later webhook has changed the object. That webhook's edit of our value is part of our value. */
export function editsAdoptingLaterEdits(admission: Admission, managers: string[], schema: Schema): Edit[] {
  const { object } = admission;
  return managers
    .filter((manager) => isFromThisWrite(admission, manager))
    .flatMap((manager) => {
      const note = readNote(object, manager);
      const added = note.added.map((entry) => {
        const value = entry.at === undefined ? valueAt(object, entry.path) : undefined;
        const hash = value === undefined ? undefined : hashOf(value, schemaAt(schema, entry.path));
        return hash && hash !== (entry.stored ?? entry.hash) ? { ...entry, stored: hash } : entry;
      });
      if (sameValue(added, note.added)) return [];
      return { path: notePath(manager), to: noteText({ ...note, added }, object.metadata.uid) };
    });
}
