import { readSettingsFile } from "../../../shared/rules/settings-source.js";
import { printable } from "../../../shared/support/display.js";
import { fileLabel } from "../../../shared/support/files.js";
import { settingsPlace } from "../../hosts/environment.js";
import { type FunctionsOption, loadFunctions } from "../load-functions.js";
import type { OutputOptions } from "../options.js";
import { printDoubts, printJson } from "../render.js";

export async function check(file: string, options: OutputOptions & FunctionsOption): Promise<void> {
  const settings = await readSettingsFile(file, await loadFunctions(options), settingsPlace());
  const { sections } = settings;
  printDoubts(settings);
  const functions = [...sections].map(
    ([name, { mode, onConflict, onRelease, maxRemovals, fieldManager, values }]) => ({
      function: name,
      mode,
      onConflict,
      onRelease,
      maxRemovals,
      fieldManager,
      settings: values,
    }),
  );
  if (options.output === "json") return printJson(functions);
  console.log(
    `${printable(fileLabel(file))} is valid${functions.length > 0 ? "" : ", and turns no function on"}`,
  );
  for (const each of functions) console.log(`  ${each.function}: ${each.mode}, as ${each.fieldManager}`);
}
