import { describe, expect, it } from "vitest";
import { resultFor } from "../../shared/engine/report/report.js";
import { nextStep, requeueFor } from "../../shared/lifecycle/next-step.js";
import { phaseOf } from "../../shared/lifecycle/phase.js";
import { newsIn, statusFor, tallyIn } from "../../shared/lifecycle/status.js";
import { surveyOf } from "../../shared/lifecycle/tally.js";

import { SpecError } from "../../shared/support/errors.js";

const NOW = new Date("2030-01-01T00:00:00Z");
const GUARDED = { finalizers: ["kubegraft.dev/release"] };
const DELETED = { ...GUARDED, deletionTimestamp: "2029-12-31T00:00:00Z" };
const PAUSED = { annotations: { "kubegraft.dev/paused": "true" } };
const INVALID = new SpecError(["spec"], "is wrong");

const graft = (metadata = GUARDED, status = undefined) => ({
  kind: "Graft",
  metadata: { namespace: "a", name: "g", generation: 1, ...metadata },
  status,
});
const ruleSetIn = (mode) => ({
  mode,
  definition: { name: "graft" },
  instance: { kind: "Graft", namespace: "a", name: "g" },
  account: { namespace: "a", name: "graft" },
});
const active = (is) => ({ is, ruleSet: ruleSetIn("enforce") });
const result = (name, code, more) => ({
  ...resultFor({ apiVersion: "v1", kind: "Pod", name }, { code, reason: "why" }),
  ...more,
});

/** The tally after a sweep whose targets had these codes. */
function tallyOf(...codes) {
  return surveyOf({ results: codes.map((code, index) => result(`p${index}`, code)) }).tally;
}

it.each([
  ["enforcing", {}, {}],
  ["observing", {}, { compiled: ruleSetIn("observe") }],
  ["releasing", {}, { compiled: ruleSetIn("release") }],
  ["releasing", {}, { compiled: ruleSetIn("release"), isOverWatchLimit: true }],
  ["invalid", {}, { compiled: INVALID }],
  ["invalid", {}, { isOverWatchLimit: true }],
  ["paused", PAUSED, { compiled: INVALID }],
  ["paused", DELETED, { settings: "paused" }],
  ["enforcing", PAUSED, { isDryRun: true }],
  ["suspended", DELETED, { settings: "unusable" }],
  ["deleting", DELETED, {}],
  ["deleting", DELETED, { isOverWatchLimit: true }],
  ["deleting", DELETED, { goesWith: "its CRD", isDryRun: true }],
  ["orphaning", DELETED, { compiled: ruleSetIn("observe") }],
  ["orphaning", DELETED, { goesWith: "its CRD" }],
  ["orphaning", { ...DELETED, ...PAUSED }, { goesWith: "its namespace", settings: "unusable" }],
  ["finished", { ...DELETED, finalizers: ["example.com/other"] }, { goesWith: "its namespace" }],
])("is %s with %j and %j", (phase, metadata, facts) => {
  expect(phaseOf(graft(metadata), { compiled: ruleSetIn("enforce"), settings: "valid", ...facts }).is).toBe(
    phase,
  );
});

