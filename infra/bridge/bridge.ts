import { retrying } from "../../shared/kube/retry.js";
import type { Section, Settings } from "../../shared/settings/settings.js";
import type { SettingsSource } from "../../shared/settings/source.js";
import { messageOf } from "../../shared/text/errors.js";
import { Outbox, type OutboxOptions } from "./outbox.js";
import { RuleIndex } from "./rule-index.js";
import { watchSettings } from "./settings-watch.js";
import { type Subscription, type WatchContext, WatchSet } from "./watch-set.js";

export type BridgeOptions = WatchContext & OutboxOptions & { settings: SettingsSource; resyncMs: number };

/** A change that reaches more targets than this goes in the bulk lane. */
const FAN_OUT = 32;

/** Watches what the enabled rules declare, and turns each change into targets for the sink. */
export class Bridge {
  readonly outboxes = new Map<string, Outbox>();
  private readonly aborter = new AbortController();
  private subscriptions: Subscription[] = [];
  private watches?: WatchSet;
  private current?: Settings;
  /** Functions have been refusing their events, so nothing can be assumed done. */
  private halted = false;
  private resync?: NodeJS.Timeout;

  constructor(private readonly options: BridgeOptions) {}

  get ready(): boolean {
    return this.watches?.ready ?? false;
  }

  /** Throws if the first settings are invalid or out of reach. Later trouble is logged and outlived. */
  async start(): Promise<void> {
    const { settings, resyncMs, log } = this.options;
    this.adopt(await retrying(() => settings.load()), false);
    watchSettings(
      settings,
      {
        valid: (next, missed) => this.adopt(next, missed),
        invalid: (error) => {
          this.halted = true;
          log.error({}, `${messageOf(error)}; nothing is written until the settings are mended`);
        },
      },
      { ...this.options, signal: this.aborter.signal },
    );
    this.resync = setInterval(() => this.sweep(), resyncMs);
  }

  /** Stops watching, and finishes what is in flight. What still waits is found again at the next start. */
  async stop(): Promise<void> {
    this.aborter.abort();
    this.watches?.stop();
    this.watches = undefined;
    clearInterval(this.resync);
    await Promise.all([...this.outboxes.values()].map(({ queue }) => queue.stop()));
  }

  private adopt(settings: Settings, missed: boolean): void {
    if (this.aborter.signal.aborted) return;
    const { log } = this.options;
    if (settings.paused && !this.current?.paused)
      log.warn({}, "the settings are paused, so nothing is written");
    if (settings.sections !== this.current?.sections) {
      this.watches?.stop();
      this.subscriptions = [...settings.sections.values()].flatMap((section) => this.subscribe(section));
      this.watches = new WatchSet(this.subscriptions, this.options);
      log.info(
        {},
        `watching for ${[...settings.sections.keys()].join(", ") || "nothing: no function is on"}`,
      );
    } else if (!settings.paused && (missed || this.halted)) {
      this.sweep();
    }
    this.current = settings;
    this.halted = settings.paused;
  }

  private subscribe({ definition: { name }, rules, fieldManager }: Section): Subscription[] {
    const outbox = this.outboxes.get(name) ?? new Outbox(name, this.options);
    this.outboxes.set(name, outbox);
    return rules.map((rule) => {
      const index = new RuleIndex(rule, fieldManager);
      return {
        index,
        changed: (keys) => outbox.add(rule.target, keys, keys.length > FAN_OUT ? "bulk" : "prompt"),
        sweep: () => outbox.add(rule.target, index.everyTarget(), "bulk"),
      };
    });
  }

  private sweep(): void {
    for (const subscription of this.subscriptions) subscription.sweep();
  }
}
