import { fateOf, ownedContainers } from "./containers.js";
import { type Leaf, wantedLeaves } from "./leaves.js";
import { type Managed, otherOwners, ownedPaths } from "./ownership.js";
import {
  type Fields,
  formatPath,
  isEmptyMap,
  overlap,
  type Path,
  pruned,
  sameValue,
  startsWith,
  valueAt,
  withValue,
} from "./paths.js";

export type Intent = {
  fields: Fields;
  /** Paths that must be absent, whoever set them. */
  retire?: readonly Path[];
  manager: string;
  /** With `yield`, a value that another manager holds is neither changed nor retired. */
  onConflict?: "force" | "yield";
};

/** No `to` means removed, and no `from` means added. `takenFrom` names the managers that held the old value. */
export type FieldChange = { path: Path; from?: unknown; to?: unknown; takenFrom?: string[] };

export type Plan = {
  /** What to apply. Empty fields release everything; `undefined` means that no apply is needed. */
  apply: Fields | undefined;
  /** What goes by a guarded merge patch, since it is or may come to hold another's. */
  remove: Path[];
  changes: FieldChange[];
  warnings: string[];
};

type Live = Managed & Fields;

/** The least writing that brings `live` to the intent. Pure: the same input gives the same plan. */
export function planMerge(live: Live, intent: Intent): Plan {
  const plan: Plan = { apply: undefined, remove: [], changes: [], warnings: [] };
  const owned = ownedPaths(live, intent.manager);
  const { fields, leaves } = planValues(live, intent, plan);
  const valuesDiffer = plan.changes.length > 0;
  planRetirement(live, intent, owned, plan);

  const unneeded = (path: Path) => !leaves.some((leaf) => overlap(leaf.path, path)) && !isRemoved(path, plan);
  const unwanted = owned.filter(unneeded);
  const held: Path[] = [];
  for (const container of ownedContainers(live, intent.manager)) {
    const fate = unneeded(container) && fateOf(live, container, intent.manager, plan.remove);
    if (fate === "hold") held.push(container);
    if (fate === "remove")
      plan.remove = [...plan.remove.filter((path) => !startsWith(path, container)), container];
  }

  const released = unwanted.filter((path) => !held.some((container) => startsWith(container, path)));
  for (const path of released) {
    planRelease(live, intent, path, plan);
    // An apply that takes a held map's last key would leave `null` in its place.
    const inHeld = held.some((container) => startsWith(path, container));
    if (inHeld && !isRemoved(path, plan) && otherOwners(live, path, intent.manager).length === 0)
      plan.remove.push(path);
  }
  if (valuesDiffer || released.some((path) => !isRemoved(path, plan))) {
    plan.apply = held.reduce((kept, container) => withValue(kept, container, {}), fields);
  }
  return plan;
}

export function isRemoved(path: Path, plan: Plan): boolean {
  return plan.remove.some((gone) => startsWith(path, gone));
}

function planValues(live: Live, intent: Intent, plan: Plan): { fields: Fields; leaves: Leaf[] } {
  let fields = pruned(intent.fields);
  const leaves = wantedLeaves(fields, live).filter(({ path, value }) => {
    const from = valueAt(live, path);
    if (sameValue(from, value)) return true;
    const holders = from === undefined ? [] : holdersOf(live, path, intent.manager);
    if (yields(intent, path, holders, plan)) {
      fields = pruned(withValue(fields, path, undefined));
      return false;
    }
    plan.changes.push(changeOf(path, from, value, holders));
    return true;
  });
  return { fields, leaves };
}

function planRetirement(live: Live, intent: Intent, owned: Path[], plan: Plan): void {
  for (const path of intent.retire ?? []) {
    const from = valueAt(live, path);
    if (from === undefined) continue;
    const holders = holdersOf(live, path, intent.manager);
    const oursAlone = holders.length === 0 && owned.some((ours) => sameValue(ours, path));
    if (oursAlone || yields(intent, path, holders, plan)) continue;
    plan.remove.push(path);
    plan.changes.push(changeOf(path, from, undefined, holders));
  }
}

function planRelease(live: Live, intent: Intent, path: Path, plan: Plan): void {
  const from = valueAt(live, path);
  if (from === undefined || isEmptyMap(from)) return;
  const holders = otherOwners(live, path, intent.manager);
  if (holders.length === 0) plan.changes.push({ path, from });
  else
    plan.warnings.push(`${formatPath(path)} is released but stays, since ${holders.join(", ")} also owns it`);
}

/** After a restore wipes `managedFields`, the server gives every field to this name on the next apply. */
function holdersOf(live: Live, path: Path, manager: string): string[] {
  return live.metadata.managedFields?.length ? otherOwners(live, path, manager) : ["before-first-apply"];
}

function yields(intent: Intent, path: Path, holders: string[], plan: Plan): boolean {
  if (intent.onConflict !== "yield" || holders.length === 0) return false;
  plan.warnings.push(`${formatPath(path)} is left to ${holders.join(", ")}, which wants another value`);
  return true;
}

function changeOf(path: Path, from: unknown, to: unknown, holders: string[]): FieldChange {
  return {
    path,
    ...(from !== undefined && { from }),
    ...(to !== undefined && { to }),
    ...(holders.length > 0 && { takenFrom: holders }),
  };
}

/** The paths that lie outside every covered one. A map that only contains a covered path is no stray. */
export function uncovered(paths: readonly Path[], covers: readonly Path[]): Path[] {
  return paths.filter((path) => !covers.some((covered) => overlap(path, covered)));
}

/** The object as the changes would leave it. Its `managedFields` are not updated. */
export function withChanges(live: Fields, changes: readonly FieldChange[]): Fields {
  return changes.reduce((object, { path, to }) => withValue(object, path, to), live);
}

const SERVER_SET = [
  "name",
  "namespace",
  "uid",
  "resourceVersion",
  "generation",
  "creationTimestamp",
  "managedFields",
];

/** Whether the object holds nothing but its identity. */
export function isBlank({ apiVersion: _version, kind: _kind, ...content }: Fields): boolean {
  return isEmptyMap(
    pruned(SERVER_SET.reduce((rest: Fields, key) => withValue(rest, ["metadata", key], undefined), content)),
  );
}
