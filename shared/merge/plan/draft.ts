/** A plan in the making: what the steps of planning have decided so far about one object. */

import { InputError } from "../../support/errors.js";
import { type Fields, fieldOf, isRecord } from "../../support/json.js";
import type { Edit } from "../json-patch.js";
import { Editor, withEdits } from "../json-patch.js";
import { emptyNote, type Note, notePath, notesOfPeers } from "../note/note.js";
import { holdsAdded } from "../note/note-check.js";
import { holdersAt } from "../ownership/hand-back.js";
import {
  appliedTree,
  type Managed,
  membersOf,
  otherOwners,
  otherTreesAt,
  ownsNode,
  subtreeAt,
  UNTRACKED,
} from "../ownership/ownership.js";
import { entriesAround, entriesOverlapping, hasAt, hasWithin } from "../path-index.js";
import {
  ancestorsOf,
  formatPath,
  isNamedByValue,
  itemWithValue,
  type Path,
  type Step,
  samePath,
  startsWith,
  valueAt,
} from "../paths.js";
import type { Leaf } from "../schema/leaves.js";
import { Shape } from "../schema/shape.js";
import { pathAsSent } from "../schema/string-data.js";
import type { Circumstances, Intent } from "./intent.js";

/** A peer holds a field, and wants another value there. */
export class HeldError extends InputError {
  constructor(
    readonly manager: string,
    message: string,
  ) {
    super(message);
  }
}

/** No `to` means removed, and no `from` means added. `takenFrom` names the managers that held the old value. */
export type FieldChange = { path: Path; from?: unknown; to?: unknown; takenFrom?: string[] };

/** Members to join to what is at `path`, in the atomic value at `root`. `applied` says that we own all of that. */
export type Joining<V> = { root: Path; path: Path; wanted: V; current: V; applied: boolean };

export class Draft {
  readonly manager: string;
  readonly shape: Shape;
  /** The members of our `Apply` entry. */
  readonly owned: Path[];
  readonly changes: FieldChange[] = [];
  readonly warnings: string[] = [];
  /** The changes and their clean-up, as a patch would make them. */
  readonly edits: Edit[] = [];
  /** What we will own. */
  readonly claims: Leaf[] = [];
  /** Every leaf that is wanted, claimed or not. */
  readonly wanted: Leaf[] = [];
  /** The leaves of `addFirst`. */
  leading: Leaf[] = [];
  /** Of those, the paths at which we leave what we want with no owner. */
  readonly unowned: Path[] = [];
  /** The atomic lists whose members are decided. */
  readonly joined: Path[] = [];
  /** Paths that must be absent, whether or not they are now. */
  readonly retired: Path[] = [];
  /** Of the paths that go, those that an apply would not remove, and those that it would. */
  readonly forced: Path[] = [];
  readonly released: Path[] = [];
  /** The maps and lists that go because nothing is left in them. */
  readonly emptied: Path[] = [];
  /** The defaults that give way to another value. */
  readonly overridden: Path[] = [];
  /** The list items that we want, that are there and that nobody owns, each with its fields. They become ours. */
  readonly orphans: Path[] = [];
  readonly nextNote: Note = emptyNote();
  /** The changes that may turn out to be none, since the server defaults or drops what differs. */
  readonly doubtful = new Set<FieldChange>();
  /** The members of atomic lists that edits have changed, in order. Such a member is named by its whole value. */
  private readonly renamed: { path: Path; to: Step; order: number }[] = [];
  private readonly editor: Editor;
  private notes?: { manager: string; note: Note }[];
  private peers?: { manager: string; note: Note }[];
  /** Something of ours goes though no field does, as when a displaced value returns. */
  givesUp = false;
  /** Something is only released now, and is set in another way by the next plan. */
  unfinished = false;
  /** Why a wanted value is not set, if a person must act for that. */
  unmet?: string;
  /** A path at which another webhook replaced our value, when we last wrote it. */
  overwritten?: Path;
  patchReason?: PatchReason;

