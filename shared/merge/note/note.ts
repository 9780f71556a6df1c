/**
 * The note: one annotation for each manager, which says what `managedFields` cannot. It is a stored format, so it
 * only ever grows. Anyone who can edit the object can edit it, so note-check.ts decides which entries count.
 */

import { LRUCache } from "lru-cache";
import * as z from "zod/mini";
import { shortHash } from "../../support/display.js";
import { InputError } from "../../support/errors.js";
import { fieldOf, isRecord, tryParseJson } from "../../support/json.js";
import { onceFor, onceForText } from "../../support/memo.js";
import { interimManager, type Managed } from "../ownership/ownership.js";
import { isItemText, type Path, pathKey, valueAt } from "../paths.js";
import type { Schema } from "../schema/schema.js";
import { canonical } from "../schema/spelling.js";

const path = z.readonly(
  z.array(z.union([z.string(), z.object({ item: z.string().check(z.refine(isItemText)) })])),
);
const listOf = <S extends z.core.$ZodType>(item: S) => z._default(z.array(item), []);

const position = z.optional(z.int().check(z.minimum(0)));

/** A manager's entry, and what it held, as `fieldsV1` from the noted path down. */
const holder = z.object({
  manager: z.optional(z.string()),
  operation: z.enum(["Apply", "Update"]),
  apiVersion: z.string(),
  subresource: z.optional(z.string()),
  held: z.optional(z.record(z.string(), z.unknown())),
});

/**
 * What we put there and left with no owner, so that it blocks nobody: the value at `path`, or with `at` a member of the
 * list there. `hash` is of what was wanted, and `stored` of what the server made of it, if that differs. With `run`, it is
 * that many arguments in a row. With `set`, it is no default: it stands in place of whatever its owner declares. `print`
 * and `derived` are then as in `written`.
 */
const added = z.object({
  path,
  hash: z.string(),
  stored: z.optional(z.string()),
  at: position,
  run: position,
  set: z.optional(z.literal(true)),
  print: z.optional(z.unknown()),
  derived: z.optional(z.literal(true)),
});

/** What was at `path` before we overwrote or retired it. `at` is a list item's place. */
const displaced = z.object({
  path,
  value: z.optional(z.unknown()),
  at: position,
  retired: z.optional(z.literal(true)),
  holders: listOf(holder),
});

/**
 * A field that we own, with the fingerprint of what we wrote there. An entry with none is a list item that we made.
 * `derived` says that the value was computed from the one that it displaced.
 */
const written = z.object({ path, print: z.optional(z.unknown()), derived: z.optional(z.literal(true)) });

/** What the note said of an earlier pod template. */
const revision = z.object({ added: listOf(added), displaced: listOf(displaced), written: listOf(written) });

/** A write makes us the owner of what it changes. These get it back in the next request. */
const borrowed = z.object({ path, holders: listOf(holder) });

/**
 * We created the object, `as` this namespace and name and `for` that object. It is written before there is a uid.
 * `after` are the managers that created that object, and what that was for.
 */
const created = z.object({
  as: z.string(),
  for: z.string(),
  keep: z.optional(z.literal(true)),
  after: z.optional(z.array(z.string())),
});

const noteSchema = z.object({
  uid: z.optional(z.string()),
  name: z.optional(z.string()),
  created: z.optional(created),
  /** The manager has released the object. The note now speaks only of values that cannot change back. */
  left: z.optional(z.literal(true)),
  added: listOf(added),
  displaced: listOf(displaced),
  borrowed: listOf(borrowed),
  written: listOf(written),
  earlier: listOf(revision),
});

export type Created = z.infer<typeof created>;
export type Holder = z.infer<typeof holder>;
export type Added = z.infer<typeof added>;
export type Displaced = z.infer<typeof displaced>;
export type Borrowed = z.infer<typeof borrowed>;
export type Written = z.infer<typeof written>;
export type Revision = z.infer<typeof revision>;
/** A note that was written as its object was created knows no uid, and `goesByName`. */
export type Note = Omit<z.infer<typeof noteSchema>, "uid"> & { goesByName?: boolean };

/** It `isRestored` if it is about an earlier object of this name, as after a restore from a backup. */
export type ReadNote = Note & { isAboutObject: boolean; isRestored: boolean };

const PREFIX = "kubegraft.dev/note.";

/** All annotations together may have 256 KiB, and most of that is for others. */
const MOST_BYTES = 64 * 1024;

export const notePath = onceForText((manager): Path => {
  const fits = /^[A-Za-z0-9]([-\w.]{0,56}[A-Za-z0-9])?$/.test(manager);
  const name = fits ? manager : `${manager.replace(/[^-\w]/g, "-").slice(0, 45)}.${shortHash(manager)}`;
  return ["metadata", "annotations", PREFIX + name];
});

export function isNoteKey(annotation: string): boolean {
  return annotation.startsWith(PREFIX);
}

export function emptyNote(): Note {
  return { added: [], displaced: [], borrowed: [], written: [], earlier: [] };
}

type Stored = z.infer<typeof noteSchema>;
type Parsed = Pick<Stored, "uid" | "created"> & { note: Omit<Stored, "uid" | "created"> };

/** Each of an object's Grafts reads the notes of all the others, and does so in several steps. */
const lately = new LRUCache<string, Parsed>({
  max: 200,
  maxSize: 16 * MOST_BYTES,
  sizeCalculation: (_, text) => text.length + 1,
});

function parse(text: string): Parsed {
  const { uid, created, ...note }: Stored = noteSchema.safeParse(tryParseJson(text)).data ?? emptyNote();
  const parsed = { uid, created, note };
  lately.set(text, parsed);
  return parsed;
}

