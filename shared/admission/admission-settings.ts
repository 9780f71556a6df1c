/** The settings as a webhook has them: from a watch where there is one, and the last good ones after a typo. */

import { WatchedReader } from "../engine/read/watched-reader.js";
import type { KubeClient } from "../kube/client.js";
import { CONFIG_MAP, type KubeObject } from "../kube/objects.js";
import type { GraftStoreOptions } from "../lifecycle/graft-store.js";
import type { Admission, AdmissionDefinition, Admittance } from "../rules/admission.js";
import type { Watch } from "../rules/rule.js";
import type { RuleSet } from "../rulesets/rule-set.js";
import { faultGoverning, type Settings, sectionGoverning } from "../rulesets/settings.js";
import type { SettingsSource } from "../rulesets/settings-source.js";
import { InputError } from "../support/errors.js";
import type { Logger } from "../support/log.js";
import { onceFor } from "../support/memo.js";

export type AdmitterContext = GraftStoreOptions & { client: KubeClient; settings: SettingsSource };

export interface Admitter {
  /** For a process that lasts: from now on, a usual write is answered with no read of the settings. */
  watch(): Promise<void>;
  admit(admission: Admission | undefined): Promise<Admittance>;
}

export const NOT_CONCERNED: Admittance = { patch: [], reason: "it is no write that this function concerns" };

export class AdmissionSettings {
  lastGood?: Settings;
  /** The keys of a section that has never been valid. */
  keys: readonly string[] = [];
  watched?: WatchedReader;
  private followed?: RuleSet | "nothing";
  private readonly settingsMap;
  private readonly settingsIn;

  /** `sourcesOf` says what else to watch under the function's section. */
  constructor(
    private readonly definition: AdmissionDefinition,
    private readonly context: AdmitterContext & { log: Logger },
    private readonly sourcesOf: (section: RuleSet) => readonly Watch[],
  ) {
    this.settingsMap = { ...CONFIG_MAP, ...context.settings.ref };
    this.settingsIn = onceFor((configMap: KubeObject) => context.settings.from(configMap));
  }

  async watch(): Promise<void> {
    this.watched = new WatchedReader(this.context);
    await this.load().catch(() => this.follow(undefined));
  }

  /** Only settings that have a valid section for the function. Rejects if the watch cannot say. */
  async fromWatch(): Promise<Settings | undefined> {
    const { watched, settingsMap } = this;
    if (!watched) return undefined;
    const { settings: source } = this.context;
    const settings = source.file
      ? await source.load()
      : this.settingsIn(await watched.get(settingsMap, settingsMap));
    if (!sectionGoverning(this.definition, settings)) return undefined;
    this.follow(settings);
    return settings;
  }

  /** A typo in the settings should not stop every write, so the last good section stands in. */
  async load(): Promise<Settings> {
    try {
      const settings = await this.context.settings.load();
      const fault = faultGoverning(this.definition, settings);
      this.keys = this.lastGood ? [] : (fault?.keys ?? []);
      if (fault) throw fault.error;
      this.follow(settings);
      return settings;
    } catch (error) {
      if (!(error instanceof InputError) || !this.lastGood) throw error;
      this.context.log.warn(
        { function: this.definition.name },
        `${error.message}; using the last good settings`,
      );
      return this.lastGood;
    }
  }

  private follow(settings: Settings | undefined): void {
    this.lastGood = settings;
    const section = settings && sectionGoverning(this.definition, settings);
    if (!this.watched || this.followed === (section ?? "nothing")) return;
    this.followed = section ?? "nothing";
    this.watched.follow(
      [this.context.settings.file ? [] : this.settingsMap, section ? this.sourcesOf(section) : []].flat(),
    );
  }
}
