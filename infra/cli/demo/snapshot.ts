import type { KubeClient } from "../../../shared/kube/client.js";
import type { Ref } from "../../../shared/kube/objects.js";
import { otherOwners } from "../../../shared/merge/ownership/ownership.js";
import { formatPath, type Path } from "../../../shared/merge/paths.js";
import { type Fields, fieldOf, isRecord, sameValue } from "../../../shared/support/json.js";

export type Field = { path: string; value: unknown; owners: string[] };
export type Snapshot = Map<string, Field>;

const BOOKKEEPING =
  /^(apiVersion|kind|status|metadata\.(name|namespace|uid|resourceVersion|generation|creationTimestamp|managedFields))$/;

/** Every field of the object as the server has it now, with its owners. */
export async function snapshot(client: KubeClient, ref: Ref): Promise<Snapshot> {
  const object = await client.get(ref, ref);
  const fields: Snapshot = new Map();
  function visit(value: unknown, steps: Path): void {
    const path = formatPath(steps);
    if (!object || BOOKKEEPING.test(path)) return;
    // A named list item is shown whole, except a pod's own containers.
    const whole = typeof steps.at(-1) === "object" && steps.at(-2) !== "containers";
    if (steps[0] === "spec" && isNamedList(value)) {
      for (const item of value) visit(item, [...steps, { item: `k:${JSON.stringify({ name: item.name })}` }]);
    } else if (isRecord(value) && !whole) {
      for (const [key, child] of Object.entries(value)) visit(child, [...steps, key]);
    } else fields.set(path, { path, value, owners: otherOwners(object, steps, "") });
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

function isNamedList(value: unknown): value is Fields[] {
  return Array.isArray(value) && value.length > 0 && value.every((item) => fieldOf(item, "name"));
}
