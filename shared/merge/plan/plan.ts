/**
 * The planner. It is pure: the same input gives the same plan. For any field of any kind, it sees to it that:
 *
 * - nothing of another's is lost or reordered, unless the intent names that very field;
 * - no owner is blocked, except at a value that we hold against theirs;
 * - an object that is right gets no write, however the server spells it;
 * - wanting nothing leaves nothing of ours.
 */

import type { Fields } from "../../support/json.js";
import { sameValue } from "../../support/json.js";
import type { Edit } from "../json-patch.js";
import { withEdits } from "../json-patch.js";
import type { Note } from "../note/note.js";
import { absentFrom, hasTrace, notePath, notesOfPeers } from "../note/note.js";
import { holdsAdded } from "../note/note-check.js";
import { entriesWith, ownershipEdit, withMembers } from "../ownership/hand-back.js";
import type { Managed } from "../ownership/ownership.js";
import { hasAround, hasAt } from "../path-index.js";
import { identityOf, isMetadata, type Path, pathKey, withValue } from "../paths.js";
import { type Leaf, membersFor } from "../schema/leaves.js";
import type { Schema } from "../schema/schema.js";
import { asApply, entersTheirItem } from "./apply.js";
import { Draft, type FieldChange, type PatchReason } from "./draft.js";
import type { Circumstances, Intent } from "./intent.js";
import { planNote } from "./next-note.js";
import {
  keepStaying,
  placeDisplaced,
  planCleanUp,
  planRelease,
  planRetiredAgain,
  planRetirement,
  planReturns,
} from "./removals.js";
import { repaired } from "./repair.js";
import { placeMembers, releaseUnowned } from "./unowned.js";
import { planWishes } from "./wishes.js";

export type Plan = {
  /** What to apply. Empty fields release everything; `undefined` means that no apply is needed. */
  apply: Fields | undefined;
  /** What an apply cannot remove, since it is or may come to hold another's. The engine removes it with `patch`. */
  remove: Path[];
  changes: FieldChange[];
  warnings: string[];
  /** A JSON Patch to send in place of `apply` and `remove`, where those would harm another manager. */
  patch?: { edits: Edit[]; claims: Path[] };
};

export type Planned = {
  plan: Plan;
  /** Why the plan is a JSON Patch, if it is one. */
  patchReason?: PatchReason | "removal";
  /** All that the intent names, whether or not it is planned. */
  leaves: Leaf[];
  /** The members of our entry, once it is written. */
  claims(): Path[];
  /** The note, once it is written. */
  note: Note;
  /** The object as the plan would leave it. Its `managedFields` are not updated. */
  after: Fields;
  /** A field goes, or gives way to what it had displaced. */
  loses: boolean;
  /** Until the hand-back, the patch holds something that is meant to be another's or nobody's, now or on release. */
  borrows: boolean;
  /** Why a wanted value is not set, if a person must act for that. */
  unmet?: string;
  /** The defaults that give way to another value. */
  overridden: Path[];
  /** A path at which another webhook replaced our value, when we last wrote it. */
  overwritten?: Path;
  /** Another plan must follow this one. */
  unfinished: boolean;
  /** The plan rests on a guess that the kind's schema would settle. */
  needsSchema: boolean;
  /** Every change may be none to the server, which a dry run would tell. */
  doubtful: boolean;
};

type Live = Managed & Fields;

/** The least writing that brings `live` to the intent, as far as its `managedFields` show how it merges. An object with no `uid` is taken to be new. */
export function planMerge(live: Live, intent: Intent): Plan {
  // A caller may change its lists between two calls, which their indexes would not show.
  const { plan, patchReason } = planWrite(structuredClone(live), intent, { isNew: !live.metadata.uid });
  const { patch: _, ...withoutPatch } = plan;
  return patchReason === "removal" ? withoutPatch : plan;
}

export function writes({ apply, remove, patch }: Plan): boolean {
  return apply !== undefined || remove.length > 0 || patch !== undefined;
}

export function planWrite(stored: Live, intent: Intent, circumstances: Circumstances): Planned {
  const { live, note, needsSchema } = repaired(stored, intent, circumstances);
  function drafted(from: Note, object = live) {
    const draft = new Draft(object, from, intent, circumstances);
    if (object !== stored || circumstances.staying) draft.patchFor("ownership");
    if (circumstances.isAdmitted) draft.patchFor("change");
    return { draft, leaves: runSteps(draft) };
  }
  const first = drafted(note);
  const ours = withoutHandedOver(first.draft) ?? note;
  const { orphans } = first.draft;
  const { draft, leaves } =
    orphans.length > 0
      ? drafted(
          { ...ours, displaced: ours.displaced.filter(({ path }) => !hasAround(orphans, path)) },
          withMembers(live, intent.manager, orphans),
        )
      : ours === note
        ? first
        : drafted(ours);

  const { changes, warnings, after } = draft;
  const { apply, remove, held = [] } = asApply(draft);
  const plan: Plan = { apply, remove, changes, warnings };
  const patchReason = circumstances.isNew ? undefined : reasonToPatch(draft, plan);
  if (patchReason) plan.patch = asPatch(draft, patchReason === "removal" ? held : []);
  return {
    plan,
    patchReason,
    leaves,
    claims: () => draft.claims.flatMap(membersFor),
    note: draft.nextNote,
    after,
    borrows: [draft.nextNote.borrowed, draft.nextNote.added, draft.nextNote.displaced].some(
      (list) => list.length > 0,
    ),
    unfinished: draft.unfinished,
    unmet: draft.unmet,
    overwritten: draft.overwritten,
    overridden: draft.overridden,
    loses: losesSomething(draft),
    // A patch must say exactly what it claims.
    needsSchema:
      needsSchema ||
      draft.shape.guessed ||
      Boolean(!circumstances.schema && plan.patch?.claims.some((path) => !isMetadata(path))),
    doubtful:
      changes.length > 0 &&
      changes.length === draft.doubtful.size &&
      draft.patchReason !== "ownership" &&
      draft.released.length === 0,
  };
}

