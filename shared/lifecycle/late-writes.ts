/**
 * A write is late if its Graft was edited or deleted while the write was in flight. The sweep for the new spec may be
 * over by then, so nothing else would find it. The Graft that has the name now does those targets again. If there is
 * none, the targets are released.
 */

import type { Sent } from "../engine/job.js";
import { awaitingRoles } from "../engine/pass/late-roles.js";
import type { Pass } from "../engine/pass/pass.js";
import { passThrough } from "../engine/pass/pass.js";
import { RuleSetState } from "../engine/pass/rule-set-state.js";
import type { Result } from "../engine/report/report.js";
import { isForbidden, isWrite, needsAttention, resultFor, resultOfError } from "../engine/report/report.js";
import type { InvokeOptions, Trigger } from "../engine/trigger.js";
import type { KubeObject, Ref } from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import { ledgersInMemory } from "../permits/ledger-backends.js";
import type { Footprint } from "../rules/definition.js";
import { isRecorded, reaching } from "../rules/footprints.js";
import { asWritten, recordedIn } from "../rulesets/graft-status.js";
import type { GraftRuleSet, Parent } from "../rulesets/grafts.js";
import { isFinished } from "../rulesets/grafts.js";
import { SpecError } from "../support/errors.js";
import type { GraftStore } from "./graft-store.js";
import { StatusWriter } from "./status-writer.js";

/** Serves a trigger for the Graft as it is now. */
export type Reconcile = (
  current: KubeObject,
  trigger: Trigger,
  options: InvokeOptions,
) => Promise<{ results: Result[] }>;

/** Late writes get this long even past the invocation's deadline, since a redelivery would not know of them. */
const LEAST_MS = 10_000;

export class LateWrites {
  private readonly refs: Ref[];
  private readonly footprints: Footprint[];
  private readonly options: InvokeOptions;

  constructor(
    private readonly context: {
      store: GraftStore;
      parent: Parent;
      halt: Pass["halt"];
      reconcile: Reconcile;
    },
    /** The rule set that the writes were made for, and the last version of its Graft that was seen. */
    private readonly made: { ruleSet: GraftRuleSet; last: KubeObject; sent: Sent },
    options: InvokeOptions,
  ) {
    this.refs = [...made.sent.keys()];
    this.footprints = reaching(made.ruleSet.footprints, this.refs);
    this.options = { ...options, deadline: Math.max(options.deadline ?? Infinity, Date.now() + LEAST_MS) };
  }

  /** Nothing would come back to these targets, so a failure is tried again for a moment. Never rejects. */
  async redo(): Promise<Result[]> {
    const attempt = async () => ({
      results: await this.attempt().catch((error: unknown) => [
        resultOfError(this.made.ruleSet.instance, error),
      ]),
    });
    const mayPass = (result: Result) => result.outcome === "failed" || isForbidden(result);
    return (await awaitingRoles(Date.now() + RETRY_MS, attempt, mayPass)).results;
  }

  private async attempt(): Promise<Result[]> {
    let [current, results]: [KubeObject | undefined, Result[]] = [await this.current(), []];
    if (current && this.isRecordedIn(current)) {
      results = await this.serve(current, { type: "targets", refs: this.refs });
      current = await this.current();
      // A survey that began before the writes may have shrunk the footprint meanwhile.
      const isUnfinished = (result: Result) => needsAttention(result) || result.code === "deferred";
      if (current && (this.isRecordedIn(current) || !results.some(isUnfinished))) return results;
    }
    const recording = current && (await retrying(() => this.withFootprint()));
    if (recording) {
      results = [...results.filter(isWrite), ...(await this.serve(recording, { type: "sweep" }))];
      if (await this.current()) return results;
    }
    return [...results.filter(isWrite), ...(await this.release())];
  }

  /** The Graft that has the name now. It need not be the same object, since the name gives the field manager. */
  private async current(): Promise<KubeObject | undefined> {
    const now = await this.context.store.get(this.made.ruleSet.instance);
    return now && !isFinished(now) ? now : undefined;
  }

  private isRecordedIn(current: KubeObject): boolean {
    return this.footprints.every((each) => isRecorded(each, recordedIn(current) ?? []));
  }

  /** The current Graft, once its status records the places of the writes. */
  private async withFootprint(): Promise<KubeObject | undefined> {
    const { store } = this.context;
    const current = await this.current();
    const writer = current && new StatusWriter(store, current);
    return (await writer?.prepareForWrites(this.footprints)) ? writer?.latest : undefined;
  }

  private async serve(current: KubeObject, trigger: Trigger): Promise<Result[]> {
    const { instance } = this.made.ruleSet;
    return (await this.context.reconcile(current, { ...trigger, instance }, this.options)).results;
  }

  /**
   * Undoing a first write takes nothing that was there before, so it needs no brake. Any other target may be one that a
   * person meant to leave as it is, by taking the finalizer off. Those targets pass a brake that lives in memory.
   */
  private async release(): Promise<Result[]> {
    const { store, parent } = this.context;
    const { last, sent } = this.made;
    const halt = await this.context.halt();
    if (halt?.code === "paused") return this.refs.map((ref) => resultFor(ref, halt));
    const { written } = asWritten([...this.footprints, ...(recordedIn(last) ?? [])]);
    const deleted = {
      ...last,
      metadata: { ...last.metadata, deletionTimestamp: new Date().toISOString() },
      status: { written },
    };
    const ruleSet = await store.compile(parent, deleted);
    if (ruleSet instanceof SpecError) throw ruleSet;
    const { context } = store.stateOf(ruleSet.instance).ruleSet;
    store.forget(ruleSet.instance);
    const state = new RuleSetState(parent.definition.name, context, ledgersInMemory());
    const pass = { ruleSet, state, origin: { ref: ruleSet.instance }, halt: async () => undefined };
    const parts = [true, false].map(async (first) => {
      const refs = this.refs.filter((ref) => sent.get(ref)?.first === first);
      return (
        await passThrough(
          pass,
          { type: "targets", refs },
          { ...this.options, approved: first, unpaced: true },
        )
      ).results;
    });
    return (await Promise.all(parts)).flat();
  }
}

/** An API server that has just started may refuse every account for three seconds. */
const RETRY_MS = 4500;
