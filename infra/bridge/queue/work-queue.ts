/**
 * The keys that wait to be delivered. It guarantees that:
 *
 * - a key waits once however often it is added, so memory is bounded by the number of keys;
 * - a key is in one batch at a time, and one that is added meanwhile is delivered again afterwards;
 * - but a batch that is overdue gives up its place and its keys, so that one slow target holds up no other;
 * - a key is kept until its delivery is confirmed, and comes back with backoff if it is not;
 * - a lone change goes at once, since sweeps and fan-outs have a lane of their own.
 */

import { backoff } from "../../../shared/support/backoff.js";
import type { GiveBack } from "../../../shared/support/budget/fair-pool.js";
import { type Clock, Schedule } from "./schedule.js";

export type Lane = "prompt" | "bulk";

export type QueueOptions = {
  /** Resolves with the keys to deliver again. A rejection means that the receiver is down, and pauses the queue. */
  deliver(keys: string[]): Promise<string[]>;
  clock: Clock;
  /** Whether a key whose time has come must wait a little longer. */
  isEarly?(key: string): boolean;
  batchSize: number;
  /** Batches in flight in each lane. */
  concurrency: Record<Lane, number>;
  /** Resolves when one more bulk batch may start. The place is given back when the batch ends or is overdue. */
  placeForBulk?(): Promise<GiveBack>;
  /** Hears of a rejection, and of the pause that follows. */
  down?(error: unknown, waitMs: number): void;
  /** Hears how long the oldest key of a confirmed batch took since it was added. */
  delivered?(latencyMs: number): void;
};

/** How long a batch may take before it is overdue, and how many overdue ones a lane bears. */
const OVERDUE = { prompt: { ms: 1000, most: 32 }, bulk: { ms: 5000, most: 6 } };
/** Keeps an event within its limit, however long the names. */
const BATCH_CHARACTERS = 400_000;

type Delivery = { lane: Lane; keys: Map<string, number>; overdue: boolean; done?: Promise<void> };

/** A change that reaches more keys than this goes in the bulk lane. */
const FAN_OUT = 32;

const FIRST_WAIT_MS = 500;
const LONGEST_WAIT_MS = 30_000;

export class WorkQueue {
  /** Each map holds the time at which its key was first added. */
  private readonly waiting = { prompt: new Map<string, number>(), bulk: new Map<string, number>() };
  /** The latest batch that has each key. */
  private readonly inFlight = new Map<string, Delivery>();
  private readonly backingOff = new Map<string, number>();
  private readonly again = new Map<string, Lane>();
  private readonly forgotten = new Set<string>();
  private readonly failures = new Map<string, number>();
  private readonly batches = new Set<Delivery>();
  private outages = 0;
  private awaitsPlace = false;
  private state: "idle" | "scheduled" | "paused" | "stopped" = "idle";

  readonly schedule: Schedule;

  constructor(private readonly options: QueueOptions) {
    const { clock, isEarly } = options;
    this.schedule = new Schedule(clock, (due) => {
      const early = new Set(due.filter((key) => isEarly?.(key)));
      for (const key of early) this.schedule.addAt(key, clock.now() + FIRST_WAIT_MS);
      this.add(due.filter((key) => !early.has(key) && !this.forgotten.has(key)));
    });
  }

  get depth(): number {
    return this.waiting.prompt.size + this.waiting.bulk.size + this.inFlight.size + this.backingOff.size;
  }

  /** Whether anything is in flight, or is about to be. */
  get isWorking(): boolean {
    return this.state !== "stopped" && this.depth > this.backingOff.size;
  }

  get oldestAgeMs(): number {
    let oldest = this.options.clock.now();
    const flying = [...this.batches].map(({ keys }) => keys);
    for (const keys of [this.waiting.prompt, this.waiting.bulk, ...flying, this.backingOff]) {
      for (const added of keys.values()) oldest = Math.min(oldest, added);
    }
    return this.options.clock.now() - oldest;
  }

  add(keys: readonly string[], lane: Lane = keys.length > FAN_OUT ? "bulk" : "prompt"): void {
    const now = this.options.clock.now();
    for (const key of keys) this.enqueue(key, lane, now);
    if (this.state !== "idle") return;
    // Changes that arrived together leave together.
    this.state = "scheduled";
    this.options.clock.after(0, () => this.resumeFrom("scheduled"));
  }

  /** Drops a key whose object is gone, so that churn during an outage does not pile up. */
  forget(key: string): void {
    for (const keys of [this.waiting.prompt, this.waiting.bulk, this.backingOff, this.again, this.failures])
      keys.delete(key);
    if (this.inFlight.has(key)) this.forgotten.add(key);
  }

  /** Starts nothing more, and waits for what is in flight. */
  async stop(): Promise<void> {
    this.state = "stopped";
    this.schedule.stop();
    await Promise.all([...this.batches].map(({ done }) => done));
  }

