import { setImmediate as settled } from "node:timers/promises";

/** A clock that moves only when the test moves it. */
export function testClock() {
  let now = 1_000_000_000_000;
  const timers = new Set();
  return {
    now: () => now,
    after(ms, work) {
      const timer = { at: now + Math.max(0, ms), work };
      timers.add(timer);
      return () => timers.delete(timer);
    },
    /** Runs each timer that comes due, and what waits on its promises. */
    async advance(ms) {
      const end = now + ms;
      for (;;) {
        await settled();
        const [next] = [...timers].filter(({ at }) => at <= end).sort((a, b) => a.at - b.at);
        if (!next) break;
        timers.delete(next);
        now = next.at;
        next.work();
      }
      now = end;
    },
  };
}
