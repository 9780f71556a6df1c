import type { KubeClient } from "../kube/client.js";
import { CONFIG_MAP, describe, isPaused, type Live, type Ref } from "../kube/objects.js";
import { InputError } from "../support/errors.js";
import { fileLabel, readTextFile } from "../support/files.js";
import { YAML_LIMITS } from "../support/yaml-tree.js";
import type { FunctionDefinition } from "./rule.js";
import { parseSettings, type Settings, USUAL_SETTINGS } from "./settings.js";

export const SETTINGS_KEY = "config.yaml";

/** `ref` is the settings ConfigMap. A `file` is read in its place. */
export type SettingsPlace = { ref: Ref; file?: string; otherSections?: readonly string[] };

export async function readSettingsFile(
  file: string,
  functions: readonly FunctionDefinition[],
  place: SettingsPlace,
): Promise<Settings> {
  return parseSettings(await readTextFile(file, YAML_LIMITS.bytes), fileLabel(file), { ...place, functions });
}

/** Where the settings live. Every `load` reads them afresh, and only the parsing of equal text is saved. */
export class SettingsSource {
  readonly ref: Ref;
  readonly file: string | undefined;
  private parsed?: { text: string; settings: Settings };

  constructor(
    private readonly client: KubeClient,
    private readonly functions: readonly FunctionDefinition[],
    private readonly place: SettingsPlace = { ref: USUAL_SETTINGS },
  ) {
    this.ref = place.ref;
    this.file = place.file;
    if (this.file === "-")
      throw new InputError("the settings are read more than once, so they cannot come from a pipe");
  }

  /** The last settings that were valid. */
  get latest(): Settings | undefined {
    return this.parsed?.settings;
  }

  async load(): Promise<Settings> {
    if (this.file) return this.parse(await readTextFile(this.file, YAML_LIMITS.bytes), this.file);
    return this.from(await this.client.get(CONFIG_MAP, this.ref));
  }

  from(configMap: Live<{ data?: Record<string, string> }> | undefined): Settings {
    const where = describe(this.ref);
    if (!configMap)
      throw new InputError(`no settings: ${where} does not exist; create it, or pass --config FILE`);
    const text = configMap.data?.[SETTINGS_KEY];
    if (text === undefined) throw new InputError(`no settings: ${where} has no key ${SETTINGS_KEY}`);
    return { ...this.parse(text, `${where}, ${SETTINGS_KEY}`), paused: isPaused(configMap) };
  }

  private parse(text: string, where: string): Settings {
    const known = { ...this.place, functions: this.functions, earlier: this.latest };
    if (this.parsed?.text !== text) this.parsed = { text, settings: parseSettings(text, where, known) };
    return this.parsed.settings;
  }
}
