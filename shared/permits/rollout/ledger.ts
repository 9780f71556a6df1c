/**
 * A rollout's ledger: the targets that are changed and not yet proven, those that failed, and the next ones that wait.
 * It is a stored format, so its keys keep their names. Its times are the API server's.
 */

import { deflateRawSync, inflateRawSync } from "node:zlib";
import * as z from "zod/mini";
import type { KubeObject, Ref } from "../../kube/objects.js";
import { describe, idOf } from "../../kube/objects.js";
import { MOST_PROBLEMS, statusIn } from "../../rulesets/graft-status.js";
import { MIB } from "../../support/files.js";
import { onceFor } from "../../support/memo.js";
import type { StatusSlot } from "../ledger-backends.js";
import type { LedgerFormat } from "../ledger-store.js";

/** A lower rank goes first. A target that is `resumed` has failed before. */
export const RANK = { canary: 0, usual: 1, stopsPods: 1.5, broken: 2, resumed: 3 };

/** The ledger lists this many waiting targets, and only counts the others. The bridge delivers those again as the list empties. */
export const MOST_WAITING = 200;

/** For the ledger's text, and for its list of waiting targets once that is inflated. */
const MOST_BYTES = { text: MIB, waiting: 4 * MIB };

const maybeText = z.optional(z.string());
const maybeNumber = z.optional(z.number());
const flag = z.optional(z.boolean());

const entry = {
  target: z.object({ apiVersion: z.string(), kind: z.string(), namespace: maybeText, name: z.string() }),
  rank: z.number(),
  /** When it last asked for its turn, or got it. */
  at: z.number(),
  /** For a waiter, when it first asked. For a flight, when its timeout began. */
  since: maybeNumber,
  /** The sources that the restart is for. Such restarts have places for each namespace, and halt only for their own sources. */
  causes: z.optional(z.array(z.string())),
  /** A hash of the pod template without our values. It changes when the owner deploys. */
  owners: maybeText,
  /** The write only takes our values off a target that the Graft no longer covers, so it proves nothing about those values. */
  leaves: z.optional(z.enum(["bySpec", "byTeam"])),
};

const flight = z.object({
  ...entry,
  uid: maybeText,
  /** The target's version and generation before our write. */
  version: z.string(),
  generation: maybeNumber,
  /** The target's version after our write. */
  written: maybeText,
  /** A hash of what the rule wanted. */
  want: z.string(),
  /** The source that had changed last. */
  source: maybeText,
  /** The number of the wave that it belongs to. */
  wave: maybeNumber,
  /** Which trouble counts as our doing: by default any, or only that of its containers, or none. */
  blame: z.optional(z.enum(["containers", "none"])),
  /** How many pods it asked for at our write, and the most new pods that have been available since. */
  replicas: maybeNumber,
  available: maybeNumber,
  /** When a new pod began to fail. */
  troubledAt: maybeNumber,
  /** The target's version and availability at the time when it had rolled out. */
  soak: z.optional(z.object({ since: z.number(), version: z.string(), availability: z.number() })),
  /** Why this canary cannot be proven for now. It holds no place meanwhile. */
  parked: maybeText,
  failure: maybeText,
  /** Nothing of ours was on the target before the write. */
  isFirst: flag,
  /** Its controller stops an old pod before the new one runs. */
  stopsPods: flag,
  /** It has failed, and has been put back. */
  isBack: flag,
  /** It was deleted after it was put back, or has left the Graft. Its failure still says that the change is bad. */
  isGone: flag,
  /** The write replaced one of ours that was never proven. */
  repairs: flag,
  /** It has failed, and is on its way back to an earlier state. It may stay broken there, which is no further failure. */
  isReturning: flag,
  /** How often another writer has taken the change back. With `isReverted`, we have given up. */
  reverts: maybeNumber,
  isReverted: flag,
});

const waiter = z.object({
  ...entry,
  want: maybeText,
  /** It runs no pods, so it does not count towards `maxInFlight`. */
  needsNoPlace: flag,
  notBefore: maybeNumber,
});

