import type { KubeClient } from "../../../shared/kube/client.js";
import type { Ref } from "../../../shared/kube/objects.js";
import { otherOwners } from "../../../shared/merge/ownership.js";
import { type Fields, formatPath, isFields, type Path, sameValue } from "../../../shared/merge/paths.js";

export type Field = { path: string; value: unknown; owners: string[] };
export type Snapshot = Map<string, Field>;

const BOOKKEEPING =
  /^(apiVersion|kind|status|metadata\.(name|namespace|resourceVersion|generation|creationTimestamp|managedFields))$/;

/** Every field of the object as the server has it now, with its owners. */
export async function snapshot(client: KubeClient, ref: Ref): Promise<Snapshot> {
  const object = await client.get(ref, ref);
  const fields: Snapshot = new Map();
  function visit(value: unknown, steps: Path): void {
    const path = formatPath(steps);
    if (!object || BOOKKEEPING.test(path)) return;
    if (isFields(value)) for (const [key, child] of Object.entries(value)) visit(child, [...steps, key]);
    else fields.set(path, { path, value, owners: otherOwners(object, steps, "") });
  }
  visit(object, []);
  return fields;
}

export function compare(before: Snapshot, after: Snapshot) {
  const same = ({ path, value }: Field) => sameValue(before.get(path)?.value, value);
  return {
    set: [...after.values()].filter((field) => !same(field)),
    removed: [...before.values()].filter(({ path }) => !after.has(path)),
    survived: [...after.values()].filter(same),
  };
}

export function holds(fields: Snapshot, expected: Fields): boolean {
  return Object.entries(expected).every(([path, value]) => sameValue(fields.get(path)?.value, value));
}
