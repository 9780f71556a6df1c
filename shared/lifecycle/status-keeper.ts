/**
 * Keeps one Graft's status true through one invocation. Only a sweep writes counts, shrinks the footprint or takes the
 * finalizer off. A pass over a few targets at most marks the status stale, and the bridge answers that with a sweep.
 */

import type { KubeObject, Ref } from "../kube/objects.js";
import { idOf } from "../kube/objects.js";
import { untripped } from "../permits/brake/ledger.js";
import type { RolloutLedger } from "../permits/rollout/ledger.js";
import { hasFailed, isIdle, rolloutIn } from "../permits/rollout/ledger.js";
import { stillNeeded } from "../rules/footprints.js";
import { asWritten, isReady, reasonOf, recordedIn, statusIn } from "../rulesets/graft-status.js";
import { hasFinalizer } from "../rulesets/grafts.js";
import type { Fields } from "../support/json.js";
import { hasWaitedForRights, NOT_LOOKED_AT, nextStep, type Step } from "./next-step.js";
import type { ActivePhase, IdlePhase } from "./phase.js";
import { isStored, statusFor, verdictIn } from "./status.js";
import type { StatusWriter } from "./status-writer.js";
import type { Survey } from "./tally.js";

export class StatusKeeper {
  constructor(
    readonly writer: StatusWriter,
    private readonly warnOfOrphaning: (because: string) => Promise<void>,
  ) {}

  async enter(phase: IdlePhase): Promise<void> {
    const { condition, removeFinalizer, requeue } = nextStep(phase, { problems: [] });
    if (condition)
      await this.writer.writeStatus((object) =>
        statusFor(object, condition, { problems: [], isStale: Boolean(requeue) }),
      );
    if (removeFinalizer?.orphanedBecause) await this.orphan(removeFinalizer.orphanedBecause);
  }

  /** With `isUnsettled`, the Graft also stops saying that it is settled. */
  async mark({ isStale = true, isUnsettled = false }): Promise<void> {
    // A sweep may have cleared the mark since this invocation read the Graft.
    if (isStale && statusIn(this.writer.latest).stale) await this.writer.refreshed();
    await this.writer.writeStatus((object) => {
      const stale = isStale || statusIn(object).stale;
      return isUnsettled && reasonOf(object) === "Settled"
        ? statusFor(object, NOT_LOOKED_AT, { problems: [], isStale: stale })
        : { stale: stale ?? null };
    });
  }

  /** Comes before a sweep reads any target, so that a mark which is there at its end is news that the sweep may have missed. */
  clearMark(): Promise<void> {
    return this.writer.writeStatus(() => ({ stale: null }));
  }

  /** After a sweep that began at the version `since`. */
  async conclude(phase: ActivePhase, survey: Survey, since: KubeObject): Promise<void> {
    const { writer } = this;
    let { step } = afterSweep(phase, survey, writer.latest, since);
    await writer.writeStatus((object) => {
      const outcome = afterSweep(phase, survey, object, since);
      step = outcome.step;
      return outcome.status;
    });
    if (step.removeFinalizer?.orphanedBecause) await this.orphan(step.removeFinalizer.orphanedBecause);
    else if (step.removeFinalizer) {
      // Another process may find something left before the finalizer is off.
      const verdict = verdictIn(writer.latest);
      await writer.removeFinalizer((object) => !statusIn(object).stale && verdictIn(object) === verdict);
    }
  }

  private async orphan(because: string): Promise<void> {
    if (hasFinalizer(this.writer.latest)) await this.warnOfOrphaning(because);
    await this.writer.removeFinalizer();
  }
}

/**
 * Whether every target that could take the spec has taken it. A paused or a rejected target could not.
 * A spec that every target rejects is nothing to go back to, so it does not replace an earlier one.
 */
function hasReachedAll({ counts, forbidden, deferred = 0 }: Survey["tally"], hasEarlier: boolean): boolean {
  const isOfNoUse = hasEarlier && counts.right === 0 && counts.rejected > 0;
  return counts.pending + counts.held === deferred && !forbidden && !isOfNoUse;
}

/** A rejected target is in the ledger whenever it is tried again. */
function isIdleBut(ledger: RolloutLedger, unsettled: Ref[]): boolean {
  const ids = new Set(unsettled.map(idOf));
  const isOther = ({ target }: { target: Ref }) => !ids.has(idOf(target));
  const flights = ledger.flights.filter((flight) => isOther(flight) || flight.written || hasFailed(flight));
  return isIdle({ ...ledger, flights, waiting: ledger.waiting.filter(isOther) });
}

/** The next step and the status that follow from a sweep, which began at the version `since`. */
export function afterSweep(
  phase: ActivePhase,
  { tally, unsettled }: Survey,
  object: KubeObject,
  since: KubeObject,
): { step: Step; status?: Fields } {
  const { is, ruleSet } = phase;
  const stored = statusIn(object);
  const step = nextStep(phase, tally, {
    isLastTry: hasWaitedForRights(object, Date.now()),
    rollout: rolloutIn(object),
  });
  const { condition, resetsBrake } = step;
  const verdict = condition && statusFor(object, condition, tally);
  // Another process may have seen more than this sweep did.
  const isContested =
    stored.targets !== undefined &&
    verdictIn(object) !== verdictIn(since) &&
    !isStored(object, verdict ?? {});
  if (stored.stale || isContested)
    return { step: {}, status: { ...(!isReady(condition?.reason) && verdict), stale: true } };

  const brake = resetsBrake && untripped(stored.brake, statusIn(since).brake);
  const hasFinished =
    (is === "enforcing" || is === "releasing") &&
    !ruleSet.history?.isUndone &&
    (!ruleSet.rollout || isIdleBut(rolloutIn(object), unsettled)) &&
    hasReachedAll(tally, stored.finished !== undefined);
  const footprints = stillNeeded(recordedIn(object) ?? [], ruleSet.footprints, unsettled);
  const status = verdict && {
    ...verdict,
    ...(brake && { brake }),
    ...(hasFinished &&
      (ruleSet.rollout || stored.finished) && { finished: { generation: object.metadata.generation } }),
    ...(stored.rollout && !ruleSet.rollout && { rollout: null }),
    ...((is === "enforcing" || is === "releasing") && asWritten(footprints)),
  };
  return { step, status };
}