  constructor(
    readonly live: Fields & Managed,
    readonly note: Note,
    readonly intent: Intent,
    readonly circumstances: Circumstances,
  ) {
    this.manager = intent.manager;
    this.shape = new Shape(live, circumstances.schema);
    this.owned = membersOf(appliedTree(live, intent.manager));
    this.editor = new Editor(live);
    // The server does not know that such a key is shared, so an apply that gave it up would remove it.
    const isSetAsString = (path: Path) =>
      pathAsSent(live, path) && this.othersAt(path).length > otherOwners(live, path, this.manager).length;
    if (this.owned.some(isSetAsString)) this.patchFor("ownership");
  }

  patchFor(reason: PatchReason): void {
    if (this.patchReason !== "ownership") this.patchReason = reason;
  }

  /** The object as the edits so far leave it. A later edit may change a map or a list of it in place. */
  get after(): Fields {
    return this.editor.object;
  }

  owns(path: Path): boolean {
    return subtreeAt(appliedTree(this.live, this.manager), path) !== undefined;
  }

  /** Whether a list item is ours alone. Others may still own fields inside it. */
  ownsItem(path: Path): boolean {
    const ours = subtreeAt(appliedTree(this.live, this.manager), path);
    return isRecord(ours) && ownsNode(ours) && !otherTreesAt(this.live, path, this.manager).some(ownsNode);
  }

  othersAt(path: Path): string[] {
    const owners = otherOwners(this.live, path, this.manager);
    const asSent = pathAsSent(this.live, path);
    const { onRelease, adopts } = this.intent;
    // Owning a Secret's `stringData` is the only trace of having set that key of its `data`. It stays if we overwrite the key.
    if (!asSent || (this.owns(path) && (onRelease !== "restore" || adopts))) return owners;
    return [...new Set([...owners, ...otherOwners(this.live, asSent, this.manager)])];
  }

  /** After a restore wipes `managedFields`, the server gives every field to one name on the next apply. */
  holdersOf(path: Path): string[] {
    return this.live.metadata.managedFields?.length ? this.othersAt(path) : [UNTRACKED];
  }

  /** Whether no other manager has anything there, by its entry or by its note. */
  hasNoOwner(path: Path): boolean {
    return this.holdersOf(path).length === 0 && this.notersOf(path).length === 0;
  }

  /** Whether the value has no owner, and the note says that we put it there. */
  isNoted(path: Path): boolean {
    return hasAt(this.note.added, path) && this.othersAt(path).length === 0;
  }

  /** The atomic list or map that `path` lies inside, if any. */
  atomicAround(path: Path): Path | undefined {
    return ancestorsOf(path).find((ancestor) => {
      const value = valueAt(this.live, ancestor);
      if (!Array.isArray(value)) return this.shape.isAtomicMap(ancestor);
      return this.shape.stepsOf(ancestor, []) === undefined;
    });
  }

  get otherNotes(): { manager: string; note: Note }[] {
    const isAnother = (other: string) => !samePath(notePath(other), notePath(this.manager));
    this.notes ??= notesOfPeers(this.live, this.manager, isAnother);
    return this.notes;
  }

  /** The other managers whose notes say that they put something at or under `path`, with no owner. */
  notersOf(path: Path): string[] {
    return this.otherNotes.flatMap(({ manager, note }) => (hasWithin(note.added, path) ? manager : []));
  }

  /** Throws if a peer is among the holders, has set the value there, or with `unowned` has put something there. */
  respectPeers(path: Path, holders: string[], unowned = false): void {
    const { peerNamed } = this.intent;
    if (!peerNamed) return;
    const peers = [...this.peersNamed("before"), ...this.peersNamed("after")];
    const retirers = peers.flatMap(({ manager, note }) =>
      entriesOverlapping(note.displaced, path).some(({ retired }) => retired) &&
      this.outranks(manager, this.manager)
        ? manager
        : [],
    );
    const setters = peers.flatMap(({ manager, note }) =>
      entriesOverlapping(note.added, path).some((entry) => entry.set && holdsAdded(this.shape, entry))
        ? manager
        : [],
    );
    const peer = [...holders, ...setters, ...retirers, ...(unowned ? this.notersOf(path) : [])].find(
      (other) => peerNamed(other) && !this.outranks(this.manager, other),
    );
    if (peer)
      throw new HeldError(
        peer,
        `${formatPath(path)} is held by ${peerNamed(peer)}, which wants another value`,
      );
  }

