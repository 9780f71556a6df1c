import pLimit from "p-limit";
import type { KubeClient } from "../kube/client.js";
import { idOf, keyOf, type Name, PAUSED, type Ref, refTo, sameKind } from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import type { Section } from "../settings/settings.js";
import type { SettingsSource } from "../settings/source.js";
import { type Logger, silent } from "../telemetry/log.js";
import { type Job, reconcileBatch } from "./batch.js";
import { Preview } from "./preview.js";
import { Reader } from "./reader.js";
import { logReport, type Report, type Result, resultOfError, untouched } from "./report.js";
import { camelCase, type Rule } from "./rule.js";
import { declares, watchesOf, wholeTarget } from "./scope.js";
import { everyTarget, targetsAffectedBy } from "./targets.js";

/** The bridge names `targets`. People and other tools name what `changed`, and the rules are followed from there. */
export type Trigger = { type: "targets" | "changed"; refs: Ref[] };

export type InvokeOptions = {
  /** Makes it a dry run. Share one between invocations so that each sees what the earlier ones planned. */
  preview?: Preview;
  /** No retry or write starts after this time. */
  deadline?: number;
  progress?(done: number, found: number): void;
};

/** The API server gains no throughput from more. */
const REQUESTS_IN_FLIGHT = 32;
const BATCH_SIZE = 500;

/** Runs functions. Every decision rests on reads made after the invocation began. */
export class Engine {
  constructor(
    readonly client: KubeClient,
    readonly settings: SettingsSource,
    private readonly log: Logger = silent,
  ) {}

  /** Naming the settings means every target. */
  sweep(name: string, options?: InvokeOptions): Promise<Report> {
    return this.invoke(name, { type: "changed", refs: [this.settings.ref] }, options);
  }

  /** Never throws: all trouble is in the report. */
  async invoke(name: string, trigger: Trigger, options: InvokeOptions = {}): Promise<Report> {
    const report = await this.run(name, trigger, options).catch(
      (error: unknown): Report => ({
        function: name,
        ...(options.preview && { dryRun: true }),
        results: [resultOfError(this.settings.ref, error)],
      }),
    );
    logReport(this.log, report);
    return report;
  }

  private async run(name: string, trigger: Trigger, options: InvokeOptions): Promise<Report> {
    const { deadline = Infinity, progress } = options;
    const reads = { client: this.client, limit: pLimit(REQUESTS_IN_FLIGHT), preview: options.preview };
    const early = new Reader(reads);
    if (trigger.type === "targets") prefetch(this.settings.latest?.sections.get(name), trigger.refs, early);

    const { sections, paused } = await retrying(() => this.settings.load(), deadline);
    const section = sections.get(name);
    const preview = options.preview ?? (section?.mode === "observe" ? new Preview() : undefined);
    const report = (results: Result[]): Report => ({
      function: name,
      ...(preview && { dryRun: true }),
      results,
    });
    const skipAll = (reason: string) => report(trigger.refs.map((ref) => untouched(ref, "skipped", reason)));
    if (!section) return skipAll(`the function is off: the settings have no ${camelCase(name)} section`);
    // A preview still works under the brake, to show what lifting it would do.
    if (paused && !preview) return skipAll(`all writes are paused by ${PAUSED} on the settings`);

    const job: Job = { ...reads, preview, section, deadline };
    const refs = await placed(trigger.refs, job);
    if (trigger.type === "targets") return report(await reconcileNamed(job, refs, early));
    const everything = refs.some((ref) => idOf(ref) === idOf(this.settings.ref));
    const strangers = refs.filter(
      (ref) => idOf(ref) !== idOf(this.settings.ref) && !isDeclared(section, ref),
    );
    return report([
      ...strangers.map(notOurs),
      ...(await followRules(job, everything ? "all" : refs, progress)),
    ]);
  }
}

/** Starts reading targets beside the settings, on the guess that those are as they were last time. */
function prefetch(section: Section | undefined, refs: Ref[], reader: Reader): void {
  for (const rule of section?.rules ?? []) {
    const target = wholeTarget(rule);
    for (const ref of refs) if (declares(target, ref)) reader.get(target, ref).catch(() => {});
  }
}

function isDeclared(section: Section, ref: Ref): boolean {
  return watchesOf(section.rules).some((watch) => declares(watch, ref));
}

function notOurs(ref: Ref): Result {
  return untouched(ref, "skipped", "no rule of this function declares it");
}

/** Drops the namespace that a sender gave to a cluster-scoped object. */
function placed(refs: Ref[], { client, section }: Job): Promise<Ref[]> {
  const watches = watchesOf(section.rules);
  return Promise.all(
    refs.map(async (ref) => {
      const watch = ref.namespace && watches.find((candidate) => sameKind(candidate, ref));
      // If discovery fails here, it fails again at the read, which reports it.
      const served = watch ? await client.discovery.resolve(watch).catch(() => undefined) : undefined;
      return served?.namespaced === false ? refTo(ref, { name: ref.name }) : ref;
    }),
  );
}

function refsOf(rule: Rule, names: Name[]): Ref[] {
  const unique = new Map(names.map((name) => [keyOf(name), name]));
  return [...unique].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, name]) => refTo(rule.target, name));
}

async function reconcileNamed(job: Job, refs: Ref[], early: Reader): Promise<Result[]> {
  const results = refs
    .filter((ref) => !job.section.rules.some(({ target }) => declares(target, ref)))
    .map(notOurs);
  let reader = early;
  for (const rule of job.section.rules) {
    const own = refs.filter((ref) => declares(rule.target, ref));
    if (own.length === 0) continue;
    results.push(...(await reconcileBatch(job, rule, refsOf(rule, own), reader)));
    // The next rule may read what this one wrote.
    reader = new Reader(job);
  }
  return results;
}

async function followRules(
  job: Job,
  changed: Ref[] | "all",
  progress: InvokeOptions["progress"],
): Promise<Result[]> {
  const results: Result[] = [];
  for (const rule of job.section.rules) {
    const find = () =>
      changed === "all"
        ? everyTarget(rule, new Reader(job))
        : targetsAffectedBy([...changed, ...results.map(({ target }) => target)], rule, new Reader(job));
    const names = await retrying(find, job.deadline).catch((error: unknown) => {
      results.push(resultOfError(refTo(rule.target, { name: "*" }), error));
      return [];
    });
    const refs = refsOf(rule, names);
    const found = results.length + refs.length;
    for (let start = 0; start < refs.length; start += BATCH_SIZE) {
      progress?.(results.length, found);
      results.push(
        ...(await reconcileBatch(job, rule, refs.slice(start, start + BATCH_SIZE), new Reader(job))),
      );
    }
  }
  return results;
}
