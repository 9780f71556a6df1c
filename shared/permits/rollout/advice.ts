/** What people are told of a rollout. */

import { describe } from "../../kube/objects.js";
import { pacingOf } from "../../rules/pacing.js";
import { unfinishedGenerationOf } from "../../rulesets/history.js";
import type { RuleSet } from "../../rulesets/rule-set.js";
import { argumentFor } from "../../rulesets/rule-set.js";
import type { Flight, RolloutLedger, Waiter } from "./ledger.js";
import { countsOf, hasFailed, holdsPlace } from "./ledger.js";
import type { Limits } from "./turns.js";
import { haltOn, nextUp } from "./turns.js";

export function failureOf({ target, failure }: Flight): string {
  return `${describe(target)} failed, since ${failure}`;
}

const commandFor = (ruleSet: RuleSet, verb: string) => `kubegraft rollout ${verb} ${argumentFor(ruleSet)}`;

export function adviceOnUndo(ruleSet: RuleSet): string {
  const { finished } = ruleSet.history ?? {};
  const goal = finished ? `generation ${finished}` : "nothing, since no spec has finished a rollout";
  return `It goes back to ${goal}. Fix the Graft, or try the same spec again with: ${commandFor(ruleSet, "resume")}`;
}

/**
 * What a failed target goes back to. If only a source has changed, there is no earlier spec. A target that has lost a pod
 * is then released, and one whose old pods still serve is left as it is.
 */
export function wayBackOf(
  { history, instance, mode }: RuleSet,
  { isFirst, stopsPods }: Flight,
): "finished" | "none" | undefined {
  if (!instance || history?.isUndone || history?.isDeleted) return undefined;
  if (!isFirst && unfinishedGenerationOf(history) !== undefined) return "finished";
  return mode === "enforce" && (isFirst || stopsPods) ? "none" : undefined;
}

export function adviceOnFailure(ruleSet: RuleSet, flight: Flight): string {
  const { history } = ruleSet;
  const isBack = wayBackOf(ruleSet, flight) !== undefined;
  const mayUndo = unfinishedGenerationOf(history) !== undefined;
  return [
    isBack && "It is put back.",
    !isBack && history?.obstacleToUndo && `It cannot be put back, since ${history.obstacleToUndo}.`,
    !mayUndo && flight.source && `The source that changed last is ${flight.source}.`,
    mayUndo ? `Fix the Graft, take the others back with: ${commandFor(ruleSet, "undo")},` : "Fix the cause,",
    `or go on regardless with: ${commandFor(ruleSet, "resume")}`,
  ]
    .filter(Boolean)
    .join(" ");
}

export function whyReverted(ruleSet: RuleSet): string {
  return `another writer keeps taking our change to its pod template back; stop that writer, and run: ${commandFor(ruleSet, "resume")}`;
}

/** Why the rollout cannot go on or finish, and what a person can do. `undefined` if it can. */
export function haltOf(ruleSet: RuleSet, ledger: RolloutLedger): string | undefined {
  const { flights, undone } = ledger;
  const pacing = ruleSet.rollout ?? pacingOf({});
  const isUndone = undone && undone.generation === ruleSet.history?.generation;
  const failed = flights.filter((each) => hasFailed(each) && (!isUndone || each.at > undone.at));
  const isStill = () => !flights.some(holdsPlace) && nextUp(ledger, pacing, Infinity).length === 0;
  const [flight] = failed;
  if (flight && (failed.length > pacing.maxFailures || isStill()))
    return `${failureOf(flight)}. ${adviceOnFailure(ruleSet, flight)}`;
  if (isUndone)
    return `generation ${undone.generation} is undone: ${undone.because}. ${adviceOnUndo(ruleSet)}`;
  const canary = flights.find(({ parked }) => parked);
  if (!canary || !isStill()) return undefined;
  return `no canary is proven, so the other targets wait. ${describe(canary.target)} cannot be, since ${canary.parked}. Let it run, or go on with no canary: ${commandFor(ruleSet, "resume")}`;
}

export function whyWaiting(
  ledger: RolloutLedger,
  entry: Pick<Waiter, "causes">,
  { maxFailures }: Limits,
): string {
  const halt = haltOn(ledger, entry, maxFailures);
  if (halt) return `the rollout is halted, since ${describe(halt.target)} failed`;
  const { inFlight, waiting } = countsOf(ledger);
  return `it waits for its turn in the rollout: ${inFlight} in flight, ${waiting} waiting`;
}
