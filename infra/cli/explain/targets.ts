/** `targets`: each target of a Graft or a function, with its state. */

import { stringify } from "csv-stringify/sync";
import { describe, isPaused, PAUSED } from "../../../shared/kube/objects.js";
import { ALL_PAUSED } from "../../../shared/lifecycle/phase.js";
import { titleOf } from "../../../shared/rulesets/rule-set.js";
import { printable } from "../../../shared/support/display.js";
import type { NamedOptions } from "../named-rule-set.js";
import { ruleSetNamed } from "../named-rule-set.js";
import { printJson } from "../output/render.js";
import type { Standing } from "./states.js";
import { statesOf } from "./states.js";

export async function targets(
  typed: string,
  options: NamedOptions & { output: "text" | "json" | "csv" },
): Promise<void> {
  const { engine, ruleSet, object, areSettingsPaused } = await ruleSetNamed(typed, "targets", {
    ...options,
    asCaller: true,
  });
  const pause = areSettingsPaused
    ? ALL_PAUSED
    : object && isPaused(object) && `the Graft is paused by the annotation ${PAUSED}`;
  const found = (await statesOf(engine, ruleSet, { type: "sweep" })).map((each) =>
    pause && ["pending", "waiting"].includes(each.state) ? { ...each, reason: pause } : each,
  );
  if (options.output === "json") return printJson(found);
  if (options.output === "csv") return void process.stdout.write(csvOf(found));
  if (found.length === 0)
    return console.log(
      printable(
        `${titleOf(ruleSet)} has no targets. kubegraft explain KIND/NAME says why an object is none.`,
      ),
    );
  const width = found.reduce((most, { target }) => Math.max(most, describe(target).length), 0);
  const rows = found.map(({ target, state, reason = "", until }) => [
    describe(target),
    state,
    until ? `${reason} (until ${until})` : reason,
  ]);
  for (const [target = "", state = "", reason] of [["TARGET", "STATE", "REASON"], ...rows])
    console.log(printable(`${target.padEnd(width)}  ${state.padEnd(10)}  ${reason}`.trimEnd()));
}

/** A cell that a spreadsheet would run as a formula gets an apostrophe in front. */
function csvOf(found: Standing[]): string {
  const rows = found.map(({ target: { kind, namespace = "", name }, state, reason = "", until = "" }) =>
    [kind, namespace, name, state, reason, until].map((cell) => printable(cell).trim()),
  );
  const columns = ["kind", "namespace", "name", "state", "reason", "until"];
  return stringify(rows, { header: true, columns, quoted: true, escape_formulas: true });
}
