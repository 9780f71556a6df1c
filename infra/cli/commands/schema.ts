/** `schema`: JSON Schema for an editor's completion. */

import * as z from "zod/mini";
import { graftCrd } from "../../../functions/graft/crd.js";
import { graftSpec } from "../../../functions/graft/language/spec.js";
import { GRAFT } from "../../../shared/kube/objects.js";
import { camelCase, type FunctionDefinition } from "../../../shared/rules/definition.js";
import { everySection } from "../../../shared/rulesets/rule-set.js";
import type { Fields } from "../../../shared/support/json.js";
import { type FunctionsOption, loadFunctions } from "../files/load-functions.js";
import type { OutputOptions } from "../options.js";
import { printJson, printObjects } from "../output/render.js";
import { testFileSchema } from "../test/test-file.js";

export async function schema(what: string, options: FunctionsOption): Promise<void> {
  const content =
    what === "settings"
      ? settingsSchema(await loadFunctions(options))
      : what === "test"
        ? asWeRead(testFileSchema)
        : graftSchema();
  printJson({ $schema: "http://json-schema.org/draft-07/schema#", title: `kubegraft ${what}`, ...content });
}

function graftSchema(): Fields {
  const { $schema: _, ...spec } = z.toJSONSchema(graftSpec, { target: "draft-7", io: "input" });
  const properties = {
    apiVersion: { const: GRAFT.apiVersion },
    kind: { const: GRAFT.kind },
    metadata: { type: "object" },
    spec,
    status: { type: "object" },
  };
  return {
    type: "object",
    properties,
    required: ["apiVersion", "kind", "metadata", "spec"],
    additionalProperties: false,
  };
}

function settingsSchema(functions: readonly FunctionDefinition[]): Fields {
  const common = Object(asWeRead(everySection).properties);
  const sections = functions.map(({ name, settings, compileGraft }) => {
    const own = asWeRead(settings);
    const properties = { ...(compileGraft ? { mode: common.mode } : common), ...Object(own.properties) };
    return [camelCase(name), { ...own, type: ["object", "null"], properties }];
  });
  return { type: "object", properties: Object.fromEntries(sections), additionalProperties: false };
}

/** Our reader of YAML refuses an unknown key, and takes any plain scalar where text is expected. */
function asWeRead(given: z.core.$ZodType): Fields {
  const { $schema: _, ...content } = z.toJSONSchema(given, {
    target: "draft-7",
    io: "input",
    unrepresentable: "any",
    override({ jsonSchema }) {
      if (jsonSchema.properties) jsonSchema.additionalProperties ??= false;
      if (jsonSchema.type === "string" && !jsonSchema.enum)
        Object.assign(jsonSchema, { type: ["string", "number", "boolean"] });
    },
  });
  return content;
}

export function crd(options: OutputOptions): void {
  if (options.output === "json") printJson(graftCrd());
  else printObjects([graftCrd()], options);
}
