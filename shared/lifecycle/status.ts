/** From a tally to a Graft's status, and back. Pure. */

import type { Passed } from "../engine/pass/pass.js";
import type { Result } from "../engine/report/report.js";
import { stateOf } from "../engine/report/target-state.js";
import type { KubeObject } from "../kube/objects.js";
import { describe } from "../kube/objects.js";
import type { Reason } from "../rulesets/graft-status.js";
import {
  isReady,
  MOST_PROBLEMS,
  RARER_STATES,
  REASONS,
  reasonOf,
  statusIn,
} from "../rulesets/graft-status.js";
import { asFinishedUnseen } from "../rulesets/history.js";
import { oneLine } from "../support/display.js";
import type { Fields } from "../support/json.js";
import { fieldOf, sameValue } from "../support/json.js";
import type { Tally } from "./tally.js";
import { countsBy, problemWith } from "./tally.js";

/** As a merge patch, in which `null` removes. */
export function statusFor(
  object: KubeObject,
  { reason, message }: { reason: Reason; message: string },
  { counts, problems, isStale }: Tally,
  now = new Date(),
): Fields {
  const observedGeneration = object.metadata.generation;
  const [status, before] = [isReady(reason) ? "True" : "False", statusIn(object).conditions?.[0]];
  const lastTransitionTime =
    before?.status === status ? before.lastTransitionTime : now.toISOString().replace(/\.\d+/, "");
  const ready = {
    type: "Ready",
    status,
    reason,
    message: oneLine(message).slice(0, 1000),
    observedGeneration,
    lastTransitionTime,
  };
  return {
    observedGeneration,
    conditions: [ready],
    ...(counts ?? { targets: null, right: null, pending: null, rejected: null, held: null }),
    ...Object.fromEntries(RARER_STATES.map((state) => [state, counts?.[state] || null])),
    problems:
      counts || problems.length > 0 ? problems.map(({ target, message }) => ({ target, message })) : null,
    stale: isStale || null,
    ...(statusIn(object).leftOut?.generation !== observedGeneration && { leftOut: null }),
    ...asFinishedUnseen(object),
  };
}

/** Whether the status has all that the patch says. */
export function isStored(object: KubeObject, patch: Fields): boolean {
  return Object.entries(patch).every(([key, value]) =>
    sameValue(value ?? undefined, fieldOf(statusIn(object), key)),
  );
}

/** What the status says about the targets, as text to compare. */
export function verdictIn(object: KubeObject): string {
  const { conditions, targets, right, pending, problems } = statusIn(object);
  return JSON.stringify([conditions, targets, right, pending, problems]);
}

/** The status keeps only the gravest problem's reason, so every problem gets that one. */
export function tallyIn(object: KubeObject): Tally {
  const reason = REASONS.find((each) => each === reasonOf(object));
  if (!reason) return { problems: [] };
  const status = statusIn(object);
  const { targets, problems = [], stale } = status;
  return {
    counts: targets === undefined ? undefined : countsBy(targets, (state) => status[state] ?? 0),
    problems: problems.map((problem) => ({
      ...problem,
      reason: reason === "RollingOut" || reason === "Halted" ? "Progressing" : reason,
    })),
    isStale: stale,
  };
}

/** What a pass over a few targets has found that the stored tally lacks. `isUnsettled` says that some target is not right. */
export function newsIn({ results, sent, dryRun }: Passed, { problems, counts }: Tally) {
  const listed = new Set(problems.map(({ target }) => target));
  const isListed = ({ target }: Result) => listed.has(describe(target));
  const isAsListed = (result: Result) =>
    isListed(result) && problemWith(result) && (stateOf(result) !== "rejected" || counts?.rejected);
  // A sweep after each retry would also reset the retry's backoff.
  if (results.length > 0 && results.every(isAsListed)) return undefined;
  const hasRoom = problems.length < MOST_PROBLEMS;
  const isUnsettled = hasRoom && results.some((result) => problemWith(result) && !isListed(result));
  const hasMoved =
    [...sent.values()].some(({ first, last }) => first || last) ||
    results.some(
      (result) =>
        result.code === "absent" ||
        RARER_STATES.some((state) => state === stateOf(result) && !counts?.[state]) ||
        result.code === "immutable" ||
        (result.code === "deferred" && hasRoom) ||
        (isListed(result) && !problemWith(result) && result.code !== "waiting"),
    );
  return isUnsettled || hasMoved || dryRun ? { isUnsettled } : undefined;
}
