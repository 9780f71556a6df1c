import { awaitingRoles, ROLES_MAY_TRAIL_MS } from "../engine/pass/late-roles.js";
import type { Pass } from "../engine/pass/pass.js";
import { passThrough, previewFor, requestLimit } from "../engine/pass/pass.js";
import { batchSizeOf } from "../engine/pass/rule-order.js";
import { RuleSetState } from "../engine/pass/rule-set-state.js";
import { LiveReader } from "../engine/read/live-reader.js";
import type { Reader } from "../engine/read/reader.js";
import type { Cause } from "../engine/report/report.js";
import { needsAttention, type Report, resultFor, resultOfError } from "../engine/report/report.js";
import { logReport } from "../engine/report/shown.js";
import type { InvokeOptions, Trigger } from "../engine/trigger.js";
import type { KubeClient } from "../kube/client.js";
import { hasStatus } from "../kube/errors.js";
import { idOf, type KubeObject, keyOf, type Name, type Ref } from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import type { GraftStoreOptions } from "../lifecycle/graft-store.js";
import { GraftStore } from "../lifecycle/graft-store.js";
import { ALL_PAUSED } from "../lifecycle/phase.js";
import type { Findings } from "../lifecycle/reconciler.js";
import type { Brake } from "../permits/brake/brake.js";
import { ledgerInConfigMap } from "../permits/ledger-backends.js";
import { LedgerStore } from "../permits/ledger-store.js";
import type { RolloutLedger } from "../permits/rollout/ledger.js";
import { camelCase } from "../rules/definition.js";
import { declares, makesByName, plannedTarget } from "../rules/scope.js";
import { ledgerRef } from "../rulesets/companions.js";
import { isGraft, runsGrafts } from "../rulesets/grafts.js";
import type { RuleSet } from "../rulesets/rule-set.js";
import { sectionIn } from "../rulesets/settings.js";
import type { SettingsSource } from "../rulesets/settings-source.js";
import { InputError } from "../support/errors.js";
import { sameValue } from "../support/json.js";
import { type Logger, silent } from "../support/log.js";
import { traced } from "../support/tracing/tracing.js";
import { PLACES_FORMAT, type Place, releasingFormer, stillRecorded } from "./former-targets.js";
import { invokeGrafts, resultsAtRest } from "./grafts.js";

/** Runs functions. Every decision rests on reads made after the invocation began. */
export class Engine {
  readonly grafts: GraftStore;
  /** Its name in a fleet. */
  readonly cluster?: string;
  private readonly states = new Map<string, RuleSetState>();

  constructor(
    readonly client: KubeClient,
    readonly settings: SettingsSource,
    private readonly log: Logger = silent,
    { cluster, ...options }: GraftStoreOptions & { cluster?: string } = {},
  ) {
    this.cluster = cluster;
    this.grafts = new GraftStore({ client, log, settingsRef: settings.ref, ...options });
  }

  sweep(name: string, { instance, ...options }: InvokeOptions & { instance?: Name } = {}): Promise<Report> {
    return this.invoke(name, { type: "sweep", instance }, options);
  }

  /** Never throws: all trouble is in the report. */
  invoke(name: string, trigger: Trigger, options: InvokeOptions = {}): Promise<Report> {
    const { cluster } = this;
    const attributes = {
      "kubegraft.function": name,
      "kubegraft.references": trigger.refs?.length ?? 1,
      ...(cluster && { "kubegraft.cluster": cluster }),
    };
    return traced(
      `invoke ${name}`,
      { kind: "consumer", attributes, parent: trigger.traceparent },
      async (span) => {
        const served = await this.run(name, trigger, options).catch(
          (error: unknown): Findings => ({
            ...(options.preview && { dryRun: true }),
            results: [resultOfError(this.settings.ref, error)],
          }),
        );
        const report: Report = {
          function: name,
          ...served,
          results: [...(trigger.unreadable ?? []), ...served.results],
        };
        if (cluster) report.cluster = cluster;
        const trouble = report.results.find(needsAttention);
        if (trouble) span.fail(trouble.reason ?? trouble.outcome);
        logReport(this.log, report);
        return report;
      },
    );
  }

  brakeOf(ruleSet: RuleSet): Brake {
    return this.stateOf(ruleSet).brake;
  }

  rolloutOf(ruleSet: RuleSet): LedgerStore<RolloutLedger> {
    return this.stateOf(ruleSet).rollout;
  }

  private stateOf(ruleSet: RuleSet): RuleSetState {
    const { client, log, settings } = this;
    const { name } = ruleSet.definition;
    if (isGraft(ruleSet)) return this.grafts.stateOf(ruleSet.instance).ruleSet;
    const inConfigMap = (of: "brake" | "rollout") =>
      ledgerInConfigMap(client, ledgerRef(settings.ref, name, of), of);
    const state =
      this.states.get(name) ??
      new RuleSetState(
        name,
        { client, own: client, log, settingsRef: settings.ref },
        { brake: inConfigMap("brake"), rollout: inConfigMap("rollout") },
      );
    this.states.set(name, state);
    return state;
  }

  private async haltOf({ definition, revision }: RuleSet, deadline?: number): Promise<Cause | undefined> {
    const now = await retrying(() => this.settings.load(), deadline).catch(() => undefined);
    if (now?.paused) return { code: "paused", reason: ALL_PAUSED };
    return now?.sections.get(definition.name)?.revision === revision
      ? undefined
      : { code: "interrupted", reason: "the settings changed, or went out of reach, during the sweep" };
  }

