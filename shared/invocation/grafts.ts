/** Sends a trigger to each Graft of a function that it is for. One that is invalid, forbidden or slow delays no other. */

import pLimit from "p-limit";
import { passThrough } from "../engine/pass/pass.js";
import { undeclared } from "../engine/pass/rule-order.js";
import { Preview } from "../engine/read/preview.js";
import type { Report } from "../engine/report/report.js";
import { isNoTarget, isWrite, needsAttention, type Result, resultFor } from "../engine/report/report.js";
import type { InvokeOptions, Trigger } from "../engine/trigger.js";
import { GRAFT, type KubeObject, keyOf, refTo, sameKind } from "../kube/objects.js";
import type { GraftStore } from "../lifecycle/graft-store.js";
import { phaseOf } from "../lifecycle/phase.js";
import type { Findings, Governing } from "../lifecycle/reconciler.js";
import { ABSENT_GRAFT, GraftReconciler } from "../lifecycle/reconciler.js";
import { isStored } from "../lifecycle/status.js";
import { afterSweep } from "../lifecycle/status-keeper.js";
import { surveyOf } from "../lifecycle/tally.js";
import { reasonOf, statusIn } from "../rulesets/graft-status.js";
import { hasFinalizer, type Parent } from "../rulesets/grafts.js";

const AT_ONCE = 8;

export async function invokeGrafts(
  store: GraftStore,
  governing: Governing,
  trigger: Trigger,
  options: InvokeOptions,
): Promise<Omit<Report, "function">> {
  const { instance, refs = [] } = trigger;
  const named = instance ? [instance] : refs.length > 0 && refs.every((ref) => sameKind(ref, GRAFT)) && refs;
  const found = named
    ? await Promise.all(named.map(async (name) => ({ name, object: await store.get(name) })))
    : (await store.list()).map((object) => ({ name: object.metadata, object }));

  const reports = await pLimit(AT_ONCE).map(found, async ({ name, object }): Promise<Findings> => {
    const served = object
      ? await new GraftReconciler(store, governing, object, options).reconcile(trigger)
      : { results: [resultFor(refTo(GRAFT, name), ABSENT_GRAFT)] };
    return { ...served, results: served.results.map((result) => ({ instance: keyOf(name), ...result })) };
  });
  const results = reports.flatMap((report) => report.results);
  return {
    ...(instance && { ...reports[0], instance: keyOf(instance) }),
    ...(options.preview && { dryRun: true }),
    results: results.length === 0 && trigger.type === "targets" ? refs.map(undeclared) : results,
  };
}

/** The results, if every target is right and the status says exactly that. Otherwise the Graft needs a real sweep. */
export async function resultsAtRest(
  store: GraftStore,
  parent: Parent,
  object: KubeObject,
): Promise<Result[] | undefined> {
  if (reasonOf(object) !== "Settled" || statusIn(object).stale || !hasFinalizer(object)) return undefined;
  const compiled = await store.compile(parent, object);
  const phase = phaseOf(object, { compiled, settings: "valid", notice: await store.noticeFor(compiled) });
  if (phase.is !== "enforcing") return undefined;

  const ref = refTo(GRAFT, object.metadata);
  const { ruleSet: state } = store.stateOf(ref);
  const pass = { ruleSet: phase.ruleSet, state, origin: { ref }, halt: async () => undefined };
  const passed = await passThrough(pass, { type: "sweep" }, { preview: new Preview() });
  const results = passed.results.filter((result) => !isNoTarget(result));
  if (results.some((result) => isWrite(result) || needsAttention(result))) return undefined;

  const { status } = afterSweep(phase, surveyOf({ results }), object, object);
  return status && isStored(object, status) ? results : undefined;
}