  private enqueue(key: string, lane: Lane, now: number): void {
    const { prompt, bulk } = this.waiting;
    this.forgotten.delete(key);
    // A sweep has nothing new for a key that is still being worked on.
    const batch = this.inFlight.get(key);
    if (batch?.overdue && lane === "prompt") this.inFlight.delete(key);
    if (this.inFlight.has(key)) {
      if (this.again.get(key) !== "prompt") this.again.set(key, lane);
    } else if (!prompt.has(key)) {
      const added = batch?.keys.get(key) ?? bulk.get(key) ?? this.backingOff.get(key) ?? now;
      this.backingOff.delete(key);
      if (lane === "prompt") bulk.delete(key);
      this.waiting[lane].set(key, added);
    }
  }

  private resumeFrom(state: "scheduled" | "paused"): void {
    if (this.state !== state) return;
    this.state = "idle";
    while (this.mayLaunch("prompt")) this.launch("prompt");
    const { placeForBulk } = this.options;
    if (!placeForBulk) while (this.mayLaunch("bulk")) this.launch("bulk");
    else if (!this.awaitsPlace && this.mayLaunch("bulk")) void this.launchWithPlace(placeForBulk());
  }

  /** The keys stay in the queue until there is a place, so that a lone change to one of them still goes at once. */
  private async launchWithPlace(place: Promise<GiveBack>): Promise<void> {
    this.awaitsPlace = true;
    const giveBack = await place;
    this.awaitsPlace = false;
    if (this.state !== "paused" && this.state !== "stopped" && this.mayLaunch("bulk"))
      this.launch("bulk", giveBack);
    else giveBack();
    this.add([], "bulk");
  }

  private mayLaunch(lane: Lane): boolean {
    if (this.waiting[lane].size === 0) return false;
    const own = [...this.batches].filter((batch) => batch.lane === lane);
    const overdue = Math.min(OVERDUE[lane].most, own.filter((batch) => batch.overdue).length);
    return own.length - overdue < this.options.concurrency[lane];
  }

  private launch(lane: Lane, giveBack?: GiveBack): void {
    const batch: Delivery = { lane, keys: new Map(), overdue: false };
    let characters = 0;
    for (const [key, added] of this.waiting[lane]) {
      if (batch.keys.size === this.options.batchSize || characters > BATCH_CHARACTERS) break;
      characters += key.length;
      batch.keys.set(key, added);
      this.inFlight.set(key, batch);
      this.waiting[lane].delete(key);
    }
    this.batches.add(batch);
    const cancel = this.options.clock.after(OVERDUE[lane].ms, () => {
      batch.overdue = true;
      giveBack?.();
      const changed = [...batch.keys.keys()].filter((key) => this.again.get(key) === "prompt");
      for (const key of changed) this.again.delete(key);
      this.add(changed, "prompt");
    });
    batch.done = this.deliver(batch).finally(() => {
      cancel();
      giveBack?.();
      this.batches.delete(batch);
      this.add([], lane);
    });
  }

  private async deliver(batch: Delivery): Promise<void> {
    const { keys, lane } = batch;
    let failed: Set<string> | undefined;
    try {
      failed = new Set(await this.options.deliver([...keys.keys()]));
      this.outages = 0;
      if (failed.size < keys.size)
        this.options.delivered?.(this.options.clock.now() - Math.min(...keys.values()));
    } catch (error) {
      this.pause(error);
    }
    // The keys that fail together come back together.
    const jitter = Math.random();
    for (const [key, added] of keys) {
      // It has been added again since, and is no longer this batch's.
      if (this.inFlight.get(key) !== batch) continue;
      const changedMeanwhile = this.again.get(key);
      this.again.delete(key);
      this.inFlight.delete(key);
      if (this.forgotten.delete(key)) continue;
      if (!failed) this.enqueue(key, changedMeanwhile ?? lane, added);
      else if (changedMeanwhile) this.enqueue(key, changedMeanwhile, this.options.clock.now());
      else if (!failed.has(key)) this.failures.delete(key);
      else {
        const count = (this.failures.get(key) ?? 0) + 1;
        this.failures.set(key, count);
        this.backingOff.set(key, added);
        this.schedule.addAt(
          key,
          this.options.clock.now() + backoff(count, FIRST_WAIT_MS, LONGEST_WAIT_MS, () => jitter),
        );
      }
    }
  }

  private pause(error: unknown): void {
    if (this.state === "paused" || this.state === "stopped") return;
    this.state = "paused";
    const wait = backoff(++this.outages, FIRST_WAIT_MS, LONGEST_WAIT_MS);
    this.options.down?.(error, wait);
    this.options.clock.after(wait, () => this.resumeFrom("paused"));
  }
}
