/**
 * Takes back what is ours though `managedFields` names another manager. That happens when a rollback, a restore or an
 * applied export writes our values back, and when someone edits a part of an atomic value that we wrote.
 * The note says what we wrote, and it counts wherever the object still holds that.
 */

import { type Fields, isRecord } from "../../support/json.js";
import { fingerprintOf, withoutOurWrite } from "../note/fingerprint.js";
import { type Displaced, hashOf, type Note, notePath, type ReadNote, type Written } from "../note/note.js";
import { holdsAdded, holdsWritten, withoutAdded } from "../note/note-check.js";
import { afterRollback } from "../note/rollbacks.js";
import { entriesWith, holdersAt } from "../ownership/hand-back.js";
import {
  appliedTree,
  type ManagedFieldsEntry,
  membersOf,
  otherEntries,
  subtreeAt,
  treeOf,
} from "../ownership/ownership.js";
import { entriesWithin, hasAt } from "../path-index.js";
import {
  ancestorsOf,
  keysOfItem,
  type Path,
  pruned,
  samePath,
  startsWith,
  valueAt,
  withValue,
} from "../paths.js";
import { leavesIn } from "../schema/leaves.js";
import type { Shape } from "../schema/shape.js";
import { holdsOnlyDefaults, isZero } from "../schema/spelling.js";
import { asStored } from "../schema/string-data.js";
import type { Intent } from "./intent.js";

type Live = Shape["live"] & Fields;

/** The note and the entries as they would be had nobody written our values back. No `entries` means no change. */
export function reclaimed(
  live: Live,
  shape: Shape,
  read: ReadNote,
  intent: Intent,
): { note: Note; entries?: ManagedFieldsEntry[] } {
  if (!read.isAboutObject) return { note: read };
  const rollback = afterRollback(shape, read);
  const reclaim = new Reclaim(live, shape, rollback?.note ?? read, intent, rollback?.entry);
  reclaim.takeNote();
  reclaim.takeWritten();
  reclaim.followEditsOfLent();
  if (reclaim.wasWrittenBack) {
    reclaim.freeAdded();
    if (read.created && intent.created) reclaim.takeCreated();
    if (read.isRestored) reclaim.takeOverwritten();
  }
  return { note: reclaim.note, entries: reclaim.entries() };
}

class Reclaim {
  /** Someone else stored the note, or the object has no `managedFields` at all. */
  readonly wasWrittenBack: boolean;
  private readonly ours: Fields;
  /** The other managers' entries, each with what it still holds. */
  private readonly others: Map<ManagedFieldsEntry, Path[] | undefined>;
  /** The entries that wrote the note back, and so our values with it. */
  private readonly writers: ManagedFieldsEntry[];
  private readonly gained: Path[] = [];
  /** The object without what has been found to be ours. */
  private rest: Fields;

  constructor(
    private readonly live: Live,
    private readonly shape: Shape,
    public note: Note,
    private readonly intent: Intent,
    rolledBackBy?: ManagedFieldsEntry,
  ) {
    const { manager } = intent;
    this.ours = appliedTree(live, manager);
    this.others = new Map(otherEntries(live, manager).map((entry) => [entry, undefined]));
    this.writers = [...this.holdersOf(notePath(manager)), ...(rolledBackBy ? [rolledBackBy] : [])];
    this.wasWrittenBack = this.writers.length > 0 || !live.metadata.managedFields?.length;
    this.rest = live;
  }

  takeNote(): void {
    if (this.wasWrittenBack) this.take(notePath(this.intent.manager), this.writers);
  }

  takeWritten(): void {
    for (const written of this.note.written) {
      const { path } = written;
      const isOurs = subtreeAt(this.ours, path) !== undefined;
      if (isOurs && !this.wasWrittenBack) continue;
      if (!holdsWritten(this.shape, written)) {
        if (!isOurs) this.takeEdited(written);
        continue;
      }
      const holders = this.holdersOf(path);
      // An apply that has our value and not our note means that value. An update that had to change it is a rollback.
      const from = holders.filter(
        (entry) => this.writers.includes(entry) || (!isOurs && entry.operation === "Update"),
      );
      if (!isOurs && from.length < holders.length) continue;
      if (written.print === undefined) this.takeItem(path, from);
      else this.take(path, from);
    }
  }

  /** As `takeEdited`, for an atomic value that we have set and do not own. */
  followEditsOfLent(): void {
    for (const entry of this.note.added) {
      const displaced = entry.set && !holdsAdded(this.shape, entry) && this.displacedAfterEdit(entry);
      if (!displaced) continue;
      const [schema, edited] = [this.shape.needed(entry.path), valueAt(this.live, entry.path)];
      const next = {
        ...entry,
        hash: hashOf(edited, schema),
        stored: undefined,
        print: fingerprintOf(edited, schema),
      };
      this.note = {
        ...this.note,
        displaced,
        added: this.note.added.map((each) => (each === entry ? next : each)),
      };
    }
  }

  /** Members and defaults have no owner. A value that we set in place of another's stays with whoever holds it. */
  freeAdded(): void {
    for (const added of this.note.added.filter((entry) => holdsAdded(this.shape, entry))) {
      this.rest = withoutAdded(this.rest, this.shape, added);
      if (added.set && hasAt(this.note.displaced, added.path)) continue;
      if (added.at === undefined) this.free(added.path, this.writers);
      this.freeVacant(added.path, this.writers);
    }
  }

