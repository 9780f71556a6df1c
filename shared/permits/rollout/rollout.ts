/** A rule set's rollout during one pass: it gives turns before the writes, and judges the changed targets after them. */

import type { KubeClient } from "../../kube/client.js";
import { isTransient } from "../../kube/errors.js";
import { rollsPods, templateVersionOf } from "../../kube/health.js";
import type { KubeObject, Ref } from "../../kube/objects.js";
import { idOf } from "../../kube/objects.js";
import { retrying } from "../../kube/retry.js";
import { released } from "../../merge/plan/plan.js";
import type { Pacing } from "../../rules/pacing.js";
import { healthUnder } from "../../rules/pacing.js";
import { unfinishedGenerationOf } from "../../rulesets/history.js";
import type { RuleSet } from "../../rulesets/rule-set.js";
import { isGoingBack, titleOf } from "../../rulesets/rule-set.js";
import { messageOf } from "../../support/errors.js";
import { sameValue } from "../../support/json.js";
import type { LedgerStore } from "../ledger-store.js";
import type { Permit, PlannedWrite, Restart, Ruling } from "../permit.js";
import { GO } from "../permit.js";
import { adviceOnFailure, adviceOnUndo, failureOf, whyWaiting } from "./advice.js";
import type { Ask } from "./asks.js";
import { admitted, isRepair } from "./asks.js";
import type { Flight, RolloutLedger, Waiter } from "./ledger.js";
import { byTarget, hasFailed, holdsPlace, isIdle, NO_ROLLOUT, RANK } from "./ledger.js";
import { replaceStuckPods, troubleWithPods } from "./pods.js";
import type { Sight, Verdict, Visit } from "./proof.js";
import { judged, needsPods } from "./proof.js";
import type { Verdicts } from "./review.js";
import { tidied, withFailuresHeeded, withVerdicts } from "./review.js";
import type { Occasion } from "./turns.js";
import { haltOn } from "./turns.js";

export type RolloutContext = {
  store: LedgerStore<RolloutLedger>;
  ruleSet: RuleSet;
  pacing: Pacing;
  client: KubeClient;
  /** Reads a whole target afresh. */
  read(target: Ref): Promise<KubeObject | undefined>;
  /** The restarts that the canaries still need. */
  canaries(): Promise<Restart[]>;
  /** The ledger of the rule set that writes under this manager name, as far as we may read it. */
  ledgerOf(manager: string): Promise<RolloutLedger>;
  announce(flight: Flight, message: string): Promise<void>;
};

export class Rollout implements Permit {
  private readonly startedAt: number;
  /** For each target that has asked, whether it got its turn. */
  private readonly asked = new Map<string, boolean>();

  private readonly turnedAt = new Map<string, number>();

  constructor(private readonly context: RolloutContext) {
    this.startedAt = context.client.now();
  }

  concerns({ restart }: PlannedWrite): boolean {
    return restart !== undefined;
  }

  /** The writes that repair what this rollout broke. Never rejects. */
  async repairsAmong(writes: PlannedWrite[]): Promise<Set<PlannedWrite>> {
    const { store, ruleSet, client } = this.context;
    const ledger = await store.read().catch(() => NO_ROLLOUT);
    if (ruleSet.history?.isUndone && !ledger.undone?.isOver) return new Set(writes);
    const flights = byTarget(ledger.flights);
    return new Set(
      writes.filter(
        ({ target, restart }) =>
          restart && isRepair(ledger, flights.get(idOf(target)), restart.ask, client.now()),
      ),
    );
  }