function reasonToPatch(draft: Draft, plan: Plan): Planned["patchReason"] {
  if (draft.patchReason === "ownership") return "ownership";
  if (!writes(plan)) return undefined;
  const inList = plan.remove.some((path) => path.some((step) => typeof step === "object"));
  if (draft.patchReason || inList || entersTheirItem(draft)) return "change";
  return plan.remove.length > 0 ? "removal" : undefined;
}

/**
 * What is wanted comes first, since every later step spares it. Retirement comes before release, so that no value goes
 * twice. A retired value returns only once the removals have shown that its place is free, and the clean-up needs to know
 * of all those changes. The last four steps describe the result, so they change nothing but the note.
 */
function runSteps(draft: Draft): Leaf[] {
  const leaves = planWishes(draft);
  planRetirement(draft);
  releaseUnowned(draft);
  planRelease(draft);
  planReturns(draft);
  planRetiredAgain(draft);
  planCleanUp(draft);
  placeDisplaced(draft);
  placeMembers(draft);
  keepStaying(draft);
  planNote(draft);
  return leaves;
}

/** The note without what the draft gives up and a peer's note has too, if there is any. Such a value is the peer's now. */
function withoutHandedOver({ live, manager, intent, note, nextNote, shape }: Draft): Note | undefined {
  const givesUp = (list: "added" | "displaced") => note[list].some(absentFrom(nextNote[list]));
  if (!givesUp("added") && !givesUp("displaced")) return undefined;
  const peers = notesOfPeers(live, manager, intent.peerNamed).map((peer) => ({
    note: { ...peer.note, added: peer.note.added.filter((entry) => holdsAdded(shape, entry)) },
  }));
  const stillOurs = (list: "added" | "displaced") => {
    const isGivenUp = absentFrom(nextNote[list]);
    const isNoPeers = absentFrom(peers.flatMap((peer): Note[typeof list][number][] => peer.note[list]));
    return (entry: { path: Path }) => !isGivenUp(entry) || isNoPeers(entry);
  };
  const added = note.added.filter(stillOurs("added"));
  const isStillOurs = stillOurs("displaced");
  const displaced = note.displaced.filter((entry) => !entry.retired || isStillOurs(entry));
  return added.length + displaced.length < note.added.length + note.displaced.length
    ? { ...note, added, displaced }
    : undefined;
}

function asPatch(draft: Draft, held: Leaf[]): NonNullable<Plan["patch"]> {
  const { live, manager, circumstances } = draft;
  const claims = [...draft.claims, ...held].flatMap(membersFor);
  const entries = entriesWith(live.metadata.managedFields ?? [], {
    manager,
    apiVersion: circumstances.apiVersion ?? String(live.apiVersion),
    members: claims,
    borrowed: draft.nextNote.borrowed,
  });
  const edits = draft.edits.filter(({ path }) => !hasAt(held, path));
  return { edits: [...edits, ownershipEdit(entries)], claims };
}

/** The object as the changes would leave it. Its `managedFields` are not updated. */
export function withChanges(live: Fields, changes: readonly FieldChange[]): Fields {
  return withEdits(live, changes);
}

/** The object as it would be without the manager: its fields gone, and what it displaced put back. */
export function released<O extends Live>(live: O, manager: string, schema?: Schema) {
  if (!hasTrace(live, manager)) return { object: live, needsSchema: false };
  const { after, needsSchema } = planWrite(live, { fields: {}, manager, onRelease: "restore" }, { schema });
  // A release changes neither an object's identity nor its kind.
  return { object: withValue(after, notePath(manager), undefined) as O, needsSchema };
}

/**
 * Whether a field goes, or gives way to the value that it had displaced. A list member that is named by its whole value
 * changes by going and coming, so a member of ours is not lost if another takes its place.
 */
export function losesSomething({ givesUp, changes, forced }: Draft): boolean {
  const listOf = ({ path }: FieldChange) => pathKey(path.slice(0, -1));
  const removals = changes.filter(({ to }) => to === undefined);
  if (givesUp || removals.length === 0) return givesUp;
  const arrivals = changes.filter((change) => isMember(change, change.to)).map(listOf);
  return removals.some((change) => {
    const isOurs = isMember(change, change.from) && !hasAround(forced, change.path);
    const successor = isOurs ? arrivals.indexOf(listOf(change)) : -1;
    if (successor >= 0) arrivals.splice(successor, 1);
    return successor < 0;
  });
}

function isMember({ path }: FieldChange, value: unknown): boolean {
  const step = path.at(-1);
  return typeof step === "object" && value !== undefined && sameValue(identityOf(step), value);
}
