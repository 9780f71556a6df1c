import { expect, it } from "vitest";
import { LoopLimit } from "../../infra/bridge/watch/loop-limit.js";
import { testClock } from "../support/clock.js";

const rival = { is: "rival", fields: ["a"], rival: "rival" };

/** A limit whose every look fixes the target, after which `answer` runs for as long as it is set. */
function arena(answer, { restarts = false } = {}) {
  const clock = testClock();
  const state = { answer, wrong: true, writes: 0, waits: [], causes: new Set() };
  let cancel;
  const limit = new LoopLimit(clock, {
    later(_key, wait) {
      cancel?.();
      cancel = clock.after(wait, () => look(true));
    },
    held(_key, cause, wait) {
      state.waits.push(wait / 1000);
      state.causes.add(cause.is);
    },
  });
  function look(allowed) {
    if (!allowed || !state.wrong) return;
    state.writes++;
    state.wrong = false;
    limit.wrote("k", restarts);
    if (!state.answer) return;
    state.wrong = true;
    look(state.answer(limit));
  }
  look(true);
  return { clock, limit, state, look };
}

it("doubles its wait up to five minutes, for that target alone", async () => {
  const { clock, limit, state } = arena((each) => each.look("k", rival));
  await clock.advance(20_000);
  expect(state.writes).toBe(8);
  expect(limit.look("another", rival)).toBe(true);
  await clock.advance(1_000_000);
  expect(state.waits).toEqual([1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
});

it("fixes the field when the rival stops, and later forgets the fight", async () => {
  const { clock, limit, state, look } = arena((each) => each.look("k", rival));
  await clock.advance(10_000);
  state.answer = undefined;
  await clock.advance(8000);
  expect([state.wrong, limit.active]).toEqual([false, 1]);
  await clock.advance(50_000);
  state.wrong = true;
  look(limit.look("k", rival));
  expect([state.wrong, limit.active]).toEqual([false, 0]);
});

it("never holds the writes that a burst of edits causes", () => {
  const { limit, state, look } = arena();
  for (let edit = 0; edit < 100; edit++) {
    state.wrong = true;
    look(limit.input("k"));
  }
  expect([state.writes, state.waits]).toEqual([101, []]);
});

it("slows an input that answers every write for ever, and lets a later one through at once", async () => {
  const { clock, limit, state } = arena((each) => each.input("k"));
  await clock.advance(60_000);
  expect([state.writes < 120, state.causes]).toEqual([true, new Set(["unknown"])]);
  expect(limit.input("k")).toBe(true);
});

it("slows a source that keeps restarting a workload", async () => {
  const { clock, limit, state, look } = arena(undefined, { restarts: true });
  for (let edit = 0; edit < 40; edit++) {
    await clock.advance(3000);
    state.wrong = true;
    look(limit.input("k"));
  }
  expect([state.writes, state.causes]).toEqual([
    expect.toSatisfy((n) => n > 10 && n < 20),
    new Set(["restarts"]),
  ]);
});
