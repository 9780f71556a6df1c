import { stringify } from "yaml";
import { ADMISSIONS } from "../../../functions/index.js";
import { grantsFor } from "../../../shared/rules/grants.js";
import { readSettingsFile } from "../../../shared/rules/settings-source.js";
import { settingsPlace } from "../../hosts/environment.js";
import { type ConnectOptions, connectAndLoad } from "../connect.js";
import { loadFunctions } from "../load-functions.js";
import type { OutputOptions } from "../options.js";
import { printJson } from "../render.js";
import { rbacManifests } from "../roles.js";

export type RbacOptions = ConnectOptions & OutputOptions & { gcpProject?: string; allInOne?: boolean };

export async function rbac(options: RbacOptions): Promise<void> {
  const place = settingsPlace(options.config);
  const { file, ref: home } = place;
  const settings = file
    ? await readSettingsFile(file, await loadFunctions(options), place)
    : (await connectAndLoad(options)).loaded;
  const subjects = {
    ...options,
    namespace: home.namespace ?? "default",
    webhooks: ADMISSIONS.map(({ name }) => name),
  };
  const items = rbacManifests(grantsFor(settings, home, ADMISSIONS), subjects);
  if (options.output === "json") return printJson({ apiVersion: "v1", kind: "List", items });
  // kubectl reads YAML 1.1, in which a name such as `on` needs quotes.
  console.log(
    items
      .map((item) => stringify(item, { version: "1.1" }))
      .join("---\n")
      .trimEnd(),
  );
}
