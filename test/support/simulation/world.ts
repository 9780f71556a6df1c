/** Plays a story against the rollout's pure decisions, with a clock of its own, and throws when a rule is broken. */

import assert from "node:assert/strict";
import { idOf } from "../../../shared/kube/objects.js";
import { admitted } from "../../../shared/permits/rollout/asks.js";
import {
  byTarget,
  hasFailed,
  holdsPlace,
  isIdle,
  NO_ROLLOUT,
  RANK,
} from "../../../shared/permits/rollout/ledger.js";
import { judged, needsPods, nextLooks } from "../../../shared/permits/rollout/proof.js";
import { tidied, withFailuresHeeded, withVerdicts } from "../../../shared/permits/rollout/review.js";
import { nextUp } from "../../../shared/permits/rollout/turns.js";
import { isBad, SOAK_MS, Workload } from "./workload.js";

const TICK_MS = 4000;
const TIMEOUT_MS = 90_000;

/** What each event does to one workload. */
const EVENTS = {
  scale: (each, now) => {
    each.change(now, { replicas: each.replicas + 1 });
    each.disturbance = { is: "unscheduled", until: now + 2 * TIMEOUT_MS };
  },
  scaleToZero: (each, now) => each.change(now, { replicas: 0 }),
  evict: (each, now) => (each.disturbance = { is: "unready", since: now, until: now + 10_000 }),
  loseNode: (each, now) => (each.disturbance = { is: "lost", until: now + 2 * TIMEOUT_MS }),
  pause: (each, now) => each.change(now, { isPaused: !each.isPaused }),
  deploy: (each, now) => each.change(now, { deploys: each.deploys + 1, hasBrokenImage: false }),
  deployBroken: (each, now) => each.change(now, { deploys: each.deploys + 1, hasBrokenImage: true }),
  addOperator: (each) => (each.hasOperator = true),
  delete: (each) => (each.isGone = true),
};

export const WORKLOAD_EVENTS = Object.keys(EVENTS);
export const OTHER_EVENTS = [
  "good",
  "bad-failing",
  "bad-unready",
  "goodSource",
  "badSource",
  "deleteGraft",
  "kill",
  "redeliver",
];

export class World {
  now = 1_000_000;
  ledger = NO_ROLLOUT;
  /** The Graft's spec, and the last one that finished. */
  spec = { generation: 0 };
  finished = this.spec;
  /** The invocations that are under way. Two overlap, as under two replicas. */
  passes = [];
  /** For each value: how many sound workloads have got it, and how many of those the story has disturbed. */
  reach = new Map();
  changes = 0;

  constructor({ workloads, ...pacing }) {
    this.pacing = { ...pacing, soakMs: SOAK_MS, timeoutMs: TIMEOUT_MS };
    this.workloads = workloads.map((traits, index) => new Workload(`web-${index}`, traits));
  }

  get present() {
    return this.workloads.filter(({ isGone }) => !isGone);
  }

  play(events) {
    for (const { event, on, ticks } of events) {
      this.happen(event, this.workloads[on % this.workloads.length]);
      for (let tick = 0; tick < ticks; tick++) this.tick();
    }
    for (let tick = 0, still = 0; still < 4; tick++) {
      assert(tick < 1000, "the rollout never ends");
      this.tick();
      still = this.isMoving ? 0 : still + 1;
    }
    this.checkEnd();
  }

  get isMoving() {
    const { ledger, pacing, needsSweep } = this;
    return (
      needsSweep ||
      this.present.some((each) => each.isSettling(this.now)) ||
      nextUp(ledger, pacing, Infinity).length > 0 ||
      ledger.flights.some((each) => holdsPlace(each) || each.soak)
    );
  }

  happen(event, workload) {
    if (event === "kill") this.passes.length = 0;
    else if (event === "redeliver") this.passes.push(this.pass(this.present));
    else if (event in EVENTS) {
      if (this.reach.has(workload.value)) this.reach.get(workload.value).excused++;
      EVENTS[event](workload, this.now);
      workload.unprovenSince = undefined;
    } else if (!this.spec.isDeleted) this.edit(event);
    this.needsSweep = true;
  }

  edit(event) {
    // An invocation reads the Graft again after its writes, and redoes them if the Graft has changed. That is not modelled.
    while (this.passes.length > 0) this.step();
    const isSource = event.endsWith("Source");
    const value =
      event === "deleteGraft" ? undefined : `${event.replace("badSource", "bad-failing")}-${++this.changes}`;
    if (isSource && this.spec.generation > 0) this.spec.value = value;
    else this.spec = { generation: this.spec.generation + 1, value, isDeleted: value === undefined };
  }

