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

const [USUAL, CANARY, SLOW] = [{}, { isCanary: true }, { isSlow: true }];

// Each step is an event, the index of its workload, and the ticks that pass after it.
it.each([
  {
    name: "a workload that was put back and runs no pods waits for the canary",
    given: { workloads: [USUAL, CANARY], maxFailures: 1 },
    story: "bad-failing 0 11, scaleToZero 0 0, goodSource 0 0",
    values: ["goodSource-2", "goodSource-2"],
  },
  {
    name: "a slow workload that is scaled to zero keeps its good value",
    given: { workloads: [USUAL, SLOW, CANARY, USUAL], maxFailures: 0 },
    story: "good 0 0, scale 0 9, scale 0 2, scale 0 4, bad-unready 0 0, scaleToZero 1 0",
    values: [undefined, "good-1", undefined, undefined],
  },
  {
    name: "a paused workload that its owner broke waits for the canary",
    given: { workloads: [USUAL, CANARY, USUAL], maxFailures: 0 },
    story: "good 0 0, deployBroken 0 0, scale 2 0, scale 0 9, good 0 0, pause 0 0",
    values: ["good-2", "good-2", "good-2"],
  },
  {
    name: "a failed workload that is deleted does not halt the fixed spec",
    given: { workloads: [USUAL, USUAL], maxFailures: 0 },
    story: "good 0 0, goodSource 0 11, bad-failing 0 5, scale 0 7, good 0 0, delete 0 0",
    values: ["good-4"],
  },
])("plays a story: $name", ({ given, story, values }) => {
  const world = new World({ maxInFlight: 1, onFailure: "halt", ...given });
  const steps = story.split(", ").map((step) => step.split(" "));
  world.play(steps.map(([event, on, ticks]) => ({ event, on: Number(on), ticks: Number(ticks) })));
  expect(world.present.map(({ value }) => value)).toEqual(values);
});
