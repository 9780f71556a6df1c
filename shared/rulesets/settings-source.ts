import type { KubeClient } from "../kube/client.js";
import { ANNOTATIONS } from "../kube/metadata-keys.js";
import { CONFIG_MAP, describe, isPaused, type Live, PAUSED, type Ref } from "../kube/objects.js";
import { valueAt } from "../merge/paths.js";
import type { FunctionDefinition } from "../rules/definition.js";
import { InputError } from "../support/errors.js";
import { fileLabel, readTextFile } from "../support/files.js";
import { fieldOf } from "../support/json.js";
import { parseDocument, toValue, YAML_LIMITS } from "../support/yaml/tree.js";
import { parseSettings, requireValid, type Settings, USUAL_SETTINGS } from "./settings.js";

export const SETTINGS_KEY = "config.yaml";

export class NoSettingsError extends InputError {}

/** `ref` is the settings ConfigMap. A `file` is read in its place. */
export type SettingsPlace = { ref: Ref; file?: string; otherSections?: readonly string[] };

export async function readSettingsFile(
  file: string,
  functions: readonly FunctionDefinition[],
  place: SettingsPlace,
): Promise<Settings> {
  const saved = unwrapped(await readTextFile(file, YAML_LIMITS.bytes), fileLabel(file));
  return requireValid(parseSettings(saved.text, saved.where, { ...place, functions }));
}

/** A file may hold the settings, or their ConfigMap as `kubectl get -o yaml` prints it, alone or in a List. */
function unwrapped(text: string, where: string): { text: string; where: string; paused: boolean } {
  if (/^kind: ["']?Graft\b/m.test(text))
    throw new InputError(`${where} holds a Graft, and not the settings; pass it with -f`);
  const root = text.includes("apiVersion") ? parseDocument(text, where) : undefined;
  const document = root && toValue(root);
  if (fieldOf(document, "apiVersion") === undefined) return { text, where, paused: false };
  const maps = [fieldOf(document, "items") ?? document]
    .flat()
    .filter((item) => fieldOf(item, "kind") === "ConfigMap");
  const [map, another] = maps.filter((item) => typeof valueAt(item, ["data", SETTINGS_KEY]) === "string");
  if (!map || another) {
    throw new InputError(
      `${where} is a Kubernetes manifest, and holds ${map ? "more than one" : "no"} ConfigMap with the key ${SETTINGS_KEY}`,
    );
  }
  const annotations = { [PAUSED]: String(valueAt(map, [...ANNOTATIONS, PAUSED])) };
  return {
    text: String(valueAt(map, ["data", SETTINGS_KEY])),
    where: `${where}, ${SETTINGS_KEY}`,
    paused: isPaused({ metadata: { annotations } }),
  };
}

/** Where the settings live. Every `load` reads them afresh, and only the parsing of equal text is saved. */
export class SettingsSource {
  readonly ref: Ref;
  readonly file: string | undefined;
  private opened?: { saved: string; settings: Settings };
  private parsed?: { text: string; settings: Settings };

  constructor(
    private readonly client: KubeClient,
    readonly functions: readonly FunctionDefinition[],
    private readonly place: SettingsPlace = { ref: USUAL_SETTINGS },
  ) {
    this.ref = place.ref;
    this.file = place.file;
    if (this.file === "-")
      throw new InputError("the settings are read more than once, so they cannot come from a pipe");
  }

  /** The last settings that could be read. */
  get latest(): Settings | undefined {
    return this.parsed?.settings;
  }

  async load(): Promise<Settings> {
    if (!this.file) return this.from(await this.client.get(CONFIG_MAP, this.ref));
    const saved = await readTextFile(this.file, YAML_LIMITS.bytes);
    if (this.opened?.saved !== saved) {
      const { text, where, paused } = unwrapped(saved, this.file);
      // The first version may be of any age.
      const writtenAt = this.opened && Date.now();
      this.opened = { saved, settings: { ...this.parse(text, where), paused, writtenAt } };
    }
    return this.opened.settings;
  }

  from(configMap: Live<{ data?: Record<string, string> }> | undefined): Settings {
    const where = describe(this.ref);
    if (!configMap)
      throw new NoSettingsError(`no settings: ${where} does not exist; create it, or pass --config FILE`);
    const text = configMap.data?.[SETTINGS_KEY];
    if (text === undefined) throw new InputError(`no settings: ${where} has no key ${SETTINGS_KEY}`);
    const { uid, managedFields = [] } = configMap.metadata;
    const writtenAt = Math.max(0, ...managedFields.map(({ time = "" }) => Date.parse(time) || 0));
    return { ...this.parse(text, `${where}, ${SETTINGS_KEY}`), paused: isPaused(configMap), uid, writtenAt };
  }

  private parse(text: string, where: string): Settings {
    const known = { ...this.place, functions: this.functions, earlier: this.latest };
    if (this.parsed?.text !== text) this.parsed = { text, settings: parseSettings(text, where, known) };
    return this.parsed.settings;
  }
}
