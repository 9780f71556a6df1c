import { isWholeKind, type Result } from "../../../shared/engine/report/report.js";
import type { KubeClient } from "../../../shared/kube/client.js";
import {
  GRAFT,
  idOf,
  type KubeObject,
  keyOf,
  nameFromKey,
  type Ref,
  refTo,
  sameKind,
} from "../../../shared/kube/objects.js";
import type { FairPool } from "../../../shared/support/budget/fair-pool.js";
import { messageOf } from "../../../shared/support/errors.js";
import type { Logger } from "../../../shared/support/log.js";
import { traced } from "../../../shared/support/tracing/tracing.js";
import type { Signals } from "../signals.js";
import { Echoes } from "./echoes.js";
import type { Clock } from "./schedule.js";
import type { Sink } from "./sink.js";
import { type Lane, WorkQueue } from "./work-queue.js";

/** `sweeps` are the places for bulk batches, which all queues share. */
export type OutboxOptions = {
  client: KubeClient;
  sink: Sink;
  log: Logger;
  signals: Signals;
  sweeps: FairPool;
  concurrency: number;
  clock: Clock;
};

export type OutboxListener = {
  heard(results: Result[]): void;
  /** Whether a list that the rule set waits for is still to come. */
  isListing(): boolean;
};

/** The queue of one rule set, and its way to the sink. Each has its own, so that none holds up another. */
export class Outbox {
  readonly queue: WorkQueue;
  readonly echoes = new Echoes();
  /** Set while the only sweep that is due is a resync. */
  private watched?: () => KubeObject | undefined;

  constructor(
    private readonly name: string,
    private readonly options: OutboxOptions,
    private readonly listener: OutboxListener,
    private readonly graft?: Ref,
  ) {
    const { client, sink, log, signals, sweeps, concurrency, clock } = options;
    this.queue = new WorkQueue({
      clock,
      // A Graft's sweep counts its targets, so a sweep that was scheduled lets the work on those end first.
      isEarly: (entry) => this.isSweep(entry) && (this.queue.isWorking || listener.isListing()),
      batchSize: sink.batchSize,
      concurrency: { prompt: 2 * concurrency, bulk: concurrency },
      placeForBulk: () => sweeps.borrow(client.tenant || name),
      deliver: (entries) => this.deliver(entries),
      delivered: (latencyMs) => signals.emit("delivered", name, latencyMs),
      down(error, waitMs) {
        signals.emit("sinkDown", name);
        log.error({ function: name }, `${messageOf(error)}; trying again in ${(waitMs / 1000).toFixed(1)} s`);
      },
    });
  }

  add(refs: Ref[], lane?: Lane): void {
    this.echoes.stir();
    this.watched = undefined;
    this.queue.add(refs.map(entryFor), lane);
  }

  addAfter(ref: Ref, ms: number): void {
    this.queue.schedule.addAt(entryFor(ref), this.options.clock.now() + ms);
  }

  remind(ref: Ref, cause: string, time: number | undefined): void {
    this.queue.schedule.remind(entryFor(ref), cause, time);
  }

  /** For a new version of a target that our own write may account for. */
  async addUnlessEcho(ref: Ref, version: string): Promise<void> {
    if (await this.echoes.needsLook(ref, version)) this.queue.add([entryFor(ref)]);
  }

  forget(ref: Ref): void {
    this.queue.forget(entryFor(ref));
  }

  /** Queues the Graft's own reference, which has the function look at every target and write the status. */
  requestSweep(): void {
    if (this.graft) this.add([this.graft], "bulk");
  }

  /** As `requestSweep`, when nothing is known to have changed. `watched` gives the Graft while its watches are up. */
  requestResync(watched: () => KubeObject | undefined): void {
    const isAlone = this.queue.depth === 0;
    this.requestSweep();
    if (isAlone) this.watched = watched;
  }

  /** As `requestSweep`, for a queue that is about to stop. It is tried once, and never rejects. */
  async sendSweepNow(...changed: Ref[]): Promise<void> {
    if (this.graft) await this.publish([this.graft, ...changed]).catch(() => {});
  }

  private isSweep(entry: string): boolean {
    return this.graft !== undefined && entry === entryFor(this.graft);
  }

  private publish(targets: Ref[], watched?: KubeObject): Promise<Result[]> {
    const { sink, signals } = this.options;
    const attributes = { "kubegraft.function": this.name, "kubegraft.targets": targets.length };
    return traced(`publish ${this.name}`, { kind: "producer", attributes }, async (span) => {
      try {
        const results = await sink.publish({
          name: this.name,
          instance: this.graft && { namespace: this.graft.namespace, name: this.graft.name },
          targets,
          traceparent: span.traceparent,
          writing: this.echoes.listener(),
          watched,
        });
        signals.emit("published", this.name, targets.length, results);
        this.listener.heard(results);
        return results;
      } catch (error) {
        span.fail(messageOf(error));
        throw error;
      }
    });
  }

  /** Resolves with the entries that failed. */
  private async deliver(entries: string[]): Promise<string[]> {
    const watched = entries.every((entry) => this.isSweep(entry)) ? this.watched?.() : undefined;
    this.watched = undefined;
    const results = await this.publish(entries.map(refIn), watched);
    const failed = results.filter(({ outcome }) => outcome === "failed");
    if (failed.length === 0) return [];

    const sent = new Set(entries.map((entry) => idOf(refIn(entry))));
    const others = failed.filter(({ target }) => !sent.has(idOf(target)));
    // A failure that is no target's, such as unreadable settings, leaves the whole batch undone.
    const general = others.find(
      ({ instance, target }) => !instance || isWholeKind(target) || sameKind(target, GRAFT),
    );
    if (general && this.graft) return entries;
    if (general) throw new Error(general.reason);
    // These failed in a Graft's sweep, which need not be repeated for them.
    this.queue.add(
      others.map(({ target }) => entryFor(target)),
      "bulk",
    );
    const ids = new Set(failed.map(({ target }) => idOf(target)));
    return entries.filter((entry) => ids.has(idOf(refIn(entry))));
  }
}

function entryFor(ref: Ref): string {
  return [ref.apiVersion, ref.kind, keyOf(ref)].join(" ");
}

function refIn(entry: string): Ref {
  const [apiVersion = "", kind = "", ...key] = entry.split(" ");
  return refTo({ apiVersion, kind }, nameFromKey(key.join(" ")));
}
