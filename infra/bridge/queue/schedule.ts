/**
 * When each key comes back. This is the bridge's one place that sets timers. It guarantees that:
 *
 * - a key has one time, the earliest of those that were asked for;
 * - a reminder rings at its time, and then again with its own backoff, until it is changed or dropped;
 * - time comes from a clock, so a test never sleeps.
 */

export interface Clock {
  now(): number;
  /** Returns the function that cancels it. */
  after(ms: number, work: () => void): () => void;
}

export const systemClock: Clock = {
  now: Date.now,
  after(ms, work) {
    if (ms <= 0) {
      const immediate = setImmediate(work);
      return () => clearImmediate(immediate);
    }
    const timer = setTimeout(work, ms).unref();
    return () => clearTimeout(timer);
  },
};

const BACKOFF_MS = { first: 2000, longest: 300_000 };

/** A timer holds no more than 24 days, and does not count time in which the machine slept. */
const LONGEST_TIMER_MS = 3_600_000;

/** `time` is the one that was asked for, and `next` is when it rings. */
type Reminder = { time: number; next: number; rings: number };
type Entry = { once: number; reminders: Map<string, Reminder> };

export class Schedule {
  private readonly entries = new Map<string, Entry>();
  private timer?: { at: number; cancel(): void };

  constructor(
    private readonly clock: Clock,
    private readonly ring: (keys: string[]) => void,
  ) {}

  addAt(key: string, time: number): void {
    const entry = this.entryOf(key);
    entry.once = Math.min(entry.once, time);
    this.wakeBy(time);
  }

  /** A key has one reminder for each cause. With no `time`, that reminder is dropped. */
  remind(key: string, cause: string, time: number | undefined): void {
    if (this.entries.get(key)?.reminders.get(cause)?.time === time) return;
    const entry = this.entryOf(key);
    if (time === undefined) entry.reminders.delete(cause);
    else entry.reminders.set(cause, { time, next: time, rings: 0 });
    if (timeOf(entry) === Infinity) this.entries.delete(key);
    else this.wakeBy(timeOf(entry));
  }

  /** Drops every reminder. The times of `addAt` stay. */
  forgetReminders(): void {
    for (const entry of this.entries.values()) entry.reminders.clear();
  }

  stop(): void {
    this.timer?.cancel();
    this.timer = { at: -Infinity, cancel() {} };
  }

  private entryOf(key: string): Entry {
    const entry = this.entries.get(key) ?? { once: Infinity, reminders: new Map() };
    this.entries.set(key, entry);
    return entry;
  }

  private wakeBy(at: number): void {
    if (at >= (this.timer?.at ?? Infinity)) return;
    this.timer?.cancel();
    this.timer = {
      at,
      cancel: this.clock.after(Math.min(LONGEST_TIMER_MS, at - this.clock.now()), () => this.wake()),
    };
  }

  private wake(): void {
    const now = this.clock.now();
    const due: string[] = [];
    let next = Infinity;
    this.timer = undefined;
    for (const [key, entry] of this.entries) {
      if (timeOf(entry) <= now) {
        due.push(key);
        if (entry.once <= now) entry.once = Infinity;
        for (const reminder of entry.reminders.values())
          if (reminder.next <= now)
            reminder.next = now + Math.min(BACKOFF_MS.longest, BACKOFF_MS.first * 2 ** ++reminder.rings);
      }
      if (timeOf(entry) === Infinity) this.entries.delete(key);
      next = Math.min(next, timeOf(entry));
    }
    this.wakeBy(next);
    this.ring(due);
  }
}

function timeOf({ once, reminders }: Entry): number {
  return Math.min(once, ...[...reminders.values()].map(({ next }) => next));
}
