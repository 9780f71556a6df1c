/** What the verdicts of a pass make of the ledger. These functions are pure, and take the time. */

import { idOf } from "../../kube/objects.js";
import { type History, unfinishedGenerationOf } from "../../rulesets/history.js";
import { sameValue } from "../../support/json.js";
import { failureOf } from "./advice.js";
import type { Flight, RolloutLedger } from "./ledger.js";
import { byTarget, hasFailed, holdsPlace, isIdle, MOST_FLIGHTS } from "./ledger.js";
import type { Verdict } from "./proof.js";
import type { Occasion } from "./turns.js";
import { haltOn, undoing } from "./turns.js";

/** For each target that was judged: its flight as it was read, and the verdict on that. */
export type Verdicts = Map<string, { before: Flight; verdict: Verdict }>;

export function withVerdicts(ledger: RolloutLedger, verdicts: Verdicts): RolloutLedger {
  const { wave, undone } = ledger;
  let [proofs, left] = [0, 0];
  const flights = ledger.flights.flatMap((flight) => {
    const judgement = verdicts.get(idOf(flight.target));
    // Another process may have judged it, or written it again.
    if (!judgement || !sameValue(judgement.before, flight)) return flight;
    if (judgement.verdict !== "proven") return judgement.verdict ?? [];
    if (flight.wave !== wave?.number) return [];
    if (flight.leaves) left++;
    else proofs++;
    return [];
  });
  if (!wave || proofs + left === 0) return { ...ledger, flights };
  const provenGeneration = undone || proofs === 0 ? ledger.provenGeneration : wave.generation;
  const counts = { proven: wave.proven + proofs, left: (wave.left ?? 0) + left || undefined };
  return { ...ledger, flights, provenGeneration, wave: { ...wave, ...counts } };
}

/**
 * Drops what nothing depends on any more. Once the rollout is over, the next change starts small again.
 * A failure keeps its generation from finishing, even if that generation is `unfinished` on no other target.
 */
export function tidied(ledger: RolloutLedger, unfinished?: number): RolloutLedger {
  const { waiting, unlisted, wave } = ledger;
  const isNeeded = waiting.length > 0 || unlisted || ledger.flights.some(holdsPlace);
  const isWaveOpen = isNeeded || (unfinished !== undefined && wave?.generation === unfinished);
  const kept = ledger.flights.filter((each) =>
    each.parked ? isNeeded && !wave?.proven : !each.isGone || (isWaveOpen && each.wave === wave?.number),
  );
  const surplus = new Set(
    kept.filter((each) => !holdsPlace(each)).slice(0, Math.max(0, kept.length - MOST_FLIGHTS)),
  );
  const next = { ...ledger, flights: kept.filter((each) => !surplus.has(each)) };
  return isIdle(next) ? { ...next, wave: wave && { ...wave, proven: 0, left: undefined } } : next;
}

/** The failures that `after` has gained. If they halt a Graft with `onFailure: undo`, the ledger that comes back is undone. */
export function withFailuresHeeded(
  before: RolloutLedger,
  after: RolloutLedger,
  { maxFailures, onFailure, now }: Occasion,
  history: History | undefined,
): { ledger: RolloutLedger; failures: Flight[] } {
  const known = byTarget(before.flights.filter(hasFailed));
  const failures = after.flights.filter((flight) => hasFailed(flight) && !known.has(idOf(flight.target)));
  const [first] = failures;
  const generation = onFailure === "undo" ? unfinishedGenerationOf(history) : undefined;
  const isUndone = first && generation !== undefined && haltOn(after, first, maxFailures);
  return { ledger: isUndone ? undoing(after, generation, failureOf(first), now) : after, failures };
}
