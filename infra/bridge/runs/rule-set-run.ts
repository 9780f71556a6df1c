/** One rule set in the bridge, from a section or from a Graft: its queue, and what it remembers for each rule. */

import { LRUCache } from "lru-cache";
import type { EventRecorder } from "../../../shared/engine/report/event-recorder.js";
import type { Result } from "../../../shared/engine/report/report.js";
import type { KubeObject, Ref } from "../../../shared/kube/objects.js";
import { describe, idOf, nameFromKey, refTo } from "../../../shared/kube/objects.js";
import type { Ledger } from "../../../shared/permits/brake/ledger.js";
import { isTripped } from "../../../shared/permits/brake/ledger.js";
import { haltOf } from "../../../shared/permits/rollout/advice.js";
import { countsOf, NO_ROLLOUT } from "../../../shared/permits/rollout/ledger.js";
import type { Rule } from "../../../shared/rules/rule.js";
import { makesByName } from "../../../shared/rules/scope.js";
import type { GraftStatus } from "../../../shared/rulesets/graft-status.js";
import type { RuleSet } from "../../../shared/rulesets/rule-set.js";
import { restartsUnpaced, titleOf } from "../../../shared/rulesets/rule-set.js";
import type { OutboxOptions } from "../queue/outbox.js";
import { Outbox } from "../queue/outbox.js";
import type { LoopCause } from "../watch/loop-limit.js";
import { explained, LoopLimit } from "../watch/loop-limit.js";

import type { IndexListener } from "../watch/rule-index.js";
import { RuleIndex } from "../watch/rule-index.js";
import type { Subscription, WatchContext } from "../watch/shared-watch.js";
import { Pacer } from "./pacer.js";

export type RunContext = WatchContext & OutboxOptions & { events: EventRecorder; settingsRef: Ref };

/** How long a Graft's sweep waits for more news. It waits longer if it has many targets, so that sweeps take a small part of the time. */
const SWEEP_AFTER = { ms: 1000, msForEachTarget: 2 };

export class RuleSetRun {
  readonly outbox: Outbox;
  ruleSet?: RuleSet;
  /** What a Graft says of itself. */
  said?: { reason: string; status: GraftStatus };
  /** A Graft as its watch has it, while all that it needs is watched. */
  watched: () => KubeObject | undefined = () => undefined;
  subscriptions: (Subscription & { loops: LoopLimit })[] = [];
  /** Hears of each delivery. */
  delivered?: () => void;
  /** Only where restarts are paced. */
  pacer?: Pacer;
  /** The targets whose last result was held. A sink with no results leaves only the ledger's count. */
  private readonly held = new Set<string>();
  private ledger?: { heldTargets: number; isTripped: boolean; approvedAt?: number };

  constructor(
    readonly name: string,
    private readonly context: RunContext,
    private readonly host: { resubscribed(): void; isListing(): boolean },
    readonly instance?: Ref,
  ) {
    this.outbox = new Outbox(
      name,
      context,
      { heard: (results) => this.heard(results), isListing: host.isListing },
      instance,
    );
  }

  /** Drops all that it remembers, and starts on the rules of this revision. With none, nothing is watched. */
  follow(ruleSet: RuleSet | undefined): void {
    this.outbox.queue.schedule.forgetReminders();
    this.held.clear();
    this.ruleSet = ruleSet;
    this.ledger = undefined;
    const pacing = ruleSet?.mode === "observe" ? undefined : ruleSet?.rollout;
    this.pacer?.stop();
    this.pacer =
      pacing &&
      new Pacer(pacing, {
        clock: this.context.clock,
        outbox: this.outbox,
        everyTarget: () => this.everyTarget(),
      });
    this.subscriptions = ruleSet?.rules.map((rule) => this.subscribe(ruleSet, rule)) ?? [];
    this.host.resubscribed();
  }

  standing() {
    const { inFlight, waiting } = countsOf(this.pacer?.ledger ?? NO_ROLLOUT);
    return {
      inFlight,
      waiting,
      halted: Number(Boolean(this.ruleSet && this.pacer && haltOf(this.ruleSet, this.pacer.ledger))),
      held: this.held.size || (this.ledger?.heldTargets ?? 0),
      fights: this.subscriptions.reduce((sum, { loops }) => sum + loops.active, 0),
      expires: Math.min(...this.subscriptions.map(({ index }) => index.earliestExpiry)),
      depth: this.outbox.queue.depth,
      oldestAgeMs: this.outbox.queue.oldestAgeMs,
    };
  }

  /** A held target gets no event of its own when a person approves or the brake is reset, so the rule set is swept then. */
  ledgerSeen(ledger: Ledger = { removed: {} }, heldTargets = ledger.tripped?.targets ?? 0): void {
    const before = this.ledger;
    const now = {
      isTripped: isTripped(ledger, this.ruleSet?.revision ?? ""),
      approvedAt: ledger.approved?.at,
    };
    this.ledger = { ...now, heldTargets: now.isTripped ? heldTargets : 0 };
    const isApproved = now.approvedAt !== undefined && now.approvedAt !== before?.approvedAt;
    if (before && (isApproved || (before.isTripped && !now.isTripped))) this.sweep();
  }