  get isUndone() {
    return this.ledger.undone?.generation === this.spec.generation;
  }

  tick() {
    this.now += TICK_MS;
    const due = byTarget(nextLooks(this.ledger, this.pacing, this.now).filter(({ at }) => at <= this.now));
    const flights = byTarget(this.ledger.flights);
    const isDue = ({ target }) => this.needsSweep || due.has(idOf(target)) || flights.has(idOf(target));
    const targets = this.workloads.filter(isDue);
    this.needsSweep = false;
    if (targets.length > 0) this.passes.push(this.pass(targets));
    // Each invocation is left in the middle at the end of a tick, so that an event or a kill can fall there.
    this.step();
    this.step();
    // A workload that runs no pods takes no place, so only the bridge's loop limit slows its writes.
    for (const each of this.present)
      if (each.hasOperator && each.value && each.runs) {
        if (this.reach.has(each.value)) this.reach.get(each.value).excused++;
        each.change(this.now, { value: undefined, unprovenSince: undefined });
        this.needsSweep = true;
      }
    this.check();
  }

  step() {
    this.passes = this.passes.filter((pass) => !pass.next().done);
  }

  askFor(each, value) {
    const { version, generation, restarts, isComplete, isSound, wanted } = each.health(this.now);
    const rank = !isComplete || !restarts ? RANK.broken : each.stopsPods ? RANK.stopsPods : RANK.usual;
    return {
      target: each.target,
      version,
      generation,
      replicas: wanted,
      owners: String(each.deploys),
      want: String(value),
      rank: each.isCanary ? RANK.canary : rank,
      blame: isComplete ? undefined : isSound ? "containers" : "none",
      needsNoPlace: !restarts,
      isBusy: restarts && !isComplete,
    };
  }

  /** One invocation: it asks, writes, and reviews. Other things happen at each `yield`. */
  *pass(targets) {
    const { spec, isUndone, now: startedAt } = this;
    const { value } = isUndone ? this.finished : spec;
    const obstacleToUndo = spec.isDeleted || spec === this.finished;
    const history = { generation: spec.generation, isUndone, obstacleToUndo };
    const occasion = () => ({
      ...this.pacing,
      revision: `${spec.generation} ${isUndone}`,
      isGoingBack: isUndone || spec.isDeleted,
      now: this.now,
    });
    const update = (change) => {
      if (this.isUndone !== isUndone) return;
      const before = { ...this.ledger, undone: isUndone ? this.ledger.undone : undefined };
      const { ledger, failures } = withFailuresHeeded(before, change(before), occasion(), history);
      this.ledger = ledger;
      this.needsSweep ||= this.isUndone !== isUndone;
      for (const flight of failures)
        assert(isBad(flight.want), `the good value ${flight.want} is blamed for ${flight.target.name}`);
      assert(!this.isUndone || isUndone || isBad(value), `the good value ${value} is undone`);
    };
    const lacking = this.present.filter(
      (each) => each.value !== value && (each.isCanary || targets.includes(each)),
    );
    const asks = lacking.map((each) => ({ ...this.askFor(each, value), isAbsent: !targets.includes(each) }));
    const generations = new Map(targets.map((each) => [each, each.generation]));
    let going = new Set();
    if (asks.some(({ isAbsent }) => !isAbsent))
      update((ledger) => {
        const outcome = admitted(ledger, asks, occasion());
        going = outcome.going;
        return outcome.ledger;
      });
    yield;
    // A write is guarded by the version that was read.
    const conflicts = lacking.filter(
      (each, index) => going.has(idOf(each.target)) && !this.write(each, value, asks[index].generation),
    );
    this.needsSweep ||= conflicts.length > 0;
    yield;
    const verdicts = new Map();
    for (const before of this.ledger.flights) {
      const each = targets.find(({ target }) => target.name === before.target.name);
      const hadTurn = lacking.includes(each) ? going.has(idOf(before.target)) : undefined;
      const visit = {
        hadTurn,
        generation: generations.get(each),
        isRight: hadTurn === undefined,
        isOpen: conflicts.includes(each),
      };
      if (each && (before.at < startedAt || (hadTurn && before.at === startedAt)))
        verdicts.set(idOf(before.target), { before, verdict: this.judge(each, before, visit, occasion()) });
    }
    const stillWaits = ({ target }) =>
      this.present.some((each) => each.target.name === target.name && each.value !== value);
    update((ledger) =>
      tidied({ ...withVerdicts(ledger, verdicts), waiting: ledger.waiting.filter(stillWaits) }),
    );
    if (!isUndone && !obstacleToUndo) this.putBack(value);
    if (
      !isUndone &&
      isIdle(this.ledger) &&
      this.present.every((each) => each.value === value || each.hasOperator)
    )
      this.finished = spec;
  }

