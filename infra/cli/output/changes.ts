/** A dry run's reports as a reviewer reads them: the totals first, and then each distinct change once. */

import {
  type Change,
  isTroubled,
  needsAttention,
  type Outcome,
  type Report,
  type Result,
} from "../../../shared/engine/report/report.js";
import { idOf, keyOf, type Ref } from "../../../shared/kube/objects.js";
import { counted } from "../../../shared/support/display.js";
import { sameValue } from "../../../shared/support/json.js";

/** Fewer targets than this are listed one by one. */
const LEAST_GROUP = 4;

/** The targets of a group all have the `result`'s outcome, changes and warnings. */
export type Group = { result: Result; targets: Ref[] };

export function totalsOf(reports: Report[]): string {
  const results = reports.flatMap((report) => report.results);
  const distinct = (some: Result[]) => [
    ...new Map(some.map(({ target }) => [idOf(target), target])).values(),
  ];
  const byKind = (outcome: Outcome) => {
    const targets = distinct(results.filter((each) => each.outcome === outcome));
    return [...new Set(targets.map(({ kind }) => kind))].map(
      (kind) =>
        `${countedKind(targets.filter((each) => each.kind === kind).length, kind)} will be ${outcome}`,
    );
  };
  const restarting = distinct(results.filter(({ restarts }) => restarts));
  const restarted = new Set(restarting.map(idOf));
  const patched = distinct(
    results.filter(({ outcome, target }) => outcome === "patched" && !restarted.has(idOf(target))),
  );
  const owners = new Set(
    results.flatMap(({ target, conflicts = [] }) => conflicts.map((manager) => `${idOf(target)} ${manager}`)),
  ).size;
  const held = reports.reduce((sum, { removals }) => sum + (removals?.held ?? 0), 0);
  const troubled = results.filter(needsAttention).length;
  const left = results.filter(isTroubled).length - troubled;
  const uncounted = reports.flatMap((report) => report.uncounted ?? []);
  const parts = [
    restarting.length > 0 && `${counted(restarting.length, "workload")} will restart`,
    ...byKind("deleted"),
    owners > 0 && `${owners === 1 ? "1 owner's" : `${owners} owners'`} next apply will conflict`,
    ...byKind("created"),
    patched.length > 0 &&
      `${counted(patched.length, restarting.length > 0 ? "other object" : "object")} will change`,
    held > 0 && `${counted(held, "removal")} will wait for approval`,
    troubled > 0 && `${counted(troubled, "target")} cannot be changed`,
    left > 0 && `${counted(left, "target")} will not be right, and ${left === 1 ? "has" : "have"} a warning`,
  ].filter(Boolean);
  const totals = parts.length > 0 ? `${parts.join(", ")}.` : "Nothing will change.";
  if (uncounted.length === 0) return totals;
  const names =
    uncounted.slice(0, LEAST_GROUP - 1).join(", ") + (uncounted.length >= LEAST_GROUP ? " and more" : "");
  return `${totals} Not counted: ${counted(uncounted.length, "deployed Graft")} that the files lack (${names}). Add --prune to count each as deleted.`;
}

export function countedKind(count: number, kind: string): string {
  return /(s|x|[^aeiou]y)$/.test(kind) ? counted(count, `${kind} object`) : counted(count, kind);
}

/** Workloads name their containers as they like, so the same change to differently named containers is one change. */
const inAnyContainer = (change: Change) => ({
  ...change,
  path: change.path.replace(/([cC]ontainers)\[name=[^\]]*\]/, "$1[*]"),
});

export function groupsOf(results: readonly Result[]): Group[] {
  const alike = new Map<string, Result[]>();
  for (const result of results) {
    const key = JSON.stringify({
      ...result,
      target: result.target.kind,
      changes: result.changes.map(inAnyContainer),
    });
    if (!alike.get(key)?.push(result)) alike.set(key, [result]);
  }
  return [...alike.values()].flatMap((members): Group[] => {
    const [first] = members;
    if (!first || members.length < LEAST_GROUP)
      return members.map((result) => ({ result, targets: [result.target] }));
    const isSame = members.every(({ changes }) => sameValue(changes, first.changes));
    return [
      {
        result: isSame ? first : { ...first, changes: first.changes.map(inAnyContainer) },
        targets: members.map(({ target }) => target),
      },
    ];
  });
}

export function namesOfGroup({ targets }: Group, isFull: boolean): string {
  const names = (isFull ? targets : targets.slice(0, LEAST_GROUP - 1)).map(keyOf).join(", ");
  return isFull ? names : `${names} and ${targets.length - LEAST_GROUP + 1} more, which --all-targets lists`;
}