describe("the next step", () => {
  it.each([
    ["enforcing", [], "Settled", undefined, undefined],
    ["enforcing", ["unchanged", "unmatched"], "Settled", undefined, undefined],
    ["enforcing", ["patched"], "Progressing", undefined, { afterMs: 2000 }],
    [
      "enforcing",
      ["unchanged", "unavailable"],
      "Progressing",
      undefined,
      { afterMs: 2000, targets: ["Pod p1"] },
    ],
    ["enforcing", ["paused", "refused"], "Rejected", undefined, { afterMs: 2000, targets: ["Pod p1"] }],
    ["enforcing", Array(11).fill("invalid"), "Rejected", undefined, { afterMs: 2000 }],
    ["enforcing", ["invalid", "held"], "RemovalsHeld", undefined, undefined],
    ["enforcing", ["held", "forbidden"], "Forbidden", undefined, { afterMs: 2000 }],
    ["observing", ["patched"], "Observing", undefined, undefined],
    ["releasing", [], "Settled", {}, undefined],
    ["releasing", ["patched"], "Progressing", undefined, { afterMs: 2000 }],
    ["deleting", [], undefined, {}, undefined],
    ["deleting", ["held"], "RemovalsHeld", undefined, undefined],
    ["deleting", ["forbidden"], "Forbidden", undefined, { afterMs: 2000 }],
  ])("while %s with %j is %s", (is, codes, reason, release, requeue) => {
    const step = nextStep(active(is), tallyOf(...codes));
    expect([step.condition?.reason, step.removeFinalizer, step.requeue]).toEqual([reason, release, requeue]);
  });

  it.each([
    [["forbidden"], true],
    [[...Array(10).fill("forbidden"), "refused"], false],
    [["forbidden", "held"], false],
    [["forbidden", "refused"], false],
    [["forbidden", "patched"], false],
  ])("at the last try of a deletion with %j orphans: %s", (codes, orphans) => {
    const { removeFinalizer } = nextStep(active("deleting"), tallyOf(...codes), { isLastTry: true });
    expect(Boolean(removeFinalizer?.orphanedBecause)).toBe(orphans);
  });

  it("never takes the finalizer off on a stale tally", () => {
    expect(nextStep(active("deleting"), { ...tallyOf(), isStale: true }).removeFinalizer).toBeUndefined();
  });

  it.each([
    [["unchanged", "invalid"], true],
    [["held"], false],
    [["unavailable"], false],
  ])("with %j resets the brake: %s", (codes, resets) => {
    expect(nextStep(active("enforcing"), tallyOf(...codes)).resetsBrake).toBe(resets);
  });

  it("decides by the code, whatever the reason says", () => {
    const { tally } = surveyOf({ results: [result("a", "unmatched", { reason: "it does not <hidden>" })] });
    expect(nextStep(active("enforcing"), tally).condition.reason).toBe("Settled");
  });
});

const stored = (tally, metadata = GUARDED) =>
  graft(
    metadata,
    JSON.parse(
      JSON.stringify(
        statusFor(graft(), nextStep(active("enforcing"), tally).condition, tally, NOW),
        (_, value) => value ?? undefined,
      ),
    ),
  );

it.each([
  ["no status", graft(), 1000],
  ["a status about an earlier generation", stored(tallyOf(), { ...GUARDED, generation: 2 }), 1000],
  ["no finalizer", stored(tallyOf(), {}), 1000],
  ["a sweep under way", stored({ problems: [] }), 30_000],
  ["stale counts", stored({ ...tallyOf(), isStale: true }), 2000],
  ["a rejected target", stored(tallyOf("invalid")), 2000],
  ["all settled", stored(tallyOf("unchanged")), undefined],
])("the bridge waits as it should for %s", (_, object, afterMs) => {
  expect(requeueFor(active("enforcing"), object)?.afterMs).toBe(afterMs);
});

it("moves the time of the condition only when it turns ready or stops being so", () => {
  const later = new Date("2030-06-01T00:00:00Z");
  const timeFor = (reason) =>
    statusFor(stored(tallyOf()), { reason, message: "" }, tallyOf(), later).conditions[0].lastTransitionTime;
  expect([timeFor("Observing"), timeFor("Rejected")]).toEqual([
    "2030-01-01T00:00:00Z",
    "2030-06-01T00:00:00Z",
  ]);
});

it.each([
  ["a problem that it lists", "p0", "refused", undefined],
  ["a target that is still right", "p1", "unchanged", undefined],
  ["a new problem", "p1", "refused", { isUnsettled: true }],
  ["a listed problem that is fixed", "p0", "unchanged", { isUnsettled: false }],
])("marks the status stale only for news: %s", (_, name, code, news) => {
  const before = tallyIn(stored(tallyOf("refused", "unchanged")));
  expect(newsIn({ results: [result(name, code)], sent: new Map() }, before)).toEqual(news);
});

it("takes neither a first write nor a dry run for news, if it only meets a listed problem again", () => {
  const newsOf = (again, listed, passed) =>
    newsIn({ results: [again], sent: new Map(), ...passed }, tallyIn(stored(tallyOf(listed))));
  const refused = result("p0", "refused");
  const sent = new Map([[refused.target, { first: true }]]);
  expect(newsOf(refused, "refused", { sent })).toBeUndefined();
  expect(newsOf(refused, "refused", { dryRun: true })).toBeUndefined();
  expect(newsOf(refused, "unavailable", { sent })).toEqual({ isUnsettled: false });
});
