import type { KubeObject, Ref } from "../kube/objects.js";
import { idOf } from "../kube/objects.js";
import { valueAt } from "../merge/paths.js";
import { hasFailed, rolloutIn } from "../permits/rollout/ledger.js";
import { haltOn } from "../permits/rollout/turns.js";
import { restartsPods } from "../rules/scope.js";
import { statusIn } from "../rulesets/graft-status.js";
import type { RuleSet } from "../rulesets/rule-set.js";

/**
 * Which spec of a Graft an owner's write gets: the present one, the last that finished its rollout, or none. If there
 * is no earlier spec, an update may keep the `stored` values. A Graft that no reconciler has seen has no rollout to wait for.
 */
export function specAtAdmission(
  { rollout, rules, history }: RuleSet,
  graft: KubeObject,
  { target, isUpdate }: { target: Ref; isUpdate: boolean },
): "present" | "finished" | "stored" | "none" {
  if (!rollout || !history || history.isUndone || history.isDeleted) return "present";
  const ledger = rolloutIn(graft);
  const isHere = (entry: { target: Ref }) => idOf(entry.target) === idOf(target);
  if (ledger.flights.some((flight) => hasFailed(flight) && isHere(flight)))
    return history.obstacleToUndo ? "none" : "finished";
  const isHalted = haltOn(ledger, {}, rollout.maxFailures);
  if (history.finished === history.generation) {
    const awaitsProof =
      isUpdate && !ledger.wave?.proven && (ledger.waiting.some(isHere) || Boolean(ledger.unlisted));
    // With no source, a spec that has finished still gives the values that were proven.
    return (isHalted || awaitsProof) && valueAt(graft, ["spec", "sources"]) ? "stored" : "present";
  }
  if (isHalted) return history.obstacleToUndo ? "stored" : "finished";
  const isUnproven = statusIn(graft).conditions && ledger.provenGeneration !== history.generation;
  return isUnproven && !history.obstacleToUndo && rules.some(restartsPods) ? "finished" : "present";
}
