import { setTimeout as sleep } from "node:timers/promises";
import { idOf } from "../../kube/objects.js";
import type { Result } from "../report/report.js";
import { isForbidden, isWrite, needsAttention } from "../report/report.js";

/** For this long after the settings or a Graft were written, a refusal may only mean that their roles are on the way. */
export const ROLES_MAY_TRAIL_MS = 10_000;

/**
 * Runs `attempt` again each second until that time, for as long as a result may be due to roles that have not arrived.
 * Helm writes settings just before their roles, and an API server that has just started refuses every account for a moment.
 * The results keep the writes of the earlier attempts.
 */
export async function awaitingRoles<P extends { results: Result[] }>(
  until: number,
  attempt: () => Promise<P>,
  mayPass = isForbidden,
): Promise<P> {
  let last = await attempt();
  const end = Math.min(until, Date.now() + ROLES_MAY_TRAIL_MS);
  while (last.results.some(mayPass) && Date.now() + 1000 <= end) {
    await sleep(1000);
    const written = last.results.filter(isWrite);
    const ids = new Set(written.map(({ target }) => idOf(target)));
    last = await attempt();
    const news = last.results.filter((result) => needsAttention(result) || !ids.has(idOf(result.target)));
    last = { ...last, results: [...written, ...news] };
  }
  return last;
}
