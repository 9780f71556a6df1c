/** Whether a changed target is proven, has failed, or needs more time. These functions are pure, and take the time. */

import type { Health } from "../../kube/health.js";
import { rollsPods } from "../../kube/health.js";
import type { Ref } from "../../kube/objects.js";
import { sameKind } from "../../kube/objects.js";
import { WORKLOADS } from "../../kube/workloads.js";
import type { Pacing } from "../../rules/pacing.js";
import { printable } from "../../support/display.js";
import type { Flight, RolloutLedger } from "./ledger.js";
import { hasFailed, holdsPlace, RANK } from "./ledger.js";
import type { PodTrouble } from "./pods.js";
import type { Occasion } from "./turns.js";
import { nextUp } from "./turns.js";

/** How long a place is kept for a write that has not shown. */
export const UNWRITTEN_MS = 10_000;
/** A new pod that cannot pull its image, keeps crashing or cannot be created has failed after this long. */
export const FAILING_MS = 30_000;
/** A workload's pods are not looked at sooner than this after the write. */
export const PODS_AFTER_MS = 2000;
/** A change that another writer keeps taking back is tried again after this long. */
const REVERTED_MS = 3_600_000;

export const RUNS_NO_POD =
  "it runs no pod with the change: it is paused, has no replicas, or updates only on delete";

/** What became of a target in a pass. With `hadTurn: false`, the target asked and was refused. */
export type Visit = {
  target: Ref;
  /** The generation that the pass has read. */
  generation?: number;
  hadTurn?: boolean;
  isRight: boolean;
  /** It is still to be written. */
  isOpen: boolean;
  refusal?: string;
};

/** All that is known of a target in flight. `owners` gives the hash of its pod template without our values. */
export type Sight = {
  health: Health;
  visit: Omit<Visit, "target">;
  pods?: PodTrouble;
  owners(): string | undefined;
};

/** The flight as it stands now. It is `undefined` if it is over with no proof. */
export type Verdict = Flight | "proven" | undefined;

type Times = Pick<Occasion, "soakMs" | "timeoutMs" | "isGoingBack" | "now">;

/** Our write makes one generation, and whoever takes it back makes another. */
export function wasTakenBack({ generation = Infinity }: Flight, present: number): boolean {
  return present >= generation + 2;
}

/** Whether the verdict may depend on the workload's pods. */
export function needsPods(flight: Flight, health: Health, { now, timeoutMs }: Times): boolean {
  const isDue = now >= flight.at + Math.min(PODS_AFTER_MS, timeoutMs) || health.stalledAt !== undefined;
  return isDue && !health.isComplete && health.restarts && !hasFailed(flight) && !flight.isReverted;
}

/** With no `sight`, the target is gone. */
export function judged(flight: Flight, seen: Sight | undefined, times: Times): Verdict {
  if (flight.isGone) return flight;
  if (!seen) return flight.isBack ? { ...flight, soak: undefined, isGone: true } : undefined;
  const { health } = seen;
  // Another process may have written to the target since this pass found it right.
  const isStale = (seen.visit.generation ?? health.generation) < health.generation;
  const visit = { ...seen.visit, isRight: seen.visit.isRight && !isStale };
  const sight = { ...seen, visit };
  if (flight.isReverted) {
    const isOver = health.version !== flight.version || (flight.reverts && visit.isRight);
    return isOver || times.now >= flight.at + REVERTED_MS ? undefined : flight;
  }
  if (hasFailed(flight)) return afterFailure(flight, sight, times);
  if (health.version === flight.version) return whileUnwritten(flight, sight, times);
  if (!isDeployedSince(flight, sight)) return inFlight({ ...flight, written: health.version }, sight, times);
  if (leavesPodStuck(flight)) return failedAtDeploy(flight, seen.owners());
  // A canary may still run well with the change, and no trouble of its owner's deploy is ours.
  const { soak: _soak, troubledAt: _troubledAt, ...rest } = flight;
  return flight.rank === RANK.canary ? { ...rest, written: health.version, blame: "none" } : undefined;
}