  /** In an object that we created, every field that we want is ours. */
  takeCreated(): void {
    for (const { path, is } of leavesIn(asStored(this.live, pruned(this.intent.fields)), this.shape)) {
      if (valueAt(this.live, path) === undefined) continue;
      if (is === "item") this.takeItem(path, this.writers);
      else if (is === "value") this.take(path, this.writers);
    }
  }

  /** A note may have no fingerprints. A backup holds the note and the values of one moment, so those agree. */
  takeOverwritten(): void {
    const { displaced, written, added } = this.note;
    for (const { path, retired } of displaced) {
      const isJudged = [...written, ...added].some((entry) => samePath(entry.path, path));
      const isUntouched = this.holdersOf(path).every((entry) => this.writers.includes(entry));
      if (!retired && !isJudged && isUntouched) this.take(path, this.writers);
    }
  }

  entries(): ManagedFieldsEntry[] | undefined {
    const { live, intent } = this;
    const gained = this.gained.filter((path) => subtreeAt(this.ours, path) === undefined);
    if (gained.length === 0 && [...this.others.values()].every((left) => !left)) return undefined;
    const others = [...this.others].flatMap(([entry, left]) =>
      !left ? entry : left.length > 0 ? { ...entry, fieldsV1: treeOf(left) } : [],
    );
    const own = live.metadata.managedFields?.filter((entry) => !this.others.has(entry)) ?? [];
    return entriesWith([...others, ...own], {
      manager: intent.manager,
      apiVersion: own[0]?.apiVersion ?? String(live.apiVersion),
      members: [...membersOf(this.ours), ...this.gained],
      borrowed: [],
    });
  }

  /** An atomic value of ours that another has edited becomes ours again, and what it displaces gains their edit. */
  private takeEdited(edited: Written): void {
    const { path } = edited;
    const displaced = this.displacedAfterEdit(edited);
    if (!displaced) return;
    const print = fingerprintOf(valueAt(this.live, path), this.shape.needed(path));
    const written = this.note.written.map((entry) =>
      samePath(entry.path, path) ? { ...entry, print } : entry,
    );
    this.note = { ...this.note, written, displaced };
    this.free(path, this.holdersOf(path));
    this.gained.push(path);
  }

  /** `undefined` if the value that is there now is all another's. */
  private displacedAfterEdit({ path, print, derived }: Written): Displaced[] | undefined {
    const { manager, onConflict, onRelease, remember, peerNamed } = this.intent;
    const holders = this.holdersOf(path);
    const isKept = onRelease === "restore" || (derived && remember !== undefined);
    if (typeof print !== "object" || onConflict === "yield" || !isKept) return undefined;
    if (holders.some((entry) => peerNamed?.(entry.manager ?? ""))) return undefined;
    const others = this.note.displaced.filter((entry) => entry.retired || !samePath(entry.path, path));
    const original = this.note.displaced.find((entry) => !others.includes(entry))?.value;
    const byUpdate = holders.every(({ operation }) => operation === "Update");
    const theirs = withoutOurWrite(
      { original, written: print, edited: valueAt(this.live, path), derived: Boolean(derived), byUpdate },
      this.shape.needed(path),
    );
    return theirs && [...others, { path, value: theirs.value, holders: holdersAt(this.live, path, manager) }];
  }

  /** The server's defaults in the item come with it, unless a field of ours there has been changed. */
  private takeItem(path: Path, from: ManagedFieldsEntry[]): void {
    const frame = [path, ...keysOfItem(path)];
    const inside = entriesWithin(this.note.written, path);
    if (inside.every((entry) => holdsWritten(this.shape, entry))) this.take(path, from);
    else this.drop(from, (member) => hasAt(frame, member));
    this.gained.push(...frame);
  }

  private take(path: Path, from: ManagedFieldsEntry[]): void {
    this.gained.push(path);
    this.rest = withValue(this.rest, path, undefined);
    this.free(path, from);
    this.freeVacant(path, from);
  }

  /** Whoever wrote our value back also got the maps around it, and would keep them there after a release. */
  private freeVacant(path: Path, from: ManagedFieldsEntry[]): void {
    for (const around of [...ancestorsOf(path), path].reverse()) {
      const value = valueAt(this.rest, around);
      if (value === undefined) continue;
      const isVacant = isRecord(value) ? holdsOnlyDefaults(value, this.shape.needed(around)) : isZero(value);
      if (typeof around.at(-1) === "object" || !isVacant) return;
      this.rest = withValue(this.rest, around, undefined);
      this.free(around, from);
    }
  }

  private free(path: Path, from: ManagedFieldsEntry[]): void {
    this.drop(from, (member) => startsWith(member, path));
  }

  private drop(from: ManagedFieldsEntry[], goes: (member: Path) => boolean): void {
    for (const entry of from) {
      const held = this.others.get(entry) ?? membersOf(entry.fieldsV1 ?? {});
      const left = held.filter((member) => !goes(member));
      if (left.length < held.length) this.others.set(entry, left);
    }
  }

  private holdersOf(path: Path): ManagedFieldsEntry[] {
    return [...this.others.keys()].filter(({ fieldsV1 }) => subtreeAt(fieldsV1, path) !== undefined);
  }
}
