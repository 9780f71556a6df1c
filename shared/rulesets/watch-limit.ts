/** The limit on the watches of one namespace's Grafts. The bridge keeps it, and the function reports it. */

import { collectionsWatchedBy, MOST_WATCHES } from "../rules/scope.js";
import type { GraftRuleSet } from "./grafts.js";

/** Those that the limit leaves room for, the oldest first. A watch that several share counts once. */
export function withinWatchLimit(ruleSets: readonly GraftRuleSet[]): Set<GraftRuleSet> {
  const age = ({ createdAt, instance }: GraftRuleSet) => `${createdAt} ${instance.name}`;
  const watched = new Set<string>();
  const admitted = ruleSets
    .toSorted((a, b) => (age(a) < age(b) ? -1 : 1))
    .filter(({ rules }) => {
      const more = [...collectionsWatchedBy(rules).keys()].filter((id) => !watched.has(id));
      if (watched.size + more.length > MOST_WATCHES) return false;
      for (const id of more) watched.add(id);
      return true;
    });
  return new Set(admitted);
}