/** A StatefulSet keeps the pod that our change broke, whatever its owner deploys. Only a failure has that pod replaced. */
export function leavesPodStuck(flight: Flight): boolean {
  const { target, troubledAt, soak, blame, isReturning } = flight;
  const isOursAndFailing = troubledAt !== undefined && !soak && blame !== "none" && !isReturning;
  return sameKind(target, WORKLOADS.StatefulSet) && isOursAndFailing && holdsPlace(flight);
}

export function failedAtDeploy(flight: Flight, owners: string | undefined): Flight {
  return { ...withOwners(flight, owners), failure: "its new pod was failing when its owner deployed" };
}

function isDeployedSince(flight: Flight, { health, owners }: Sight): boolean {
  if (!rollsPods(flight.target)) return false;
  if (flight.written) return flight.written !== health.version;
  // At the first look, a later generation may be a change of scale.
  return wasTakenBack(flight, health.generation) && owners() !== flight.owners;
}

function whileUnwritten(flight: Flight, { health, visit }: Sight, { now }: Times): Verdict {
  if (visit.hadTurn && visit.refusal) return unproven(flight, `its write was rejected: ${visit.refusal}`);
  const isTakenBack = wasTakenBack(flight, health.generation);
  // The rule takes it for right, as `reload` does once it has recorded the restart.
  if (isTakenBack && visit.isRight && flight.causes) return { ...flight, at: now, isReverted: true };
  if (visit.isRight || (visit.hadTurn && !visit.isOpen && !isTakenBack)) return undefined;
  return flight.parked || now < flight.at + UNWRITTEN_MS ? flight : undefined;
}

/** A failed target recovers only if it runs well with all that the rule wants. */
function afterFailure(flight: Flight, { health, visit, owners }: Sight, times: Times): Verdict {
  const { soak, ...unsoaked } = flight;
  if (!visit.isRight) return withOwners(unsoaked, owners());
  const {
    failure: _,
    isBack,
    wave: _wave,
    written: _written,
    troubledAt: _troubledAt,
    ...forgiven
  } = unsoaked;
  // The rule now wants what the target was put back to. The flight goes on until its pods run, and proves nothing.
  if (health.version === flight.version || (isBack && times.isGoingBack))
    return health.isComplete
      ? undefined
      : {
          ...forgiven,
          want: "",
          version: "",
          generation: undefined,
          since: times.now,
          isReturning: true,
          repairs: true,
        };
  if (!health.restarts || !health.isObserved || !health.isComplete) return withOwners(unsoaked, owners());
  const soaking = soak ?? soakFrom(health, times);
  return times.now >= soaking.since + times.soakMs ? undefined : { ...flight, soak: soaking };
}

/** Once its owner has deployed, a failed target's trouble may be of that deploy. */
export function withOwners(flight: Flight, owners: string | undefined): Flight {
  return owners === flight.owners ? flight : { ...flight, owners, blame: "none" };
}

const soakFrom = ({ version, availability }: Health, { now }: Times) => ({
  since: now,
  version,
  availability,
});

function inFlight(before: Flight, sight: Sight, times: Times): Verdict {
  const { health, pods } = sight;
  const { now } = times;
  if (!health.restarts)
    return before.troubledAt && !before.soak
      ? failed(before, sight, "it was paused or scaled to zero while its new pods were failing")
      : unproven(before, RUNS_NO_POD);
  const flight = withProgress(before, health, now);
  const { soak, ...unsoaked } = flight;
  if (pods?.is === "failing") {
    if (flight.parked && flight.blame === "none") return unsoaked;
    // A pod that is old when it is first seen to fail gets a second look.
    const troubledAt = flight.troubledAt ?? Math.max(pods.since ?? now, now - FAILING_MS + 5000);
    return now < troubledAt + FAILING_MS ? { ...unsoaked, troubledAt } : failed(flight, sight, pods.message);
  }
  const isUp = soak ? health.availability >= soak.availability : health.isObserved && health.isComplete;
  if (!isUp) return whileIncomplete(unsoaked, sight, times);
  const soaking = soak ?? soakFrom(health, times);
  if (now >= soaking.since + times.soakMs) return "proven";
  // Its pods have run with the change, so from now on a lost node or an eviction says nothing about it.
  return { ...flight, soak: soaking, parked: undefined, blame: flight.blame ?? "containers" };
}

