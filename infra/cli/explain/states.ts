/** How each target of a rule set stands, by a dry run, the brake and the rollout. */

import { Preview } from "../../../shared/engine/read/preview.js";
import { type Change, isNoTarget, isWrite, type Result } from "../../../shared/engine/report/report.js";
import { reasonIn, stateOf, type TargetState } from "../../../shared/engine/report/target-state.js";
import type { Trigger } from "../../../shared/engine/trigger.js";
import type { Engine } from "../../../shared/invocation/engine.js";
import { idOf, type Ref } from "../../../shared/kube/objects.js";
import { whyWaiting } from "../../../shared/permits/rollout/advice.js";
import { byTarget, hasFailed, holdsPlace, NO_ROLLOUT } from "../../../shared/permits/rollout/ledger.js";
import { adviceOnHold, type RuleSet, titleOf } from "../../../shared/rulesets/rule-set.js";

export type Standing = {
  target: Ref;
  state: TargetState | "in-flight";
  reason?: string;
  until?: string;
  changes: Change[];
};

export async function statesOf(engine: Engine, ruleSet: RuleSet, trigger: Trigger): Promise<Standing[]> {
  const preview = new Preview();
  const { results } = await engine.invoke(
    ruleSet.definition.name,
    { ...trigger, instance: ruleSet.instance },
    { preview },
  );
  const held = byTarget(await engine.brakeOf(ruleSet).wouldHold(ruleSet, preview.lossesOf(titleOf(ruleSet))));
  const ledger = ruleSet.rollout
    ? await engine
        .rolloutOf(ruleSet)
        .read()
        .catch(() => NO_ROLLOUT)
    : NO_ROLLOUT;
  const [flights, waiting] = [byTarget(ledger.flights), byTarget(ledger.waiting)];

  function withLedgers(result: Result): [Standing["state"], string?] {
    const state = stateOf(result);
    const id = idOf(result.target);
    const [flight, waiter] = [flights.get(id), waiting.get(id)];
    if (flight && hasFailed(flight))
      return ["failed", `${flight.failure}${flight.isBack ? "; it is put back" : ""}`];
    if (state === "rejected" || state === "failed") return ["rejected", reasonIn(result)];
    if (flight?.parked) return ["in-flight", `it is a canary that cannot be proven, since ${flight.parked}`];
    if (flight && holdsPlace(flight))
      return [
        "in-flight",
        flight.soak
          ? "it has rolled out, and waits for its soak to end"
          : "it waits for its pods to roll out",
      ];
    if (held.has(id)) return ["held", `the brake holds its removals; ${adviceOnHold(ruleSet)}`];
    if (isWrite(result))
      return ruleSet.rollout && (waiter || (ledger.unlisted && result.restarts))
        ? ["waiting", whyWaiting(ledger, waiter ?? {}, ruleSet.rollout)]
        : ["pending", ruleSet.mode === "observe" ? "mode is observe, so nothing is written" : undefined];
    return [state, state === "unmatched" ? undefined : reasonIn(result)];
  }

  const targets = trigger.type === "sweep" ? results.filter((result) => !isNoTarget(result)) : results;
  return targets.map((result) => {
    const [state, reason] = withLedgers(result);
    return { target: result.target, state, reason, until: result.exception?.until, changes: result.changes };
  });
}
