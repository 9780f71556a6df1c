/** The values of others that a plan overwrites or retires. The note keeps them, so that a release can put them back. */

import { InputError } from "../../support/errors.js";
import { hasInexactNumber } from "../../support/json.js";
import type { Displaced } from "../note/note.js";
import { holdsAdded } from "../note/note-check.js";
import { keysAppliedByOthers } from "../ownership/applied-data.js";
import { holdersAt } from "../ownership/hand-back.js";
import { entriesAt, hasAt } from "../path-index.js";
import type { Path } from "../paths.js";
import { formatPath, itemsNamed, overlap, samePath, valueAt } from "../paths.js";
import { holdsSecretData } from "../schema/string-data.js";
import type { Draft } from "./draft.js";
import { joinedWithEarlier } from "./retired-again.js";

export function displacedAt(draft: Draft, path: Path): Displaced | undefined {
  return entriesAt(draft.note.displaced, path)[0];
}

/** The places of the items of this one's list that the entries call retired, and that are absent. */
export function retiredBeside(draft: Draft, path: Path, entries: readonly Displaced[]): number[] {
  const isBeside = (entry: Displaced) =>
    entry.retired &&
    samePath(entry.path.slice(0, -1), path.slice(0, -1)) &&
    valueAt(draft.live, entry.path) === undefined;
  return entries.flatMap((entry) => (isBeside(entry) ? (entry.at ?? []) : [])).sort((a, b) => a - b);
}

/** The item's place in its list, counting the items that we have taken out before. */
function placeAmongRetired(draft: Draft, path: Path): number | undefined {
  const [list, step] = [valueAt(draft.live, path.slice(0, -1)), path.at(-1)];
  if (!Array.isArray(list) || typeof step !== "object") return undefined;
  return retiredBeside(draft, path, draft.note.displaced).reduce(
    (place, earlier) => (earlier <= place ? place + 1 : place),
    list.indexOf(itemsNamed(list, step)[0]),
  );
}

/** Goes on remembering what we displaced there. */
export function keepDisplaced(draft: Draft, path: Path): void {
  const entry = displacedAt(draft, path);
  if (entry && !entriesAt(draft.nextNote.displaced, path).includes(entry))
    draft.nextNote.displaced.push(entry);
}

/**
 * Notes the value that we are about to overwrite or retire. In another's list item that is done even with no
 * `restore`, since a release must know whether the item had anything of its own.
 */
export function displace(
  draft: Draft,
  path: Path,
  value: unknown,
  { inTheirItem = false, retired = false } = {},
): void {
  const { onRelease, lends } = draft.intent;
  const remember = draft.intent.remember?.some((read) => overlap(read, path));
  const isAppliedSecret = () =>
    holdsSecretData(draft.live, path) && hasAt(keysAppliedByOthers(draft.live, draft.manager), path);
  // What is edited in an object that we created is corrected, and never comes back.
  if (draft.intent.created && !isAppliedSecret()) return;
  if (draft.circumstances.isNew || (onRelease !== "restore" && !remember && !inTheirItem && !lends)) return;
  if (holdsSecretData(draft.live, path)) {
    if (remember)
      throw new InputError(
        `${formatPath(path)} is both read and overwritten or removed, and a Secret's old value cannot be kept to read again`,
      );
    if (onRelease !== "restore" || draft.intent.adopts) return;
    throw new InputError(
      `${formatPath(path)} has another's value, which could not come back, since a Secret's data is never noted; choose another key, or set onRelease: remove`,
    );
  }
  if (hasInexactNumber(value))
    throw new InputError(
      `${formatPath(path)} holds a number over 2^53, which could not be put back exactly; leave that field alone${onRelease === "restore" && !remember && !lends ? ", or set onRelease: remove" : ""}`,
    );
  const at = placeAmongRetired(draft, path);
  if (hasAt(draft.nextNote.displaced, path)) return;
  const owners = beneathOtherRules(draft, path) ?? {
    value,
    holders: holdersAt(draft.live, path, draft.manager),
  };
  // A retired path is noted even with no value, since the entry keeps peers from setting it again.
  if (owners.value === undefined && !retired) return;
  const fresh = { path, value: owners.value, at, retired: retired || undefined, holders: owners.holders };
  draft.nextNote.displaced.push(joinedWithEarlier(draft.shape, displacedAt(draft, path), fresh));
}

/** If another rule of ours has set the value at `path`: the one that it displaced. That one must come back, since the rule may be gone by then. */
function beneathOtherRules(draft: Draft, path: Path): Pick<Displaced, "value" | "holders"> | undefined {
  const owners = draft.othersAt(path);
  const setter = draft.otherNotes.find(({ note }) =>
    entriesAt(note.added, path).some((entry) => entry.at === undefined && holdsAdded(draft.shape, entry)),
  );
  const { note } =
    setter ??
    draft.otherNotes.find(({ manager, note }) => owners.includes(manager) && hasAt(note.displaced, path)) ??
    {};
  const beneath = entriesAt(note?.displaced ?? [], path)[0];
  const isPeers = setter
    ? draft.intent.peerNamed?.(setter.manager)
    : owners.length > 0 && owners.every((owner) => draft.intent.peerNamed?.(owner));
  if (isPeers) return beneath ?? { holders: [] };
  return setter || owners.length === 1 ? beneath : undefined;
}
