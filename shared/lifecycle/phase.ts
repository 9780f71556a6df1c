/** The phase of a Graft's life. It follows from the object and a few facts, with no I/O. docs/internals/architecture.md has the table. */

import type { KubeObject } from "../kube/objects.js";
import { isPaused, PAUSED } from "../kube/objects.js";
import { MOST_WATCHES } from "../rules/scope.js";
import type { GraftRuleSet } from "../rulesets/grafts.js";
import { isFinished } from "../rulesets/grafts.js";
import { SpecError } from "../support/errors.js";

/** Its rules run. `deleting` releases all, and then takes the finalizer off. */
export type ActivePhase = {
  is: "enforcing" | "observing" | "releasing" | "deleting";
  ruleSet: GraftRuleSet;
  notice?: string;
};

/** No target is read or written. `orphaning` takes the finalizer off with nothing released. */
export type IdlePhase = {
  is: "finished" | "orphaning" | "suspended" | "paused" | "invalid" | "waiting";
  because: string;
};

export type Phase = ActivePhase | IdlePhase;

export type Facts = {
  compiled: GraftRuleSet | SpecError;
  settings: "valid" | "paused" | "unusable";
  /** What is being deleted around it. */
  goesWith?: "its namespace" | "its CRD";
  /** Older Grafts of its namespace leave no room for its watches. */
  isOverWatchLimit?: boolean;
  /** A Graft that may need the accounts or the roles which this one has made, and has yet to release. */
  isNeededBy?: string;
  /** A dry run shows what lifting a pause would do, and never orphans. */
  isDryRun?: boolean;
  /** Something that its status should say beside the counts. */
  notice?: string;
};

export const ALL_PAUSED = `all writes are paused by ${PAUSED} on the settings`;

export function phaseOf(
  object: KubeObject,
  { compiled, settings, goesWith, isOverWatchLimit, isNeededBy, isDryRun, notice }: Facts,
): Phase {
  if (isFinished(object)) return { is: "finished", because: "it is terminating" };
  if (goesWith && !isDryRun) return { is: "orphaning", because: `${goesWith} is terminating` };
  if (settings === "unusable") return { is: "suspended", because: "the settings cannot be used" };
  if (settings === "paused" && !isDryRun) return { is: "paused", because: ALL_PAUSED };
  if (isPaused(object) && !isDryRun)
    return { is: "paused", because: `it is paused by the annotation ${PAUSED}` };
  if (compiled instanceof SpecError) return { is: "invalid", because: compiled.message };

  const isDeleted = Boolean(object.metadata.deletionTimestamp);
  if (isDeleted && compiled.mode === "observe" && !isDryRun)
    return { is: "orphaning", because: "it only observes" };
  if (isDeleted) return { is: "deleting", ruleSet: compiled };
  if (isNeededBy)
    return {
      is: "waiting",
      because: `it keeps the accounts and roles that it made until ${isNeededBy} has released`,
    };
  if (compiled.mode === "release") return { is: "releasing", ruleSet: compiled };
  if (isOverWatchLimit)
    return {
      is: "invalid",
      because: `with the older ${object.kind}s of its namespace, it needs over ${MOST_WATCHES} watches; name fewer namespaces or sources, or move it to another namespace`,
    };
  return { is: compiled.mode === "observe" ? "observing" : "enforcing", ruleSet: compiled, notice };
}

export function isActive(phase: Phase): phase is ActivePhase {
  return "ruleSet" in phase;
}
