import { http } from "@google-cloud/functions-framework";
import { ADMISSIONS, FUNCTIONS } from "../../functions/index.js";
import { camelCase } from "../../shared/rules/rule.js";
import { standaloneHandler } from "./standalone.js";

/** A deployable folder's entry point. */
export function register(name: string): void {
  const definition = [...FUNCTIONS, ...ADMISSIONS].find((each) => each.name === name);
  if (!definition) throw new Error(`there is no function ${name}`);
  http(camelCase(name), standaloneHandler(definition, FUNCTIONS));
}
