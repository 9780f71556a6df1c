import { EventEmitter } from "node:events";
import { EventRecorder } from "../../shared/engine/report/event-recorder.js";
import type { ObjectMeta } from "../../shared/kube/objects.js";
import { NAMESPACE, refTo } from "../../shared/kube/objects.js";
import { retrying } from "../../shared/kube/retry.js";
import { statusRef } from "../../shared/rulesets/companions.js";
import { runsGrafts } from "../../shared/rulesets/grafts.js";
import type { RuleSet } from "../../shared/rulesets/rule-set.js";
import type { Settings } from "../../shared/rulesets/settings.js";
import type { SettingsSource } from "../../shared/rulesets/settings-source.js";
import { FairPool } from "../../shared/support/budget/fair-pool.js";
import { messageOf } from "../../shared/support/errors.js";
import { type Clock, systemClock } from "./queue/schedule.js";

import type { Sink } from "./queue/sink.js";
import { GraftProvider } from "./runs/graft-provider.js";
import type { RuleSetRun, RunContext } from "./runs/rule-set-run.js";
import type { Provider } from "./runs/runs.js";
import { Runs } from "./runs/runs.js";
import { SectionProvider } from "./runs/section-provider.js";
import { SettingsStatus } from "./settings-status.js";
import type { Signals } from "./signals.js";
import { watchSettings } from "./watch/settings-watch.js";
import type { WatchContext } from "./watch/shared-watch.js";

export type BridgeOptions = Omit<WatchContext, "signals"> & {
  sink: Sink;
  settings: SettingsSource;
  resyncMs: number;
  concurrency?: number;
  clock?: Clock;
};

/** Watches what the enabled rules declare, and turns each change into targets for the sink. */
export class Bridge {
  readonly signals: Signals = new EventEmitter();
  settingsValid = true;
  paused = false;
  private readonly context: BridgeOptions & RunContext;
  private readonly aborter = new AbortController();
  private readonly runs: Runs;
  private readonly status: SettingsStatus;
  /** By function. There are none until the settings have been read. */
  private providers?: Map<string, Provider>;
  /** The functions that have been turning their events away, for invalid or paused settings. */
  private readonly behind = new Set<string>();
  private complaint = "";
  private cancelResync?: () => void;

  constructor({ concurrency = 2, ...options }: BridgeOptions) {
    // The times in a ledger are the API server's.
    const { clock = { ...systemClock, now: options.client.now } } = options;
    const { signals } = this;
    const settingsRef = options.settings.ref;
    const events = new EventRecorder(options, "kubegraft-bridge");
    // One rule set can take half of the places.
    const sweeps = new FairPool(Math.max(8, 4 * concurrency));
    this.context = { ...options, concurrency, sweeps, signals, events, clock, settingsRef };
    this.runs = new Runs(this.context);
    this.status = new SettingsStatus(statusRef(settingsRef), { ...options, clock });
  }

  get ready(): boolean {
    return (
      this.providers !== undefined &&
      this.runs.ready &&
      [...this.providers.values()].every(({ ready }) => ready)
    );
  }

  /** How each function stands now, over all its rule sets. */
  standing() {
    const { all } = this.runs;
    return [...new Set([...(this.providers?.keys() ?? []), ...all.map(({ name }) => name)])].map((name) => {
      const each = all.filter((run) => run.name === name).map((run) => run.standing());
      const sum = (key: Exclude<keyof (typeof each)[number], "expires">) =>
        each.reduce((total, run) => total + run[key], 0);
      const oldestAgeMs = Math.max(0, ...each.map((run) => run.oldestAgeMs));
      return {
        name,
        held: sum("held"),
        fights: sum("fights"),
        depth: sum("depth"),
        inFlight: sum("inFlight"),
        waiting: sum("waiting"),
        halted: sum("halted"),
        oldestAgeMs,
        expires: Math.min(...each.map((run) => run.expires)),
      };
    });
  }

  /** What each Graft says of itself. */
  grafts() {
    const now = this.context.clock.now();
    return this.runs.all.flatMap(({ instance, said, ruleSet }) => {
      const expiries = ruleSet?.expiries?.map(({ until }) => until).filter((until) => until > now) ?? [];
      const labels = { namespace: instance?.namespace ?? "", name: instance?.name ?? "" };
      return instance && said ? { labels, nextExpiry: Math.min(...expiries), ...said } : [];
    });
  }

  /** Throws if the first settings cannot be read at all. Later trouble is logged and outlived. */
  async start(): Promise<void> {
    const { settings } = this.context;
    this.adopt(await retrying(() => settings.load()), false);
    watchSettings(
      settings,
      {
        valid: (next, missed, origin) => this.adopt(next, missed, origin),
        invalid: (error, origin) => this.refuse(error, origin),
      },
      { ...this.context, signal: this.aborter.signal },
    );
    this.resyncLater();
  }

