/** `status`: a dry run of every function, counted. It needs no running kubegraft. */
import { setTimeout as sleep } from "node:timers/promises";
import { Preview } from "../../../shared/engine/preview.js";
import { isWrite, needsAttention, type Report } from "../../../shared/engine/report.js";
import { problemWith } from "../../../shared/engine/verdict.js";
import { isTransient } from "../../../shared/kube/errors.js";
import { describe } from "../../../shared/kube/objects.js";
import { retrying } from "../../../shared/kube/retry.js";
import { adviceOnHold, approvalOf, type Section } from "../../../shared/rules/section.js";
import { counted, printable } from "../../../shared/support/display.js";
import { InputError } from "../../../shared/support/errors.js";
import { type Connection, type ConnectOptions, connect } from "../connect.js";
import type { OutputOptions } from "../options.js";
import { printJson } from "../render.js";
import { sweepsOf } from "../sweeps.js";

export type StatusOptions = ConnectOptions & OutputOptions & { wait?: boolean; timeout: number };

const COUNTS = ["targets", "right", "pending", "rejected", "held"] as const;

/** `problem` is about the first target that was rejected. */
type Line = {
  function: string;
  instance?: string;
  problem?: string;
  tripped?: boolean;
  section?: Section;
} & Record<(typeof COUNTS)[number], number>;
type Status = { valid: boolean; paused: boolean; problems: string[]; functions: Line[] };

export async function status(options: StatusOptions): Promise<void> {
  const connection = await connect(options);
  const end = Date.now() + (options.wait ? options.timeout : 0);
  for (let wait = 500; ; wait = Math.min(5000, wait * 1.5)) {
    const found = await statusOf(connection).catch((error: unknown) => {
      if (!isTransient(error) || Date.now() >= end) throw error;
    });
    const fine = found?.valid && found.functions.every(({ right, targets }) => right === targets);
    if (found && (fine || Date.now() >= end)) {
      if (options.output === "json")
        printJson({ ...found, functions: found.functions.map(({ section: _, ...line }) => line) });
      else printStatus(found);
      process.exitCode = fine ? 0 : found.valid ? 1 : 2;
      return;
    }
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
  for await (const { name, instance, section } of sweepsOf(engine, loaded))
    functions.push({
      ...lineFor(await engine.sweep(name, { instance, preview })),
      tripped: section && (await engine.isTripped(section)),
      section,
    });
  const problems = loaded.faults.map(({ error }) => error.message);
  return { valid: problems.length === 0, paused: loaded.paused, problems, functions };
}

function lineFor({ function: name, instance, results, removals }: Report): Line {
  const [troubled, held] = [results.filter(instance ? problemWith : needsAttention), removals?.held ?? 0];
  const [targets, pending, rejected] = [
    results.length,
    results.filter(isWrite).length - held,
    troubled.length,
  ];
  const problem = troubled[0] && `${describe(troubled[0].target)}: ${troubled[0].reason}`;
  return {
    function: name,
    instance,
    targets,
    right: targets - pending - rejected - held,
    pending,
    rejected,
    held,
    problem,
  };
}

function printStatus({ paused, problems, functions }: Status): void {
  const lines = functions.flatMap((line) => [
    `${[line.function, line.instance ?? []].flat().join(" ")}: ${counted(line.targets, "target")}, ${COUNTS.slice(
      1,
    )
      .map((key) => `${line[key]} ${key}`)
      .join(", ")}`,
    ...(line.problem ? [`  ${line.problem}`] : []),
    ...(line.section && line.held > 0 ? [`  ${adviceOnHold(line.section)}`] : []),
    ...(line.section && line.tripped && line.held === 0
      ? [`  its brake is still tripped; reset it with: ${approvalOf(line.section)}`]
      : []),
  ]);
  const notes = [
    ...problems.map((problem) => `invalid settings: ${problem}`),
    ...(paused ? ["The settings are paused."] : []),
    ...(functions.length + problems.length === 0 ? ["No function is on: the settings have no section."] : []),
  ];
  console.log([...lines, ...notes].map(printable).join("\n"));
}
