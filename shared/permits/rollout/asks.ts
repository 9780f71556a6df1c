/** How the ledger answers the targets that ask for a turn. These functions are pure, and take the time. */

import { idOf } from "../../kube/objects.js";
import { fieldOf } from "../../support/json.js";
import type { Flight, RolloutLedger, Waiter } from "./ledger.js";
import { byTarget, hasFailed, holdsPlace, MOST_WAITING, RANK } from "./ledger.js";
import {
  FAILING_MS,
  failedAtDeploy,
  leavesPodStuck,
  RUNS_NO_POD,
  UNWRITTEN_MS,
  wasTakenBack,
  withOwners,
} from "./proof.js";
import type { Limits, Occasion } from "./turns.js";
import { haltOn, nextUp, scopeOfPlaces } from "./turns.js";

/** A write that a rollout paces. */
export type Ask = Omit<Flight, "at"> &
  Pick<Waiter, "needsNoPlace"> & {
    /** It is scaling, or in a rollout of its own. */
    isBusy?: boolean;
    /** Another rule set has it in flight. */
    isTaken?: boolean;
    /** This very pass has had the turn, and tries its write again. */
    isRetry?: boolean;
    /** It is a canary that another target has found still unchanged. */
    isAbsent?: boolean;
  };

/** How many writes of one change another writer may take back before the target gives up its place. */
const MOST_REVERTS = 3;
/** How long a busy workload is waited for while nothing is proven, and how soon a target that must wait asks again. */
const BUSY_MS = 60_000;
const ASK_AGAIN_MS = 2000;

/** Whether the write replaces one of ours that is failing, or that is being undone. It then waits for nothing. */
export function isRepair(
  { undone }: RolloutLedger,
  flight: Flight | undefined,
  ask: Ask,
  now: number,
): boolean {
  if (!flight || flight.want === ask.want || flight.isReverted || flight.parked) return false;
  // A target that was put back needs a repair only while it runs pods that are still unhealthy.
  if (hasFailed(flight)) return !flight.isBack || (ask.blame === "none" && !ask.needsNoPlace);
  const isTroubled = flight.troubledAt !== undefined;
  // A target that runs no pods is repaired only if the earlier write was seen to harm it.
  const isStuck = ask.needsNoPlace
    ? isTroubled && flight.blame !== "none"
    : isTroubled || now >= (flight.since ?? flight.at) + FAILING_MS;
  return (isStuck && !flight.soak && ask.blame === "none") || flight.at <= (undone?.at ?? 0);
}

const isDeployed = (known: Pick<Waiter, "owners">, ask: Ask) =>
  known.owners !== undefined && known.owners !== ask.owners;

/** The wave that these asks belong to. A target that wants something new, with no deploy by its owner, shows that a source has changed. */
function waveFor(
  { wave, flights, waiting }: RolloutLedger,
  asks: readonly Ask[],
  { revision, generation }: Occasion,
) {
  const known = byTarget([...flights, ...waiting]);
  const hasNewValue = asks.some((ask) => {
    const before = known.get(idOf(ask.target));
    const isSameTarget =
      before && !before.leaves && !ask.leaves && (fieldOf(before, "uid") ?? ask.uid) === ask.uid;
    return isSameTarget && before.want !== undefined && before.want !== ask.want && !isDeployed(before, ask);
  });
  if (wave?.revision === revision && !hasNewValue) return { ...wave, generation };
  return { number: (wave?.number ?? 0) + 1, revision, generation, proven: 0 };
}

