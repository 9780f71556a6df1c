import { deflateRawSync } from "node:zlib";
import { expect, it, vi } from "vitest";
import { FUNCTIONS } from "../../functions/index.js";
import { firstUpdatedOrdinalOf, healthAsJudged, stopsPodsFirst } from "../../shared/kube/health.js";
import { ServerClock } from "../../shared/kube/server-clock.js";
import { admitted } from "../../shared/permits/rollout/asks.js";
import { countsOf, NO_ROLLOUT, RANK, ROLLOUT_FORMAT } from "../../shared/permits/rollout/ledger.js";
import { judged } from "../../shared/permits/rollout/proof.js";
import { pacingOf } from "../../shared/rules/pacing.js";
import { parseSettings } from "../../shared/rulesets/settings.js";

const target = (name, namespace = "shop") => ({ apiVersion: "apps/v1", kind: "Deployment", namespace, name });
const ask = (name, more) => ({
  target: target(name),
  uid: name,
  version: "1",
  generation: 1,
  want: "a",
  rank: RANK.usual,
  ...more,
});
const asks = (count, more = () => ({})) =>
  Array.from({ length: count }, (_, index) => ask(`web-${index}`, more(index)));
const flight = (more) => ({ ...ask("web"), at: 0, ...more });
const at = (now, keys = {}) => ({ ...pacingOf(keys), revision: "r", now });
const namesOf = ({ going }) => [...going].map((id) => id.split("/")[1]);
const HEALTHY = {
  version: "2",
  generation: 2,
  restarts: true,
  isObserved: true,
  isComplete: true,
  availability: 1,
  updatedAndAvailable: 0,
  progress: "",
};
const STATEFUL_SET = { ...target("web"), kind: "StatefulSet" };
const DOWN = { isComplete: false, availability: 0 };
const soak = { since: 1000, version: "2", availability: 1 };
const pods = (is) => ({ is, message: is, since: 0 });

it.each([
  ["keeps its place for a write that has not shown", {}, { version: "1", generation: 1 }, 9000, "goes on"],
  ["gives that place up after ten seconds", {}, { version: "1", generation: 1 }, 10_000, "ends"],
  ["does not take a change of scale for its write", {}, { version: "1" }, 9000, "goes on"],
  ["soaks once it has rolled out", {}, {}, 1000, "soaks"],
  ["is proven after its soak", { soak }, {}, 31_000, "proven"],
  ["soaks again after it was unavailable", { soak }, DOWN, 2000, "goes on"],
  ["ends at its owner's deploy", { soak, written: "2" }, { version: "3" }, 2000, "ends"],
  [
    "of a StatefulSet fails at its owner's deploy, if its pod was failing",
    { target: STATEFUL_SET, troubledAt: 1, written: "2" },
    { version: "3" },
    2000,
    "fails",
  ],
  ["bears a failing pod for 30 s", { troubledAt: 1 }, { ...DOWN, pods: pods("failing") }, 30_000, "goes on"],
  ["fails after those", { troubledAt: 1 }, { ...DOWN, pods: pods("failing") }, 30_001, "fails"],
  ["fails at its timeout", {}, DOWN, 600_000, "fails"],
  [
    "gets more time when another pod turns available",
    {},
    { ...DOWN, updatedAndAvailable: 1 },
    600_000,
    "goes on",
  ],
  [
    "gets none for a pod that returns",
    { available: 1 },
    { ...DOWN, updatedAndAvailable: 1 },
    600_000,
    "fails",
  ],
  ["does not fail for a lost node", {}, { ...DOWN, pods: pods("lost") }, 600_000, "ends"],
  [
    "does not fail for a scale that finds no room",
    { replicas: 1 },
    { ...DOWN, wanted: 9, pods: pods("unscheduled") },
    600_000,
    "ends",
  ],
  ["fails at its progress deadline", {}, { ...DOWN, stalledAt: 5000 }, 5000, "fails"],
  ...[
    ["fails at a short deadline for a pod that has long been unready", 10_000, "fails"],
    ["does not fail at that deadline for a pod that has just started", 50_000, "ends"],
  ].map(([name, since, expected]) => [
    name,
    { blame: "containers", available: 1 },
    { ...DOWN, stalledAt: 60_000, pods: { ...pods("unready"), since } },
    60_000,
    expected,
  ]),
  ["ignores the deadline of an earlier rollout", { at: 9000 }, { ...DOWN, stalledAt: 5000 }, 9500, "goes on"],
  ["does not fail if it was broken before", { blame: "none" }, DOWN, 600_000, "ends"],
  [
    "fails if it is scaled to zero while its pods fail",
    { troubledAt: 1 },
    { restarts: false },
    5000,
    "fails",
  ],
  [
    "of a canary that is scaled to zero is parked",
    { rank: RANK.canary },
    { restarts: false },
    5000,
    "is parked",
  ],
  ["stays failed when it is paused", { failure: "x" }, { restarts: false }, 1, "fails"],
])("a flight %s", (_, before, { pods, ...health }, now, expected) => {
  const sight = { health: { ...HEALTHY, ...health }, pods, visit: {}, owners() {} };
  const verdict = judged(flight(before), sight, at(now));
  const state = verdict?.failure
    ? "fails"
    : verdict?.parked
      ? "is parked"
      : verdict?.soak
        ? "soaks"
        : "goes on";
  expect(typeof verdict === "object" ? state : (verdict ?? "ends")).toBe(expected);
});