/** A note that was copied from another object is empty. It does not matter who wrote it. */
export function readNote(live: Managed, manager: string): ReadNote {
  const text = valueAt(live, notePath(manager));
  if (typeof text !== "string") return { ...emptyNote(), isAboutObject: false, isRestored: false };
  const { uid, created, note } = lately.get(text) ?? parse(text);
  const mark = created && created.as === placeOf(live) ? { created } : undefined;
  const goesByName =
    uid === undefined &&
    note.name !== undefined &&
    ["name", "generateName"].some((key) => fieldOf(live.metadata, key) === note.name);
  const isSame = goesByName || (uid !== undefined && uid === live.metadata.uid);
  const isRestored = uid !== undefined && !isSame && !isAnothers(live, uid, note.name);
  return {
    ...(isSame || isRestored ? note : emptyNote()),
    ...mark,
    ...(goesByName && { goesByName }),
    isAboutObject: isSame || isRestored || mark !== undefined,
    isRestored,
  };
}

/** A controller may copy an object's annotations to its children. A note with no name is taken to be of this object's name. */
function isAnothers({ metadata }: Managed, uid: string, name = fieldOf(metadata, "name")): boolean {
  const owners = [fieldOf(metadata, "ownerReferences") ?? []].flat();
  return name !== fieldOf(metadata, "name") || owners.some((owner) => fieldOf(owner, "uid") === uid);
}

/** The managers that may have a note on the object. After a restore, `managedFields` may name none of them. */
export function managersOn(live: Managed): string[] {
  const annotations = fieldOf(live.metadata, "annotations");
  const noted = Object.keys(isRecord(annotations) ? annotations : {}).filter(isNoteKey);
  if (noted.length === 0) return [];
  const named = (live.metadata.managedFields ?? []).map(({ manager = "" }) => manager);
  const keys = new Set(named.map((manager) => notePath(manager).at(-1)));
  const unnamed = noted.filter((key) => !keys.has(key));
  return [...new Set(named), ...unnamed.map((key) => key.slice(PREFIX.length))];
}

const notesOn = onceFor((live: Managed) =>
  managersOn(live).map((manager) => ({ manager, note: readNote(live, manager) })),
);

/** The notes of the other managers that `isPeer` names. */
export function notesOfPeers(
  live: Managed,
  manager: string,
  isPeer: ((manager: string) => unknown) | undefined,
) {
  return isPeer ? notesOn(live).filter((each) => each.manager !== manager && isPeer(each.manager)) : [];
}

export type NoteList = "added" | "displaced" | "written" | "borrowed";
type Entry = { path: Path; hash?: string; at?: number };

/** A test for an entry that these lack. The members of one list differ by their hashes. */
export function absentFrom(entries: readonly Entry[]): (entry: Entry) => boolean {
  const idOf = ({ path, hash, at }: Entry) => `${at === undefined ? undefined : hash} ${pathKey(path)}`;
  const ids = new Set(entries.map(idOf));
  return (entry) => !ids.has(idOf(entry));
}

export function placeOf({ metadata }: Managed): string {
  return `${fieldOf(metadata, "namespace") ?? ""}/${fieldOf(metadata, "name")}`;
}

/** Whether anything of this manager's may be on the object. */
export function hasTrace(live: Managed, manager: string): boolean {
  const names = [manager, interimManager(manager)];
  return (
    (live.metadata.managedFields?.some((entry) => names.includes(entry.manager ?? "")) ?? false) ||
    valueAt(live, notePath(manager)) !== undefined
  );
}

export function saysNothing({ added, displaced, borrowed, written, created }: Note): boolean {
  return added.length + displaced.length + borrowed.length + written.length === 0 && !created;
}

/** `undefined` for a note that says nothing. A note that is too long loses what only a rollback or a restore needs. */
export function noteText(note: Note, uid: string | undefined): string | undefined {
  for (const form of [note, { ...note, earlier: [] }, { ...note, earlier: [], written: [] }]) {
    const text = saysNothing(form) ? undefined : textOf(form, uid);
    if (Buffer.byteLength(text ?? "") <= MOST_BYTES) return text;
  }
  // Only a value that we own can do without a note of what it displaced.
  const other = note.added.length === 0 ? ", or set onRelease: remove" : "";
  throw new InputError(
    `what must be noted to take this back is over the limit of ${MOST_BYTES / 1024} KiB; change fewer fields${other}`,
  );
}

function textOf(note: Note, uid: string | undefined): string {
  // Parsing puts the keys in one order, so that a note that says the same reads the same.
  const { name, left, created, added, displaced, borrowed, written, earlier } = noteSchema.parse(note);
  const lists = Object.entries({ added, displaced, borrowed, written }).filter(([, list]) => list.length > 0);
  return JSON.stringify({
    ...(lists.length > 0 && { uid: note.goesByName ? undefined : uid, name, left }),
    created,
    ...Object.fromEntries(lists.map(([key, entries]) => [key, entries.toSorted(byText)])),
    ...(earlier.length > 0 && { earlier }),
  });
}

/** Equal for values that the server stores alike. A Secret's value gets no hash, against which guesses could be tried. */
export function hashOf(value: unknown, schema: Schema): string {
  if (schema.spelling === "bytes") return "-";
  return shortHash(JSON.stringify(canonical(value, schema) ?? null));
}

function byText(a: object, b: object): number {
  const [first, second] = [JSON.stringify(a), JSON.stringify(b)];
  return Number(first > second) - Number(first < second);
}
