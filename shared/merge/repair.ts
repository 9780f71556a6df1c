import type { Circumstances } from "./draft.js";
import { handedBack, isInterrupted } from "./hand-back.js";
import { readNote, saysNothing } from "./note.js";
import { isApplyOf, type Managed } from "./ownership.js";
import type { Fields } from "./paths.js";
import { Shape } from "./shape.js";
import { withoutStringData } from "./string-data.js";

/** The object as it is once an interrupted patch is handed back, and our entry says what the server stores today. */
export function repaired(
  stored: Managed & Fields,
  manager: string,
  { schema, reach, apiVersion }: Circumstances,
) {
  const shape = new Shape(stored, schema);
  const read = readNote(stored, manager, reach);
  const { note, entries } = isInterrupted(stored, manager)
    ? handedBack(shape, manager, read)
    : { note: read, entries: stored.metadata.managedFields };
  const ours = entries?.find((entry) => isApplyOf(entry, manager));
  const tree = ours?.fieldsV1 && withoutStringData(stored, ours.fieldsV1);
  // An entry at a version that is no longer served makes every manager's apply fail.
  const current = tree === ours?.fieldsV1 && (!apiVersion || !ours || ours.apiVersion === apiVersion);
  const managedFields = current
    ? entries
    : entries?.map((entry) => (entry === ours ? { ...entry, fieldsV1: tree } : entry));
  const same = managedFields === stored.metadata.managedFields;
  return {
    live: same ? stored : { ...stored, metadata: { ...stored.metadata, managedFields } },
    note,
    hasNote: !saysNothing(read),
    needsSchema: shape.guessed,
  };
}
