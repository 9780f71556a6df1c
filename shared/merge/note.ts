/**
 * The note: one annotation for each manager, which says what `managedFields` cannot. It is a stored format, so it
 * only ever grows. Anyone who can edit the object can edit it, so it counts only where the rule may write anyway.
 */
import * as z from "zod/mini";
import { shortHash } from "../support/display.js";
import { InputError } from "../support/errors.js";
import { jsonIn } from "../support/json.js";
import { interimManager, type Managed, otherOwners, UNTRACKED } from "./ownership.js";
import { fieldOf, isItemText, type Path, valueAt } from "./paths.js";
import { matches, touches } from "./patterns.js";
import type { Schema } from "./schema.js";
import { canonical } from "./spelling.js";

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
 * that many arguments in a row.
 */
const added = z.object({
  path,
  hash: z.string(),
  stored: z.optional(z.string()),
  at: position,
  run: position,
});

/** What was at `path` before we overwrote or retired it. `at` is a list item's place. */
const displaced = z.object({
  path,
  value: z.optional(z.unknown()),
  at: position,
  retired: z.optional(z.literal(true)),
  holders: listOf(holder),
});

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
  created: z.optional(created),
  added: listOf(added),
  displaced: listOf(displaced),
  borrowed: listOf(borrowed),
});

export type Created = z.infer<typeof created>;
export type Holder = z.infer<typeof holder>;
export type Added = z.infer<typeof added>;
export type Displaced = z.infer<typeof displaced>;
export type Borrowed = z.infer<typeof borrowed>;
export type Note = Omit<z.infer<typeof noteSchema>, "uid">;

const PREFIX = "kubegraft.dev/note.";

/** All annotations together may have 256 KiB, and most of that is for others. */
const MOST_BYTES = 64 * 1024;

export function notePath(manager: string): Path {
  const fits = /^[A-Za-z0-9]([-\w.]{0,56}[A-Za-z0-9])?$/.test(manager);
  const name = fits ? manager : `${manager.replace(/[^-\w]/g, "-").slice(0, 45)}.${shortHash(manager)}`;
  return ["metadata", "annotations", PREFIX + name];
}

export function isNoteKey(annotation: string): boolean {
  return annotation.startsWith(PREFIX);
}

export function emptyNote(): Note {
  return { added: [], displaced: [], borrowed: [] };
}

/** Several steps read one object's note in a row. */
let lastRead: { text: string; note?: z.infer<typeof noteSchema> } | undefined;

function parsed(text: string) {
  if (lastRead?.text !== text) lastRead = { text, note: noteSchema.safeParse(jsonIn(text)).data };
  return lastRead.note;
}

/** One that was copied from another object, or that another manager wrote, is empty. */
export function readNote(live: Managed, manager: string, reach?: readonly Path[]): Note {
  const at = notePath(manager);
  const text = valueAt(live, at);
  if (typeof text !== "string") return emptyNote();
  const writers = otherOwners(live, at, manager);
  const note = parsed(text);
  const forged = writers.some((name) => name !== UNTRACKED && name !== interimManager(manager));
  if (!note || forged) return emptyNote();
  const mark = note.created?.as === placeOf(live) ? { created: note.created } : {};
  if (note.uid !== live.metadata.uid) return { ...emptyNote(), ...mark };
  const within = (entry: { path: Path }) =>
    entry.path.length > 0 && (reach?.some((pattern) => matches(entry.path, pattern)) ?? true);
  // An atomic value is borrowed whole, though a rule may cover only a part of it.
  const around = (entry: { path: Path }) =>
    entry.path.length > 0 && (reach?.some((pattern) => touches(entry.path, pattern)) ?? true);
  return {
    ...mark,
    added: note.added.filter(within),
    displaced: note.displaced.filter(within),
    borrowed: note.borrowed.filter(around),
  };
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

export function saysNothing({ added, displaced, borrowed, created }: Note): boolean {
  return added.length + displaced.length + borrowed.length === 0 && !created;
}

/** `undefined` for a note that says nothing. */
export function noteText(note: Note, uid: string | undefined): string | undefined {
  if (saysNothing(note)) return undefined;
  // Parsing puts the keys in one order, so that a note that says the same reads the same.
  const { created, added, displaced, borrowed } = noteSchema.parse({ uid, ...note });
  const parts = Object.entries({ added, displaced, borrowed }).filter(([, entries]) => entries.length > 0);
  const text = JSON.stringify({
    uid: parts.length > 0 ? uid : undefined,
    created,
    ...Object.fromEntries(parts.map(([key, entries]) => [key, entries.toSorted(byText)])),
  });
  if (Buffer.byteLength(text) <= MOST_BYTES) return text;
  throw new InputError(
    `what must be noted to take this back is over the limit of ${MOST_BYTES / 1024} KiB; set onRelease: remove, or change less`,
  );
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
