/**
 * The planner. It is pure: the same input gives the same plan. For any field of any kind, it sees to it that:
 *
 * - nothing of another's is lost or reordered, unless the intent names that very field;
 * - no owner is blocked, except at a value that we hold against theirs;
 * - an object that is right gets no write, however the server spells it;
 * - wanting nothing leaves nothing of ours.
 */

import { InputError } from "../support/errors.js";
import type { Circumstances, FieldChange, Intent } from "./draft.js";
import { Draft } from "./draft.js";
import { entriesWith, handedBack, isInterrupted, ownershipEdit, stillBorrowed } from "./hand-back.js";
import type { Edit } from "./json-patch.js";
import type { Leaf } from "./leaves.js";
import { leavesIn, membersFor } from "./leaves.js";
import { notePath, noteText, readNote, saysNothing } from "./note.js";
import type { Managed } from "./ownership.js";
import { isApplyOf } from "./ownership.js";
import type { Fields, Path } from "./paths.js";
import {
  formatPath,
  isMetadata,
  overlap,
  pathKey,
  pruned,
  samePath,
  sameValue,
  startsWith,
  valueAt,
  withValue,
} from "./paths.js";
import { matches, touches } from "./patterns.js";
import { asApply, entersTheirItem } from "./plan-apply.js";
import { planFields } from "./plan-fields.js";
import { planCleanUp, planRelease, planRetirement, planReturns } from "./plan-removals.js";
import { placeMembers, planDefaults, planMembers, releaseUnowned } from "./plan-unowned.js";
import { Shape } from "./shape.js";
import { asStored, withoutStringData } from "./string-data.js";

export type Plan = {
  /** What to apply. Empty fields release everything; `undefined` means that no apply is needed. */
  apply: Fields | undefined;
  /** What goes by a guarded merge patch, since it is or may come to hold another's. */
  remove: Path[];
  changes: FieldChange[];
  warnings: string[];
  /** A JSON Patch to send in place of `apply` and `remove`, where those would harm another manager. */
  patch?: { edits: Edit[]; claims: Path[] };
};

export type Planned = {
  plan: Plan;
  /** All that the intent names, whether or not it is planned. */
  leaves: Leaf[];
  /** The object as the plan would leave it. Its `managedFields` are not updated. */
  after: Fields;
  /** A field goes, or gives way to what it had displaced. */
  loses: boolean;
  /** The plan rests on a guess that the kind's schema would settle. */
  needsSchema: boolean;
  /** Every change may be none to the server, which a dry run would tell. */
  doubtful: boolean;
};

type Live = Managed & Fields;

/** The least writing that brings `live` to the intent, as far as its `managedFields` show how it merges. */
export function planMerge(live: Live, intent: Intent): Plan {
  return planWrite(live, intent, {}).plan;
}

export function writes({ apply, remove, patch }: Plan): boolean {
  return apply !== undefined || remove.length > 0 || patch !== undefined;
}

export function planWrite(stored: Live, intent: Intent, circumstances: Circumstances): Planned {
  const { live, note, hasNote, needsSchema } = repaired(stored, intent.manager, circumstances);
  const draft = new Draft(live, note, intent, circumstances);
  draft.reclaims = draft.needsPatch = live !== stored;
  const leaves = planWishes(draft);
  planRetirement(draft);
  releaseUnowned(draft);
  planRelease(draft);
  planReturns(draft);
  planCleanUp(draft);
  placeMembers(draft);
  planNote(draft, hasNote);

  const { changes, warnings, after } = draft;
  const plan: Plan = { ...asApply(draft), changes, warnings };
  const inList = plan.remove.some((path) => path.some((step) => typeof step === "object"));
  const patches = draft.reclaims || (writes(plan) && (draft.needsPatch || inList || entersTheirItem(draft)));
  if (patches && live.metadata.uid) plan.patch = asPatch(draft);
  return {
    plan,
    leaves,
    after,
    loses: draft.restores || changes.some(({ to }) => to === undefined),
    // A patch must say exactly what it claims.
    needsSchema:
      needsSchema ||
      draft.shape.guessed ||
      Boolean(!circumstances.schema && plan.patch?.claims.some((path) => !isMetadata(path))),
    doubtful:
      changes.length > 0 &&
      changes.length === draft.doubtful.size &&
      !draft.reclaims &&
      draft.released.length === 0,
  };
}

