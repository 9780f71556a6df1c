/** What an owner's update would drop of ours, and how to keep it as it is stored. All of it follows from the notes. Pure. */

import { isDefault } from "../engine/target/stored.js";
import type { KubeObject } from "../kube/objects.js";
import type { Edit } from "../merge/json-patch.js";
import { withEdits } from "../merge/json-patch.js";
import { notePath, readNote } from "../merge/note/note.js";
import { ownershipEdit } from "../merge/ownership/hand-back.js";
import type { ManagedFieldsEntry } from "../merge/ownership/ownership.js";
import { leavesOf, otherOwners, ownedPaths } from "../merge/ownership/ownership.js";
import { hasAround, hasAt } from "../merge/path-index.js";
import { itemAround, type Path, valueAt } from "../merge/paths.js";
import { released } from "../merge/plan/plan.js";
import { type Schema, schemaAt, schemaUnder } from "../merge/schema/schema.js";
import { storedAlike } from "../merge/schema/spelling.js";
import { fieldOf, isRecord, sameValue } from "../support/json.js";

/** An update, and the managers of the Grafts that have written to the stored object. */
export type Update = { object: KubeObject; stored: KubeObject; managers: string[]; schema: Schema };

export function withoutUs(
  object: KubeObject,
  { managers, schema }: Pick<Update, "managers" | "schema">,
): KubeObject {
  return managers.reduceRight((rest, manager) => released(rest, manager, schema).object, object);
}

/** Whether the update changes nothing of its owner's at the path. */
export function leavesAlone(update: Update, path: Path): boolean {
  const { object, stored, schema } = update;
  const ownersPart = (whole: KubeObject) => valueAt(withoutUs(whole, update), path);
  return (
    sameValue(valueAt(object, path), valueAt(stored, path)) ||
    storedAlike(ownersPart(object), ownersPart(stored), schemaAt(schema, path))
  );
}

/** The edits that bring back what is stored under these paths, wherever the owner has changed nothing. */
export function editsKeeping(update: Update, paths: readonly Path[]): Edit[] {
  const { object, stored, managers, schema } = update;
  const differing = paths.filter((path) => !sameValue(valueAt(object, path), valueAt(stored, path)));
  if (managers.length === 0) return [];
  const whole = differing.length > 0 && {
    object,
    stored,
    theirs: withoutUs(object, update),
    theirsBefore: withoutUs(stored, update),
  };
  const values = differing.flatMap((path) => {
    const kept =
      whole &&
      keptValue(
        within(whole, (each) => valueAt(each, path)),
        schemaAt(schema, path),
      );
    return differences(valueAt(object, path), kept, path);
  });
  // Our notes and entries describe the stored values, so they come back too.
  const notes = managers.flatMap((manager) =>
    differences(valueAt(object, notePath(manager)), valueAt(stored, notePath(manager)), notePath(manager)),
  );
  return [...values, ...notes, ...editsToEntries(update, stored.metadata.managedFields)];
}

/**
 * The server may derive a value from one of ours, as it does a Pod's request from its limit, or may adjust ours. No note
 * shows that. These edits keep all that is stored under the paths, but for the fields that some writer has declared.
 */
export function editsKeepingDerived(
  { object, stored, managers, schema }: Update,
  paths: readonly Path[],
): Edit[] {
  if (!object.metadata.managedFields?.length) return [];
  const added = managers.flatMap((manager) => readNote(stored, manager).added);
  const isDeclared = (path: Path) =>
    (!isRecord(valueAt(stored, path)) || schemaAt(schema, path).atomic) &&
    !(hasAt(added, path) && isDefault(object, path, schema));
  const changes = [object, stored]
    .flatMap(({ metadata }) => metadata.managedFields ?? [])
    .flatMap(({ fieldsV1 = {} }) => leavesOf(fieldsV1))
    .filter((path) => hasAround(paths, path) && isDeclared(path))
    .flatMap((path) => differences(valueAt(stored, path), valueAt(object, path), path));
  const kept = withEdits(stored, changes);
  return paths.flatMap((path) => differences(valueAt(object, path), valueAt(kept, path), path));
}

