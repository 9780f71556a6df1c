/** A sweep that sees its rollout through, for where no bridge runs. */

import { setTimeout as sleep } from "node:timers/promises";
import {
  isWrite,
  needsAttention,
  type Report,
  type Result,
  resultFor,
} from "../../shared/engine/report/report.js";
import type { InvokeOptions, Trigger } from "../../shared/engine/trigger.js";
import type { Engine } from "../../shared/invocation/engine.js";
import { idOf } from "../../shared/kube/objects.js";
import { haltOf } from "../../shared/permits/rollout/advice.js";
import type { Flight } from "../../shared/permits/rollout/ledger.js";
import { byTarget, holdsPlace, MOST_WAITING, NO_ROLLOUT } from "../../shared/permits/rollout/ledger.js";
import { haltOn, nextUp } from "../../shared/permits/rollout/turns.js";
import { isGraft } from "../../shared/rulesets/grafts.js";
import { RolloutProgress } from "./output/rollout-progress.js";
import type { Sweep } from "./sweeps.js";

const POLL_MS = 500;

/** Ends when the rollout is done, or when a halt leaves nothing in flight. The report has each target's last result, and all of its changes. */
export async function sweepInTurns(
  engine: Engine,
  { name, instance, title, section }: Sweep,
  options: InvokeOptions & { isShown?: boolean },
): Promise<Report> {
  const report = await engine.sweep(name, { ...options, instance });
  const pacing = section?.rollout;
  if (!pacing || report.dryRun || options.unpaced) return report;

  const [store, progress] = [engine.rolloutOf(section), new RolloutProgress(options.isShown ?? false)];
  const results = new Map(report.results.map((result) => [idOf(result.target), result]));
  const record = (latest: Result[]) => {
    for (const result of latest)
      results.set(idOf(result.target), afterBoth(results.get(idOf(result.target)), result));
  };
  let undone = section.history?.isUndone ? section.history.generation : undefined;
  let ledger = NO_ROLLOUT;
  let returnLooks = 10;
  const mayGoOn = (latest: Result[]) =>
    !latest.some(({ code }) => code === "off" || code === "superseded") && !latest.every(isStuck);
  for (let latest = report.results; latest.length === 0 || mayGoOn(latest); ) {
    ledger = await store.read();
    progress.show(title, ledger);
    const turns = nextUp(ledger, pacing, engine.client.now());
    const isNewlyUndone = ledger.undone !== undefined && ledger.undone.generation !== undone;
    const listed = byTarget([...ledger.flights, ...ledger.waiting]);
    const hasRoom =
      ledger.waiting.length <= MOST_WAITING / 2 && !haltOn(ledger, { causes: [] }, pacing.maxFailures);
    const unlisted = hasRoom
      ? [...results.values()].filter(({ code, target }) => code === "waiting" && !listed.has(idOf(target)))
      : [];
    // A StatefulSet that was put back may have a broken pod that must be deleted.
    const isReturning = ({ target, isBack }: Flight) =>
      isBack && target.kind === "StatefulSet" && returnLooks-- > 0;
    const flights = ledger.flights.filter((flight) => holdsPlace(flight) || isReturning(flight));
    const next = turns.length + flights.length > 0 ? turns : nextUp(ledger, pacing, Infinity);
    const refs = [...flights, ...next, ...unlisted.slice(0, MOST_WAITING / 2)].map(({ target }) => target);
    if (refs.length === 0 && !isNewlyUndone) break;
    if (turns.length === 0) await sleep(POLL_MS);
    undone = ledger.undone?.generation;
    const trigger: Trigger = isNewlyUndone
      ? { type: "sweep", instance }
      : { type: "targets", refs, instance };
    latest = (await engine.invoke(name, trigger, options)).results;
    record(latest);
  }
  progress.end();
  if (isGraft(section) && !engine.grafts.context.given) {
    const sweepAgain = async () => record((await engine.sweep(name, { ...options, instance })).results);
    // Only a sweep writes a Graft's status. If the spec finishes in that sweep, the next one deletes what the spec has dropped.
    await sweepAgain();
    if ([...results.values()].some(({ code }) => code === "deferred")) await sweepAgain();
  }

  const halt = haltOf(section, await store.read().catch(() => ledger));
  const origin = section.instance ?? engine.settings.ref;
  return {
    ...report,
    results: [...results.values(), ...(halt ? [resultFor(origin, { code: "halted", reason: halt })] : [])],
  };
}

/** No further delivery would move it. */
function isStuck({ code, held }: Result): boolean {
  return code === "forbidden" || code === "paused" || code === "error" || Boolean(held);
}

function afterBoth(earlier: Result | undefined, later: Result): Result {
  if (!earlier || !isWrite(earlier) || needsAttention(later)) return later;
  return isWrite(later) ? { ...later, changes: [...earlier.changes, ...later.changes] } : earlier;
}
