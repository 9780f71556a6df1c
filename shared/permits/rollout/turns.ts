/** Whose turn it is. These functions are pure, and take the time. */

import { idOf } from "../../kube/objects.js";
import type { Pacing } from "../../rules/pacing.js";
import type { Flight, RolloutLedger, Waiter } from "./ledger.js";
import { byTarget, hasFailed, holdsPlace, MOST_FLIGHTS, MOST_WAITING, RANK } from "./ledger.js";

type Entry = Pick<Waiter, "causes">;
export type Limits = Pick<Pacing, "maxInFlight" | "maxFailures">;

/** With `isGoingBack`, the writes restore an earlier state, in which a failed target may stay broken. */
export type Occasion = Pacing & { revision: string; generation?: number; isGoingBack?: boolean; now: number };

const shareCause = (a: Entry, b: Entry) =>
  !a.causes || !b.causes || a.causes.some((cause) => b.causes?.includes(cause));

/** The targets of one scope share their places. */
export const scopeOfPlaces = ({ causes, target }: Pick<Waiter, "causes" | "target">) =>
  (causes && target.namespace) || "";

/** The failed target that keeps this one from its turn. An entry with no causes stands for any target. */
export function haltOn(
  { flights }: Pick<RolloutLedger, "flights">,
  entry: Entry,
  maxFailures: number,
): Flight | undefined {
  return flights.filter((flight) => hasFailed(flight) && shareCause(flight, entry))[maxFailures];
}

/** The waiting targets that may be written at this time. */
export function nextUp(ledger: RolloutLedger, { maxInFlight, maxFailures }: Limits, now: number): Waiter[] {
  const { flights, waiting, undone } = ledger;
  // An undo goes back to a spec that needs no proof.
  const proven = undone ? maxInFlight : (ledger.wave?.proven ?? 0);
  const flying = flights.filter(holdsPlace);
  const parked = proven === 0 ? flights.filter((each) => each.parked) : [];
  const canaries = [...flying, ...parked, ...waiting].filter(({ rank }) => rank === RANK.canary);
  const inFlight = byTarget(flights);
  const isHeldUp = (each: Waiter) =>
    haltOn(ledger, each, maxFailures) ||
    (each.rank !== RANK.canary && canaries.some((canary) => shareCause(canary, each)));
  // A team gets its own values back, however the rollout stands.
  const open = waiting.filter(
    (each) => !inFlight.has(idOf(each.target)) && (each.leaves === "byTeam" || !isHeldUp(each)),
  );
  const canProve = flying.length > 0 || open.some(({ needsNoPlace }) => !needsNoPlace);
  const taken = flying.map(scopeOfPlaces);
  return open
    .filter(({ notBefore = 0 }) => notBefore <= now)
    .toSorted((a, b) => a.rank - b.rank)
    .filter((each) => {
      const startsSmall = !each.causes && each.rank !== RANK.canary;
      if (each.needsNoPlace) return !startsSmall || proven > 0 || !canProve;
      // Each proof frees one place and adds one, so the number in flight doubles.
      const proofs = proven + ((each.leaves && ledger.wave?.left) || 0);
      const places = startsSmall ? Math.min(maxInFlight, proofs + 1) : maxInFlight;
      const scope = scopeOfPlaces(each);
      const isFree =
        taken.length < MOST_FLIGHTS / 2 && taken.filter((other) => other === scope).length < places;
      if (isFree) taken.push(scope);
      return isFree;
    });
}

/** Forgets the failures and lifts an undo. A target that was put back is tried again after all the others. */
export function resumed({ undone: _, ...ledger }: RolloutLedger): RolloutLedger {
  const again = ledger.flights
    .filter(({ isBack, isGone, isReverted }) => (isBack && !isGone) || isReverted)
    .map(({ target, at, causes }) => ({ target, at, causes, rank: RANK.resumed }));
  return {
    ...ledger,
    flights: ledger.flights.filter(holdsPlace),
    waiting: [...byTarget([...ledger.waiting, ...again]).values()].slice(-MOST_WAITING),
  };
}

export function undoing(
  ledger: RolloutLedger,
  generation: number,
  because: string,
  at: number,
): RolloutLedger {
  return { ...ledger, undone: { generation, because, at } };
}