const ledgerSchema = z.object({
  flights: z._default(z.array(flight), []),
  /** In order of arrival. It is stored deflated. */
  waiting: z._default(z.array(waiter), []),
  /** About how many more targets wait. `spills` grows whenever one that could go on finds the list full. */
  unlisted: maybeNumber,
  spills: maybeNumber,
  /** The change that is rolling out, on how many targets it is proven, and how many have `left` and run well. Another spec or another value starts a new wave. */
  wave: z.optional(
    z.object({
      number: z.number(),
      revision: z.string(),
      generation: maybeNumber,
      proven: z.number(),
      left: maybeNumber,
    }),
  ),
  /** The last generation of a Graft that was proven on some target. */
  provenGeneration: maybeNumber,
  /** This generation of a Graft is set aside. With `isOver`, every target is back. */
  undone: z.optional(z.object({ generation: z.number(), because: z.string(), at: z.number(), isOver: flag })),
});

export type Flight = z.infer<typeof flight>;
export type Waiter = z.infer<typeof waiter>;
export type RolloutLedger = z.infer<typeof ledgerSchema>;

export const NO_ROLLOUT: RolloutLedger = { flights: [], waiting: [] };

/** Keeps the ledger small where many targets fail or are reverted. The oldest of those are forgotten. */
export const MOST_FLIGHTS = 1000;

export const ROLLOUT_FORMAT: LedgerFormat<RolloutLedger> = {
  limit: `${MOST_BYTES.text / MIB} MiB, or ${MOST_BYTES.waiting / MIB} MiB of waiting targets`,
  read(text = "{}") {
    if (text.length > MOST_BYTES.text) return undefined;
    try {
      const { waiting, flights = [], ...rest } = JSON.parse(text);
      const limit = { maxOutputLength: MOST_BYTES.waiting };
      const queue = waiting
        ? JSON.parse(inflateRawSync(Buffer.from(waiting, "base64"), limit).toString())
        : [];
      // Version 3 of the stored format listed every waiting target.
      const overflow = queue.length > MOST_WAITING && { unlisted: queue.length - MOST_WAITING };
      const bounded = { flights: flights.slice(-2 * MOST_FLIGHTS), waiting: queue.slice(0, MOST_WAITING) };
      return ledgerSchema.safeParse({ ...rest, ...bounded, ...overflow }).data;
    } catch {
      return undefined;
    }
  },
  write: ({ waiting, ...rest }) =>
    JSON.stringify({
      ...rest,
      waiting: waiting.length > 0 ? deflateRawSync(JSON.stringify(waiting)).toString("base64") : undefined,
    }),
};

export const rolloutIn = onceFor(
  (graft: KubeObject) => ROLLOUT_FORMAT.read(statusIn(graft).rollout?.ledger) ?? NO_ROLLOUT,
);

export const byTarget = <E extends { target: Ref }>(entries: readonly E[]) =>
  new Map(entries.map((each) => [idOf(each.target), each]));

export const hasFailed = ({ failure }: Flight) => failure !== undefined;

export function holdsPlace(each: Flight): boolean {
  return !hasFailed(each) && !each.parked && !each.isReverted;
}

export function isIdle({ flights, waiting, unlisted }: RolloutLedger): boolean {
  return waiting.length === 0 && !unlisted && flights.every(({ isReverted }) => isReverted);
}

export function countsOf({ flights, waiting, unlisted = 0 }: RolloutLedger) {
  const failed = flights
    .filter(hasFailed)
    .map(({ target, failure = "" }) => ({ target: describe(target), message: failure }));
  return { inFlight: flights.filter(holdsPlace).length, waiting: waiting.length + unlisted, failed };
}

/** A Graft keeps the ledger in its status, beside what people and the compiler read of it. */
export const ROLLOUT_IN_STATUS: StatusSlot = {
  key: "rollout",
  textIn: ({ rollout }) => rollout?.ledger,
  valueFor(text) {
    const ledger = ROLLOUT_FORMAT.read(text) ?? NO_ROLLOUT;
    const counts = countsOf(ledger);
    return {
      ...counts,
      failed: counts.failed.slice(0, MOST_PROBLEMS),
      undone: ledger.undone?.generation ?? null,
      ledger: text,
    };
  },
};