  async ask(writes: PlannedWrite[]): Promise<Ruling> {
    const { pacing, canaries } = this.context;
    const restarts = writes.flatMap(({ restart }) => restart ?? []);
    try {
      const own = byTarget(restarts.map(({ ask }) => ask));
      const found =
        pacing.first && restarts.some(({ ask }) => ask.rank !== RANK.canary) ? await canaries() : [];
      const absent = found.filter(({ ask }) => !own.has(idOf(ask.target)));
      const asks = (await this.asksFor([...restarts, ...absent]))
        .map((ask) => ({ ...ask, isAbsent: !own.has(idOf(ask.target)) }))
        .sort((a, b) => (idOf(a.target) < idOf(b.target) ? -1 : 1));
      const outcome = await this.update((ledger) => admitted(ledger, asks, this.occasion));
      for (const id of own.keys()) this.asked.set(id, outcome?.going.has(id) ?? false);
      for (const { target, at } of outcome?.ledger.flights ?? [])
        if (outcome?.going.has(idOf(target))) this.turnedAt.set(idOf(target), at);
      return {
        answerFor({ target, restart }) {
          if (outcome?.going.has(idOf(target))) return GO;
          const reason = outcome
            ? whyWaiting(outcome.ledger, restart?.ask ?? {}, pacing)
            : "the rollout was undone or resumed meanwhile";
          return { is: "wait", reason };
        },
      };
    } catch (error) {
      const reason = `restarts are held, since the rollout cannot keep its count: ${messageOf(error)}`;
      return { answerFor: () => ({ is: isTransient(error) ? "retry" : "refuse", reason }) };
    }
  }

  /** Judges the visited targets that are in flight, and takes those that need no restart out of the queue. A sweep visits all. */
  async review(visits: Visit[], isSweep: boolean): Promise<RolloutLedger> {
    const { store, ruleSet } = this.context;
    const visited = byTarget(visits);
    const isVisited = ({ target }: { target: Ref }) => isSweep || visited.has(idOf(target));
    const stored = await store.read();
    // What this pass has seen says nothing about a flight that another process has started since.
    const isKnown = ({ target, at }: Flight) => at < this.startedAt || at === this.turnedAt.get(idOf(target));
    const judging = stored.flights
      .filter((flight) => isVisited(flight) && isKnown(flight))
      .map(async (before) => {
        const id = idOf(before.target);
        const visit = { isRight: true, isOpen: false, ...visited.get(id), hadTurn: this.asked.get(id) };
        return [id, { before, verdict: await this.judge(before, visit) }] as const;
      });
    const verdicts: Verdicts = new Map(await Promise.all(judging));
    const isRefused = (id: string) => !this.asked.get(id) && Boolean(visited.get(id)?.refusal);
    for (const id of [...this.asked.keys()].filter(isRefused)) this.asked.delete(id);
    const stillWaits = (waiter: Waiter) =>
      !isVisited(waiter) ||
      (waiter.at >= this.startedAt && (waiter.rank === RANK.canary || !isRefused(idOf(waiter.target)))) ||
      this.asked.has(idOf(waiter.target)) ||
      (waiter.rank === RANK.canary && Boolean(visited.get(idOf(waiter.target))?.isOpen));
    const reviewed = (ledger: RolloutLedger): RolloutLedger => {
      const judgedOn = { ...withVerdicts(ledger, verdicts), waiting: ledger.waiting.filter(stillWaits) };
      // Only a sweep can count the unlisted targets. The bridge sends none for a section, whose count ends with its list.
      const isOver = !ruleSet.instance && judgedOn.waiting.length === 0;
      const unlisted = isSweep ? this.unlistedIn(judgedOn) : isOver ? 0 : ledger.unlisted;
      const next = tidied(
        { ...judgedOn, unlisted: unlisted || undefined },
        unfinishedGenerationOf(ruleSet.history),
      );
      return next.undone && isSweep && isIdle(next)
        ? { ...next, undone: { ...next.undone, isOver: true } }
        : next;
    };
    if (sameValue(reviewed(stored), stored)) return stored;
    return (await this.update((ledger) => ({ ledger: reviewed(ledger) })))?.ledger ?? stored;
  }

  /** Records that these failed targets have been put back. */
  async markAsBack(back: readonly Flight[]): Promise<void> {
    const wants = new Set(back.map(({ uid, want }) => `${uid} ${want}`));
    const marked = (flight: Flight) =>
      hasFailed(flight) && wants.has(`${flight.uid} ${flight.want}`) ? { ...flight, isBack: true } : flight;
    await this.context.store.update((ledger) => ({
      ledger: { ...ledger, flights: ledger.flights.map(marked) },
    }));
  }

  private get occasion(): Occasion {
    const { pacing, client, ruleSet } = this.context;
    return {
      ...pacing,
      revision: ruleSet.revision,
      generation: ruleSet.history?.generation,
      isGoingBack: isGoingBack(ruleSet),
      now: client.now(),
    };
  }

