/** What follows from a Graft's phase and its tally: its condition, its finalizer, and when to look again. Pure. */

import type { KubeObject } from "../kube/objects.js";
import { sameKind } from "../kube/objects.js";
import { WORKLOADS } from "../kube/workloads.js";
import { haltOf } from "../permits/rollout/advice.js";
import {
  countsOf,
  type Flight,
  isIdle,
  NO_ROLLOUT,
  type RolloutLedger,
  rolloutIn,
} from "../permits/rollout/ledger.js";
import type { Reason } from "../rulesets/graft-status.js";
import { isReady, reasonOf } from "../rulesets/graft-status.js";
import type { GraftRuleSet } from "../rulesets/grafts.js";
import { hasFinalizer } from "../rulesets/grafts.js";
import { adviceOnHold } from "../rulesets/rule-set.js";
import { counted } from "../support/display.js";
import type { ActivePhase, IdlePhase, Phase } from "./phase.js";
import { isActive } from "./phase.js";
import { tallyIn } from "./status.js";
import type { Counts, Tally, TargetProblem } from "./tally.js";
import { rarerCountsIn } from "./tally.js";

export type Condition = { reason: Reason; message: string };

/** With `targets`, only the targets of those names need another look. */
export type Requeue = { afterMs: number; targets?: string[] };

export type Step = {
  condition?: Condition;
  /** The finalizer comes off. With `orphanedBecause`, not all has been released. */
  removeFinalizer?: { orphanedBecause?: string };
  /** Nothing would be removed now, so a brake that has tripped is reset. */
  resetsBrake?: boolean;
  requeue?: Requeue;
};

/** The first wait, which the bridge doubles while nothing changes. A Graft with no counts yet is probably being swept. */
const WAIT_MS = { soon: 2000, whileSweeping: 30_000 };

/** A deploy tool may delete a Graft together with its roles, and a person then needs time to bring those back. */
const WAIT_FOR_RIGHTS_MS = 600_000;

export function hasWaitedForRights({ metadata }: KubeObject, now: number): boolean {
  return now - Date.parse(metadata.deletionTimestamp ?? "") >= WAIT_FOR_RIGHTS_MS;
}

/** Orphaning cannot be undone, so a Graft that has lost its rights is orphaned only at the last try. */
export function nextStep(phase: Phase, tally: Tally, { isLastTry = false, rollout = NO_ROLLOUT } = {}): Step {
  if (!isActive(phase)) return idleStep(phase);
  const { counts, problems, isStale } = tally;
  const isPaced = phase.ruleSet.rollout && phase.is !== "observing";
  const { reason, message } =
    (isPaced && conditionOfRollout(phase.ruleSet, rollout, problems[0])) || conditionFor(phase, tally);
  const condition = { reason, message: [message, phase.notice ?? []].flat().join("; ") };
  // The bridge delivers each target at its turn, so no sweep is needed until the rollout is over or halts.
  if (isPaced && isUnderWay(phase, rollout) && !(isStale && reason === "Halted")) return { condition };
  if (isStale) return { condition, requeue: { afterMs: WAIT_MS.soon } };
  if (!counts) return { condition, requeue: { afterMs: WAIT_MS.whileSweeping } };

  const isDone = counts.pending + counts.held === 0;
  if (phase.is === "deleting" && isDone && counts.rejected === (tally.forbidden ?? 0)) {
    const orphanedBecause = counts.paused
      ? `it may not write to ${counted(counts.paused, "paused target")}`
      : undefined;
    if (!problems[0]) return { removeFinalizer: { orphanedBecause } };
    if (isLastTry)
      return { removeFinalizer: { orphanedBecause: `it has lost its rights (${problems[0].message})` } };
  }
  // With nothing left to release, it can be deleted even when kubegraft is gone.
  if (phase.is === "releasing" && condition.reason === "Settled" && !counts.paused)
    return { condition, removeFinalizer: {} };
  return {
    condition,
    resetsBrake: phase.is === "enforcing" && isDone,
    requeue: retryFor(condition, counts, problems),
  };
}

