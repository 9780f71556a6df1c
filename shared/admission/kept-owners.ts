/** Keeps who owns each field as it would be with no Graft. Pure. */

import type { KubeObject } from "../kube/objects.js";
import type { Edit } from "../merge/json-patch.js";
import { ownershipEdit } from "../merge/ownership/hand-back.js";
import type { ManagedFieldsEntry } from "../merge/ownership/ownership.js";
import { membersOf, treeOf } from "../merge/ownership/ownership.js";
import { hasAround, hasAt } from "../merge/path-index.js";
import { type Path, valueAt } from "../merge/paths.js";
import { sameValue } from "../support/json.js";
import { lazily } from "../support/memo.js";
import type { Update } from "./kept-values.js";
import { withoutUs } from "./kept-values.js";

/**
 * A write that replaces the object gains each field at which it differs from the stored one, and so each field that we had
 * changed. The writer must not keep a field that it has not changed itself, or the owner's next apply would conflict.
 * `sent` is the object as the writer sent it.
 */
export function editsKeepingOwners(update: Update, sent: KubeObject): Edit[] {
  const { object, stored, managers } = update;
  if (managers.length === 0) return [];
  const [entries = [], storedEntries = []] = [object, stored].map(({ metadata }) => metadata.managedFields);
  const idOf = ({ manager, operation, subresource }: ManagedFieldsEntry) =>
    [manager, operation, subresource].join();
  const membersIn = (list: ManagedFieldsEntry[], like: ManagedFieldsEntry) =>
    list.filter((entry) => idOf(entry) === idOf(like)).flatMap(({ fieldsV1 = {} }) => membersOf(fieldsV1));
  const theirsBefore = lazily(() => withoutUs(stored, update));
  const isAsStored = (path: Path) => sameValue(valueAt(object, path), valueAt(stored, path));
  const differsOnlyByUs = (path: Path) =>
    !sameValue(valueAt(sent, path), valueAt(stored, path)) &&
    (isAsStored(path) || sameValue(valueAt(sent, path), valueAt(theirsBefore(), path)));
  const gained = entries
    .filter((entry) => entry.operation === "Update" && !storedEntries.some((each) => sameValue(each, entry)))
    .flatMap((entry) => {
      const held = membersIn(storedEntries, entry);
      return membersOf(entry.fieldsV1 ?? {}).filter((path) => !hasAt(held, path) && differsOnlyByUs(path));
    });
  if (gained.length === 0) return [];
  const isGained = (path: Path) => hasAround(gained, path);
  const all = [...new Map([...storedEntries, ...entries].map((entry) => [idOf(entry), entry])).values()];
  const kept = all.flatMap((entry) => {
    const isOurs = managers.includes(entry.manager ?? "");
    const members = [
      ...membersIn(entries, entry).filter((path) => !isGained(path)),
      ...membersIn(storedEntries, entry).filter((path) => isGained(path) && (!isOurs || isAsStored(path))),
    ];
    return members.length > 0 ? { ...entry, fieldsV1: treeOf(members) } : [];
  });
  return [ownershipEdit(kept)];
}
