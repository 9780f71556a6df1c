import { type Fields, isEmptyMap, isRecord } from "../../support/json.js";
import { notePath, readNote } from "../note/note.js";
import {
  appliedTree,
  type Managed,
  otherEntries,
  otherOwners,
  otherTreesAt,
  ownedPaths,
  subtreeAt,
} from "../ownership/ownership.js";
import { ancestorsOf, isMetadata, type Path, pruned, withValue } from "../paths.js";
import { type Schema, schemaAt } from "../schema/schema.js";

const SERVER_SET = [
  "name",
  "namespace",
  "uid",
  "resourceVersion",
  "generation",
  "creationTimestamp",
  "managedFields",
];

/**
 * Whether the object, `after` a plan, holds nothing of anyone's. A declared field with no owner is the server's default,
 * such as a Secret's `type`. Any other key with no owner may be a webhook's. `undefined` means that it takes the schema to say.
 */
export function holdsNothing(
  live: Managed,
  after: Fields,
  manager: string,
  schema?: Schema,
): boolean | undefined {
  const shared = ownedPaths(live, manager).some((path) => otherOwners(live, path, manager).length > 0);
  // What controllers write through the status subresource follows from the rest.
  const entries = otherEntries(live, manager);
  const ownedBy = (path: Path, status: boolean) =>
    entries.some(
      ({ subresource, fieldsV1 }) =>
        (subresource === "status") === status && subtreeAt(fieldsV1, path) !== undefined,
    );
  const { apiVersion: _version, kind: _kind, status: _status, ...content } = after;
  // A note that only waits for the hand-back says nothing about what is there.
  const { added, displaced } = readNote({ ...live, ...after }, manager);
  const unset = [
    ...SERVER_SET.map((key) => ["metadata", key]),
    ...(added.length + displaced.length === 0 ? [notePath(manager)] : []),
  ];
  const left = keysIn(pruned(unset.reduce((rest, path) => withValue(rest, path, undefined), content))).filter(
    (path) => ownedBy(path, false) || !ownedBy(path, true),
  );
  const isHeld = (path: Path) =>
    isMetadata(path) ||
    ownedBy(path, false) ||
    ancestorsOf(path).some((above) => otherTreesAt(live, above, manager).some(isEmptyMap));
  if (shared || left.some(isHeld) || left.some((path) => subtreeAt(appliedTree(live, manager), path)))
    return false;
  if (left.length === 0) return true;
  const isDeclared = (path: Path) =>
    schema && schemaAt(schema, path.slice(0, -1)).fields?.has(String(path.at(-1)));
  return schema && left.every(isDeclared);
}

function keysIn(fields: Fields, at: Path = []): Path[] {
  return Object.entries(fields).flatMap(([key, value]) =>
    isRecord(value) ? keysIn(value, [...at, key]) : [[...at, key]],
  );
}