/** A deletion need not wait for the proof of its last writes, unless those may leave a StatefulSet's pod to be replaced. */
function isUnderWay({ is }: ActivePhase, rollout: RolloutLedger): boolean {
  if (is !== "deleting") return !isIdle(rollout);
  const isRepairing = ({ repairs, failure, target }: Flight) =>
    repairs && !failure && sameKind(target, WORKLOADS.StatefulSet);
  return countsOf(rollout).waiting > 0 || rollout.flights.some(isRepairing);
}

function conditionOfRollout(
  ruleSet: GraftRuleSet,
  rollout: RolloutLedger,
  gravest: TargetProblem | undefined,
): Condition | undefined {
  const halt = haltOf(ruleSet, rollout);
  if (halt) return { reason: "Halted", message: halt };
  if (isIdle(rollout) || (gravest && gravest.reason !== "Progressing")) return undefined;
  return {
    reason: "RollingOut",
    message: "its targets are being changed in turn; status.rollout has the counts",
  };
}

function idleStep({ is, because }: IdlePhase): Step {
  if (is === "orphaning") return { removeFinalizer: { orphanedBecause: because } };
  if (is === "waiting")
    return { condition: { reason: "Progressing", message: because }, requeue: { afterMs: WAIT_MS.soon } };
  if (is === "paused" || is === "invalid")
    return { condition: { reason: is === "paused" ? "Paused" : "Invalid", message: because } };
  return {};
}

/** No watch shows that a right was granted or a policy was changed. An approval does show, so a hold needs no retry. */
function retryFor(
  { reason }: Condition,
  { pending, rejected, held }: Counts,
  problems: TargetProblem[],
): Requeue | undefined {
  if (isReady(reason) || reason === "RemovalsHeld") return undefined;
  if (reason === "Halted" && pending + rejected === 0) return undefined;
  const areAllListed = reason !== "Forbidden" && problems.length === pending + rejected + held;
  return { afterMs: WAIT_MS.soon, targets: areAllListed ? problems.map(({ target }) => target) : undefined };
}

function conditionFor({ is, ruleSet }: ActivePhase, { counts, problems: [gravest] }: Tally): Condition {
  if (gravest) return { reason: gravest.reason, message: messageFor(ruleSet, gravest, counts?.held || 1) };
  if (!counts) return NOT_LOOKED_AT;
  const { right, pending } = counts;
  const targets = counted(counts.targets, "target");
  if (is === "observing")
    return { reason: "Observing", message: `it would write to ${pending} of ${targets}` };
  if (pending > 0) return { reason: "Progressing", message: `${pending} of ${targets} are not right yet` };
  if (ruleSet.admission?.only) return { reason: "Settled", message: "it acts at admission only" };
  return {
    reason: "Settled",
    message:
      counts.targets === 0
        ? "it has no targets"
        : [`${right} of ${targets} right`, ...rarerCountsIn(counts)].join(", "),
  };
}

export const NOT_LOOKED_AT: Condition = {
  reason: "Progressing",
  message: "its targets have not all been looked at yet",
};

function messageFor(ruleSet: GraftRuleSet, { reason, target, message }: TargetProblem, held: number): string {
  const deadline = ruleSet.history?.isDeleted
    ? " Ten minutes after its deletion, it goes with nothing more released."
    : "";
  const { namespace, name } = ruleSet.account;
  if (reason === "RemovalsHeld")
    return `${counted(held, "target")} would lose something; ${adviceOnHold(ruleSet)}`;
  if (reason !== "Forbidden") return `${target}: ${message}`;
  return `the account ${namespace}/${name} lacks a right.${deadline} It needs those of kubegraft rbac -f, and those of an earlier spec until that is released: ${message}`;
}

/** For the bridge: when the function should next hear of a Graft, judged by what the Graft says of itself. */
export function requeueFor(phase: Phase, object: KubeObject): Requeue | undefined {
  const { condition, removeFinalizer, requeue } = nextStep(phase, tallyIn(object), {
    rollout: rolloutIn(object),
  });
  const isFinalizerWrong = hasFinalizer(object) ? removeFinalizer !== undefined : phase.is === "enforcing";
  const isStatusWrong = condition !== undefined && condition.reason !== reasonOf(object);
  return isFinalizerWrong || isStatusWrong ? { afterMs: WAIT_MS.soon / 2 } : requeue;
}
