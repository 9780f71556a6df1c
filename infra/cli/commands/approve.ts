import { Preview } from "../../../shared/engine/read/preview.js";
import { isForbidden } from "../../../shared/engine/report/report.js";
import { idOf } from "../../../shared/kube/objects.js";
import { MOST_APPROVED } from "../../../shared/permits/brake/ledger.js";
import { isGraft } from "../../../shared/rulesets/grafts.js";
import { removalLimitOf, titleOf } from "../../../shared/rulesets/rule-set.js";
import { counted } from "../../../shared/support/display.js";
import { InputError } from "../../../shared/support/errors.js";
import type { ConnectOptions } from "../connect.js";
import { ruleSetNamed } from "../named-rule-set.js";
import type { OutputOptions } from "../options.js";
import { printJson, printReport } from "../output/render.js";

/** Shows what a function's targets would lose now, and lets just that go. */
export async function approve(
  typed: string,
  options: ConnectOptions & OutputOptions & { dryRun?: boolean },
): Promise<void> {
  const { engine, ruleSet: section } = await ruleSetNamed(typed, "approve", options);
  const { name } = section.definition;
  if (section.mode !== "enforce" || removalLimitOf(section) === undefined)
    throw new InputError(
      `${titleOf(section)} has nothing to approve: a brake needs maxRemovals, and mode: enforce`,
    );

  const preview = new Preview();
  const { results, ...report } = await engine.sweep(name, { preview, instance: section.instance });
  const failure = results.find(
    (result) =>
      result.outcome === "failed" ||
      (!isGraft(section) && (isForbidden(result) || result.code === "refused")),
  );
  if (failure) throw new Error(`nothing is approved, since not all could be read: ${failure.reason}`);
  const losses = preview.lossesOf(titleOf(section)).slice(0, MOST_APPROVED);
  const losing = new Set(losses.map(({ target }) => idOf(target)));
  const going = { ...report, results: results.filter(({ target }) => losing.has(idOf(target))) };
  if (options.output === "json") printJson(going);
  else if (losses.length > 0) printReport(going, { brief: true });

  if (options.dryRun)
    return console.error(`This would approve ${counted(losses.length, "target")}. Nothing is approved yet.`);
  await engine.brakeOf(section).approve(section, losses);
  const said =
    losses.length === 0
      ? "Nothing would be removed now. The brake is reset."
      : `Approved for ${counted(losses.length, "target")}. A running kubegraft does it now; otherwise, sweep within ten minutes.`;
  console.error(said);
  if (losses.length < preview.lossesOf(titleOf(section)).length)
    console.error("That is the most for one approval. Approve again for the rest.");
}
