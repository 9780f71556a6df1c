import type { KubeObject, Ref } from "../kube/objects.js";
import { idOf } from "../kube/objects.js";
import { valueAt } from "../merge/paths.js";
import { hasFailed, rolloutIn } from "../permits/rollout/ledger.js";
import { haltOn } from "../permits/rollout/turns.js";
import { restartsPods } from "../rules/scope.js";
import { statusIn } from "../rulesets/graft-status.js";
import type { RuleSet } from "../rulesets/rule-set.js";

/**
 * Which spec of a Graft an owner's write gets: the present one, the last that finished its rollout, or none.
 * Under none, an update keeps the values that are stored. A Graft that no reconciler has seen has no rollout to wait for.
 */
export function specAtAdmission(
  { rollout, rules, history }: RuleSet,
  graft: KubeObject,
  { target, isUpdate }: { target: Ref; isUpdate: boolean },
): "present" | "finished" | "none" {
  if (!rollout || !history || history.isUndone || history.isDeleted) return "present";
  const ledger = rolloutIn(graft);
  const isHere = (entry: { target: Ref }) => idOf(entry.target) === idOf(target);
  const hasFailedHere = ledger.flights.some((flight) => hasFailed(flight) && isHere(flight));
  // With no source, a spec that has finished still gives the values that were proven.
  const isKnownGood = history.finished === history.generation && !valueAt(graft, ["spec", "sources"]);
  const awaitsProof =
    isUpdate && !ledger.wave?.proven && (ledger.waiting.some(isHere) || Boolean(ledger.unlisted));
  const isHeldBack = haltOn(ledger, {}, rollout.maxFailures) || (awaitsProof && history.obstacleToUndo);
  if (hasFailedHere || (isHeldBack && !isKnownGood)) return history.obstacleToUndo ? "none" : "finished";
  const isUnproven = statusIn(graft).conditions && ledger.provenGeneration !== history.generation;
  return isUnproven && !history.obstacleToUndo && rules.some(restartsPods) ? "finished" : "present";
}