/** Returns all the leaves that the intent names. */
function planWishes(draft: Draft): Leaf[] {
  const { intent, shape, live } = draft;
  const [fields = [], add = [], defaults = []] = [intent.fields, intent.add, intent.defaults].map(
    (part = {}) => withinReach(draft, leavesIn(asStored(live, pruned(part)), shape)),
  );
  // Whether an absent map is atomic, only the schema knows.
  for (const { path } of [...add, ...defaults]) shape.needed(path);
  const owned = withoutRepeats([...fields, ...add]);
  // A new object is applied whole. The next plan, which knows its uid, gives up what we should not own.
  if (!live.metadata.uid) {
    const free = defaults.filter(
      (leaf) => !owned.some((other) => other.is !== "item" && overlap(other.path, leaf.path)),
    );
    planFields(draft, withoutRepeats([...owned, ...free]));
    return [...owned, ...defaults];
  }
  const isAtomic = (leaf: Leaf) =>
    leaf.is === "value" && typeof leaf.value === "object" && typeof leaf.path.at(-1) === "string";
  const members = new Set(add.filter(isAtomic));
  planFields(
    draft,
    owned.filter((leaf) => !members.has(leaf)),
  );
  for (const leaf of owned) if (members.has(leaf)) planMembers(draft, leaf);
  planDefaults(draft, defaults);
  return [...owned, ...defaults];
}

/** A rule that covers only fields inside a list's items never makes an item, which would hold nothing else. */
function withinReach({ live, warnings, circumstances: { reach } }: Draft, leaves: Leaf[]): Leaf[] {
  const absent = leaves.filter(
    (leaf) =>
      leaf.is === "item" &&
      reach?.some((pattern) => touches(leaf.path, pattern)) &&
      !membersFor(leaf).some((path) => reach.some((pattern) => matches(path, pattern))) &&
      valueAt(live, leaf.path) === undefined,
  );
  for (const { path } of absent) warnings.push(`${formatPath(path)} does not exist, so nothing is put in it`);
  return leaves.filter((leaf) => !absent.some(({ path }) => startsWith(leaf.path, path)));
}

/** A list item may be named twice, to put fields in it. A value may be given twice only if both agree. */
function withoutRepeats(leaves: Leaf[]): Leaf[] {
  const unique = new Map<string, Leaf>();
  for (const leaf of leaves) {
    const first = unique.get(pathKey(leaf.path)) ?? leaf;
    if (!sameValue(first.value, leaf.value))
      throw new InputError(`${formatPath(leaf.path)} is wanted twice, with different values`);
    unique.set(pathKey(leaf.path), first);
  }
  return [...unique.values()];
}

function planNote(draft: Draft, hasNote: boolean): void {
  const { live, note, nextNote, manager } = draft;
  const path = notePath(manager);
  const unused = note.borrowed.filter(
    (old) => !nextNote.borrowed.some((entry) => samePath(entry.path, old.path)),
  );
  const borrowed = [...nextNote.borrowed, ...stillBorrowed({ ...nextNote, borrowed: unused })];
  const text = noteText({ ...nextNote, borrowed }, live.metadata.uid);
  // One that counts for nothing is another's, or a copy, and stays until we need its place.
  const ours = draft.owns(path) || hasNote;
  if (text !== undefined) draft.claims.push({ path, value: text, is: "value" });
  if (text === valueAt(live, path) || (text === undefined && !ours)) return;
  draft.reclaims = draft.needsPatch = true;
  draft.edit({ path, to: text });
}

function asPatch(draft: Draft): NonNullable<Plan["patch"]> {
  const { live, manager, circumstances } = draft;
  const claims = draft.claims.flatMap(membersFor);
  const entries = entriesWith(live.metadata.managedFields ?? [], {
    manager,
    apiVersion: circumstances.apiVersion ?? String(live.apiVersion),
    members: claims,
    borrowed: draft.nextNote.borrowed,
  });
  return { edits: [...draft.edits, ownershipEdit(entries)], claims };
}

/** The object as it is once an interrupted patch is handed back, and our entry says what the server stores today. */
function repaired(stored: Live, manager: string, { schema, reach, apiVersion }: Circumstances) {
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

/** The object as the changes would leave it. Its `managedFields` are not updated. */
export function withChanges(live: Fields, changes: readonly FieldChange[]): Fields {
  return changes.reduce((object, { path, to }) => withValue(object, path, to), live);
}
