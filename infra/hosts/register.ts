import { http } from "@google-cloud/functions-framework";
import type { AdmissionDefinition } from "../../shared/rules/admission.js";
import { camelCase, definitionsIn } from "../../shared/rules/definition.js";
import { standaloneHandler } from "./standalone.js";

/** A deployable folder's entry point. `exported` holds the function, or the one whose section governs the `admission`. */
export function register(name: string, exported: object, admission?: AdmissionDefinition): void {
  const known = definitionsIn(exported).filter((each) => admission || each.name === name);
  const definition = admission ?? known[0];
  if (!definition) throw new Error(`there is no function ${name}`);
  http(camelCase(name), standaloneHandler(definition, known));
}
