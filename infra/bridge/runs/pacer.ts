/**
 * Drives one rule set's rollout. It delivers a target when the ledger gives it its turn, when it changes in flight, and when
 * its time is up. The ledger lists only the next targets, so this delivers the others again as that list empties.
 */

import { LRUCache } from "lru-cache";
import type { Ref } from "../../../shared/kube/objects.js";
import { idOf } from "../../../shared/kube/objects.js";
import type { Flight, RolloutLedger } from "../../../shared/permits/rollout/ledger.js";
import {
  byTarget,
  hasFailed,
  holdsPlace,
  MOST_FLIGHTS,
  MOST_WAITING,
  NO_ROLLOUT,
} from "../../../shared/permits/rollout/ledger.js";
import type { Look } from "../../../shared/permits/rollout/proof.js";
import { nextLooks } from "../../../shared/permits/rollout/proof.js";
import { haltOn, scopeOfPlaces } from "../../../shared/permits/rollout/turns.js";
import type { Pacing } from "../../../shared/rules/pacing.js";
import { isPaced } from "../../../shared/rules/pacing.js";
import type { Outbox } from "../queue/outbox.js";
import type { Clock } from "../queue/schedule.js";

/** A rolling workload's status changes many times in a moment. */
const GATHER_MS = 200;
/** How many targets are offered to the list at a time, and how long they have to join it. */
const REFILL = { targets: MOST_WAITING / 2, ms: 500 };

export type PacerHost = {
  clock: Clock;
  outbox: Pick<Outbox, "add" | "remind" | "addAfter" | "requestSweep">;
  everyTarget(): Ref[];
};

export class Pacer {
  ledger = NO_ROLLOUT;
  private looks = new Map<string, Look>();
  private flights = new Map<string, Flight>();
  /** The targets that changed last while they were not in flight. A target's watch may be ahead of the ledger's. */
  private readonly touchedEarly = new LRUCache<string, true>({ max: MOST_FLIGHTS });
  /** The targets that the present round through all of them has yet to offer. */
  private unoffered: Ref[] = [];
  private needsRound = false;
  /** Some namespace may have free places, and no target in the list. */
  private isUrgent = false;
  private cancelRefill?: () => void;

  constructor(
    private readonly pacing: Pacing,
    private readonly host: PacerHost,
  ) {}

  seen(ledger: RolloutLedger): void {
    const { outbox, clock } = this.host;
    const looks = byTarget(nextLooks(ledger, this.pacing, clock.now()));
    for (const [id, { target }] of new Map([...this.looks, ...looks])) {
      outbox.remind(target, "rollout", looks.get(id)?.at);
      outbox.remind(target, "timeout", looks.get(id)?.until);
    }
    const stageOf = (flight?: Flight) =>
      [flight?.at, flight?.failure, flight?.troubledAt, flight?.isBack].join();
    for (const flight of ledger.flights) {
      const id = idOf(flight.target);
      const known = this.flights.get(id);
      // A new flight needs a look only if its target has changed. If the server refused the write, a look would send it again.
      const isDue = known
        ? stageOf(flight) !== stageOf(known)
        : this.touchedEarly.delete(id) || hasFailed(flight);
      if (isDue) outbox.addAfter(flight.target, GATHER_MS);
    }
    this.noteUnlisted(this.ledger, ledger);
    this.ledger = ledger;
    this.looks = looks;
    this.flights = byTarget(ledger.flights);
    if (!this.cancelRefill) this.refill();
  }

  /** A target has a new version, or has gone. */
  touched(target: Ref): void {
    if (this.flights.has(idOf(target))) this.host.outbox.addAfter(target, GATHER_MS);
    else this.touchedEarly.set(idOf(target), true);
  }

  stop(): void {
    this.cancelRefill?.();
  }

  private noteUnlisted(before: RolloutLedger, ledger: RolloutLedger): void {
    if (!before.unlisted && !ledger.unlisted) return;
    const failuresIn = ({ flights }: RolloutLedger) => flights.filter(hasFailed).length;
    const scopes = new Set(ledger.waiting.map(scopeOfPlaces));
    this.needsRound ||=
      !before.unlisted || before.spills !== ledger.spills || failuresIn(ledger) < failuresIn(before);
    this.isUrgent ||= before.waiting.some((each) => !scopes.has(scopeOfPlaces(each)));
  }

  private refill(): void {
    const { ledger, host, pacing } = this;
    const { maxFailures } = pacing;
    this.cancelRefill = undefined;
    const open = ledger.waiting.filter((each) => !haltOn(ledger, each, maxFailures));
    const isHalted = haltOn(ledger, { causes: [] }, maxFailures);
    if (isHalted || (open.length > MOST_WAITING - REFILL.targets && !this.isUrgent)) return;
    if (this.unoffered.length === 0 && this.needsRound) {
      const listed = byTarget([...ledger.flights, ...ledger.waiting]);
      this.unoffered = host
        .everyTarget()
        .filter((ref) => isPaced(pacing, ref) && !listed.has(idOf(ref)))
        .reverse();
      this.needsRound = false;
    }
    const offered = this.unoffered.splice(-REFILL.targets);
    if (this.unoffered.length === 0) this.isUrgent = false;
    if (offered.length > 0) {
      host.outbox.add(offered, "bulk");
      this.cancelRefill = host.clock.after(REFILL.ms, () => this.refill());
    }
    // The count of unlisted targets is an estimate, which only a sweep corrects.
    else if (ledger.unlisted && ledger.waiting.length === 0 && !ledger.flights.some(holdsPlace))
      host.outbox.requestSweep();
  }
}
