import { ADMISSIONS, FUNCTIONS } from "../../../functions/index.js";
import { readPayload } from "../../../shared/events/payload.js";
import { Engine } from "../../../shared/reconcile/engine.js";
import { Preview } from "../../../shared/reconcile/preview.js";
import { type ConnectOptions, connectAndLoad, functionNamed } from "../connect.js";
import type { OutputOptions } from "../options.js";
import { exitCodeOf, printJson, printReport } from "../render.js";
import { namesAFile, readBodyFile, resolveObject } from "../subject.js";
import { admit } from "./admit.js";

export type InvokeOptions = ConnectOptions & OutputOptions & { namespace?: string; dryRun?: boolean };

export async function invoke(typed: string, subject: string, options: InvokeOptions): Promise<void> {
  const definition = functionNamed(typed, [...FUNCTIONS, ...ADMISSIONS]);
  if ("concerns" in definition) return admit(definition, subject, options);
  const { name } = definition;
  const fromFile = namesAFile(subject) ? readPayload(await readBodyFile(subject)) : undefined;
  const { client, settings, loaded } = await connectAndLoad(options);
  const known = loaded.sections.get(name)?.rules.flatMap(({ target, sources = [] }) => [target, ...sources]);
  const payload = fromFile ?? readPayload((await resolveObject(subject, { ...options, client, known })).ref);

  const preview = options.dryRun ? new Preview() : undefined;
  const report = await new Engine(client, settings).invoke(name, payload, { preview });
  if (options.output === "json") printJson(report);
  else printReport(report, { brief: false });
  process.exitCode = exitCodeOf([report]);
}
