/** Gives a rollout what it needs of a pass, and acts on what the rollout finds. */

import { UnfinishedError } from "../../kube/errors.js";
import type { Ref } from "../../kube/objects.js";
import { describe, idOf, refTo, sameKind } from "../../kube/objects.js";
import type { Restart } from "../../permits/permit.js";
import { wayBackOf, whyReverted } from "../../permits/rollout/advice.js";
import type { Flight, RolloutLedger } from "../../permits/rollout/ledger.js";
import { byTarget, hasFailed, NO_ROLLOUT } from "../../permits/rollout/ledger.js";
import type { Visit } from "../../permits/rollout/proof.js";
import { Rollout } from "../../permits/rollout/rollout.js";
import type { Pacing } from "../../rules/pacing.js";
import { isPaced } from "../../rules/pacing.js";
import { unfinishedGenerationOf } from "../../rulesets/history.js";
import type { RuleSet } from "../../rulesets/rule-set.js";
import type { Job } from "../job.js";
import { Preview } from "../read/preview.js";
import type { Result } from "../report/report.js";
import { isNoTarget, isWrite, resultFor, resultOfError } from "../report/report.js";
import { stateOf } from "../report/target-state.js";
import { BATCH_SIZE, type Oversight, reconcileNamed } from "./rule-order.js";
import type { Origin, RuleSetState } from "./rule-set-state.js";

export type Paced = {
  state: RuleSetState;
  origin: Origin;
  /** A long sweep must still heed a pause, and must not outlive the rule set that it began with. */
  halt: Oversight["halt"];
  /** For a Graft: whether its status lists the target as a problem that a sweep has met. */
  isListed?(target: Ref): boolean;
  /** For a Graft: its rules under the last spec that finished, or those that release all. */
  earlier?(spec: "finished" | "none"): Promise<RuleSet | undefined>;
};

type Found = { results: Result[]; isSweep: boolean };

export function rolloutFor(job: Job, { state, origin }: Paced): Rollout | undefined {
  const { ruleSet, client } = job;
  const pacing = ruleSet.rollout;
  if (!pacing || job.preview) return undefined;
  return new Rollout({
    store: state.rollout,
    ruleSet,
    pacing,
    client,
    read: (target) =>
      job.limit(() =>
        client.get(ruleSet.rules.find((rule) => sameKind(rule.target, target))?.target ?? target, target),
      ),
    canaries: () => restartsOfCanaries(job, pacing),
    ledgerOf: (manager) => job.limit(() => state.rolloutOfPeer(manager)),
    announce: (flight, message) => state.warnOfHalt(origin, flight, message),
  });
}

/** Targets arrive in any order, so the canaries are looked up and dry-run before any other target gets its turn. */
async function restartsOfCanaries(job: Job, pacing: Pacing): Promise<Restart[]> {
  const reader = job.newReader();
  const refs: Ref[] = [];
  for (const { target, concerns } of job.ruleSet.rules.filter((rule) => isPaced(pacing, rule.target))) {
    const canaries = { ...target, reads: [], selector: pacing.first };
    for await (const object of reader.list(canaries))
      if (concerns?.(object) !== false) refs.push(refTo(target, object.metadata));
  }
  const dryRun = asDryRun(job, new Preview());
  const unread = (await reconcileNamed(dryRun, refs, reader)).find(({ outcome }) => outcome === "failed");
  if (unread)
    throw new UnfinishedError(
      `the canary ${describe(unread.target)} could not be looked at: ${unread.reason}`,
    );
  return [...dryRun.restarts.values()];
}

function asDryRun(job: Job, preview: Preview): Job {
  return { ...job, preview, permit: undefined, isPaced: false, losses: [], restarts: new Map() };
}

/**
 * Once the server has refused one write, it is asked about those that wait. Otherwise each sweep would try only the
 * first of the targets that it refuses, and the spec would never finish.
 */
async function withRefusalsForeseen(job: Job, results: Result[]): Promise<Result[]> {
  const isRefused = ({ code }: Result) => code === "refused";
  const waiting = results.flatMap(({ code, target }) => (code === "waiting" ? target : []));
  if (waiting.length === 0 || !results.some(isRefused)) return results;
  const foreseen = await reconcileNamed(asDryRun(job, new Preview(true)), waiting, job.newReader());
  const refused = byTarget(foreseen.filter(isRefused));
  return results.map((result) => refused.get(idOf(result.target)) ?? result);
}

/**
 * Deletes the created objects that no workload needs any more. Only a sweep has seen every workload, so any other pass
 * only retries a deletion. A failed target goes back to the finished spec, whose objects stay until the new spec has finished.
 */
