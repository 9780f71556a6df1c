import { afterEach, beforeEach, expect, it, vi } from "vitest";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const loss = { fields: ["a"], rival: "rival" };

/** A breaker whose every release is a write, which the rival reverts at once while it lasts. */
function arena() {
  const state = { rival: true, writes: 0, waits: [] };
  const breaker = new FightBreaker({
    due: () => write(),
    held: (_key, _loss, wait) => state.waits.push(wait / 1000),
  });
  function write() {
    if (!state.wrong) return;
    state.writes++;
    state.wrong = false;
    breaker.admit("k", undefined);
    if (state.rival) revert();
  }
  function revert() {
    state.wrong = true;
    if (breaker.admit("k", loss)) write();
  }
  return { breaker, state, revert };
}

it("doubles its wait up to five minutes, for that target alone", () => {
  const { breaker, state, revert } = arena();
  revert();
  vi.advanceTimersByTime(20_000);
  expect(state.writes).toBe(7);
  expect(breaker.admit("another", loss)).toBe(true);
  vi.advanceTimersByTime(1_000_000);
  expect(state.waits).toEqual([1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
});

it("mends the field when the rival stops, and later forgets the fight", () => {
  const { breaker, state, revert } = arena();
  revert();
  vi.advanceTimersByTime(10_000);
  state.rival = false;
  vi.advanceTimersByTime(8000);
  expect([state.wrong, breaker.active]).toEqual([false, 1]);
  vi.advanceTimersByTime(30_000);
  revert();
  expect([state.wrong, breaker.active]).toEqual([false, 0]);
});

it("never counts the removals that source edits cause", () => {
  const { breaker, state } = arena();
  for (let edit = 0; edit < 100; edit++) {
    breaker.excuse("k");
    expect(breaker.admit("k", loss)).toBe(true);
  }
  expect(state.waits).toEqual([]);
});
