/** `rollout status`, `rollout resume` and `rollout undo`. */

import { setTimeout as sleep } from "node:timers/promises";
import { Preview } from "../../../shared/engine/read/preview.js";
import type { Engine } from "../../../shared/invocation/engine.js";
import type { KubeObject } from "../../../shared/kube/objects.js";
import { adviceOnUndo, haltOf } from "../../../shared/permits/rollout/advice.js";
import {
  countsOf,
  holdsPlace,
  isIdle,
  NO_ROLLOUT,
  type RolloutLedger,
  rolloutIn,
} from "../../../shared/permits/rollout/ledger.js";
import { resumed, undoing } from "../../../shared/permits/rollout/turns.js";
import { isReady, reasonOf, statusIn } from "../../../shared/rulesets/graft-status.js";
import { type RuleSet, titleOf } from "../../../shared/rulesets/rule-set.js";
import { printable } from "../../../shared/support/display.js";
import { InputError } from "../../../shared/support/errors.js";
import { AbsentGraftError, type NamedOptions, ruleSetNamed } from "../named-rule-set.js";
import type { OutputOptions } from "../options.js";
import { printJson } from "../output/render.js";
import { RolloutProgress } from "../output/rollout-progress.js";

const POLL_MS = 1000;

async function pacedNamed(typed: string, verb: string, options: NamedOptions) {
  const named = await ruleSetNamed(typed, `rollout ${verb}`, options);
  if (!named.ruleSet.rollout)
    throw new InputError(`${titleOf(named.ruleSet)} has no rollout, so its writes go at once`);
  return { ...named, store: named.engine.rolloutOf(named.ruleSet) };
}

export async function status(
  typed: string,
  options: NamedOptions & OutputOptions & { timeout?: number },
): Promise<void> {
  const { engine, current, store, ruleSet: first } = await pacedNamed(typed, "status", options);
  const end = Date.now() + (options.timeout ?? Infinity);
  const progress = new RolloutProgress(options.output === "text");
  for (;;) {
    const present = await current().catch((error: unknown) => {
      if (!(error instanceof AbsentGraftError)) throw error;
    });
    const { ruleSet, object } = present ?? { ruleSet: first };
    const ledger = object ? rolloutIn(object) : present ? await store.read() : NO_ROLLOUT;
    const verdict = present
      ? await verdictOn(engine, ruleSet, object, ledger)
      : { state: "done", message: "it is deleted" };
    progress.show(titleOf(ruleSet), ledger);
    if (!verdict && Date.now() < end) {
      await sleep(POLL_MS);
      continue;
    }
    const { state, message } = verdict ?? { state: "rolling-out", message: "the rollout is not over yet" };
    progress.end();
    if (options.output === "json") printJson({ state, message, ...countsOf(ledger) });
    else console.log(printable(`${titleOf(ruleSet)}: ${message}`));
    process.exitCode = state === "done" ? 0 : 1;
    return;
  }
}

/** `undefined` while the rollout goes on, or has yet to begin. */
async function verdictOn(
  engine: Engine,
  ruleSet: RuleSet,
  object: KubeObject | undefined,
  ledger: RolloutLedger,
) {
  const done = { state: "done", message: "the rollout is done" };
  const reason = object && reasonOf(object);
  // The status of an edited Graft may still show the halt of its last generation.
  if (object && (!reason || reason === "Progressing")) return undefined;
  const halt = haltOf(ruleSet, ledger);
  if (halt) return { state: "halted", message: halt };
  // The other targets go on beside one that is rejected.
  if (reason === "Rejected" && !isIdle(ledger)) return undefined;
  if (object && !["RollingOut", "Halted", "Settled", "Observing"].includes(reason ?? ""))
    return { state: "blocked", message: `${reason}: ${statusIn(object).conditions?.[0]?.message}` };
  if (!isIdle(ledger)) return undefined;
  if (object) return isReady(reason) ? done : undefined;
  const { results } = await engine.sweep(ruleSet.definition.name, { preview: new Preview() });
  return results.some(({ restarts }) => restarts) ? undefined : done;
}

export async function resume(typed: string, options: NamedOptions): Promise<void> {
  const { ruleSet, store } = await pacedNamed(typed, "resume", options);
  const isHeldUp = (ledger: RolloutLedger) => haltOf(ruleSet, ledger) || !ledger.flights.every(holdsPlace);
  const { before } = await store.update((ledger) => ({
    ledger: isHeldUp(ledger) ? resumed(ledger) : ledger,
  }));
  const said = ruleSet.history?.isUndone
    ? "tries its present spec again"
    : "goes on, and tries the targets that were put back last";
  console.log(printable(`${titleOf(ruleSet)} ${isHeldUp(before) ? said : "is not halted"}.`));
}

export async function undo(typed: string, options: NamedOptions): Promise<void> {
  const { engine, ruleSet, store } = await pacedNamed(typed, "undo", options);
  const { history } = ruleSet;
  const obstacle = history
    ? history.obstacleToUndo
    : "only a Graft keeps its earlier spec; change the settings back";
  if (!history || obstacle) throw new InputError(`${titleOf(ruleSet)} cannot be undone, since ${obstacle}`);
  if (!history.isUndone)
    await store.update((ledger) => ({
      ledger: undoing(ledger, history.generation, "a person asked for that", engine.client.now()),
    }));
  console.log(printable(`${titleOf(ruleSet)} is undone. ${adviceOnUndo(ruleSet)}`));
}