/** A variable or a volume takes one source. Where the update gives another source to such an item of ours, ours goes. */
export function editsGivingWay({ object, stored, managers, schema }: Update): Edit[] {
  return managers
    .flatMap((manager) => [
      ...readNote(stored, manager).added.map(({ path }) => path),
      ...ownedPaths(stored, manager),
    ])
    .map(itemAround)
    .flatMap((item) => {
      const sources = (schemaAt(schema, item).oneOf ?? [])
        .map((key) => [...item, key])
        .filter((path) => valueAt(object, path) !== undefined);
      const isOurs = (path: Path) =>
        valueAt(stored, path) !== undefined &&
        otherOwners(object, path, "").every((owner) => managers.includes(owner));
      return sources.length > 1 ? sources.filter(isOurs).map((path) => ({ path })) : [];
    });
}

/** The edits that take all of the managers' values out of the update, with their notes and their entries. */
export function editsReleasing(update: Update): Edit[] {
  return [...differences(update.object, withoutUs(update.object, update), []), ...editsToEntries(update, [])];
}

/** Gives the managers the entries that they have among `wanted`. */
function editsToEntries({ object, managers }: Update, wanted: ManagedFieldsEntry[] = []): Edit[] {
  const isOurs = ({ manager = "" }: ManagedFieldsEntry) => managers.includes(manager);
  const entries = object.metadata.managedFields ?? [];
  if (sameValue(entries.filter(isOurs), wanted.filter(isOurs))) return [];
  return [ownershipEdit([...entries.filter((entry) => !isOurs(entry)), ...wanted.filter(isOurs)])];
}

/** One place of the object: as it arrives, as it is stored, and each of those two without our values. */
type Versions = Record<"object" | "stored" | "theirs" | "theirsBefore", unknown>;

function within(
  { object, stored, theirs, theirsBefore }: Versions,
  part: (value: unknown) => unknown,
): Versions {
  return {
    object: part(object),
    stored: part(stored),
    theirs: part(theirs),
    theirsBefore: part(theirsBefore),
  };
}

const listIn = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

function keptValue(versions: Versions, schema: Schema): unknown {
  const { object, stored, theirs, theirsBefore } = versions;
  if (storedAlike(theirs, theirsBefore, schema)) return stored;
  if (isRecord(object) && isRecord(stored)) {
    const entries = Object.keys({ ...object, ...stored }).map((key) => [
      key,
      keptValue(
        within(versions, (each) => fieldOf(each, key)),
        schemaUnder(schema, key),
      ),
    ]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }
  if (!Array.isArray(object) || !Array.isArray(stored)) return object;
  const { keys, items = {} } = schema;
  const idOf = (item: unknown) => JSON.stringify(keys?.map((key) => fieldOf(item, key)));
  if (keys && sameValue(listIn(theirs).map(idOf), listIn(theirsBefore).map(idOf))) {
    const namesake = (item: unknown) => (list: unknown) =>
      listIn(list).find((each) => idOf(each) === idOf(item));
    return stored.map((item) => keptValue(within(versions, namesake(item)), items));
  }
  const isIn = (list: unknown) => (item: unknown) =>
    listIn(list).some((each) => storedAlike(each, item, items));
  const haveOnlyAdded = listIn(theirsBefore).every(isIn(stored));
  const ours = stored.filter((item) => !isIn(theirsBefore)(item) && !isIn(object)(item));
  return haveOnlyAdded ? [...object, ...ours] : object;
}

/** Each edit names only what differs, so no large number of another's passes through us. */
function differences(from: unknown, to: unknown, path: Path): Edit[] {
  if (!isRecord(from) || !isRecord(to)) return sameValue(from, to) ? [] : [{ path, to }];
  return Object.keys({ ...from, ...to }).flatMap((key) =>
    differences(fieldOf(from, key), fieldOf(to, key), [...path, key]),
  );
}

/**
 * A note that differs from the stored one only in who holds the fields stays as it is. A deployment tool may compare by a
 * dry run of an apply, and deploy by an update. It would otherwise always see a difference.
 */
export function editsKeepingAlikeNotes({ object, stored, managers }: Update): Edit[] {
  const valuesIn = (whole: KubeObject, manager: string) => {
    const { added, displaced, written, created, left } = readNote(whole, manager);
    return { added, written, created, left, displaced: displaced.map(({ holders: _, ...entry }) => entry) };
  };
  return managers.flatMap((manager) => {
    const [now, before] = [object, stored].map((each) => valueAt(each, notePath(manager)));
    const isAlike =
      now && before && now !== before && sameValue(valuesIn(object, manager), valuesIn(stored, manager));
    return isAlike ? { path: notePath(manager), to: before } : [];
  });
}
