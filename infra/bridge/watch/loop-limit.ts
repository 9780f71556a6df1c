/**
 * The loop limit: slows our answers to a target that does not settle, for that target alone, whatever the cause.
 *
 * - It counts our writes. The first few are answered at once, and then each wait doubles, up to five minutes.
 * - A change to what the rule reads is an input. An input is not held, and excuses the writes that it causes.
 * - Inputs stop excusing once a hundred in a row have come right after our writes, or ten have restarted the target's pods.
 * - Once the target has been quiet for a while, all is forgotten.
 *
 * It needs only the watch, so it works the same whatever the sink.
 */

import { LRUCache } from "lru-cache";
import type { Clock } from "../queue/schedule.js";
import type { Revert } from "./holdings.js";

/** Why a target does not settle. A rival is named only where `managedFields` shows it. */
export type LoopCause = ({ is: "rival" } & Revert) | { is: "restarts" | "unknown" };

export type LoopListener = {
  /** The target is to be looked at after this wait. */
  later(key: string, waitMs: number): void;
  held(key: string, cause: LoopCause, waitMs: number): void;
};

type Streak = {
  writes: number;
  /** Writes that inputs account for. */
  excused: number;
  /** Inputs in a row that came right after our write. */
  inputs: number;
  /** When each of the latest restarts for a source was made. */
  restarts: number[];
  /** The latest input was a source's. */
  isForSource?: boolean;
  wroteAt: number;
  /** No look is due before this time. */
  heldUntil: number;
  seenAt: number;
  /** The count of writes at the last report. */
  reported: number;
  /** The count of restarts past the limit at the last report. */
  reportedRestarts?: number;
  hasRival?: boolean;
};

const FREE_WRITES = 4;
/** A patch, its hand-back and a correction of the note. */
const WRITES_PER_INPUT = 3;
const MOST_INPUTS = 100;
const STORM = { restarts: 10, withinMs: 600_000 };
/** A loop that is slower than this stays within the limit by itself. */
const RIGHT_AFTER_MS = 1400;
const QUIET_MS = 30_000;

export class LoopLimit {
  private readonly streaks = new LRUCache<string, Streak>({ max: 2000 });

  constructor(
    private readonly clock: Clock,
    private readonly listener: LoopListener,
  ) {}

  get active(): number {
    return [...this.streaks.values()].filter((streak) => streak.reported > 0 && !this.isQuiet(streak)).length;
  }

  isHeld(key: string): boolean {
    return (this.streaks.peek(key)?.heldUntil ?? 0) > this.clock.now();
  }

  /** What the rule reads has changed. Like the next two, it returns whether to look now. If not, `later` has been called. */
  input(key: string, of: "source" | "target" = "source"): boolean {
    const streak = this.streakOf(key);
    streak.isForSource = of === "source";
    const now = this.clock.now();
    if (now - streak.wroteAt > RIGHT_AFTER_MS) {
      if (streak.inputs > MOST_INPUTS) Object.assign(streak, { writes: 0, reported: 0 });
      streak.inputs = 0;
    }
    if (++streak.inputs > MOST_INPUTS) return this.look(key, { is: "unknown" });
    streak.restarts = streak.restarts.filter((time) => now - time < STORM.withinMs);
    streak.excused = Math.min(2 * WRITES_PER_INPUT, streak.excused + WRITES_PER_INPUT);
    const excess = streak.restarts.length - STORM.restarts;
    // The target's owner has restarted it already, or has changed nothing that restarts it.
    const waitMs = excess < 0 || of === "target" ? 0 : waitAfter(excess);
    if (this.mayLook(key, streak, (streak.restarts.at(-1) ?? 0) + waitMs)) return true;
    if (streak.reportedRestarts !== excess) this.listener.held(key, { is: "restarts" }, waitMs);
    streak.reportedRestarts = excess;
    return false;
  }

  /** Something under our manager name wrote to it. With `restarted`, that write restarted its pods, and no rollout paced it. */
  wrote(key: string, restarted = false): boolean {
    const streak = this.streakOf(key);
    streak.wroteAt = this.clock.now();
    if (restarted && streak.isForSource && streak.excused > 0) streak.restarts.push(streak.wroteAt);
    if (streak.excused > 0) streak.excused--;
    else streak.writes++;
    // Our own last write may well have settled it, so it takes four more to say otherwise.
    return this.look(
      key,
      streak.writes >= 2 * FREE_WRITES && !streak.hasRival ? { is: "unknown" } : undefined,
    );
  }

  /** It changed in some other way. With a `cause`, a hold is reported. */
  look(key: string, cause?: LoopCause): boolean {
    const streak = this.streakOf(key);
    const waitMs = streak.writes < FREE_WRITES ? 0 : waitAfter(streak.writes - FREE_WRITES);
    if (this.mayLook(key, streak, streak.wroteAt + waitMs)) return true;
    streak.hasRival ||= cause?.is === "rival";
    if (cause && streak.reported < streak.writes) {
      streak.reported = streak.writes;
      this.listener.held(key, cause, waitMs);
    }
    return false;
  }

  private mayLook(key: string, streak: Streak, from: number): boolean {
    const leftMs = from - this.clock.now();
    if (leftMs <= 0) return true;
    streak.heldUntil = from;
    this.listener.later(key, leftMs);
    return false;
  }

  private isQuiet({ seenAt, heldUntil }: Streak): boolean {
    return this.clock.now() - Math.max(seenAt, heldUntil) > QUIET_MS;
  }

  private streakOf(key: string): Streak {
    const known = this.streaks.get(key);
    const fresh = { writes: 0, excused: 0, inputs: 0, wroteAt: 0, heldUntil: 0, seenAt: 0, reported: 0 };
    const streak = known && !this.isQuiet(known) ? known : { ...fresh, restarts: known?.restarts ?? [] };
    streak.seenAt = this.clock.now();
    this.streaks.set(key, streak);
    return streak;
  }
}

/** The wait after this many writes past a limit. */
function waitAfter(excess: number): number {
  return Math.min(300_000, 1000 * 2 ** excess);
}

export function explained(cause: LoopCause): string {
  if (cause.is === "rival") return `${cause.rival} keeps reverting ${cause.fields.join(", ")}`;
  return cause.is === "restarts"
    ? `its sources have restarted it ${STORM.restarts} times in ten minutes`
    : "it keeps changing after each of our writes, as under a second install, an admission webhook, a controller or a cycle of rules";
}
