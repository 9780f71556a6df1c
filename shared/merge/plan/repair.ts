import type { Fields } from "../../support/json.js";
import { readNote } from "../note/note.js";
import { withinReach } from "../note/note-check.js";
import { adopted } from "../ownership/former-tools.js";
import { handedBack, isInterrupted } from "../ownership/hand-back.js";
import { isApplyOf, type Managed, type ManagedFieldsEntry } from "../ownership/ownership.js";
import { Shape } from "../schema/shape.js";
import { withoutStringData } from "../schema/string-data.js";
import type { Circumstances, Intent } from "./intent.js";
import { afterLastApply } from "./last-applied.js";
import { reclaimed } from "./reclaim.js";

type Live = Managed & Fields;

/**
 * The object and its note as a plan may rely on them: an interrupted patch is handed back, what others wrote back for us
 * is ours again, what an owner has declared is theirs, and our entry says what the server stores today. If none of that was needed, `live` is `stored` itself.
 */
export function repaired(stored: Live, intent: Intent, { schema, reach, apiVersion }: Circumstances) {
  const { manager } = intent;
  const asStored = new Shape(stored, schema);
  const read = withinReach(readNote(stored, manager), asStored, reach);
  const finished = isInterrupted(stored, manager) ? handedBack(asStored, manager, read) : undefined;
  const handed = withEntries(stored, finished?.entries);
  const asHanded = new Shape(handed, schema);
  const back = reclaimed(handed, asHanded, { ...read, ...finished?.note }, intent);
  const reclaiming = withEntries(handed, back.entries);
  const asReclaimed = new Shape(reclaiming, schema);
  const { note, entries } = afterLastApply(asReclaimed, back.note, { manager, schema });
  const ours = withEntries(reclaiming, entries);
  const taken = intent.adopts ? adopted(ours, manager, reach) : ours;
  return {
    live: withCurrentEntry(taken, manager, apiVersion),
    // A former tool's values are out of date, and must never come back.
    note: taken === ours ? note : { ...note, displaced: [] },
    needsSchema: asStored.guessed || asHanded.guessed || asReclaimed.guessed,
  };
}

function withEntries(live: Live, managedFields: ManagedFieldsEntry[] | undefined): Live {
  return managedFields ? { ...live, metadata: { ...live.metadata, managedFields } } : live;
}

function withCurrentEntry(live: Live, manager: string, apiVersion: string | undefined): Live {
  const entries = live.metadata.managedFields ?? [];
  const ours = entries.find((entry) => isApplyOf(entry, manager));
  const tree = ours?.fieldsV1 && withoutStringData(live, ours.fieldsV1);
  // An entry at a version that is no longer served makes every manager's apply fail.
  if (tree === ours?.fieldsV1 && (!apiVersion || !ours || ours.apiVersion === apiVersion)) return live;
  return withEntries(
    live,
    entries.map((entry) => (entry === ours ? { ...entry, fieldsV1: tree } : entry)),
  );
}
