/**
 * A fingerprint is a value with a hash in place of each scalar. The note keeps one for what we wrote, so that our
 * value can be recognised when another manager has written it back, or has edited a part of it.
 */
import { shortHash } from "../../support/display.js";
import { fieldOf, isRecord, sameValue } from "../../support/json.js";
import type { Schema } from "../schema/schema.js";
import { canonical } from "../schema/spelling.js";

export function fingerprintOf(value: unknown, schema: Schema): unknown {
  return hashed(canonical(value, schema));
}

function hashed(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(hashed);
  if (isRecord(value))
    return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, hashed(child)]));
  return value === undefined ? undefined : shortHash(JSON.stringify(value));
}

/** A value beside its fingerprint. */
type Version = { value: unknown; print: unknown };

/** One place in three versions: before our write, as we wrote it, and as another manager has edited it since. */
type Versions = { original: Version; written: unknown; edited: Version; derived: boolean };

export type EditedValue = {
  original: unknown;
  /** The fingerprint of what we wrote over the original. */
  written: unknown;
  edited: unknown;
  /** What we wrote was computed from the original, so each list member stands for the one that had its place. */
  derived: boolean;
  /** The edit was an update, which usually starts from the stored value. An apply states the whole value afresh. */
  byUpdate: boolean;
};

/**
 * The value as the other manager's edit would have left it had we never written: a three-way merge.
 * `undefined` means that the edited value shows nothing of our write, and so is all theirs.
 */
export function withoutOurWrite(given: EditedValue, schema: Schema): { value: unknown } | undefined {
  const versionOf = (value: unknown) => ({ value, print: fingerprintOf(value, schema) });
  const versions = { ...given, original: versionOf(given.original), edited: versionOf(given.edited) };
  // A write that only dropped parts leaves nothing of ours to recognise.
  const showsOurs = holdsOurChange(versions) || (given.byUpdate && keepsAllWeWrote(versions));
  return showsOurs ? { value: undone(versions) } : undefined;
}

function keepsAllWeWrote({ written, edited }: Versions): boolean {
  const parts = typeof written === "object" ? Object.entries(written ?? {}) : [];
  const isKept = ([key, part]: [string, unknown]) =>
    Array.isArray(written)
      ? membersOf(edited).some(({ print }) => sameValue(print, part))
      : sameValue(fieldOf(edited.print, key), part);
  return parts.length > 0 && parts.every(isKept);
}

/** Of a list, one member is enough. Of a map, every key that we changed must be ours, unless its value was derived. */
function holdsOurChange(versions: Versions): boolean {
  const { original, written, edited } = versions;
  if (sameValue(written, original.print)) return false;
  if (sameValue(written, edited.print)) return true;
  if (Array.isArray(written)) return pairedMembers(versions).some((pair) => pair && holdsOurChange(pair));
  const changed = Object.keys(isRecord(written) ? written : {})
    .map((key) => underKey(versions, key))
    .filter((part) => !sameValue(part.written, part.original.print));
  return changed.some(holdsOurChange) && (versions.derived || changed.every(holdsOurChange));
}

function undone(versions: Versions): unknown {
  const { original, written, edited } = versions;
  if (sameValue(written, edited.print)) return original.value;
  if (Array.isArray(written) && Array.isArray(edited.value)) return undoneList(versions);
  if (!isRecord(written) || !isRecord(edited.value)) return edited.value;
  const keys = Object.keys({ ...(isRecord(original.value) && original.value), ...edited.value });
  const entries = keys.map((key) => [key, undone(underKey(versions, key))]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

function undoneList(versions: Versions): unknown[] {
  const [pairs, members] = [pairedMembers(versions), membersOf(versions.edited)];
  const list: unknown[] = members
    .map(({ value }, index) => (pairs[index] ? undone(pairs[index]) : value))
    .filter((member) => member !== undefined);
  const origins = originsOf(versions);
  for (const [index, { value, print }] of membersOf(versions.original).entries()) {
    const weDroppedIt = !origins.includes(index) && !members.some((member) => sameValue(member.print, print));
    if (weDroppedIt) list.splice(index, 0, value);
  }
  return list;
}

/** For each member of the edited list, its three versions if it comes from a member that we wrote. */
function pairedMembers(versions: Versions): (Versions | undefined)[] {
  const [originals, members] = [membersOf(versions.original), membersOf(versions.edited)];
  const unpaired = originsOf(versions).map((origin, index) => ({
    original: originals[origin] ?? ABSENT,
    written: listIn(versions.written)[index],
    derived: versions.derived,
  }));
  function take(edited: Version, fits: (pair: Versions) => boolean): Versions | undefined {
    const index = unpaired.findIndex((each) => fits({ ...each, edited }));
    const [found] = index < 0 ? [] : unpaired.splice(index, 1);
    return found && { ...found, edited };
  }
  const unchanged = members.map((member) => take(member, ({ written }) => sameValue(written, member.print)));
  return members.map(
    (member, index) =>
      unchanged[index] ?? take(member, (pair) => pair.original !== ABSENT && holdsOurChange(pair)),
  );
}

/** For each member that we wrote, the place of the original member that it stands for, or -1. */
function originsOf({ original, written, derived }: Versions): number[] {
  const unused = new Map(membersOf(original).entries());
  const unchanged = listIn(written).map((member) => {
    const [place = -1] = [...unused].find(([, { print }]) => sameValue(print, member)) ?? [];
    unused.delete(place);
    return place;
  });
  const left = [...unused.keys()];
  const areRewritten = derived && left.length === unchanged.filter((place) => place < 0).length;
  return unchanged.map((place) => (place < 0 && areRewritten ? (left.shift() ?? -1) : place));
}

const ABSENT: Version = { value: undefined, print: undefined };

const listIn = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

function membersOf({ value, print }: Version): Version[] {
  return listIn(value).map((member, index) => ({ value: member, print: listIn(print)[index] }));
}

function underKey({ original, written, edited, derived }: Versions, key: string): Versions {
  const under = ({ value, print }: Version) => ({ value: fieldOf(value, key), print: fieldOf(print, key) });
  return { original: under(original), written: fieldOf(written, key), edited: under(edited), derived };
}