it("starts with one workload that keeps its old pods, and then doubles up to maxInFlight", () => {
  const fleet = asks(20, (index) => ({ rank: index === 0 ? RANK.stopsPods : RANK.usual }));
  const after = (proven) =>
    admitted({ ...NO_ROLLOUT, wave: { number: 1, revision: "r", proven } }, fleet, at(1));
  expect(namesOf(after(0))).toEqual(["web-1"]);
  expect([1, 3, 7].map((proven) => after(proven).going.size)).toEqual([2, 4, 5]);
});

it("gives a workload that runs no pods the change only once that is proven", () => {
  expect(namesOf(admitted(NO_ROLLOUT, [ask("idle", { needsNoPlace: true }), ask("web")], at(1)))).toEqual([
    "web",
  ]);
});

it("gives the restarts for a source their places in each namespace, from the start", () => {
  const fleet = asks(14, (index) => ({
    target: target(`web-${index}`, `team-${index % 2}`),
    causes: ["map"],
  }));
  expect(admitted(NO_ROLLOUT, fleet, at(1)).going.size).toBe(10);
});

it("halts only the restarts that share a cause with the failure", () => {
  const ledger = { flights: [flight({ failure: "x", causes: ["one"] })], waiting: [] };
  expect(
    namesOf(admitted(ledger, [ask("same", { causes: ["one"] }), ask("other", { causes: ["two"] })], at(1))),
  ).toEqual(["other"]);
});

it("sends a fix to a failing target while it is in flight, and makes a healthy one wait", () => {
  const fix = [ask("web", { want: "b", blame: "none", version: "2", generation: 2 })];
  const goes = (more) =>
    admitted({ flights: [flight({ at: 1, ...more })], waiting: [] }, fix, at(5000)).going.size;
  expect([goes({ troubledAt: 1 }), goes({})]).toEqual([1, 0]);
});

it("stores no more for 20,000 targets than for 400, and keeps a share for a small team", () => {
  const storedFor = (count) => {
    const crowd = asks(count, () => ({ causes: ["big"] }));
    const small = asks(7, (index) => ({ target: target(`web-${index}`, "small"), causes: ["small"] }));
    const { ledger } = admitted(NO_ROLLOUT, [...crowd, ...small], at(1));
    expect(countsOf(ledger)).toMatchObject({ inFlight: 10, waiting: count - 3 });
    expect(ledger.waiting.filter((each) => each.target.namespace === "small")).toHaveLength(2);
    expect(ROLLOUT_FORMAT.read(ROLLOUT_FORMAT.write(ledger))).toEqual(ledger);
    return ROLLOUT_FORMAT.write(ledger).length;
  };
  expect(storedFor(20_000)).toBeLessThan(storedFor(400) + 10);
});

