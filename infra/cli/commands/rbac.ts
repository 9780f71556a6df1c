import { ADMISSIONS, FUNCTIONS } from "../../../functions/index.js";
import { releasingFormer } from "../../../shared/invocation/former-targets.js";
import { makesByName } from "../../../shared/rules/scope.js";
import { grantsFor, grantsOfAccount } from "../../../shared/rulesets/grants.js";
import { readSettingsFile } from "../../../shared/rulesets/settings-source.js";
import { settingsPlace } from "../../hosts/environment.js";
import { type ConnectOptions, connectAndLoad } from "../connect.js";
import { loadFunctions } from "../files/load-functions.js";
import type { OutputOptions } from "../options.js";
import { printObjects } from "../output/render.js";
import { accountManifests, rbacManifests } from "../roles.js";

export type RbacOptions = ConnectOptions &
  OutputOptions & { gcpProject?: string; gcpPrefix?: string; allInOne?: boolean; own?: boolean };

export async function rbac(options: RbacOptions): Promise<void> {
  const { filename, config } = options;
  const grafts = filename
    ? await (await import("../files/graft-files.js")).readGrafts(filename, options)
    : [];
  const accounts = accountManifests(
    grafts.map(({ section }) => ({ ...section, grants: grantsOfAccount(section) })),
  );
  printObjects([...(filename && !config ? [] : await ownManifests(options)), ...accounts], options);
}

async function ownManifests(options: RbacOptions): Promise<object[]> {
  const place = settingsPlace(options.config);
  const { file, ref: home } = place;
  const { loaded: settings, engine } = file
    ? { loaded: await readSettingsFile(file, await loadFunctions(options), place), engine: undefined }
    : await connectAndLoad(options);
  const subjects = {
    ...options,
    namespace: home.namespace ?? "default",
    webhooks: ADMISSIONS.map(({ name }) => name),
  };
  const sections = new Map(
    [...settings.sections].filter(([, { definition }]) => !(options.own && FUNCTIONS.includes(definition))),
  );
  for (const [name, section] of sections) {
    if (!engine || !section.rules.some(makesByName)) continue;
    const { rules } = releasingFormer(section, await engine.placesOf(section).read());
    sections.set(name, { ...section, rules: [...section.rules, ...rules] });
  }
  return rbacManifests(grantsFor({ ...settings, sections }, home, ADMISSIONS), subjects);
}
