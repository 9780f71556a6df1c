/** What a rule holds on a target, kept small, so that the next version shows what was undone. */

import { LRUCache } from "lru-cache";
import type { KubeObject } from "../../../shared/kube/objects.js";
import {
  appliedTree,
  leavesOf,
  otherOwners,
  ownsNode,
  subtreeAt,
} from "../../../shared/merge/ownership/ownership.js";
import { ancestorsOf, formatPath, type Path, valueAt, valuesAt } from "../../../shared/merge/paths.js";
import { type Fields, isRecord } from "../../../shared/support/json.js";

/** The fields that we own, and for each of the rule's `retires` whether no such field is there. */
export type Holding = { owned: Fields; absent: boolean[] };

/** What was undone, and by whom as far as the object shows. */
export type Revert = { fields: string[]; rival: string };

/** Most targets of a rule have equal holdings, and share one. */
const shared = new LRUCache<string, Holding>({ max: 1000, memoMethod: (text) => JSON.parse(text) });

export function holdingOf(object: KubeObject, manager: string, retires: readonly Path[]): Holding {
  const absent = retires.map((path) => valuesAt(object, path).every((value) => value === undefined));
  return shared.memo(JSON.stringify({ owned: appliedTree(object, manager), absent }));
}

/** What the object has lost of the holding. */
export function revertIn(
  object: KubeObject,
  { owned, absent }: Holding,
  manager: string,
  retires: readonly Path[],
): Revert | undefined {
  const isOurs = (path: Path) => subtreeAt(appliedTree(object, manager), path) !== undefined;
  const wentWithTheirItem = (path: Path) =>
    ancestorsOf(path).some((above) => {
      const tree = typeof above.at(-1) === "object" && subtreeAt(owned, above);
      return isRecord(tree) && !ownsNode(tree) && valueAt(object, above) === undefined;
    });
  const paths = [
    ...leavesOf(owned).filter((path) => !isOurs(path) && !wentWithTheirItem(path)),
    ...retires.filter((path, index) => absent[index] && valueAt(object, path) !== undefined && !isOurs(path)),
  ];
  if (paths.length === 0) return undefined;
  const rivals = new Set(paths.flatMap((path) => otherOwners(object, path, manager)));
  // The server keeps no record of who removed a field.
  return {
    fields: [...new Set(paths.map(formatPath))],
    rival: [...rivals].join(", ") || "a manager that leaves no record",
  };
}
