/** A draft as a server-side apply, and the paths that an apply cannot safely remove. We go on owning the `held` maps, so that we can remove them once others' keys have left. */

import { type Fields, isRecord } from "../../support/json.js";
import { hasAround, hasAt, hasWithin } from "../path-index.js";
import { ancestorsOf, isMetadata, type Path, pathKey, startsWith, valueAt } from "../paths.js";
import { assembled, type Leaf } from "../schema/leaves.js";
import { isZero } from "../schema/spelling.js";
import { containerVerdict, ownedContainers } from "./containers.js";
import type { Draft } from "./draft.js";
import { isAbandoned } from "./removals.js";

export function asApply(draft: Draft): { apply: Fields | undefined; remove: Path[]; held?: Leaf[] } {
  const { live, manager, claims } = draft;
  if (draft.circumstances.isNew && draft.intent.created) return { apply: fieldsOf(claims), remove: [] };
  if (draft.changes.length + draft.released.length === 0) return { apply: undefined, remove: [] };
  let remove = [...draft.forced];
  const isRemoved = (path: Path) => hasAround(remove, path);

  const removeWhole = (container: Path) => {
    if (!isRemoved(container)) remove = [...remove.filter((path) => !startsWith(path, container)), container];
  };
  // Where no schema names a map, an apply that empties it leaves `null`.
  const containers = ownedContainers(live, manager);
  for (const path of draft.emptied) if (!isMetadata(path) && !hasAt(containers, path)) removeWhole(path);

  const [held, left]: [Path[], Path[]] = [[], []];
  for (const container of containers) {
    if (isRemoved(container) || hasAround(claims, container) || hasWithin(claims, container)) continue;
    const verdict = containerVerdict(live, container, manager, remove);
    if (verdict === "hold") held.push(container);
    if (verdict === "leave" && hasWithin(draft.released, container)) left.push(container);
    if (verdict === "remove") removeWhole(container);
  }

  const released = draft.released.filter((path) => !hasWithin(held, path));
  for (const { path, to } of draft.changes) {
    if (to !== undefined || isRemoved(path)) continue;
    if (hasAround(held, path) || isUnsafeToLeaveOut(draft, path)) remove.push(path);
  }
  const needed =
    draft.changes.some(({ to }) => to !== undefined) ||
    [...released, ...left].some((path) => !isRemoved(path));
  const kept = held.map((path): Leaf => ({ path, value: {}, is: "present" }));
  return { apply: needed ? fieldsOf([...claims, ...kept]) : undefined, remove, held: kept };
}

function fieldsOf(leaves: Leaf[]): Fields | undefined {
  const fields = assembled(leaves);
  return isRecord(fields) ? fields : undefined;
}

/**
 * An apply that leaves out the last owned field of a map removes the map, with whatever in it has no owner. If the map
 * has an owner of its own, it leaves `null` there instead.
 */
function isUnsafeToLeaveOut(draft: Draft, path: Path): boolean {
  const parent = path.slice(0, -1);
  if (!isMetadata(path) && isZero(valueAt(draft.after, parent) ?? true)) return true;
  return ancestorsOf(path).some(
    (ancestor) => valueAt(draft.after, ancestor) !== undefined && isAbandoned(draft, ancestor),
  );
}

/** Whether the apply would have to name, and so to own, a list item that is not ours. */
export function entersTheirItem(draft: Draft): boolean {
  const ours = new Set(draft.claims.map(({ path }) => pathKey(path)));
  const isTheirs = (item: Path) =>
    typeof item.at(-1) === "object" && !ours.has(pathKey(item)) && !draft.ownsItem(item);
  return [...draft.claims.map(({ path }) => path), ...draft.released].some((path) =>
    ancestorsOf(path).some(isTheirs),
  );
}
