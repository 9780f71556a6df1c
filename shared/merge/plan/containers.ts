/**
 * Where a schema does not describe a map, an apply owns the map itself as well as its keys. Leaving that
 * map out of a later apply deletes it whole, with whatever others have put in it since.
 */

import { type Fields, isEmptyMap, isRecord } from "../../support/json.js";
import {
  appliedTree,
  branchesOf,
  leavesOf,
  type Managed,
  otherTreesAt,
  ownsNode,
  treesAt,
} from "../ownership/ownership.js";
import { hasAround } from "../path-index.js";
import { type Path, startsWith, valueAt } from "../paths.js";
import { split } from "../schema/leaves.js";
import { looksAtomic, Shape } from "../schema/shape.js";

/** The maps that `manager` owns as containers, outermost first. An atomic map is a value, not one of these. */
export function ownedContainers(live: Managed, manager: string): Path[] {
  const visit = (tree: Fields, at: Path): Path[] =>
    branchesOf(tree).flatMap(([step, child]) => {
      const path = [...at, step];
      const value = valueAt(live, path);
      if (typeof step !== "string" || !isRecord(value)) return [];
      const container = ownsNode(child) && (isEmptyMap(value) || !looksAtomic(path, live));
      return [...(container ? [path] : []), ...visit(child, path)];
    });
  return visit(appliedTree(live, manager), []);
}

/**
 * What to do with a container that we no longer need:
 * - `leave` it out, when another manager owns it too, so that it stays;
 * - `hold` it, when it has another's keys and only our ownership keeps it;
 * - `remove` it, under a guard, when it has only ours: another's key may arrive before our write.
 */
export function containerVerdict(live: Managed, container: Path, manager: string, retired: readonly Path[]) {
  const isRetired = (path: Path) => hasAround(retired, path);
  const theirs = otherTreesAt(live, container, manager);
  if (theirs.some(ownsNode)) return "leave";
  // The maps inside are held too, or the outermost would next time look like an atomic value of ours.
  const outermost = ownedContainers(live, manager).find((path) => startsWith(container, path)) ?? container;
  if (unownedUnder(live, outermost).some((path) => !isRetired(path))) return "hold";
  const staying = theirs.flatMap((tree) => leavesOf(tree, container)).filter((path) => !isRetired(path));
  return staying.length > 0 ? "hold" : "remove";
}

/** What a mutating webhook adds has no owner, and is still not ours to delete. */
function unownedUnder(live: Managed, container: Path): Path[] {
  return split(valueAt(live, container), container, new Shape(live))
    .map(({ path }) => path)
    .filter((path) => treesAt(live, path).length === 0);
}