  private resyncLater(): void {
    this.cancelResync = this.context.clock.after(this.context.resyncMs, () => {
      for (const run of this.runs.all) run.sweep(true);
      this.status.refresh();
      this.resyncLater();
    });
  }

  /** Stops watching, and finishes what is in flight. What still waits is found again at the next start. */
  async stop(): Promise<void> {
    this.aborter.abort();
    this.cancelResync?.();
    void this.status.queue.stop();
    const runs = this.runs.all;
    for (const provider of this.providers?.values() ?? []) provider.stop();
    await Promise.all(runs.map((run) => this.runs.close(run)));
    await this.leaveTerminatingNamespace(runs);
  }

  /** When kubegraft's namespace is deleted, its pod goes first. Nothing would then take the finalizers off the Grafts there. */
  private async leaveTerminatingNamespace(runs: RuleSetRun[]): Promise<void> {
    const { client, settingsRef } = this.context;
    const beside = runs.filter(({ instance }) => instance && instance.namespace === settingsRef.namespace);
    if (beside.length === 0) return;
    const page = await client
      .page({ ...NAMESPACE, name: settingsRef.namespace, metadataOnly: true }, 1)
      .catch(() => undefined);
    const [namespace] = page?.items ?? [];
    if (!namespace?.metadata.deletionTimestamp) return;
    await Promise.all(beside.map(({ outbox }) => outbox.sendSweepNow(refTo(NAMESPACE, namespace.metadata))));
  }

  private adopt({ sections, faults, paused }: Settings, missed: boolean, origin?: ObjectMeta): void {
    if (this.aborter.signal.aborted) return;
    const { log } = this.context;
    if (paused && !this.paused) log.warn({}, "the settings are paused, so nothing is written");
    this.paused = paused;

    // A section whose revision is the same keeps its watches and its memory. So does one that has turned invalid.
    const invalid = faults.flatMap(({ definition }) => definition?.name ?? []);
    const before = this.providers;
    const providers = new Map<string, Provider>();
    for (const [name, provider] of before ?? []) {
      if (invalid.includes(name) || provider.section.revision === sections.get(name)?.revision)
        providers.set(name, provider);
      else provider.stop();
    }
    const isSame =
      providers.size === before?.size && [...sections.keys()].every((name) => providers.has(name));
    for (const [name, section] of sections) {
      if (!providers.has(name)) providers.set(name, this.providerFor(section));
      else if (!paused && (missed || this.behind.has(name)))
        for (const run of this.runs.all) if (run.name === name) run.sweep();
      providers.get(name)?.settingsAre?.(paused ? "paused" : "valid");
    }
    this.providers = providers;
    this.behind.clear();
    for (const name of paused ? providers.keys() : invalid) this.behind.add(name);
    const on = [...new Set([...invalid, ...sections.keys()])].filter((name) => providers.has(name));
    if (!isSame) log.info({}, `watching for ${on.join(", ") || "nothing: no function is on"}`);

    const problems = faults.map(
      ({ definition, error }) =>
        `${error.message}${definition ? `; ${definition.name} writes nothing until that is fixed` : ""}`,
    );
    this.judge(problems, origin);
  }

  private refuse(error: unknown, origin?: ObjectMeta): void {
    for (const name of this.providers?.keys() ?? []) this.behind.add(name);
    this.judge([`${messageOf(error)}; nothing is written until the settings are fixed`], origin);
  }

  /** Says what is wrong with the settings: in the log, in an Event, and in the status ConfigMap. */
  private judge(problems: string[], origin: ObjectMeta | undefined): void {
    const { log, events, settingsRef: about } = this.context;
    const message = problems.join(". ");
    this.settingsValid = problems.length === 0;
    if (message !== this.complaint) for (const problem of problems) log.error({}, problem);
    this.complaint = message;
    if (!origin) return;
    if (message && origin.uid)
      void events.onSettings({ about, uid: origin.uid, reason: "InvalidSettings", message });
    const fine = this.paused ? "the settings are valid, and paused" : "the settings are valid";
    this.status.set({
      accepted: this.settingsValid,
      message: message || fine,
      resourceVersion: origin.resourceVersion,
    });
  }

  private providerFor(section: RuleSet): Provider {
    const { runs, context } = this;
    const { name } = section.definition;
    for (const warning of section.warnings) context.log.warn({ function: name }, warning);
    if (runsGrafts(section)) return new GraftProvider(section, runs, context);
    return new SectionProvider(
      section,
      runs.all.find((run) => run.name === name) ?? runs.open(name),
      context,
    );
  }
}
