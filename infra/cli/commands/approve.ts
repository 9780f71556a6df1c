import { Engine } from "../../../shared/engine/engine.js";
import { MOST_APPROVED } from "../../../shared/engine/ledger.js";
import { Preview } from "../../../shared/engine/preview.js";
import { idOf } from "../../../shared/kube/objects.js";
import { camelCase } from "../../../shared/rules/rule.js";
import { removalLimitOf } from "../../../shared/rules/section.js";
import { sectionIn } from "../../../shared/rules/settings.js";
import { counted } from "../../../shared/support/display.js";
import { InputError } from "../../../shared/support/errors.js";
import { type ConnectOptions, connectAndLoad, functionNamed } from "../connect.js";
import { loadFunctions } from "../load-functions.js";
import type { OutputOptions } from "../options.js";
import { printJson, printReport } from "../render.js";

/** Shows what a function's targets would lose now, and lets just that go. */
export async function approve(typed: string, options: ConnectOptions & OutputOptions): Promise<void> {
  const { name } = functionNamed(typed, await loadFunctions(options));
  const { client, settings, loaded } = await connectAndLoad(options, (all) => sectionIn(all, name));
  const section = sectionIn(loaded, name);
  if (!section) throw new InputError(`${name} is off: the settings have no ${camelCase(name)} section`);
  if (section.mode !== "enforce" || removalLimitOf(section) === undefined)
    throw new InputError(`${name} has nothing to approve: a brake needs maxRemovals, and mode: enforce`);

  const [engine, preview] = [new Engine(client, settings), new Preview()];
  const { results, ...report } = await engine.sweep(name, { preview });
  const failure = results.find(
    ({ outcome, reason }) => outcome === "failed" || /\(HTTP 403\)$/.test(reason ?? ""),
  );
  if (failure) throw new Error(`nothing is approved, since not all could be read: ${failure.reason}`);
  const losses = preview.lossesOf(name).slice(0, MOST_APPROVED);
  const losing = new Set(losses.map(({ target }) => idOf(target)));
  const going = { ...report, results: results.filter(({ target }) => losing.has(idOf(target))) };
  if (options.output === "json") printJson(going);
  else if (losses.length > 0) printReport(going, { brief: true });

  await engine.approve(section, losses);
  const said =
    losses.length === 0
      ? "Nothing would be removed now. The brake is reset."
      : `Approved for ${counted(losses.length, "target")}. A running kubegraft does it now; otherwise, sweep within ten minutes.`;
  console.error(said);
  if (losses.length < preview.lossesOf(name).length)
    console.error("That is the most for one approval. Approve again for the rest.");
}