  judge(each, flight, visit, occasion) {
    if (each.isGone) return judged(flight, undefined, occasion);
    const health = each.health(this.now);
    const pods = needsPods(flight, health, occasion) ? each.pods(this.now) : undefined;
    return judged(flight, { health, visit, pods, owners: () => String(each.deploys) }, occasion);
  }

  write(each, value, generation) {
    if (each.isGone || each.generation !== generation) return false;
    this.checkCanariesWentFirst(each, value);
    const reach = this.reach.get(value) ?? { sound: 0, excused: 0 };
    this.reach.set(value, reach);
    const { isComplete, isSound } = each.health(this.now);
    if (each.runs && isComplete) reach.sound++;
    each.isOursToBlame = each.runs && isSound;
    // The count of an operator's reverts starts again with each deploy, pause or edit.
    const round = `${value} ${each.deploys} ${each.runs} ${this.changes}`;
    each.writes = each.round === round ? each.writes + 1 : 1;
    Object.assign(each, { lastWritten: value, round });
    each.change(this.now, { value, unprovenSince: each.runs ? this.now : undefined });
    return true;
  }

  putBack(value) {
    const isDue = (flight) => hasFailed(flight) && !flight.isBack && flight.want === value;
    for (const each of this.present)
      if (this.ledger.flights.some((flight) => isDue(flight) && flight.target.name === each.target.name))
        each.change(this.now, { value: this.finished.value, unprovenSince: undefined });
    this.ledger = {
      ...this.ledger,
      flights: this.ledger.flights.map((flight) => (isDue(flight) ? { ...flight, isBack: true } : flight)),
    };
  }

  checkCanariesWentFirst({ isCanary, target, runs, value: replaced }, value) {
    // A workload that runs no pods has no flight to say that it was repaired.
    const isRepair = runs ? byTarget(this.ledger.flights).get(idOf(target))?.repairs : isBad(replaced);
    if (isCanary || isRepair || this.isUndone || value === undefined) return;
    const lacking = this.present.find((each) => each.isCanary && each.lastWritten !== value);
    assert(!lacking, `${target.name} gets ${value} before the canary ${lacking?.target.name}`);
  }

  check() {
    const { maxInFlight, maxFailures } = this.pacing;
    const repaired = byTarget(this.ledger.flights.filter(({ repairs }) => repairs));
    const unproven = this.present.filter(
      (each) => this.now < each.unprovenSince + SOAK_MS && !repaired.has(idOf(each.target)),
    );
    assert(unproven.length <= maxInFlight, `${unproven.length} workloads are unproven`);
    const firstWave = Math.max(1, this.workloads.filter(({ isCanary }) => isCanary).length);
    for (const [value, { sound, excused }] of this.reach)
      if (isBad(value) && value !== this.finished.value)
        assert(
          sound <= firstWave + maxFailures + excused,
          `the bad value ${value} has reached ${sound} workloads`,
        );
    const flying = byTarget(this.ledger.flights.filter((flight) => holdsPlace(flight) && !flight.troubledAt));
    for (const { target, runs, value, changedAt } of this.present) {
      const flight = runs && value?.startsWith("bad-failing") && flying.get(idOf(target));
      const isOverlooked =
        flight?.written && !flight.blame && this.now > Math.max(changedAt, flight.at) + 60_000;
      assert(!isOverlooked, `the failing pods of ${target.name} go unnoticed`);
    }
    for (const each of this.present)
      assert(!(each.writes > 6), `${each.target.name} is written again and again`);
  }

  checkEnd() {
    const { value } = this.spec;
    const isParked = this.ledger.flights.some(({ parked }) => parked);
    if (isBad(value) || isParked || this.isUndone) return;
    assert(isIdle(this.ledger), "a good value leaves the rollout halted");
    for (const each of this.present)
      assert(each.hasOperator || each.value === value, `${each.target.name} lacks the good value`);
  }
}
