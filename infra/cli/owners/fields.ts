/** Who owns each field of an object, and who changed it between two versions. */

import type { KubeObject } from "../../../shared/kube/objects.js";
import { managersOn } from "../../../shared/merge/note/note.js";
import {
  isApplyOf,
  leavesOf,
  type ManagedFieldsEntry,
  subtreeAt,
} from "../../../shared/merge/ownership/ownership.js";
import { formatPath, type Path, valueAt } from "../../../shared/merge/paths.js";
import type { FieldChange } from "../../../shared/merge/plan/draft.js";
import { leavesIn, membersFor } from "../../../shared/merge/schema/leaves.js";
import type { Schema } from "../../../shared/merge/schema/schema.js";
import { Shape } from "../../../shared/merge/schema/shape.js";
import { sameValue } from "../../../shared/support/json.js";
import { notedOn } from "./holdings.js";

export type OwnedField = { path: Path; value: unknown; owners: ManagedFieldsEntry[]; notedBy?: string[] };

const entriesOf = (object: KubeObject) => object.metadata.managedFields ?? [];

/** Every field that some manager owns or that a note of ours holds, in the order of their paths. */
export function ownedFields(object: KubeObject, schema?: Schema): OwnedField[] {
  const fields = new Map<string, OwnedField>();
  function fieldAt(path: Path, value = valueAt(object, path)): OwnedField {
    const key = path.map((step) => formatPath([step])).join("\0");
    const field = fields.get(key) ?? { path, value, owners: [] };
    fields.set(key, field);
    return field;
  }
  for (const entry of entriesOf(object))
    for (const path of leavesOf(entry.fieldsV1 ?? {})) fieldAt(path).owners.push(entry);
  for (const manager of managersOn(object)) {
    for (const { path, value } of notedOn(object, manager, schema)) {
      const field = fieldAt(path, value);
      field.notedBy = [...(field.notedBy ?? []), manager];
    }
  }
  return [...fields].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, field]) => field);
}

/** `by` is empty when the server kept no record of the writer, as for most removals. */
export type FieldEdit = FieldChange & { by: string[] };

const BOOKKEEPING = /^metadata\.(resourceVersion|generation|managedFields)$/;

export function editsBetween(before: KubeObject, after: KubeObject): FieldEdit[] {
  // Both versions' managers show how lists are keyed, so an item that was just added or removed is still one item.
  const shape = { metadata: { managedFields: [...entriesOf(before), ...entriesOf(after)] } };
  const paths = new Map(
    [before, after]
      .flatMap((object) => leavesIn(object, new Shape(shape)))
      .flatMap((leaf) => membersFor(leaf).slice(leaf.is === "item" ? 1 : 0))
      .map((path) => [formatPath(path), path]),
  );
  const writers = entriesOf(after).filter((entry) => wrote(entry, before));
  return [...paths].flatMap(([name, path]) => {
    const [from, to] = [valueAt(before, path), valueAt(after, path)];
    if (BOOKKEEPING.test(name) || sameValue(from, to)) return [];
    const by = namesOf(to === undefined ? writers : holding(after, path));
    const takenFrom = namesOf(holding(before, path)).filter((manager) => !by.includes(manager));
    return { path, from, to, by, ...(takenFrom.length > 0 && { takenFrom }) };
  });
}

/** An apply stamps its entry with the time, in whole seconds, and the watch may lag. */
const STAMP_MS = 1300;

/**
 * The removals of what another manager held. The server does not record who removed a field, so one counts only when
 * the write shows that its holder did not make it. In doubt, it does not count.
 */
export function erasuresBetween(before: KubeObject, after: KubeObject, now = Date.now()): FieldEdit[] {
  const edits = editsBetween(before, after);
  const removals = edits.filter(({ to }) => to === undefined);
  const writers = [...new Set(edits.flatMap(({ by }) => by))];
  const holdersOf = ({ path }: FieldEdit) => holding(before, path).filter(({ subresource }) => !subresource);
  // One write has one writer, who cannot be the holder of every field if no manager held them all.
  const held = removals.map((edit) => namesOf(holdersOf(edit))).filter((names) => names.length > 0);
  const ofSeveral = !held[0]?.some((name) => held.every((names) => names.includes(name)));
  const didNotApply = (holder: ManagedFieldsEntry) =>
    holder.operation === "Apply" &&
    now - Date.parse(holder.time ?? "") > STAMP_MS &&
    entriesOf(after).some((entry) => isApplyOf(entry, holder.manager ?? "") && entry.time === holder.time);

  return removals.flatMap((edit) => {
    const holders = holdersOf(edit);
    const takenFrom = namesOf(holders).filter((name) => !writers.includes(name));
    const shown = writers.length > 0 || ofSeveral || holders.some(didNotApply);
    return takenFrom.length > 0 && shown ? { ...edit, by: writers, takenFrom } : [];
  });
}

function holding(object: KubeObject, path: Path): ManagedFieldsEntry[] {
  return entriesOf(object).filter(({ fieldsV1 }) => subtreeAt(fieldsV1, path) !== undefined);
}

/** Times have whole seconds, so a field gained counts as well as a newer time. */
function wrote(entry: ManagedFieldsEntry, before: KubeObject): boolean {
  const earlier = entriesOf(before).find(
    ({ manager, operation, subresource }) =>
      manager === entry.manager && operation === entry.operation && subresource === entry.subresource,
  );
  return (
    earlier?.time !== entry.time ||
    leavesOf(entry.fieldsV1 ?? {}).some((path) => subtreeAt(earlier?.fieldsV1, path) === undefined)
  );
}

function namesOf(entries: ManagedFieldsEntry[]): string[] {
  return [...new Set(entries.map(({ manager }) => manager ?? "an unnamed manager"))];
}
