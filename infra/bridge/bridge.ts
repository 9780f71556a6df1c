import { EventEmitter } from "node:events";
import { recordWarning } from "../../shared/engine/warnings.js";
import { describe, type Kind, nameFromKey, refTo } from "../../shared/kube/objects.js";
import { retrying } from "../../shared/kube/retry.js";
import type { Section, Settings } from "../../shared/rules/settings.js";
import type { SettingsSource } from "../../shared/rules/settings-source.js";
import { messageOf } from "../../shared/support/errors.js";
import type { Subscription, WatchContext } from "./feed.js";
import { FightBreaker, type FightListener } from "./fights.js";
import { Outbox, type OutboxOptions } from "./outbox.js";
import { RuleIndex } from "./rule-index.js";
import { SecondLook } from "./second-look.js";
import { watchSettings } from "./settings-watch.js";
import type { Signals } from "./signals.js";
import { WatchSet } from "./watch-set.js";

export type BridgeOptions = Omit<WatchContext & OutboxOptions, "signals"> & {
  settings: SettingsSource;
  resyncMs: number;
};

/** A change that reaches more targets than this goes in the bulk lane. */
const FAN_OUT = 32;
const component = "kubegraft-bridge";

/** Watches what the enabled rules declare, and turns each change into targets for the sink. */
export class Bridge {
  readonly signals: Signals = new EventEmitter();
  settingsValid = true;
  private readonly context: BridgeOptions & { signals: Signals };
  private readonly outboxes = new Map<string, Outbox>();
  private readonly aborter = new AbortController();
  private readonly secondLook = new SecondLook(() => this.sweep(true));
  private readonly watches: WatchSet;
  private subscriptions: (Subscription & { name: string; revision: string; fights: FightBreaker })[] = [];
  private current?: Settings;
  private resync?: NodeJS.Timeout;

  constructor(options: BridgeOptions) {
    this.context = { ...options, signals: this.signals };
    this.watches = new WatchSet(this.context);
    this.signals.on("published", (_name, _count, results) => this.secondLook.published(results));
  }

  get ready(): boolean {
    return this.current !== undefined && this.watches.ready;
  }

  get paused(): boolean {
    return this.current?.paused ?? false;
  }

  /** How each function stands now. */
  standing() {
    return [...this.outboxes].map(([name, { queue }]) => {
      const own = this.subscriptions.filter((subscription) => subscription.name === name);
      const fights = own.reduce((sum, each) => sum + each.fights.active, 0);
      return { name, queue, fights, expires: Math.min(...own.map(({ index }) => index.earliestExpiry)) };
    });
  }

  /** Throws if the first settings are invalid or out of reach. Later trouble is logged and outlived. */
  async start(): Promise<void> {
    const { settings, resyncMs } = this.context;
    this.adopt(await retrying(() => settings.load()), false);
    watchSettings(
      settings,
      { valid: (next, missed) => this.adopt(next, missed), invalid: (error, uid) => this.refuse(error, uid) },
      { ...this.context, signal: this.aborter.signal },
    );
    this.resync = setInterval(() => this.sweep(true), resyncMs);
  }

  /** Stops watching, and finishes what is in flight. What still waits is found again at the next start. */
  async stop(): Promise<void> {
    this.aborter.abort();
    this.subscribeTo(new Map());
    clearInterval(this.resync);
    this.secondLook.stop();
    await Promise.all([...this.outboxes.values()].map(({ queue }) => queue.stop()));
  }

  private adopt(settings: Settings, missed: boolean): void {
    if (this.aborter.signal.aborted) return;
    const { log } = this.context;
    if (settings.paused && !this.paused) log.warn({}, "the settings are paused, so nothing is written");
    // While the settings were paused or invalid, functions were turning their events away.
    const behind = missed || this.paused || !this.settingsValid;
    if (behind && !settings.paused) this.sweepUnchanged(settings);
    if (!this.current || revisionsOf(settings) !== revisionsOf(this.current)) {
      if (this.current) this.secondLook.settingsChanged();
      this.subscribeTo(settings.sections);
      log.info(
        {},
        `watching for ${[...settings.sections.keys()].join(", ") || "nothing: no function is on"}`,
      );
    }
    this.current = settings;
    this.settingsValid = true;
  }

  private refuse(error: unknown, uid?: string): void {
    const { log, settings } = this.context;
    const message = `${messageOf(error)}; nothing is written until the settings are mended`;
    this.settingsValid = false;
    log.error({}, message);
    if (uid)
      void recordWarning(this.context, {
        about: settings.ref,
        uid,
        reason: "InvalidSettings",
        message,
        component,
      });
  }

  private subscribe({ definition: { name }, rules, fieldManager, mode, revision }: Section) {
    const outbox = this.outboxes.get(name) ?? new Outbox(name, this.context);
    this.outboxes.set(name, outbox);
    return rules.map((rule) => {
      const changed = (keys: string[]) =>
        outbox.add(rule.target, keys, keys.length > FAN_OUT ? "bulk" : "prompt");
      const fights = new FightBreaker({
        due: (key) => changed([key]),
        held: this.fightReporter(name, rule.target),
      });
      const index = new RuleIndex(
        rule,
        fieldManager,
        (key) => outbox.forget(rule.target, key),
        mode === "observe" ? undefined : fights,
      );
      // Only a routine sweep spares held targets. Any other may be carrying a source's change.
      const sweep = (routine = false) =>
        outbox.add(
          rule.target,
          index.everyTarget().filter((key) => !(routine && fights.isHeld(key))),
          "bulk",
        );
      return { name, revision, index, fights, changed, sweep };
    });
  }

  /** A section whose revision is the same keeps its watches, and what it knows of fights. */
  private subscribeTo(sections: Settings["sections"]): void {
    const earlier = this.subscriptions;
    this.subscriptions = [...sections].flatMap(([name, section]) => {
      const kept = earlier.filter((each) => each.name === name && each.revision === section.revision);
      return kept.length > 0 ? kept : this.subscribe(section);
    });
    for (const each of earlier) if (!this.subscriptions.includes(each)) each.fights.stop();
    this.watches.follow(this.subscriptions);
  }

  /** A section that has changed is swept anyway, once its lists are in. */
  private sweepUnchanged({ sections }: Settings): void {
    for (const each of this.subscriptions)
      if (sections.get(each.name)?.revision === each.revision) each.sweep();
  }

  private fightReporter(name: string, kind: Kind): FightListener["held"] {
    return (key, { fields, rival, uid }, waitMs) => {
      const about = refTo(kind, nameFromKey(key));
      const message = `${rival} keeps reverting ${fields.join(", ")}, so ${name} is backing off`;
      this.signals.emit("fight", name);
      this.context.log.warn(
        { function: name, target: about, rival, fields },
        `${describe(about)}: ${message} for ${waitMs / 1000} s`,
      );
      void recordWarning(this.context, { about, uid, reason: "FieldFight", message, component });
    };
  }

  private sweep(routine = false): void {
    for (const subscription of this.subscriptions) subscription.sweep(routine);
  }
}

function revisionsOf({ sections }: Settings): string {
  return [...sections].map(([name, { revision }]) => `${name} ${revision}`).join();
}
