/**
 * Where a schema does not describe a map, an apply owns the map itself as well as its keys. Leaving that
 * map out of a later apply deletes it whole, with whatever others have put in it since.
 */
import { appliedTree, branchesOf, leavesOf, type Managed, otherTreesAt, ownedWhole } from "./ownership.js";
import { type Fields, isEmptyMap, isFields, type Path, startsWith, valueAt } from "./paths.js";

function ownsNode(tree: Fields): boolean {
  return isEmptyMap(tree) || Object.hasOwn(tree, ".");
}

/** The maps that `manager` owns as containers, outermost first. An atomic map is a value, not one of these. */
export function ownedContainers(live: Managed, manager: string): Path[] {
  const visit = (tree: Fields, at: Path): Path[] =>
    branchesOf(tree).flatMap(([step, child]) => {
      const path = [...at, step];
      const value = valueAt(live, path);
      if (typeof step !== "string" || !isFields(value)) return [];
      const container = ownsNode(child) && (isEmptyMap(value) || !ownedWhole(live, path));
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
export function fateOf(live: Managed, container: Path, manager: string, retired: readonly Path[]) {
  const theirs = otherTreesAt(live, container, manager);
  if (theirs.some(ownsNode)) return "leave";
  const staying = theirs
    .flatMap((tree) => leavesOf(tree, container))
    .filter((path) => !retired.some((gone) => startsWith(path, gone)));
  return staying.length > 0 ? "hold" : "remove";
}
