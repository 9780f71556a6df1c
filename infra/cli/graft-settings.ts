import { graft } from "../../functions/graft/index.js";
import { hasStatus } from "../../shared/kube/errors.js";
import { parseSettings, type Settings } from "../../shared/rulesets/settings.js";
import { NoSettingsError, SettingsSource } from "../../shared/rulesets/settings-source.js";
import { fieldOf } from "../../shared/support/json.js";

const PARSED = parseSettings(`${graft.name}: {}`, "the default settings", { functions: [graft] });

/** Nothing is known of what the cluster's own section says, so no Graft is judged by that. */
const USUAL = {
  ...PARSED,
  sections: new Map([...PARSED.sections].map(([name, each]) => [name, { ...each, values: undefined }])),
};

/** For Grafts that a person has named: the function `graft` is on, and the cluster needs no settings. */
export class SettingsWithGrafts extends SettingsSource {
  /** The other functions are off, though a pause still holds. */
  alone = false;

  override async load(): Promise<Settings> {
    const found = await super.load().catch((error: unknown) => {
      if (error instanceof NoSettingsError || hasStatus(error, 403)) return USUAL;
      throw error;
    });
    // Whose Grafts win a field, and what the webhook sees, are part of what any Graft would do.
    const own = [...found.sections].filter(
      ([name, { values }]) =>
        name === graft.name &&
        (fieldOf(values, "priorityNamespaces") || fieldOf(values, "admission") !== undefined),
    );
    if (this.alone) return { ...USUAL, sections: new Map([...USUAL.sections, ...own]), paused: found.paused };
    return found.sections.has(graft.name)
      ? found
      : { ...found, sections: new Map([...found.sections, ...USUAL.sections]) };
  }
}
