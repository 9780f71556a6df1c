/**
 * Slows our answers to a manager that keeps undoing our writes, for that target alone.
 *
 * - The first few reverts are mended at once. After that the wait doubles, up to five minutes.
 * - A change to a source or to the target's own inputs is never held, and excuses one loss: a field that
 *   goes because it is no longer wanted looks just like one that a rival deleted.
 * - Once our value has stood for a while, the fight is forgotten.
 *
 * It needs only the watch, so it works the same whatever the sink.
 */

/** What was undone, and by whom as far as the object shows. */
export type Loss = { fields: string[]; rival: string; uid?: string };

export type FightListener = {
  /** A held target's wait is over. */
  due(key: string): void;
  held(key: string, loss: Loss, waitMs: number): void;
};

type Fight = {
  strikes: number;
  excuses: number;
  heldUntil: number;
  due?: NodeJS.Timeout;
  forget?: NodeJS.Timeout;
};

const FREE_STRIKES = 3;
const FIRST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 300_000;
const PEACE_MS = 30_000;
const MOST_EXCUSES = 4;

export class FightBreaker {
  private readonly fights = new Map<string, Fight>();

  constructor(private readonly listener: FightListener) {}

  get active(): number {
    return [...this.fights.values()].filter(({ strikes }) => strikes > FREE_STRIKES).length;
  }

  isHeld(key: string): boolean {
    return this.fights.get(key)?.due !== undefined;
  }

  excuse(key: string): void {
    const fight = this.fights.get(key);
    if (fight) fight.excuses = Math.min(MOST_EXCUSES, fight.excuses + 1);
  }

  /** The target changed, and its inputs did not. Returns whether to look at it now; if not, `due` follows. */
  admit(key: string, loss: Loss | undefined): boolean {
    if (loss) this.count(key, loss);
    const fight = this.fights.get(key);
    if (!fight || fight.strikes <= FREE_STRIKES) return true;
    // Even our own echo waits a moment, or it would meet the next revert and answer it.
    if (!fight.due) this.schedule(key, fight, FIRST_WAIT_MS);
    return false;
  }

  stop(): void {
    for (const { due, forget } of this.fights.values())
      for (const timer of [due, forget]) clearTimeout(timer);
    this.fights.clear();
  }

  private count(key: string, loss: Loss): void {
    const fight = this.fights.get(key) ?? { strikes: 0, excuses: 0, heldUntil: 0 };
    this.fights.set(key, fight);
    if (Date.now() < fight.heldUntil) return;
    if (fight.excuses > 0) {
      fight.excuses--;
      return;
    }
    const over = ++fight.strikes - FREE_STRIKES;
    const wait = over > 0 ? Math.min(LONGEST_WAIT_MS, FIRST_WAIT_MS * 2 ** (over - 1)) : 0;
    clearTimeout(fight.forget);
    fight.forget = setTimeout(() => this.fights.delete(key), wait + PEACE_MS).unref();
    if (wait === 0) return;
    fight.heldUntil = Date.now() + wait;
    this.schedule(key, fight, wait);
    this.listener.held(key, loss, wait);
  }

  private schedule(key: string, fight: Fight, waitMs: number): void {
    clearTimeout(fight.due);
    fight.due = setTimeout(() => {
      fight.due = undefined;
      this.listener.due(key);
    }, waitMs).unref();
  }
}
