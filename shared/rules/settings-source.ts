import type { KubeClient } from "../kube/client.js";
import { isDnsLabel, isDnsSubdomain } from "../kube/metadata-keys.js";
import { CONFIG_MAP, describe, isPaused, type Live, type Ref, refTo } from "../kube/objects.js";
import { InputError } from "../support/errors.js";
import { fileLabel, readTextFile } from "../support/files.js";
import { YAML_LIMITS } from "../support/yaml-tree.js";
import type { FunctionDefinition } from "./rule.js";
import { type Known, parseSettings, type Settings } from "./settings.js";

export const SETTINGS_KEY = "config.yaml";

/** The settings ConfigMap: `KUBEGRAFT_CONFIG_MAP`, or the usual one. */
export function settingsRef(): Ref {
  const given = process.env.KUBEGRAFT_CONFIG_MAP || "kubegraft-system/kubegraft";
  const [namespace = "", name = "", extra] = given.split("/");
  if (extra === undefined && isDnsLabel(namespace) && isDnsSubdomain(name))
    return refTo(CONFIG_MAP, { namespace, name });
  throw new InputError(`KUBEGRAFT_CONFIG_MAP must be NAMESPACE/NAME, not "${given}"`);
}

function knownWith(functions: readonly FunctionDefinition[]): Known {
  return { functions, otherSections: process.env.KUBEGRAFT_OTHER_SECTIONS?.split(/[\s,]+/).filter(Boolean) };
}

export async function readSettingsFile(
  file: string,
  functions: readonly FunctionDefinition[],
): Promise<Settings> {
  return parseSettings(await readTextFile(file, YAML_LIMITS.bytes), fileLabel(file), knownWith(functions));
}

/** Where the settings live. Every `load` reads them afresh, and only the parsing of equal text is saved. */
export class SettingsSource {
  readonly ref = settingsRef();
  readonly file: string | undefined;
  private parsed?: { text: string; settings: Settings };

  constructor(
    private readonly client: KubeClient,
    private readonly functions: readonly FunctionDefinition[],
    file?: string,
  ) {
    this.file = file || process.env.KUBEGRAFT_CONFIG_FILE || undefined;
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
    if (this.parsed?.text !== text)
      this.parsed = { text, settings: parseSettings(text, where, knownWith(this.functions)) };
    return this.parsed.settings;
  }
}