  private async run(name: string, trigger: Trigger, options: InvokeOptions): Promise<Findings> {
    const { client, settings } = this;
    const atRest = options.watched && (await this.findingsAtRest(name, options.watched));
    if (atRest) return atRest;
    const limit = requestLimit();
    const early = { limit, reader: new LiveReader(client, limit) };
    if (trigger.type === "targets")
      prefetch(client, settings.latest?.sections.get(name), trigger.refs, early.reader);

    const loaded = await retrying(() => settings.load(), options.deadline).catch(async (error: unknown) => {
      if (error instanceof InputError) await this.orphanWithoutSettings(name, trigger, options);
      throw error;
    });
    const section = sectionIn(loaded, name);
    const preview = previewFor(section, options);
    const skipAll = (cause: Cause): Findings => ({
      ...(preview && { dryRun: true }),
      results: (trigger.refs ?? [settings.ref]).map((ref) => resultFor(ref, cause)),
    });
    if (!section)
      return skipAll({
        code: "off",
        reason: `the function is off: the settings have no ${camelCase(name)} section`,
      });
    const halt = () => this.haltOf(section, options.deadline);
    if (runsGrafts(section))
      return invokeGrafts(
        this.grafts,
        { parent: section, halt, settings: loaded.paused ? "paused" : "valid" },
        trigger,
        options,
      );
    // A preview still works under a pause, to show what lifting it would do.
    if (loaded.paused && !preview) return skipAll({ code: "paused", reason: ALL_PAUSED });

    const origin = { ref: settings.ref, uid: loaded.uid, writtenAt: loaded.writtenAt };
    const pass: Pass = { ruleSet: section, state: this.stateOf(section), origin, halt, early };
    const isSettings = (ref: Ref) => idOf(ref) === idOf(settings.ref);
    const isSweep = trigger.refs?.some(isSettings) ?? true;
    // The bridge names the settings beside the targets that it knows, for those that it no longer watches.
    const targetsOnly =
      trigger.type === "targets" && section.rules.some(makesByName)
        ? { ...trigger, refs: trigger.refs.filter((ref) => !isSettings(ref)) }
        : trigger;
    const rolesDue = Math.min((loaded.writtenAt ?? 0) + ROLES_MAY_TRAIL_MS, options.deadline ?? Infinity);
    const {
      sent: _sent,
      held: _held,
      ...served
    } = await awaitingRoles(preview ? 0 : rolesDue, () =>
      passThrough(pass, targetsOnly, options).finally(() => delete pass.early),
    );
    if (!isSweep || !section.rules.some(makesByName)) return served;
    const former = await this.releaseFormer(pass, options);
    return {
      ...served,
      removals: former.removals ?? served.removals,
      results: [...served.results, ...former.results],
    };
  }

  /** Releases what the section made under names that it no longer has, and records those that it has now. */
  private async releaseFormer(pass: Pass, options: InvokeOptions): Promise<Findings> {
    const { ruleSet } = pass;
    const store = this.placesOf(ruleSet);
    // A role that cannot keep the ledger has recorded nothing.
    const recorded = await store.read().catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
    });
    if (!recorded) return { results: [] };
    const passed = await passThrough(
      { ...pass, ruleSet: releasingFormer(ruleSet, recorded) },
      { type: "sweep" },
      options,
    );
    const next = stillRecorded(ruleSet, recorded, passed.results);
    if (!passed.dryRun && !sameValue(next, recorded))
      await store.update((stored) => ({ ledger: sameValue(stored, recorded) ? next : stored }));
    return passed;
  }

  placesOf({ definition }: RuleSet): LedgerStore<Place[]> {
    const ref = ledgerRef(this.settings.ref, definition.name, "targets");
    return new LedgerStore(ledgerInConfigMap(this.client, ref, "targets"), PLACES_FORMAT);
  }

  private async findingsAtRest(name: string, object: KubeObject): Promise<Findings | undefined> {
    const section = this.settings.latest?.sections.get(name);
    if (!section || !runsGrafts(section)) return undefined;
    const results = await resultsAtRest(this.grafts, section, object);
    const instance = keyOf(object.metadata);
    return results && { results: results.map((result) => ({ instance, ...result })) };
  }

  /** The settings may go before the Grafts of their namespace do, and those must not keep it from being deleted. */
  private async orphanWithoutSettings(name: string, trigger: Trigger, options: InvokeOptions): Promise<void> {
    const definition = this.settings.functions.find((each) => each.name === name);
    const { compileGraft } = definition ?? {};
    if (!definition || !compileGraft || !trigger.instance) return;
    const parent = { mode: "enforce", definition: { ...definition, compileGraft } } as const;
    await invokeGrafts(
      this.grafts,
      { parent, settings: "unusable", halt: async () => undefined },
      trigger,
      options,
    );
  }
}

/** Starts reading beside the settings, on the guess that those are as they were last time. */
function prefetch(client: KubeClient, section: RuleSet | undefined, refs: Ref[], reader: Reader): void {
  const rules = section?.rules.filter((rule) => refs.length <= batchSizeOf(client, rule));
  for (const target of rules?.map(plannedTarget) ?? []) {
    for (const ref of refs) if (declares(target, ref)) reader.get(target, ref).catch(() => {});
  }
}
