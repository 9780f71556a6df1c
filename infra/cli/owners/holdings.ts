/** What one of our managers holds on an object. A note holds values that `managedFields` gives to another, or to nobody. */

import type { KubeClient } from "../../../shared/kube/client.js";
import type { KubeObject } from "../../../shared/kube/objects.js";
import { type Displaced, managersOn, notePath, readNote } from "../../../shared/merge/note/note.js";
import { holdsAdded } from "../../../shared/merge/note/note-check.js";
import { appliedTree, leavesOf } from "../../../shared/merge/ownership/ownership.js";
import { isKeyOfItem, itemWithValue, type Path, samePath, valueAt } from "../../../shared/merge/paths.js";
import type { Schema } from "../../../shared/merge/schema/schema.js";
import { Shape } from "../../../shared/merge/schema/shape.js";

export type OwnedFields = {
  path: Path;
  value: unknown;
  displaced?: { value: unknown; from: string[] };
  isRemoved?: boolean;
};

/** The values that the manager's note says it put there and left with no owner of ours, if they are still there. */
export function notedOn(
  object: KubeObject,
  manager: string,
  schema?: Schema,
): { path: Path; value: unknown }[] {
  const shape = new Shape(object, schema);
  return readNote(object, manager)
    .added.filter((entry) => holdsAdded(shape, entry))
    .map(({ path, at, run = 1 }) => {
      const value = valueAt(object, path);
      if (at === undefined || !Array.isArray(value)) return { path, value };
      return {
        path: [...path, itemWithValue(value[at])],
        value: run > 1 ? value.slice(at, at + run) : value[at],
      };
    });
}

/** A note's hashes are of values as the server stores them, which only the kind's schema can tell. */
export async function schemaForNotes(client: KubeClient, object: KubeObject): Promise<Schema | undefined> {
  return managersOn(object).length > 0 ? client.schemas.of(object).catch(() => undefined) : undefined;
}

export function holdingsOf(object: KubeObject, manager: string, schema?: Schema): OwnedFields[] {
  const { displaced } = readNote(object, manager);
  const owned = leavesOf(appliedTree(object, manager))
    .filter((path) => path.length > 0 && !samePath(path, notePath(manager)) && !isKeyOfItem(path))
    .map((path) => ({ path, value: valueAt(object, path) }));
  const asDisplaced = ({ value, holders }: Displaced) => ({
    value,
    from: holders.flatMap((holder) => holder.manager ?? []),
  });
  return [
    ...[...owned, ...notedOn(object, manager, schema)].map((field) => {
      const entry = displaced.find(({ path, retired }) => !retired && samePath(path, field.path));
      return { ...field, displaced: entry && asDisplaced(entry) };
    }),
    ...displaced
      .filter(({ retired }) => retired)
      .map((entry) => ({
        path: entry.path,
        value: undefined,
        isRemoved: true,
        displaced: asDisplaced(entry),
      })),
  ];
}

/** `Graft shop/labels` for a Graft's manager, and any other as it is. */
export function titleOfManager(manager: string): string {
  return manager.replace(/^kubegraft-graft\.([^.]+)\./, "Graft $1/");
}