  /** Only a routine sweep spares the targets of a loop. Any other may be carrying a source's change. */
  sweep(isRoutine = false, subscriptions = this.subscriptions): void {
    const { instance, outbox } = this;
    const { sink, settingsRef } = this.context;
    const sendTargets = () => {
      for (const { index, loops } of subscriptions) {
        const keys = index.everyTarget().filter((key) => !(isRoutine && loops.isHeld(key)));
        outbox.add(
          keys.map((key) => refTo(index.rule.target, nameFromKey(key))),
          "bulk",
        );
      }
    };
    if (!instance) {
      sendTargets();
      if (subscriptions.some(({ index }) => makesByName(index.rule))) outbox.add([settingsRef], "bulk");
    } else if (isRoutine) outbox.requestResync(this.watched);
    // A Graft's own reference has one invocation look at every target. That is the cheapest way, unless there is
    // much to write and the sink has several processes to share the work.
    else if (subscriptions.every(({ index }) => index.everyTarget().length <= (sink.spreadsOver ?? Infinity)))
      outbox.requestSweep();
    else {
      sendTargets();
      outbox.addAfter(instance, this.sweepAfterMs);
    }
  }

  get sweepAfterMs(): number {
    return this.subscriptions.reduce(
      (sum, { index }) => sum + index.size * SWEEP_AFTER.msForEachTarget,
      SWEEP_AFTER.ms,
    );
  }

  /** The targets that have these titles, if it knows them all. */
  targetsTitled(titles: string[]): Ref[] | undefined {
    const found = this.everyTarget().filter((ref) => titles.includes(describe(ref)));
    return new Set(found.map(describe)).size < titles.length ? undefined : found;
  }

  private everyTarget(): Ref[] {
    return this.subscriptions.flatMap(({ index }) =>
      index.everyTarget().map((key) => refTo(index.rule.target, nameFromKey(key))),
    );
  }

  private heard(results: Result[]): void {
    this.delivered?.();
    if (results.length > 0 && this.ledger && !this.instance) this.ledger.heldTargets = 0;
    for (const { target, held } of results) {
      if (held) this.held.add(idOf(target));
      else if (this.held.size > 0) this.held.delete(idOf(target));
    }
  }

  private subscribe(ruleSet: RuleSet, rule: Rule): RuleSetRun["subscriptions"][number] {
    const { outbox } = this;
    const { fieldManager, mode } = ruleSet;
    const refOf = (key: string) => refTo(rule.target, nameFromKey(key));
    const uids = new LRUCache<string, string>({ max: 2000 });
    const loops = new LoopLimit(this.context.clock, {
      later: (key, waitMs) => outbox.addAfter(refOf(key), waitMs),
      held: (key, cause, waitMs) =>
        this.reportLoop(ruleSet, { about: refOf(key), uid: uids.get(key) }, cause, waitMs),
    });
    const listener: IndexListener = {
      seen: (key, object) => {
        if (!loops.isHeld(key)) this.pacer?.touched(refOf(key));
        uids.set(key, object?.metadata.uid);
      },
      recounted: (key, isGone) => {
        if (this.instance) outbox.addAfter(this.instance, this.sweepAfterMs);
        if (!isGone) return;
        outbox.forget(refOf(key));
        this.held.delete(idOf(refOf(key)));
      },
      due: (key, at) => outbox.remind(refOf(key), "due", mode === "enforce" ? at?.getTime() : undefined),
      mayEcho: (key, version) => void outbox.addUnlessEcho(refOf(key), version),
      stirred: () => outbox.echoes.stir(),
      needsSweep: () => outbox.requestSweep(),
    };
    const isUnpaced = restartsUnpaced({ ...ruleSet, rules: [rule] });
    const subscription = {
      index: new RuleIndex(rule, fieldManager, listener, mode === "observe" ? undefined : loops, isUnpaced),
      loops,
      changed: (keys: string[]) => outbox.add(keys.map(refOf)),
      sweep: () => this.sweep(false, [subscription]),
    };
    return subscription;
  }

  private reportLoop(
    ruleSet: RuleSet,
    target: { about: Ref; uid?: string },
    cause: LoopCause,
    waitMs: number,
  ): void {
    const { signals, log, events } = this.context;
    const message = `${explained(cause)}, so ${titleOf(ruleSet)} is backing off`;
    const { is, ...details } = cause;
    signals.emit("fight", this.name);
    log.warn(
      { function: this.name, target: target.about, cause: is, ...details },
      `${describe(target.about)}: ${message} for ${waitMs / 1000} s`,
    );
    void events.onTarget({ ...target, reason: is === "restarts" ? "RestartStorm" : "FieldFight", message });
  }
}