  outranks(one: string, other: string): boolean {
    const { rankOf } = this.intent;
    return rankOf !== undefined && rankOf(one) > rankOf(other);
  }

  yields(path: Path, holders: string[], { unowned = true } = {}): boolean {
    this.respectPeers(path, holders, unowned);
    if (this.intent.onConflict !== "yield" || holders.length === 0) return false;
    this.warnings.push(`${formatPath(path)} is left to ${holders.join(", ")}, which wants another value`);
    return true;
  }

  edit(edit: Edit): void {
    const { path } = edit;
    for (const from of ancestorsOf(path).reverse()) {
      const member = isNamedByValue(from.at(-1)) ? valueAt(this.after, from) : undefined;
      if (member === undefined) continue;
      const { next } = withEdits({ next: member }, [{ ...edit, path: ["next", ...path.slice(from.length)] }]);
      this.renamed.push({ path: from, to: itemWithValue(next), order: this.renamed.length });
    }
    this.edits.push(edit);
    this.editor.apply(edit);
  }

  /** A path of the object as it was read, as the edits so far have left it. */
  pathNow(path: Path, since = 0): Path {
    const next = entriesAround(this.renamed, path).find(({ order }) => order >= since);
    return next ? this.pathNow(path.with(next.path.length - 1, next.to), next.order + 1) : path;
  }

  /** The notes of the peers whose names come `before` or `after` ours. In a list, peers' members stand in that order. */
  peersNamed(side: "before" | "after"): { manager: string; note: Note }[] {
    const { live, manager, intent } = this;
    this.peers ??= notesOfPeers(live, manager, intent.peerNamed);
    return this.peers.filter((peer) => peer.manager > manager === (side === "after"));
  }

  /** An object that is being admitted may have only the start of its name. */
  get name(): string | undefined {
    const name = fieldOf(this.live.metadata, "name") || fieldOf(this.live.metadata, "generateName");
    return typeof name === "string" ? name : undefined;
  }

  /** The members that `addFirst` has for the atomic list at `path`. */
  leadingMembers(path: Path): unknown[] {
    const [leaf] = entriesAround(this.leading, path).filter(({ is }) => is === "value");
    const members = leaf && valueAt(leaf.value, path.slice(leaf.path.length));
    return Array.isArray(members) ? members : [];
  }

  isIrreversible(path: Path): boolean {
    return this.circumstances.staying?.paths.some((fixed) => startsWith(path, fixed)) ?? false;
  }

  change(edit: Edit, from: unknown, holders: string[] = []): FieldChange {
    const change = {
      path: edit.path,
      ...(from !== undefined && { from }),
      ...(edit.to !== undefined && { to: edit.to }),
      ...(holders.length > 0 && { takenFrom: holders }),
    };
    this.edit({ ...edit, path: this.pathNow(edit.path) });
    this.changes.push(change);
    return change;
  }

  /** Whoever holds `path` now is to hold it after the patch too. */
  borrow(path: Path, holders = holdersAt(this.live, path, this.manager)): void {
    this.patchFor("change");
    if (!hasAt(this.nextNote.borrowed, path)) this.nextNote.borrowed.push({ path, holders });
  }
}

/**
 * Why a plan must be a JSON Patch. For `change`, an apply of its changes would lose something of another's, block an
 * owner or leave something behind. For `ownership`, our entry in `managedFields` must change even if no value does.
 */
export type PatchReason = "change" | "ownership";