/** Decides on a batch. `going` are the ids of the targets that may be written now. */
export function admitted(
  ledger: RolloutLedger,
  asks: readonly Ask[],
  occasion: Occasion,
): { ledger: RolloutLedger; going: Set<string> } {
  const { now } = occasion;
  const wave = waveFor(ledger, asks, occasion);
  const flights = byTarget(ledger.flights.filter((each) => !each.isGone || each.wave === wave.number));
  const waiting = byTarget(ledger.waiting);
  const going = new Set<string>();
  const ledgerNow = () => ({
    ...ledger,
    wave,
    flights: [...flights.values()],
    waiting: [...waiting.values()],
  });

  function start(
    { needsNoPlace, isBusy: _busy, isTaken: _taken, isRetry: _retry, isAbsent: _absent, ...ask }: Ask,
    more?: Partial<Flight>,
  ) {
    const id = idOf(ask.target);
    const started = { ...ask, wave: wave.number, at: now, ...more };
    going.add(id);
    waiting.delete(id);
    if (!needsNoPlace) flights.set(id, started);
    else if (started.rank === RANK.canary)
      flights.set(id, { ...started, blame: started.blame ?? "containers", parked: RUNS_NO_POD });
    else flights.delete(id);
  }

  function wait(ask: Ask, flight: Flight | undefined) {
    const { target, causes, needsNoPlace, want, owners, leaves } = ask;
    const before = waiting.get(idOf(target));
    const since = before?.since ?? now;
    // Our own write makes a target look unhealthy, so it keeps the rank that it had before.
    const rank = before?.rank === RANK.resumed ? RANK.resumed : (flight?.rank ?? ask.rank);
    const isSettling =
      ask.isBusy && !causes && wave.proven === 0 && now < since + Math.min(BUSY_MS, occasion.timeoutMs);
    const notBefore = ask.isTaken || isSettling ? now + ASK_AGAIN_MS : undefined;
    waiting.set(idOf(target), {
      target,
      rank,
      at: now,
      since,
      causes,
      needsNoPlace,
      want,
      owners,
      leaves,
      notBefore,
    });
  }

  /** The target still lacks a change for which it has had its turn. */
  function askedAgain(ask: Ask, flight: Flight) {
    const id = idOf(ask.target);
    const isTakenBack = wasTakenBack(flight, ask.generation ?? 0);
    const reverts = (flight.reverts ?? 0) + Number(isTakenBack);
    const { rank, repairs, blame, replicas, isFirst, since = flight.at } = flight;
    if (reverts >= MOST_REVERTS)
      flights.set(id, { ...flight, version: ask.version, at: now, reverts, isReverted: true });
    // Another process may still be sending the write.
    else if (isTakenBack || ask.isRetry || now >= flight.at + UNWRITTEN_MS)
      start(ask, { rank, repairs, blame, replicas, isFirst, since, reverts: reverts || undefined });
  }

  /** The target has failed with this change, and has since left the Graft or been created anew. The failure stays. */
  function askedAfterLeaving(ask: Ask, flight: Flight) {
    const id = idOf(ask.target);
    flights.set(id, { ...flight, leaves: ask.leaves, isBack: true, isGone: true });
    if (!ask.leaves) return wait(ask, undefined);
    waiting.delete(id);
    going.add(id);
  }

  for (const ask of asks) {
    const id = idOf(ask.target);
    const known = flights.get(id);
    const hasFailedNow = known && hasFailed(known) && known.wave === wave.number && !known.causes;
    if (
      hasFailedNow &&
      (known.isGone || (known.isBack && known.uid !== ask.uid) || (ask.leaves && !known.leaves))
    ) {
      askedAfterLeaving(ask, known);
      continue;
    }
    if (known && known.uid === ask.uid && isDeployed(known, ask) && leavesPodStuck(known)) {
      flights.set(id, failedAtDeploy({ ...known, want: ask.want }, ask.owners));
      continue;
    }
    const flight = known && stillCounts(known, ask, ledger, now) ? known : undefined;
    if (!flight) flights.delete(id);
    if (!flight) wait(ask, undefined);
    else if (hasFailed(flight) && flight.wave === wave.number && isDeployed(flight, ask))
      flights.set(id, { ...withOwners(flight, ask.owners), want: ask.want });
    else if (flight.want === ask.want) {
      if (!ask.isAbsent && !hasFailed(flight) && !flight.isReverted) askedAgain(ask, flight);
    } else if (!ask.isAbsent && isRepair(ledger, flight, ask, now))
      start(ask, {
        repairs: true,
        rank: flight.rank,
        isFirst: flight.isFirst,
        causes: ask.causes && [...new Set([...ask.causes, ...(flight.causes ?? [])])].slice(0, 10),
        blame: flight.blame === "none" || isDeployed(flight, ask) ? ask.blame : flight.blame,
        replicas: flight.replicas,
        isReturning: (occasion.isGoingBack && hasFailed(flight)) || undefined,
      });
    else if (hasFailed(flight) && flight.isBack) {
      flights.delete(id);
      wait(ask, undefined);
    } else wait(ask, flight);
  }
  const turns = byTarget(nextUp(ledgerNow(), occasion, now));
  for (const ask of asks) if (!ask.isAbsent && turns.has(idOf(ask.target))) start(ask);
  return { ledger: withShortList(ledgerNow(), ledger, occasion), going };
}

/** Whether the flight still says anything about this ask. A failure always does. */
function stillCounts(flight: Flight, ask: Ask, ledger: RolloutLedger, now: number): boolean {
  if (flight.uid !== ask.uid) return false;
  if (hasFailed(flight) || isRepair(ledger, flight, ask, now)) return true;
  if (isDeployed(flight, ask) && flight.written !== ask.version) return false;
  if (ask.isTaken && flight.want === ask.want) return false;
  return holdsPlace(flight) || flight.want === ask.want;
}

/** Keeps those that would go first, and an equal share of each scope. */
function withShortList(ledger: RolloutLedger, before: RolloutLedger, { maxFailures }: Limits): RolloutLedger {
  const { waiting, unlisted = 0, spills = 0 } = ledger;
  const known = byTarget([...before.flights, ...before.waiting]);
  const excess = waiting.length - MOST_WAITING;
  if (excess <= 0) {
    const joined = [...ledger.flights, ...waiting].filter(({ target }) => !known.has(idOf(target))).length;
    return { ...ledger, unlisted: Math.max(0, unlisted - joined) || undefined };
  }
  const counts = new Map<string, number>();
  const ranked = waiting.map((each) => {
    const position = counts.get(scopeOfPlaces(each)) ?? 0;
    counts.set(scopeOfPlaces(each), position + 1);
    return { each, position, isHalted: Number(haltOn(ledger, each, maxFailures) !== undefined) };
  });
  ranked.sort((a, b) => a.isHalted - b.isHalted || a.each.rank - b.each.rank || a.position - b.position);
  return {
    ...ledger,
    waiting: ranked.slice(0, MOST_WAITING).map(({ each }) => each),
    unlisted: unlisted + excess,
    spills: spills + Number(!ranked[MOST_WAITING]?.isHalted),
  };
}
