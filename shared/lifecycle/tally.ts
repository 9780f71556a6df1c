/** How a Graft's targets stand. Pure. */

import {
  isForbidden,
  isNoTarget,
  isTroubled,
  isWholeKind,
  isWrite,
  type Result,
  resultFor,
} from "../engine/report/report.js";
import { reasonIn, stateOf, stateOnceWritten } from "../engine/report/target-state.js";
import { describe, idOf, type Ref } from "../kube/objects.js";
import type { Loss } from "../permits/permit.js";
import { byTarget } from "../permits/rollout/ledger.js";
import { COUNTED_STATES, MOST_PROBLEMS, RARER_STATES, type Reason } from "../rulesets/graft-status.js";
import { oneLine } from "../support/display.js";

/** The reasons that a problem can give, the gravest first. */
const GRAVEST_FIRST: Reason[] = ["Forbidden", "RemovalsHeld", "Rejected", "Progressing"];

export type TargetProblem = { reason: Reason; target: string; message: string };
type CountedState = (typeof COUNTED_STATES)[number];
export type Counts = Record<"targets" | CountedState, number>;

export function countsBy(targets: number, count: (state: CountedState) => number): Counts {
  // It has an entry for each state.
  return { targets, ...Object.fromEntries(COUNTED_STATES.map((state) => [state, count(state)])) } as Counts;
}

/** For people: the counts that a status has only where they are not zero. */
export function rarerCountsIn(counts: Partial<Counts>): string[] {
  return RARER_STATES.flatMap((state) => (counts[state] ? `${counts[state]} ${state}` : []));
}

/** With no `counts`, the targets have not all been looked at. With `isStale`, they must be looked at again. */
export type Tally = {
  counts?: Counts;
  problems: TargetProblem[];
  isStale?: boolean;
  /** How many of the rejected are forbidden. A status does not say. */
  forbidden?: number;
  /** How many of the pending are created objects whose deletion waits for the workloads. A status does not say. */
  deferred?: number;
};

/** What a sweep has found. `unsettled` are the targets that are not right. */
export type Survey = { tally: Tally & { counts: Counts }; unsettled: Ref[] };

export function problemWith(result: Result): TargetProblem | undefined {
  const state = stateOf(result);
  const target = describe(result.target);
  if (state === "held")
    return { target, reason: "RemovalsHeld", message: "its removal is held by the brake" };
  // Another try of a deferred target alone would change nothing, since only a sweep deletes it.
  const isCutShort =
    state === "failed" || (state === "pending" && !isWrite(result) && result.code !== "deferred");
  if (state !== "rejected" && !isCutShort) return undefined;
  const reason = isCutShort ? "Progressing" : isForbidden(result) ? "Forbidden" : "Rejected";
  return { target, reason, message: oneLine(reasonIn(result) ?? "").slice(0, 500) };
}

/**
 * Counts the results of a sweep. A target that was written to is right if `writesHold`, and pending otherwise.
 * `faults` are what a dry run cannot foresee: a fault of a whole kind, or a write that the server has refused.
 */
export function surveyOf(
  { results, held = [] }: { results: readonly Result[]; held?: readonly Loss[] },
  { writesHold = false, faults = [] }: { writesHold?: boolean; faults?: readonly Result[] } = {},
): Survey {
  const latest = byTarget(
    results.filter((result) => !(writesHold && result.code === "deleted" && !result.exception)),
  );
  for (const { target } of held) latest.set(idOf(target), resultFor(target, { code: "held" }));
  for (const fault of faults.filter(problemWith)) {
    const foreseen = latest.get(idOf(fault.target));
    if (foreseen ? stateOf(foreseen) === "pending" : isWholeKind(fault.target))
      latest.set(idOf(fault.target), fault);
  }
  const all = [...latest.values()].flatMap((result) => {
    if (isNoTarget(result) || result.code === "undeclared") return [];
    const state =
      writesHold && isWrite(result) && !isTroubled(result) ? stateOnceWritten(result) : stateOf(result);
    return { result, state: state === "waiting" || state === "failed" ? "pending" : state };
  });
  const problems = all.flatMap(({ result }) => problemWith(result) ?? []);
  const rank = ({ reason }: TargetProblem) => GRAVEST_FIRST.indexOf(reason);
  const counts = countsBy(all.length, (counted) => all.filter(({ state }) => state === counted).length);
  return {
    tally: {
      counts,
      problems: problems
        .toSorted((a, b) => rank(a) - rank(b) || (a.target < b.target ? -1 : 1))
        .slice(0, MOST_PROBLEMS),
      deferred: all.filter(({ result }) => result.code === "deferred").length,
      forbidden: problems.filter(({ reason }) => reason === "Forbidden").length,
    },
    unsettled: all.flatMap(({ result, state }) =>
      /^(pending|rejected|held|paused)$/.test(state) ? result.target : [],
    ),
  };
}
