import type { RuleSet } from "./rule-set.js";

/** When a Graft must be looked at for its exceptions, although nothing is edited. */

const WARNING_MS = 7 * 86_400_000;

/** The exceptions that expire within a week. */
export function expiringIn({ expiries = [] }: RuleSet, now: number) {
  return expiries.filter(({ until }) => now < until && now >= until - WARNING_MS);
}

/** The first time after `now` at which an exception expires, or is a week from that. */
export function nextLookAtExpiries({ expiries = [] }: RuleSet, now: number): number | undefined {
  const times = expiries.flatMap(({ until }) => [until - WARNING_MS, until]).filter((time) => time > now);
  return times.length > 0 ? Math.min(...times) : undefined;
}
