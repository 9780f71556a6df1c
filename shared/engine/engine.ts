import pLimit from "p-limit";
import type { KubeClient } from "../kube/client.js";
import { idOf, PAUSED, type Ref, refTo, sameKind } from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import { camelCase } from "../rules/rule.js";
import { declares, plannedTarget, watchesOf } from "../rules/scope.js";
import { removalLimitOf, type Section } from "../rules/section.js";
import { sectionIn } from "../rules/settings.js";
import type { SettingsSource } from "../rules/settings-source.js";
import { type Logger, silent } from "../support/log.js";
import { traced } from "../support/tracing.js";
import { ALL_CLEAR } from "./brake.js";
import { FunctionState } from "./function-state.js";
import type { Job } from "./job.js";
import { approving, isTripped, type Ledger, type Loss, reserved } from "./ledger.js";
import { LiveReader } from "./live-reader.js";
import { batchSizeOf, followRules, type Halt, notOurs, reconcileNamed } from "./passes.js";
import { Preview } from "./preview.js";
import type { Reader } from "./reader.js";
import {
  logReport,
  needsAttention,
  type Removals,
  type Report,
  type Result,
  resultsOf,
  untouched,
} from "./report.js";

export type Trigger = { traceparent?: string } & (
  | {
      /** The bridge names `targets`. People and other tools name what `changed`, and the rules are followed from there. */
      type: "targets" | "changed";
      refs: Ref[];
      /** The sender's references that name no object. Each costs only itself. */
      unreadable?: Result[];
    }
  | { type: "sweep"; refs?: undefined; unreadable?: undefined }
);

export type InvokeOptions = {
  /** Makes it a dry run. Share one between invocations so that each sees what the earlier ones planned. */
  preview?: Preview;
  /** A person has let this invocation's removals go, so the brake is not asked. */
  approved?: boolean;
  /** No retry or write starts after this time. */
  deadline?: number;
  progress?(done: number, found: number): void;
};

/** The API server gains no throughput from more. */
const REQUESTS_IN_FLIGHT = 32;
const ALL_PAUSED = `all writes are paused by ${PAUSED} on the settings`;

/** Runs functions. Every decision rests on reads made after the invocation began. */
export class Engine {
  private readonly states = new Map<string, FunctionState>();

  constructor(
    readonly client: KubeClient,
    readonly settings: SettingsSource,
    private readonly log: Logger = silent,
  ) {}

  sweep(name: string, options?: InvokeOptions): Promise<Report> {
    return this.invoke(name, { type: "sweep" }, options);
  }

  /** Never throws: all trouble is in the report. */
  invoke(name: string, trigger: Trigger, options: InvokeOptions = {}): Promise<Report> {
    const attributes = { "kubegraft.function": name, "kubegraft.references": trigger.refs?.length ?? 1 };
    return traced(
      `invoke ${name}`,
      { kind: "consumer", attributes, parent: trigger.traceparent },
      async (span) => {
        const report = await this.run(name, trigger, options).catch(
          (error: unknown): Report => ({
            function: name,
            ...(options.preview && { dryRun: true }),
            results: resultsOf({ results: [], troubles: [{ error }] }, this.settings.ref),
          }),
        );
        report.results = [...(trigger.unreadable ?? []), ...report.results];
        const trouble = report.results.find(needsAttention);
        if (trouble) span.fail(trouble.reason ?? trouble.outcome);
        logReport(this.log, report);
        return report;
      },
    );
  }

  /** Lets these losses go when the function next meets them, and lifts the hold on any other. */
  approve({ definition, revision }: Section, losses: readonly Loss[]): Promise<void> {
    return this.stateOf(definition.name).ledger.replace(approving(losses, revision, Date.now()));
  }

  /** Whether the section's brake holds whatever would be removed next. */
  async isTripped(section: Section): Promise<boolean> {
    return removalLimitOf(section) !== undefined && isTripped(await this.ledgerOf(section), section.revision);
  }

  /** One who may not read the ledger still learns what the limit alone would do. */
  private ledgerOf({ definition }: Section): Promise<Ledger> {
    return this.stateOf(definition.name)
      .ledger.read()
      .catch(() => ({ removed: {} }));
  }

  private stateOf(name: string): FunctionState {
    const { client, log, settings } = this;
    const state =
      this.states.get(name) ?? new FunctionState(name, { client, log, settingsRef: settings.ref });
    this.states.set(name, state);
    return state;
  }