  private unlistedIn({ flights, waiting }: RolloutLedger): number {
    const listed = byTarget([...flights, ...waiting]);
    return [...this.asked].filter(([id, hadTurn]) => !hadTurn && !listed.has(id)).length;
  }

  /** A workload is in flight for one rule set at a time, so that a failure has one cause. A rule set takes its place before it writes. */
  private async asksFor(restarts: Restart[]): Promise<Ask[]> {
    const { now, timeoutMs } = this.occasion;
    const managers = [...new Set(restarts.flatMap(({ peers }) => peers))];
    const ledgers = await Promise.all(managers.map(this.context.ledgerOf));
    const flightsOf = new Map(
      managers.map((manager, index) => [manager, byTarget(ledgers[index]?.flights ?? [])]),
    );
    return restarts.map(({ ask, peers }) => {
      const id = idOf(ask.target);
      const isTaken = peers.some((manager) => {
        const flight = flightsOf.get(manager)?.get(id);
        // The other rule set may be paused, or its bridge may be down.
        const isFresh = flight && Math.abs(now - (flight.since ?? flight.at)) < timeoutMs;
        return isFresh && (holdsPlace(flight) || (hasFailed(flight) && ask.isBusy));
      });
      return { ...ask, isTaken, isRetry: this.asked.get(id) };
    });
  }

  private async judge(flight: Flight, visit: Sight["visit"]): Promise<Verdict> {
    const { pacing, ruleSet, client, read } = this.context;
    // A target that may no longer be read cannot be proven, and must not keep its place.
    const object = await retrying(() => read(flight.target)).catch((error: unknown) => {
      if (isTransient(error)) throw error;
    });
    if (!object || object.metadata.uid !== flight.uid || object.metadata.deletionTimestamp)
      return judged(flight, undefined, this.occasion);
    const health = healthUnder(pacing, object);
    const isRepaired = flight.isBack || (flight.repairs && health.version !== flight.version);
    // If the pods cannot be deleted, the flight ends at its timeout.
    if (isRepaired && !health.isComplete) await replaceStuckPods(client, object).catch(() => {});
    const { occasion } = this;
    const pods =
      rollsPods(object) && needsPods(flight, health, occasion)
        ? await troubleWithPods(client, object, flight)
        : undefined;
    return judged(
      flight,
      { health, visit, pods, owners: () => ownersVersionOf(object, ruleSet.fieldManager) },
      occasion,
    );
  }

  /** Changes the ledger, and acts on any new failure. It gives `undefined` if the pass's rules are no longer the ones in force. */
  private async update<R extends { ledger: RolloutLedger }>(
    change: (ledger: RolloutLedger) => R,
  ): Promise<R | undefined> {
    const { store, ruleSet, announce } = this.context;
    const { history } = ruleSet;
    const { outcome, failures, ledger } = await store.update((stored) => {
      const undone =
        stored.undone && stored.undone.generation >= (history?.generation ?? Infinity)
          ? stored.undone
          : undefined;
      if (Boolean(undone) !== Boolean(history?.isUndone))
        return { ledger: stored, outcome: undefined, failures: [] };
      const outcome = change({ ...stored, undone });
      const { ledger, failures } = withFailuresHeeded(stored, outcome.ledger, this.occasion, history);
      return { ledger: sameValue(ledger, stored) ? stored : ledger, outcome, failures };
    });
    for (const flight of failures) {
      const advice =
        ledger.undone && !history?.isUndone ? adviceOnUndo(ruleSet) : adviceOnFailure(ruleSet, flight);
      const course = haltOn(ledger, flight, this.occasion.maxFailures)
        ? "halted its rollout"
        : "goes on with its rollout";
      await announce(flight, `${titleOf(ruleSet)} ${course}: ${failureOf(flight)}. ${advice}`);
    }
    return outcome;
  }
}

/** A hash of the pod template as it would be without this manager's values. */
export function ownersVersionOf(object: KubeObject, manager: string): string | undefined {
  return rollsPods(object) ? templateVersionOf(released(object, manager).object) : undefined;
}
