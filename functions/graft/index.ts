import { graftSettings } from "../../shared/admission/settings.js";
import type { FunctionDefinition } from "../../shared/rules/definition.js";

/** Runs Grafts: rules without code. Each Graft is a rule set, so the function itself has no rules. */
export const graft = {
  name: "graft",
  settings: graftSettings,
  rules: () => [],
  // CEL loads only where there is a Graft to run.
  compileGraft: async (object, context) => (await import("./compile.js")).compile(object, context),
} satisfies FunctionDefinition;
