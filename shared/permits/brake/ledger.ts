/**
 * The brake's ledger: which targets of one function lost something lately, whether the brake has tripped, and what a
 * person has approved. These functions are pure, and take the time. It is a stored format, so it only ever grows.
 */

import * as z from "zod/mini";
import { idOf } from "../../kube/objects.js";
import type { RuleSet } from "../../rulesets/rule-set.js";
import { shortHash } from "../../support/display.js";
import { tryParseJson } from "../../support/json.js";
import type { StatusSlot } from "../ledger-backends.js";
import type { LedgerFormat } from "../ledger-store.js";
import type { Loss } from "../permit.js";

export const WINDOW_MS = 600_000;

/** Keeps the ledger well under a ConfigMap's 1 MiB. */
export const MOST_APPROVED = 50_000;

const ledgerSchema = z.object({
  /** When each target was last allowed to lose something, by the hashes of its scope and its name. */
  removed: z._default(z.record(z.string(), z.number()), {}),
  /** It holds for this revision of the section: for the `scopes` with these hashes, or else for all. `targets` is how many it has held at least. */
  tripped: z.optional(
    z.object({
      revision: z.string(),
      at: z.number(),
      targets: z.number(),
      scopes: z.optional(z.array(z.string())),
    }),
  ),
  approved: z.optional(z.object({ revision: z.string(), at: z.number(), losses: z.array(z.string()) })),
});

export type Ledger = z.infer<typeof ledgerSchema>;

type Terms = Pick<RuleSet, "revision"> & { maxRemovals: number; now: number };

/** `undefined` for text that is no ledger. */
export function readLedger(text: string | undefined): Ledger | undefined {
  return ledgerSchema.safeParse(text === undefined ? {} : tryParseJson(text)).data;
}

export function isTripped({ tripped }: Ledger, revision: string): boolean {
  return tripped?.revision === revision;
}

/** A loss's source, or else its namespace. A cluster-scoped target has none. */
function scopeOf({ source, target }: Loss): string {
  const scope = source ?? target.namespace;
  return scope ? shortHash(scope) : "";
}

const entryOf = (loss: Loss) => `${scopeOf(loss)}.${shortHash(idOf(loss.target))}`;

/** Past these, the brake holds every removal. They keep the ledger small. */
const MOST = { scopes: 200, entries: 10_000 };

/** Only the first scopes that are held stop counting, or a mistake that reaches one scope after another would have no limit. */
const MOST_UNCOUNTED = 3;

/**
 * Decides on a batch. Approved losses go uncounted. The losses of one source go or are held together, and so do all that
 * have no source. If those that are held have one scope, only that scope is held.
 */
export function reserved(
  ledger: Ledger,
  losses: readonly Loss[],
  { revision, maxRemovals, now }: Terms,
): { ledger: Ledger; held: Loss[] } {
  const isRecent = (time: number) => now - time < WINDOW_MS;
  const approved =
    ledger.approved?.revision === revision && isRecent(ledger.approved.at) ? ledger.approved : undefined;
  const fingerprints = new Set(approved?.losses);
  const counted = losses.filter(({ fingerprint }) => !fingerprints.has(fingerprint));
  let tripped = isTripped(ledger, revision) ? ledger.tripped : undefined;
  const isHeld = (loss: Loss) => tripped !== undefined && (tripped.scopes?.includes(scopeOf(loss)) ?? true);
  const free = counted.filter((loss) => !isHeld(loss));
  if (free.length === 0) return { ledger, held: counted };

  const removed = new Map(Object.entries(ledger.removed).filter(([, time]) => isRecent(time)));
  for (const source of new Set(free.map((loss) => loss.source))) {
    const group = free.filter((loss) => loss.source === source);
    const [scope = "", another] = new Set(group.map(scopeOf));
    // A target that is delivered again is the same entry.
    const entries = [...new Set([...removed.keys(), ...group.map(entryOf)])];
    const own = entries.filter((entry) => entry.startsWith(`${scope}.`));
    if ((source ? own : entries).length <= maxRemovals && entries.length <= MOST.entries) {
      for (const loss of group) removed.set(entryOf(loss), now);
      continue;
    }
    const scopes = tripped ? tripped.scopes && [...tripped.scopes, scope] : [scope];
    const isNarrow =
      scope !== "" && another === undefined && scopes !== undefined && scopes.length <= MOST.scopes;
    tripped = {
      revision,
      at: now,
      targets: (tripped?.targets ?? 0) + group.length,
      scopes: isNarrow ? scopes : undefined,
    };
    // A scope that has used up the limit by itself must not leave the others with none.
    if (isNarrow && own.length > maxRemovals && scopes.length <= MOST_UNCOUNTED)
      for (const entry of own) removed.delete(entry);
  }
  return {
    ledger: { removed: Object.fromEntries(removed), tripped, approved },
    held: counted.filter(isHeld),
  };
}

/** An approval also starts the count afresh. */
export function approving(losses: readonly Loss[], revision: string, now: number): Ledger {
  const fingerprints = losses.slice(0, MOST_APPROVED).map(({ fingerprint }) => fingerprint);
  return { removed: {}, approved: { revision, at: now, losses: fingerprints } };
}

/** Without the approvals that have been used, so that none covers the same mistake made again. With `now`, the rest last from then. */
export function spent(ledger: Ledger, done: readonly Loss[], now?: number): Ledger {
  const used = new Set(done.map(({ fingerprint }) => fingerprint));
  const { approved } = ledger;
  if (!approved?.losses.some((fingerprint) => used.has(fingerprint))) return ledger;
  return {
    ...ledger,
    approved: {
      ...approved,
      at: now ?? approved.at,
      losses: approved.losses.filter((each) => !used.has(each)),
    },
  };
}

/** The ledger's text with the brake reset, if it is still tripped as it was `earlier`. */
export function untripped(text: string | undefined, earlier: string | undefined): string | undefined {
  const { tripped, ...rest } = readLedger(text) ?? {};
  return tripped && tripped.at === readLedger(earlier)?.tripped?.at ? JSON.stringify(rest) : undefined;
}

export const BRAKE_FORMAT: LedgerFormat<Ledger> = { read: readLedger, write: JSON.stringify };

export const BRAKE_IN_STATUS: StatusSlot = {
  key: "brake",
  textIn: ({ brake }) => brake,
  valueFor: (text) => text,
};
