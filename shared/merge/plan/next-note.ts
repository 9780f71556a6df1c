/** The last step of a plan: the note that goes with it. */

import { fingerprintOf } from "../note/fingerprint.js";
import { type Note, notePath, noteText, placeOf, readNote, saysNothing, type Written } from "../note/note.js";
import { earlierRevisions, TEMPLATE } from "../note/rollbacks.js";
import { stillBorrowed } from "../ownership/hand-back.js";
import { hasAt } from "../path-index.js";
import { overlap, pathKey, samePath, startsWith, valueAt } from "../paths.js";
import type { Leaf } from "../schema/leaves.js";
import { holdsSecretData } from "../schema/string-data.js";
import type { Draft } from "./draft.js";

/** With more fields than this, only those that need a fingerprint get one. */
const MOST_FINGERPRINTS = 100;

export function planNote(draft: Draft): void {
  const { live, note, nextNote, manager } = draft;
  const path = notePath(manager);
  const stored = valueAt(live, path);
  const textOf = (each: Note) => noteText(each, live.metadata.uid);
  const withoutFingerprints = (each: Note) => textOf({ ...each, name: undefined, written: [], earlier: [] });

  if (draft.intent.created) nextNote.created = { as: placeOf(live), ...draft.intent.created };
  // What we now claim is no longer lent to anyone.
  const unused = note.borrowed.filter(
    (old) => ![...nextNote.borrowed, ...draft.claims].some((entry) => samePath(entry.path, old.path)),
  );
  const next = {
    ...nextNote,
    goesByName: note.goesByName,
    // At admission nothing changes hands, so nothing is to be handed back.
    borrowed: draft.circumstances.isAdmitted
      ? stillBorrowed({ ...nextNote, borrowed: note.borrowed })
      : [...nextNote.borrowed, ...stillBorrowed({ ...nextNote, borrowed: unused })],
  };
  // The name and the fingerprints are worth no write of their own, so a note that lacks them gets them with the next one.
  const writesAnyway = draft.patchReason === "ownership" || draft.changes.length > draft.doubtful.size;
  next.name = writesAnyway || !live.metadata.uid ? draft.name : note.name;
  next.written = writtenIn(draft, writesAnyway);
  if (saysNothing(next) && stored === undefined) return;
  next.earlier = earlierRevisions(live, note, next);

  const text = textOf(next);
  if (text !== undefined) draft.claims.push({ path, value: text, is: "value" });
  // A copy of another object's note stays until we need its place.
  const isOurs = draft.owns(path) || readNote(live, manager).isAboutObject;
  if (text === stored || (text === undefined && !isOurs)) return;
  const fitsInApply =
    text !== undefined &&
    (stored === undefined || draft.owns(path)) &&
    draft.changes.some((change) => change.to !== undefined && !draft.doubtful.has(change)) &&
    withoutFingerprints(next) === withoutFingerprints(note);
  if (!fitsInApply) draft.patchFor("ownership");
  draft.edit({ path, to: text });
}

/** The fingerprints of what we will own. With no `mayGrow`, only those that the note has already. */
function writtenIn(draft: Draft, mayGrow: boolean): Written[] {
  const { live, note, nextNote, intent, shape } = draft;
  const isTraced = intent.onRelease === "restore" || intent.remember || intent.peerNamed;
  if (!isTraced || intent.created || draft.circumstances.isNew) return [];
  const claims = draft.claims.filter(({ path, is }) => is !== "present" && !holdsSecretData(live, path));
  // A rollback writes a pod template back. An edit may keep a part of an atomic value. A displaced value must return.
  const needsOne = ({ path, value, is }: Leaf) =>
    startsWith(path, TEMPLATE) ||
    (is === "value" && typeof value === "object" && typeof path.at(-1) === "string") ||
    hasAt(nextNote.displaced, path);
  const needed = claims.filter(needsOne);
  if (needed.length === 0 && saysNothing({ ...nextNote, borrowed: [] })) return [];

  const known = new Map(note.written.map((entry) => [pathKey(entry.path), entry]));
  const changed = new Set(draft.changes.map(({ path }) => pathKey(path)));
  return (claims.length > MOST_FINGERPRINTS ? needed : claims).flatMap(({ path, value, is }) => {
    const old = known.get(pathKey(path));
    if (!mayGrow || (old && !changed.has(pathKey(path)))) return old ?? [];
    if (is === "item") return { path };
    const derived = typeof value === "object" && intent.remember?.some((read) => overlap(read, path));
    return { path, print: fingerprintOf(value, shape.needed(path)), derived: derived || undefined };
  });
}
