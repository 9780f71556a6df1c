/** One Graft in the bridge. Its phase says whether its rules are watched, and `requeueFor` when the function must hear of it again. */

import pLimit from "p-limit";
import type { KubeObject } from "../../../shared/kube/objects.js";
import { describe, GRAFT, keyOf, type Ref, refTo } from "../../../shared/kube/objects.js";
import { type Requeue, requeueFor } from "../../../shared/lifecycle/next-step.js";
import type { Facts } from "../../../shared/lifecycle/phase.js";
import { isActive, phaseOf } from "../../../shared/lifecycle/phase.js";
import { readLedger } from "../../../shared/permits/brake/ledger.js";
import { rolloutIn } from "../../../shared/permits/rollout/ledger.js";
import { extentOf } from "../../../shared/rules/footprints.js";
import { nextLookAtExpiries } from "../../../shared/rulesets/expiries.js";
import { isReady, reasonOf, statusIn } from "../../../shared/rulesets/graft-status.js";
import type { GraftCompiler, Parent } from "../../../shared/rulesets/grafts.js";
import { GRAFT_ACCOUNT, revisionOf } from "../../../shared/rulesets/grafts.js";
import { messageOf } from "../../../shared/support/errors.js";
import type { Logger } from "../../../shared/support/log.js";
import type { Clock } from "../queue/schedule.js";
import type { RuleSetRun } from "./rule-set-run.js";
import type { Runs } from "./runs.js";

export type GraftHost = {
  parent: Parent;
  settings: Facts["settings"];
  compiler: GraftCompiler;
  runs: Runs;
  log: Logger;
  clock: Clock;
  /** Whether the watch on the Grafts is up. */
  isWatching(): boolean;
};

export class WatchedGraft {
  readonly run: RuleSetRun;
  private readonly inOrder = pLimit(1);
  /** What the run's watches were started for. */
  private basis?: string;
  /** The references that are to come back, and why. Their backoff grows for as long as that stays the same. */
  private reminded?: { about: string; refs: Ref[] };
  /** It could not be compiled, or names a kind that may be served later. */
  private isUnsettled = false;
  private isStopped = false;
  private nextExpiry?: number;

  constructor(
    private readonly host: GraftHost,
    private object: KubeObject,
  ) {
    const { name } = host.parent.definition;
    const account = { namespace: object.metadata.namespace ?? "", name: GRAFT_ACCOUNT };
    this.run = host.runs.open(name, refTo(GRAFT, object.metadata), account);
    this.run.delivered = () => {
      this.remindOfExpiries();
      if (this.isUnsettled) this.review();
    };
    this.run.watched = () => (host.isWatching() && host.runs.isWatching(this.run) ? this.object : undefined);
  }

  review(object = this.object): void {
    this.object = object;
    this.run.said = { reason: reasonOf(object) ?? "Progressing", status: statusIn(object) };
    void this.inOrder(() => (object === this.object ? this.follow(object) : undefined));
  }

  stop(): void {
    this.isStopped = true;
    void this.host.runs.close(this.run);
  }

  private async follow(object: KubeObject): Promise<void> {
    const { run, host } = this;
    const { parent, compiler, log } = host;
    const compiled = await compiler.compile(parent, object).catch((error: unknown) => {
      log.warn(
        { function: run.name },
        `${describe(refTo(object, object.metadata))} is not watched yet, and is tried again: ${messageOf(error)}`,
      );
    });
    if (this.isStopped) return compiler.forget(keyOf(object.metadata));
    this.isUnsettled = !compiled || !isReady(reasonOf(object));
    if (!compiled) return this.comeBack("compile", { afterMs: 500 });

    const phase = phaseOf(object, { compiled, settings: host.settings });
    const ruleSet = isActive(phase) ? phase.ruleSet : undefined;
    const basis = [phase.is, revisionOf(parent, object), ruleSet && extentOf(ruleSet.rules)].join();
    if (basis !== this.basis) {
      this.basis = basis;
      this.comeBack(basis, undefined);
      run.follow(ruleSet);
      // Any other is swept once its lists are in.
      if (run.subscriptions.length === 0) run.outbox.requestSweep();
    }
    this.remindOfExpiries();
    const { brake, held } = statusIn(object);
    run.ledgerSeen(readLedger(brake), held);
    run.pacer?.seen(rolloutIn(object));

    const requeue = requeueFor(phase, object);
    // Each retry of a rejected target takes a place in the rollout for a moment, which must not reset its backoff.
    if (!requeue && reasonOf(object) === "Rejected") return;
    this.comeBack(JSON.stringify([basis, requeue]), requeue);
  }

  /** Once the time has passed, one more sweep is asked for, since the function's clock may be a moment behind ours. */
  private remindOfExpiries(): void {
    const { run, host } = this;
    const ref = refTo(GRAFT, this.object.metadata);
    const now = host.clock.now();
    if (now >= (this.nextExpiry ?? Infinity)) run.outbox.addAfter(ref, run.sweepAfterMs);
    this.nextExpiry = run.ruleSet && nextLookAtExpiries(run.ruleSet, now);
    run.outbox.remind(ref, "expiry", this.nextExpiry);
  }

  private comeBack(about: string, requeue: Requeue | undefined): void {
    if (about === this.reminded?.about) return;
    const { run, host } = this;
    for (const ref of this.reminded?.refs ?? []) run.outbox.remind(ref, "status", undefined);
    const targets = requeue?.targets && run.targetsTitled(requeue.targets);
    const refs = requeue ? (targets ?? [refTo(GRAFT, this.object.metadata)]) : [];
    const time = host.clock.now() + Math.max(requeue?.afterMs ?? 0, run.sweepAfterMs);
    for (const ref of refs) run.outbox.remind(ref, "status", time);
    this.reminded = { about, refs };
  }
}