it("opens a ledger that lists 7,000 long names, and refuses a forged one", () => {
  const ledgerOf = (waiting) =>
    JSON.stringify({ waiting: deflateRawSync(JSON.stringify(waiting)).toString("base64") });
  const waiter = { target: target("x".repeat(250)), rank: 1, at: 1 };
  expect(countsOf(ROLLOUT_FORMAT.read(ledgerOf(Array(7000).fill(waiter)))).waiting).toBe(7000);
  expect(ROLLOUT_FORMAT.read(ledgerOf(Array(14_000).fill(waiter)))).toBeUndefined();
});

it("keeps a failure when the failed workload is created anew", () => {
  const failed = flight({ wave: 1, failure: "x", isBack: true });
  const before = { ...NO_ROLLOUT, flights: [failed], wave: { number: 1, revision: "r", proven: 0 } };
  const { ledger, going } = admitted(before, [ask("web", { uid: "new", want: "b" }), ask("other")], at(1));
  expect([going.size, countsOf(ledger).failed.length]).toEqual([0, 1]);
});

it("doubles the releases in flight, and not the targets of an unproven spec beside them", () => {
  const wave = { number: 1, revision: "r", proven: 0, left: 3 };
  const goingOf = (leaves) =>
    admitted(
      { ...NO_ROLLOUT, wave },
      asks(9, () => ({ leaves })),
      at(1),
    ).going.size;
  expect([goingOf(undefined), goingOf("bySpec")]).toEqual([1, 4]);
});

it.each([
  [1, { maxSurge: 1, maxUnavailable: 1 }, true],
  [2, { maxSurge: 1, maxUnavailable: 1 }, false],
  [9, { maxSurge: "25%", maxUnavailable: "100%" }, true],
  [9, { maxSurge: "25%", maxUnavailable: "25%" }, false],
  [9, { maxSurge: 0, maxUnavailable: 1 }, true],
])("knows whether %i replicas under %j stop first", (replicas, rollingUpdate, expected) => {
  expect(stopsPodsFirst({ ...target("web"), spec: { replicas, strategy: { rollingUpdate } } })).toBe(
    expected,
  );
});

it("counts a partition from the first ordinal", () => {
  expect(
    firstUpdatedOrdinalOf({
      spec: { ordinals: { start: 10 }, updateStrategy: { rollingUpdate: { partition: 2 } } },
    }),
  ).toBe(12);
});

it("waits for an observedGeneration that is text", () => {
  const isObserved = (observedGeneration) =>
    healthAsJudged({ metadata: { generation: 3 }, status: { observedGeneration } }, true).isObserved;
  expect(["2", "3"].map(isObserved)).toEqual([false, true]);
});

it("keeps the server's time, whatever this machine's clock does", () => {
  const clock = new ServerClock();
  const time = Date.parse("2020-01-01T00:00:00Z");
  clock.heard(new Date(time).toUTCString(), performance.now());
  vi.spyOn(Date, "now").mockReturnValue(time + 900_000);
  expect(Math.abs(clock.now() - time)).toBeLessThan(10_000);
});

it.each([
  ["{ soak: 10m }", "longer than its soak"],
  ["{ soak: 30 }", "must be a duration"],
  ["{ maxInFlight: 0 }", "maxInFlight"],
  ["{ onFailure: undo }", "only a Graft"],
  ["{ maxInflight: 1 }", "maxInFlight"],
])("refuses the rollout %s in a section", (rollout, problem) => {
  const { faults } = parseSettings(`workloadConfig:\n  rollout: ${rollout}`, "settings", {
    functions: FUNCTIONS,
  });
  expect(faults[0].error.message).toContain(problem);
});