async function withDeferredDeletions(
  job: Job,
  { halt, isListed }: Paced,
  pacing: Pacing,
  { results, isSweep }: Found,
): Promise<Result[]> {
  const deferred = results.flatMap(({ code, target }) => (code === "deferred" ? target : []));
  if (deferred.length === 0) return results;
  const { history } = job.ruleSet;
  if (history?.finished !== undefined && unfinishedGenerationOf(history) !== undefined) return results;
  const isBehind = ({ target, code, outcome, held }: Result) =>
    isPaced(pacing, target) && (code === "waiting" || code === "superseded" || outcome === "failed" || held);
  const behind = new Set(results.filter(isBehind).map(({ target }) => target.namespace));
  const isNeeded = ({ namespace }: Ref) =>
    namespace ? behind.has(namespace) || behind.has(undefined) : behind.size > 0;
  const due = deferred.filter((target) => !isNeeded(target) && (isSweep || isListed?.(target)));
  const done: Result[] = [];
  while (due.length > 0 && !(await halt()))
    done.push(
      ...(await reconcileNamed({ ...job, isPaced: false }, due.splice(0, BATCH_SIZE), job.newReader())),
    );
  const deleted = byTarget(done);
  return results.map((result) => deleted.get(idOf(result.target)) ?? result);
}

/** The results of a pass, once its targets in flight are judged and the failed ones are put back. */
export async function afterReview(
  job: Job,
  pass: Paced,
  rollout: Rollout | undefined,
  { results: found, isSweep }: Found,
): Promise<Result[]> {
  const { ruleSet } = job;
  const pacing = ruleSet.rollout;
  if (!pacing) return found;
  const foreseen = rollout && isSweep ? await withRefusalsForeseen(job, found) : found;
  const results = await withDeferredDeletions(job, pass, pacing, { results: foreseen, isSweep });
  const hasPaced = results.some(({ target }) => isPaced(pacing, target));
  if (job.preview) {
    const needsLedger = job.restarts.size > 0 || (hasPaced && !ruleSet.instance);
    return needsLedger
      ? withLedger(job, results, await pass.state.rollout.read().catch(() => NO_ROLLOUT))
      : results;
  }
  if (!rollout || !(isSweep || hasPaced || ruleSet.instance)) return results;
  try {
    const visits = results.map((result) => ({
      ...visitIn(result),
      generation: job.generations.get(idOf(result.target)),
    }));
    const ledger = await rollout.review(visits, isSweep);
    const visited = byTarget(results);
    const due = ledger.flights.filter(
      (flight) =>
        hasFailed(flight) && !flight.isBack && visited.has(idOf(flight.target)) && wayBackOf(ruleSet, flight),
    );
    const back = (await Promise.all(due.map((flight) => putBack(job, pass, flight)))).flat();
    const done = byTarget(back.filter((result) => isWrite(result) || visitIn(result).isRight));
    if (done.size > 0) await rollout.markAsBack(due.filter(({ target }) => done.has(idOf(target))));
    const troubles = back.filter(({ outcome }) => outcome === "failed");
    return [...back.filter(isWrite), ...withLedger(job, results, ledger), ...troubles];
  } catch (error) {
    return [...results, resultOfError(pass.origin.ref, error)];
  }
}

/** Neither the brake nor a turn holds this write. If the finished spec cannot be applied to the target, the target is released. */
async function putBack(job: Job, { earlier }: Paced, flight: Flight): Promise<Result[]> {
  const { target } = flight;
  const under = async (ruleSet: RuleSet | undefined) =>
    ruleSet
      ? reconcileNamed(
          { ...job, ruleSet, permit: undefined, isPaced: false, successors: undefined, restarts: new Map() },
          [target],
          job.newReader(),
        )
      : [];
  const results = wayBackOf(job.ruleSet, flight) === "none" ? [] : await under(await earlier?.("finished"));
  return results.some((result) => stateOf(result) !== "rejected") ? results : under(await earlier?.("none"));
}

function visitIn(result: Result): Visit {
  const { target, outcome, held, reason, code } = result;
  return {
    target,
    isRight: outcome === "unchanged" || isNoTarget(result) || code === "undeclared",
    refusal: outcome === "rejected" && !held ? reason : undefined,
    isOpen: outcome === "failed" || Boolean(held),
  };
}

/** A target that has failed or was reverted is not right, whatever a look at the target alone says. */
function withLedger({ ruleSet, restarts }: Job, results: Result[], { flights }: RolloutLedger): Result[] {
  const troubled = byTarget(flights.filter((flight) => hasFailed(flight) || flight.isReverted));
  return results.map((result) => {
    const id = idOf(result.target);
    const flight = troubled.get(id);
    const want = restarts.get(id)?.ask.want;
    const isSilent = flight?.isReverted && !flight.reverts && result.outcome === "unchanged";
    if (!flight || (want !== flight.want && !isSilent)) return result;
    const cause = flight.isReverted
      ? ({ code: "reverted", reason: whyReverted(ruleSet) } as const)
      : ({ code: "halted", reason: `it failed with this change, since ${flight.failure}` } as const);
    return resultFor(result.target, cause);
  });
}
