import { Engine } from "../../../shared/reconcile/engine.js";
import type { Report } from "../../../shared/reconcile/report.js";
import { type ConnectOptions, connectAndLoad } from "../connect.js";
import type { OutputOptions } from "../options.js";
import { exitCodeOf, printJson, printReport } from "../render.js";

export type SweepOptions = ConnectOptions & OutputOptions;

export async function runOnce(options: SweepOptions): Promise<void> {
  process.exitCode = exitCodeOf(await sweep(options));
}

async function sweep(options: SweepOptions): Promise<Report[]> {
  const { client, settings, loaded } = await connectAndLoad(options);
  const engine = new Engine(client, settings);
  const reports: Report[] = [];
  if (loaded.sections.size === 0) console.error("No function is on: the settings have no section.");
  for (const name of loaded.sections.keys()) {
    const report = await engine.sweep(name);
    if (options.output === "text") printReport(report, { brief: true });
    reports.push(report);
  }
  if (options.output === "json") printJson(reports);
  return reports;
}
