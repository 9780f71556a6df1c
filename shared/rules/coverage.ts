/** A rule writes only what it declares, which is what makes its watches and its roles complete. */

import type { KubeObject } from "../kube/objects.js";
import { notePath, readNote } from "../merge/note/note.js";
import { ownedPaths } from "../merge/ownership/ownership.js";
import { formatPath, isKeyOfItem, type Path, samePath } from "../merge/paths.js";
import { matches, matchesIn, touches, withoutLastStar } from "../merge/patterns.js";
import type { Intent } from "../merge/plan/intent.js";
import type { Leaf } from "../merge/schema/leaves.js";
import { pathAsStored } from "../merge/schema/string-data.js";
import { InputError } from "../support/errors.js";
import { isRecord } from "../support/json.js";
import { onceFor } from "../support/memo.js";
import type { Rule } from "./rule.js";
import { writesOf } from "./scope.js";

/** The paths that the rule may own, and those and the ones that it may retire, as the server stores them. */
export const reachOf = onceFor((rule: Rule) => ({
  covers: rule.covers.map((path) => withoutLastStar(pathAsStored(rule.target, path))),
  writes: writesOf(rule).map(withoutLastStar),
}));

/** Throws an `InputError` if the rule strays, or if the write would delete what its manager name owns for another tool. */
export function checkCoverage(rule: Rule, live: KubeObject, intent: Intent, leaves: readonly Leaf[]): void {
  const { covers } = reachOf(rule);
  const { manager, retire = [] } = intent;
  const listed = (paths: Path[]) => paths.map((path) => formatPath(path)).join(", ");

  // A rule may cover single keys of an atomic map.
  function outside(path: Path, value: unknown): Path[] {
    if (covers.some((pattern) => matches(path, pattern))) return [];
    const entries = Object.entries(isRecord(value) ? value : {});
    return entries.length > 0 ? entries.flatMap(([key, child]) => outside([...path, key], child)) : [path];
  }
  const isReached = (path: Path) => covers.some((pattern) => touches(path, pattern));
  const undeclared = [
    ...leaves.flatMap(({ path, value, is }) =>
      is === "value" ? outside(path, value) : isReached(path) ? [] : [path],
    ),
    ...retire.filter((path) => !rule.retires?.some((pattern) => matches(path, pattern))),
  ];
  if (undeclared.length > 0)
    throw new InputError(
      `the rule writes ${listed(undeclared)}, which its covers and retires do not declare`,
    );

  const strays = straysOf(rule, live, manager);
  if (strays.length > 0) {
    throw new InputError(
      `the field manager ${manager} also owns ${listed(strays)}, which an apply would delete; set another fieldManager`,
    );
  }
}

/** What the manager name owns outside the rule's covers. */
function straysOf(rule: Rule, live: KubeObject, manager: string): Path[] {
  const { covers } = reachOf(rule);
  return ownedPaths(live, manager).filter((owned) => {
    const path = pathAsStored(live, isKeyOfItem(owned) ? owned.slice(0, -1) : owned);
    return !covers.some((pattern) => touches(path, pattern)) && !samePath(owned, notePath(manager));
  });
}

/** For a manager name that no other tool can share: the rule, covering also what an earlier form of it left. */
export function coveringOwned(rule: Rule, live: KubeObject, manager: string): Rule {
  const strays = straysOf(rule, live, manager).map((path) => {
    const item = path.findIndex((step) => typeof step === "object");
    return item < 0 ? path : path.slice(0, item);
  });
  const earlier = [...strays, ...rolledBackInto(rule, live, manager)];
  return earlier.length > 0 ? { ...rule, covers: [...rule.covers, ...earlier] } : rule;
}

/** The paths that the rule no longer covers, and that a note which has come back speaks of. */
function rolledBackInto({ covered = [] }: Rule, live: KubeObject, manager: string): Path[] {
  if (covered.length === 0) return [];
  const note = readNote(live, manager);
  const noted = [note, ...note.earlier].flatMap(({ added, displaced, written }) => [
    ...added,
    ...displaced,
    ...written,
  ]);
  return covered.filter((pattern) =>
    noted.some((entry) => touches(entry.path, pattern) || matchesIn(live, entry, pattern)),
  );
}