/** The timeout starts again when one more new pod is available. */
function withProgress(
  flight: Flight,
  { isObserved, updatedAndAvailable, wanted }: Health,
  now: number,
): Flight {
  const isScaled = flight.replicas !== undefined && flight.replicas !== wanted;
  const hasProgressed = isObserved && updatedAndAvailable > (flight.available ?? 0);
  return {
    ...flight,
    ...(isScaled && { blame: flight.blame ?? "containers" }),
    ...(hasProgressed && { available: updatedAndAvailable, since: now, troubledAt: undefined }),
  };
}

function whileIncomplete(flight: Flight, sight: Sight, { now, timeoutMs }: Times): Verdict {
  const { health, pods } = sight;
  const { at, since = at } = flight;
  // The condition has whole seconds, and stays from an earlier rollout until the controller sees progress.
  const isStalled = health.isObserved && (health.stalledAt ?? -Infinity) > at - 1000;
  if (flight.parked || (!isStalled && now < since + timeoutMs)) return flight;
  const lateness = isStalled
    ? "it passed its progress deadline"
    : `it was not proven within ${timeoutMs / 1000} s`;
  const why = [`${lateness}: ${health.progress}`, pods?.message ?? []].flat().join("; ");
  // If other pods have run with the change, a recent pod is probably still starting after an eviction or a change of scale.
  const isStarting = flight.available && (pods?.since ?? 0) > (since + now) / 2;
  const isOfContainers =
    !rollsPods(flight.target) || (pods?.is === "unready" && !isStarting) || pods?.is === "unknown";
  const isOurs = flight.blame ? isOfContainers : pods?.is !== "lost";
  return isOurs ? failed(flight, sight, why) : unproven(flight, why);
}

function failed(flight: Flight, { visit }: Sight, why: string): Verdict {
  if (flight.isReturning) return undefined;
  if (flight.blame === "none") return unproven(flight, why);
  // The rule wants something else by now. The target's next ask is a repair.
  if (visit.hadTurn === false)
    return { ...flight, soak: undefined, troubledAt: flight.troubledAt ?? flight.at };
  return { ...flight, soak: undefined, parked: undefined, failure: shortened(why) };
}

/** The flight shows nothing about the change. A canary stays, since it may yet. */
function unproven(flight: Flight, why: string): Verdict {
  if (flight.rank !== RANK.canary) return undefined;
  return {
    ...flight,
    soak: undefined,
    troubledAt: undefined,
    blame: flight.blame ?? "containers",
    parked: flight.parked ?? shortened(why),
  };
}

const shortened = (why: string) => printable(why).slice(0, 400);

/** A target that a driver of the rollout must deliver `at` this time, and again at its timeout, `until`. */
export type Look = { target: Ref; at: number; until?: number };

/** A pod's trouble does not show in its workload's status, so a flight is looked at from `at` on, with backoff. */
export function nextLooks(ledger: RolloutLedger, pacing: Pacing, now: number): Look[] {
  const flights = ledger.flights.map(({ target, at, since = at, soak, troubledAt }) => ({
    target,
    at: soak
      ? soak.since + pacing.soakMs
      : troubledAt
        ? troubledAt + FAILING_MS
        : Math.max(at, since) + PODS_AFTER_MS,
    until: since + pacing.timeoutMs,
  }));
  const turns = [Infinity, now].flatMap((time) => nextUp(ledger, pacing, time));
  return [...flights, ...turns.map(({ target, notBefore = 0 }) => ({ target, at: notBefore }))];
}
