/** `run --once` and `diff`: one pass over every target, for real or as a preview. */

import { statSync } from "node:fs";
import { graftAdmit } from "../../../functions/graft-admit/index.js";
import { Preview } from "../../../shared/engine/read/preview.js";
import { isWrite, type Report, resultOfError } from "../../../shared/engine/report/report.js";
import type { Engine } from "../../../shared/invocation/engine.js";
import { keyOf } from "../../../shared/kube/objects.js";
import { removalLimitOf } from "../../../shared/rulesets/rule-set.js";
import { printable } from "../../../shared/support/display.js";
import { InputError, messageOf } from "../../../shared/support/errors.js";
import { fleetFor } from "../../hosts/cluster-access.js";
import { settingsPlace } from "../../hosts/environment.js";
import { inEachCluster, type Show } from "../clusters.js";
import { type ConnectOptions, connectAndLoad, prunedBy } from "../connect.js";
import { totalsOf } from "../output/changes.js";
import { markdownOf } from "../output/markdown.js";
import {
  exitCodeOf,
  noteObserving,
  notePaused,
  noteUnpaced,
  printDoubts,
  printJson,
  printRemovals,
  printReport,
} from "../output/render.js";
import { sweepInTurns } from "../paced-sweep.js";
import { sweepsOf } from "../sweeps.js";

export type SweepOptions = ConnectOptions & {
  output: "text" | "json" | "markdown";
  approve?: boolean;
  serverDryRun?: boolean;
  allTargets?: boolean;
};

export async function runOnce(options: SweepOptions): Promise<void> {
  if (options.approve && fleetFor(options) && !options.cluster)
    throw new InputError("an approval is for one cluster: pick it with --cluster NAME");
  process.exitCode = exitCodeOf(await sweepAll(options, false));
}

/** Exits as `kubectl diff` does: 0 for no changes, 1 for some, and 2 for any trouble. */
export async function diff(options: SweepOptions): Promise<void> {
  if (options.prune && !options.filename)
    throw new InputError("--prune goes with -f, whose files it compares with the cluster");
  const reports = await sweepAll(options, true).catch((cause: unknown) => {
    throw new InputError(messageOf(cause), { cause });
  });
  const differs = reports.some(({ results }) => results.some(isWrite));
  process.exitCode = exitCodeOf(reports) === 0 ? Number(differs) : 2;
}

async function sweepAll(options: SweepOptions, dryRun: boolean): Promise<Report[]> {
  const found = await inEachCluster(
    options,
    (one, show) => (dryRun ? previewWithTotals(one, show) : sweep(one, show)),
    (cluster, error) => [{ function: "*", cluster, results: [resultOfError(settingsPlace().ref, error)] }],
  );
  if (options.output === "json") printJson(found.flat());
  if (options.output === "markdown") console.log(markdownOf(found.flat(), options));
  return found.flat();
}

/** The totals come first, so nothing is printed until every function has been looked at. */
async function previewWithTotals(options: SweepOptions, show: Show): Promise<Report[]> {
  const prints: (() => void)[] = [];
  const reports = await sweep(options, (print) => void prints.push(print), new Preview(options.serverDryRun));
  if (options.output === "text")
    show(() =>
      console.log(printable(`${options.cluster ? `${options.cluster}: ` : ""}${totalsOf(reports)}`)),
    );
  for (const print of prints) show(print);
  return reports;
}

async function sweep(options: SweepOptions, show: Show, preview?: Preview): Promise<Report[]> {
  const { engine, loaded, admitted } = await connectAndLoad(options);
  const reports: Report[] = admitted.length > 0 ? [{ function: graftAdmit.name, results: admitted }] : [];
  const [atAdmission] = reports;
  show(() => {
    if (loaded.sections.size === 0) console.error("No function is on: the settings have no section.");
    printDoubts(loaded);
    if (preview) notePaused(loaded);
    if (atAdmission && options.output === "text") printReport(atAdmission, { brief: true });
  });
  for await (const each of sweepsOf(engine, loaded)) {
    const { instance, title, section } = each;
    show(() => noteObserving(section));
    showProgress(`${title}: listing`);
    const report = await sweepInTurns(engine, each, {
      preview,
      unpaced: Boolean(options.sandbox),
      isShown: options.output === "text",
      approved: options.approve,
      progress: (done, found) => showProgress(`${title}: ${done} of ${found}`),
    });
    showProgress("");
    if (options.output === "text")
      show(() =>
        printReport(report, { brief: true, grouped: Boolean(preview), allTargets: options.allTargets }),
      );
    if (options.output === "text" && preview && section && report.results.some(isWrite))
      show(() => printRemovals(report, section));
    if (preview && report.results.some(({ restarts }) => restarts)) show(() => noteUnpaced(section));
    const braked = section?.mode === "enforce" && removalLimitOf(section) !== undefined;
    // What was held has gone, so the hold is over.
    const isDone = !loaded.paused && !report.results.some(({ outcome }) => outcome === "failed");
    // A Graft that was being deleted has gone with its brake.
    if (
      options.approve &&
      braked &&
      isDone &&
      (!instance || (await engine.brakeOf(section).isTripped(section)))
    )
      await engine.brakeOf(section).approve(section, []);
    reports.push(report);
  }
  const uncounted = preview ? await uncountedIn(engine, options) : [];
  return reports.map((report, index) =>
    index === 0 && uncounted.length > 0 ? { ...report, uncounted } : report,
  );
}

/** A file that has left a folder may stand for a Graft that is about to be deleted. */
async function uncountedIn(
  { client, grafts }: Engine,
  { filename = [], prune, sandbox, namespace }: SweepOptions,
): Promise<string[]> {
  const { given = [] } = grafts.context;
  if (prune || sandbox || !filename.some((path) => path !== "-" && statSync(path).isDirectory())) return [];
  const lacking = await prunedBy(client, given, namespace)
    .catch(() => prunedBy(client, given, given[0]?.metadata.namespace))
    .catch(() => []);
  return lacking.map(({ metadata }) => keyOf(metadata));
}

function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
}
