import fc from "fast-check";
import { expect, it } from "vitest";
import { OTHER_EVENTS, WORKLOAD_EVENTS, World } from "../support/simulation/world.js";

const sometimes = fc.nat(4).map((number) => number === 4);
const cluster = fc.record({
  workloads: fc.array(fc.record({ isCanary: sometimes, stopsPods: sometimes, isSlow: sometimes }), {
    minLength: 1,
    maxLength: 7,
    size: "max",
  }),
  maxInFlight: fc.integer({ min: 1, max: 4 }),
  maxFailures: fc.constantFrom(0, 0, 1),
  onFailure: fc.constantFrom("halt", "undo"),
});
const happening = (...events) =>
  fc.record({ event: fc.constantFrom(...events), on: fc.nat(6), ticks: fc.nat(12) });

it("keeps the limit, stops a bad value, lets a good one through, and ends", () => {
  const numRuns = 500 * Number(process.env.KUBEGRAFT_TEST_RUNS ?? 6);
  const ends = { undone: 0, halted: 0, done: 0 };
  fc.assert(
    fc.property(
      cluster,
      happening("good", "bad-failing", "bad-unready"),
      fc.array(happening(...WORKLOAD_EVENTS, ...OTHER_EVENTS), { maxLength: 8 }),
      (given, first, events) => {
        const world = new World(given);
        world.play([first, ...events]);
        ends[world.isUndone ? "undone" : world.ledger.flights.length > 0 ? "halted" : "done"]++;
      },
    ),
    { seed: Number(process.env.KUBEGRAFT_TEST_SEED ?? 1), numRuns },
  );
  for (const count of Object.values(ends)) expect(count).toBeGreaterThan(numRuns / 20);
});
