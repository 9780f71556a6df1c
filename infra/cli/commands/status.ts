/** `status`: a dry run of every function, counted. It needs no running kubegraft. */

import { setTimeout as sleep } from "node:timers/promises";
import { PROBE_NAME } from "../../../shared/admission/graft-admitter.js";
import { Preview } from "../../../shared/engine/read/preview.js";
import type { Report } from "../../../shared/engine/report/report.js";
import type { KubeClient } from "../../../shared/kube/client.js";
import { ApiError, isTransient } from "../../../shared/kube/errors.js";
import { retrying } from "../../../shared/kube/retry.js";
import { WORKLOADS } from "../../../shared/kube/workloads.js";
import type { Counts } from "../../../shared/lifecycle/tally.js";
import { rarerCountsIn, surveyOf } from "../../../shared/lifecycle/tally.js";
import type { Loss } from "../../../shared/permits/permit.js";
import { GRAFT_WEBHOOK } from "../../../shared/rulesets/admission-obstacles.js";
import { USUAL_STATES } from "../../../shared/rulesets/graft-status.js";
import { adviceOnHold, approvalOf, type RuleSet, titleOf } from "../../../shared/rulesets/rule-set.js";
import { counted, printable } from "../../../shared/support/display.js";
import { InputError, messageOf } from "../../../shared/support/errors.js";
import { inEachCluster } from "../clusters.js";
import { type Connection, type ConnectOptions, connect } from "../connect.js";
import type { OutputOptions } from "../options.js";
import { printJson } from "../output/render.js";
import { sweepsOf } from "../sweeps.js";

export type StatusOptions = ConnectOptions & OutputOptions & { wait?: boolean; timeout: number };

/** `problem` is about the first target that was rejected. */
type Line = {
  function: string;
  instance?: string;
  problem?: string;
  tripped?: boolean;
  section?: RuleSet;
} & Counts;
type Status = {
  cluster?: string;
  unreachable?: boolean;
  valid: boolean;
  paused: boolean;
  problems: string[];
  /** Why the API server cannot call the webhook of the Grafts. */
  webhook?: string;
  functions: Line[];
};

const isFine = ({ valid, webhook, functions }: Status) =>
  valid && !webhook && functions.every(({ pending, rejected, held }) => pending + rejected + held === 0);

export async function status(options: StatusOptions): Promise<void> {
  const end = Date.now() + (options.wait ? options.timeout : 0);
  const found = await inEachCluster(
    options,
    async (one, show): Promise<Status> => {
      const settled = { cluster: one.cluster, ...(await settle(await connect(one), end)) };
      if (options.output === "text") show(() => printStatus(settled));
      return settled;
    },
    (cluster, error) => ({
      cluster,
      valid: false,
      unreachable: !(error instanceof InputError),
      paused: false,
      problems: [messageOf(error)],
      functions: [],
    }),
  );
  const plain = found.map((each) => ({
    ...each,
    functions: each.functions.map(({ section: _, ...line }) => line),
  }));
  if (options.output === "json") printJson(found[0]?.cluster ? plain : plain[0]);
  process.exitCode = Math.max(
    ...found.map((each) => (isFine(each) ? 0 : each.valid || each.unreachable ? 1 : 2)),
  );
}

async function settle(connection: Connection, end: number): Promise<Status> {
  for (let wait = 500; ; wait = Math.min(5000, wait * 1.5)) {
    const found = await statusOf(connection).catch((error: unknown) => {
      if (!isTransient(error) || Date.now() >= end) throw error;
    });
    if (found && (isFine(found) || Date.now() >= end)) return found;
    await sleep(Math.max(0, Math.min(wait, end - Date.now())));
  }
}

async function statusOf({ engine, settings }: Connection): Promise<Status> {
  const loaded = await retrying(() => settings.load()).catch((error: unknown) => {
    if (error instanceof InputError) return { sections: new Map(), faults: [{ error }], paused: false };
    throw error;
  });
  const preview = new Preview();
  const functions: Line[] = [];
  for await (const { name, instance, section } of sweepsOf(engine, loaded)) {
    const report = await engine.sweep(name, { instance, preview });
    const held = section
      ? await engine.brakeOf(section).wouldHold(section, preview.lossesOf(titleOf(section)))
      : [];
    functions.push({
      ...lineFor(report, held),
      tripped: section && (await engine.brakeOf(section).isTripped(section)),
      section,
    });
  }
  const problems = loaded.faults.map(({ error }) => error.message);
  const webhook = loaded.sections.has("graft") ? await troubleWithWebhook(engine.client) : undefined;
  return { valid: problems.length === 0, paused: loaded.paused, problems, webhook, functions };
}

/** Sends a dry run that the webhook marks. If the caller may not do that, nothing is known. */
async function troubleWithWebhook(client: KubeClient): Promise<string | undefined> {
  if (!(await client.get(GRAFT_WEBHOOK, GRAFT_WEBHOOK).catch(() => undefined))) return undefined;
  const labels = { app: PROBE_NAME };
  const template = { metadata: { labels }, spec: { containers: [{ name: "probe", image: "probe" }] } };
  const { apiVersion, kind } = WORKLOADS.Deployment;
  const metadata = { namespace: "default", name: PROBE_NAME };
  const probe = {
    apiVersion,
    kind,
    metadata,
    spec: { replicas: 0, selector: { matchLabels: labels }, template },
  };
  const isUnreached = await client.tryOut(probe, { fieldManager: "kubegraft-status" }).then(
    (answer) => !answer.metadata.annotations?.[PROBE_NAME],
    (error: unknown) => error instanceof ApiError && error.says('failed calling webhook "graft-admit'),
  );
  return isUnreached
    ? "the API server cannot call the webhook graft-admit; check that its pods run, and that a firewall lets the server reach their port 10250"
    : undefined;
}

function lineFor({ function: name, instance, results }: Report, held: Loss[]): Line {
  const { counts, problems } = surveyOf({ results, held }).tally;
  const first = problems.find(({ reason }) => reason !== "RemovalsHeld");
  const problem = first && `${first.target}: ${first.message}`;
  return { function: name, instance, ...counts, problem };
}

function printStatus({ cluster, paused, problems, webhook, functions }: Status): void {
  const lines = functions.flatMap((line) => [
    `${[line.function, line.instance ?? []].flat().join(" ")}: ${[counted(line.targets, "target"), ...USUAL_STATES.map((state) => `${line[state]} ${state}`), ...rarerCountsIn(line)].join(", ")}`,
    ...(line.problem ? [`  ${line.problem}`] : []),
    ...(line.section && line.held > 0 ? [`  ${adviceOnHold(line.section)}`] : []),
    ...(line.section && line.tripped && line.held === 0
      ? [`  its brake is still tripped; reset it with: ${approvalOf(line.section)}`]
      : []),
  ]);
  const notes = [
    ...problems.map((problem) => `invalid settings: ${problem}`),
    ...(webhook ? [webhook] : []),
    ...(paused ? ["The settings are paused."] : []),
    ...(functions.length + problems.length === 0 ? ["No function is on: the settings have no section."] : []),
  ];
  console.log(
    [...lines, ...notes].map((line) => printable(cluster ? `${cluster}: ${line}` : line)).join("\n"),
  );
}