  /** What the brake would do with a preview's losses, had they come as one batch. */
  private async removalsIn({ section, losses }: Job): Promise<Removals> {
    const [maxRemovals, targets] = [removalLimitOf(section), losses.length];
    if (maxRemovals === undefined) return { targets, held: 0 };
    const ledger = await this.ledgerOf(section);
    return {
      targets,
      held: reserved(ledger, losses, { ...section, maxRemovals, now: Date.now() }).held.length,
    };
  }

  /** A long sweep must still heed a pause, and must not outlive the settings that it began with. */
  private async haltOf(job: Job): Promise<Halt | undefined> {
    if (job.preview) return undefined;
    const now = await retrying(() => this.settings.load(), job.deadline).catch(() => undefined);
    if (now?.paused) return { outcome: "skipped", reason: ALL_PAUSED };
    const current = now?.sections.get(job.section.definition.name)?.revision === job.section.revision;
    return current
      ? undefined
      : { outcome: "failed", reason: "the settings changed, or went out of reach, during the sweep" };
  }

  private async run(name: string, trigger: Trigger, options: InvokeOptions): Promise<Report> {
    const { deadline = Infinity, progress } = options;
    const { client, settings } = this;
    const limit = pLimit(REQUESTS_IN_FLIGHT);
    const early = new LiveReader(client, limit);
    if (trigger.type === "targets")
      prefetch(client, settings.latest?.sections.get(name), trigger.refs, early);

    const loaded = await retrying(() => this.settings.load(), deadline);
    const section = sectionIn(loaded, name);
    const preview = options.preview ?? (section?.mode === "observe" ? new Preview() : undefined);
    const report = (results: Result[]): Report => ({
      function: name,
      ...(preview && { dryRun: true }),
      results,
    });
    const skipAll = (reason: string) =>
      report((trigger.refs ?? [settings.ref]).map((ref) => untouched(ref, "skipped", reason)));
    if (!section) return skipAll(`the function is off: the settings have no ${camelCase(name)} section`);
    // A preview still works under a pause, to show what lifting it would do.
    if (loaded.paused && !preview) return skipAll(ALL_PAUSED);

    const previewed = (reader: Reader) => preview?.over(reader) ?? reader;
    const newReader = () => previewed(new LiveReader(client, limit));
    const state = this.stateOf(name);
    state.brake.serving(section);
    const job: Job = {
      client,
      limit,
      newReader,
      preview,
      section,
      deadline,
      losses: preview?.lossesOf(name) ?? [],
      clear: async (losses) =>
        options.approved
          ? ALL_CLEAR
          : state.brake.clear(section, losses, (...said) => state.warn(loaded, ...said)),
      warnOfRejection: (...rejection) => state.warnOfRejection(loaded, ...rejection),
    };
    const refs = await withTrueScope(trigger.refs ?? [], job);
    const results =
      trigger.type === "targets"
        ? await reconcileNamed(job, refs, previewed(early))
        : await this.follow(job, trigger.type === "sweep" ? "all" : refs, progress);
    return { ...report(results), ...(job.losses.length > 0 && { removals: await this.removalsIn(job) }) };
  }

  private async follow(
    job: Job,
    changed: Ref[] | "all",
    progress: InvokeOptions["progress"],
  ): Promise<Result[]> {
    const { ref: settings } = this.settings;
    // Every target depends on the settings.
    const others = (changed === "all" ? [] : changed).filter((ref) => idOf(ref) !== idOf(settings));
    const oversight = { progress, halt: () => this.haltOf(job) };
    const findings = await followRules(
      job,
      changed === "all" || others.length < changed.length ? "all" : changed,
      oversight,
    );
    const undeclared = others.filter((ref) => !isDeclared(job.section, ref));
    return [...undeclared.map(notOurs), ...resultsOf(findings, settings)];
  }
}

/** Starts reading beside the settings, on the guess that those are as they were last time. */
function prefetch(client: KubeClient, section: Section | undefined, refs: Ref[], reader: Reader): void {
  const rules = section?.rules.filter((rule) => refs.length <= batchSizeOf(client, rule));
  for (const target of rules?.map(plannedTarget) ?? []) {
    for (const ref of refs) if (declares(target, ref)) reader.get(target, ref).catch(() => {});
  }
}

function isDeclared(section: Section, ref: Ref): boolean {
  return watchesOf(section.rules).some((watch) => declares(watch, ref));
}

/** Drops the namespace that a sender gave to a cluster-scoped object. */
function withTrueScope(refs: Ref[], { client, section }: Job): Promise<Ref[]> {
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
