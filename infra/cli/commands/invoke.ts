import { safeParse } from "zod/v4/core";
import { ADMISSIONS } from "../../../functions/index.js";
import { admitterFor } from "../../../shared/admission/rule-admitter.js";
import { Preview } from "../../../shared/engine/read/preview.js";
import type { Report } from "../../../shared/engine/report/report.js";
import { type Payload, readPayload } from "../../../shared/events/payload.js";
import { reportIn } from "../../../shared/events/report-schema.js";
import { readReview, reviewAnswer } from "../../../shared/events/review.js";
import { describe, keyOf } from "../../../shared/kube/objects.js";
import type { AdmissionDefinition } from "../../../shared/rules/admission.js";
import type { FunctionDefinition } from "../../../shared/rules/definition.js";
import { watchesOf } from "../../../shared/rules/scope.js";
import { faultGoverning, sectionIn } from "../../../shared/rulesets/settings.js";
import { printable } from "../../../shared/support/display.js";
import { InputError } from "../../../shared/support/errors.js";
import { fleetFor } from "../../hosts/cluster-access.js";
import { httpUrl, postJson } from "../../hosts/post.js";
import { fileTokens } from "../../hosts/tokens.js";
import { type ConnectOptions, clientFor, connectAndLoad, functionNamed } from "../connect.js";
import { loadFunctions } from "../files/load-functions.js";
import type { OutputOptions } from "../options.js";
import {
  exitCodeOf,
  noteObserving,
  notePaused,
  printAdmission,
  printJson,
  printReport,
} from "../output/render.js";
import { namesAFile, readBodyFile, readPayloadFile, resolveObject } from "../subject.js";

export type InvokeOptions = ConnectOptions &
  OutputOptions & { namespace?: string; dryRun?: boolean; url?: string; tokenFile?: string };

export async function invoke(typed: string, subject: string, options: InvokeOptions): Promise<void> {
  const definition = functionNamed(typed, [...(await loadFunctions(options)), ...ADMISSIONS]);
  if (options.tokenFile && !options.url) throw new InputError("--token-file goes with --url");
  if (options.filename && options.url)
    throw new InputError("-f does not go with --url, which runs the cluster's Grafts");
  if ("concerns" in definition) {
    if (options.url)
      throw new InputError(`${definition.name} has no --url; try it with kubectl create --dry-run=server`);
    return admit(definition, subject, options);
  }
  const event = namesAFile(subject) ? await readPayloadFile(subject) : subject;
  const report = options.url
    ? await remotely(definition, event, options.url, options)
    : await locally(definition, event, options);
  if (options.output === "json") printJson(report);
  else printReport(report, { brief: false });
  process.exitCode = exitCodeOf([report]);
}

async function locally(
  { name }: FunctionDefinition,
  event: Payload | string,
  options: InvokeOptions,
): Promise<Report> {
  const { client, engine, loaded } = await connectAndLoad(options, (all) => sectionIn(all, name));
  const known = watchesOf(loaded.sections.get(name)?.rules ?? []);
  const trigger =
    typeof event === "string"
      ? readPayload((await resolveObject(event, { ...options, client, known })).ref)
      : event;
  if (options.dryRun) notePaused(loaded);
  noteObserving(loaded.sections.get(name));
  const report = await engine.invoke(name, trigger, {
    preview: options.dryRun ? new Preview() : undefined,
  });
  if (report.results.length === 0)
    console.error(
      printable(
        `No target depends on ${trigger.refs.slice(0, 3).map(describe).join(", ") || "an empty event"}.`,
      ),
    );
  return report;
}

/** The deployed function has the list of clusters, which the caller need not have. */
function clientBeside({ cluster, ...options }: InvokeOptions) {
  return clientFor(fleetFor(options) ? { ...options, cluster } : options);
}

/** Sends references only. It needs a kubeconfig just for a kind or a namespace that it cannot tell otherwise. */
async function remotely(
  definition: FunctionDefinition,
  event: Payload | string,
  address: string,
  options: InvokeOptions,
): Promise<Report> {
  const url = httpUrl(address, "--url");
  url.searchParams.set("function", definition.name);
  if (options.cluster) url.searchParams.set("cluster", options.cluster);
  if (options.dryRun) url.searchParams.set("dryRun", "true");
  const defaults = safeParse(definition.settings, {});
  const known = defaults.success ? watchesOf(definition.rules(defaults.data, { fieldManager: "" })) : [];
  const body =
    typeof event === "string"
      ? (await resolveObject(event, { ...options, client: clientBeside(options), known })).ref
      : event.type === "targets"
        ? { targets: event.refs, instance: event.instance && keyOf(event.instance) }
        : event.refs;

  const answer = await postJson(url, body, {
    tokens: options.tokenFile ? fileTokens(options.tokenFile) : undefined,
  });
  const report = reportIn(answer.body);
  const hint = [401, 403].includes(answer.status)
    ? "; pass an invoker's identity token with --token-file"
    : "";
  if (!report) throw new Error(`${answer.refusal}${answer.ok ? ", which is no report" : hint}`);
  return report;
}

/** `invoke`, for an admission function. */
export async function admit(
  definition: AdmissionDefinition,
  subject: string,
  options: ConnectOptions & OutputOptions,
): Promise<void> {
  if (!namesAFile(subject))
    throw new InputError(`${definition.name} takes a file that holds an AdmissionReview, not KIND/NAME`);
  const reviews = (await readBodyFile(subject)).map(readReview);
  const connection = await connectAndLoad(options, (settings) => {
    const fault = faultGoverning(definition, settings);
    if (fault) throw fault.error;
  });
  for (const { uid, admission: write } of reviews) {
    const admission = await admitterFor(definition, {
      ...connection.engine.grafts.context,
      ...connection,
    }).admit(write && { ...write, dryRun: true });
    if (options.output === "json") printJson(reviewAnswer(uid, admission));
    else printAdmission(definition.name, admission);
    if ("deny" in admission) process.exitCode = 1;
  }
}
