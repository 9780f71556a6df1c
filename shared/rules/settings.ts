import * as z from "zod/mini";
import type { Ref } from "../kube/objects.js";
import { CONFIG_MAP, refTo } from "../kube/objects.js";
import { shortHash } from "../support/display.js";
import { InputError } from "../support/errors.js";
import { isSlip } from "../support/suggest.js";
import { emptyMap, problemAt, problemIn, readNode, unknownKey } from "../support/yaml-read.js";
import { asTyped, isNull, parseDocument, type YamlNode, yamlError } from "../support/yaml-tree.js";
import { camelCase, type FunctionDefinition, type Rule } from "./rule.js";
import { problemInRules } from "./rule-check.js";
import { watchesOverlap } from "./scope.js";

const everySection = z.object({
  mode: z._default(z.enum(["enforce", "observe", "release"]), "enforce"),
  onConflict: z._default(z.enum(["force", "yield"]), "force"),
  onRelease: z._default(z.enum(["remove", "restore"]), "remove"),
  fieldManager: z.optional(
    z.string().check(z.regex(/^[!-~]([ -~]{0,126}[!-~])?$/, "must be 1 to 128 printable ASCII characters")),
  ),
});
const COMMON_KEYS = Object.keys(everySection.shape);

export const USUAL_SETTINGS: Ref = refTo(CONFIG_MAP, { namespace: "kubegraft-system", name: "kubegraft" });

/** One function's settings, and the rules that they give. */
export type Section = Required<z.infer<typeof everySection>> & {
  definition: FunctionDefinition;
  /** Changes with what the section says, and not with its comments, its layout or the other sections. */
  revision: string;
  values: unknown;
  rules: readonly Rule[];
};

/** `sections` holds the functions that are on, by name, in the order of their definitions. */
export type Settings = { sections: Map<string, Section>; paused: boolean };

export type Known = {
  functions: readonly FunctionDefinition[];
  /** Sections that belong to functions served by other processes. */
  otherSections?: readonly string[];
  /** The settings ConfigMap. */
  ref?: Ref;
  /** Its sections are used again where their revision has not changed. */
  earlier?: Settings;
};

/** Throws an `InputError` for the first fault, so that no function acts on a document that is partly wrong. */
export function parseSettings(
  text: string,
  where: string,
  { functions, otherSections = [], ref = USUAL_SETTINGS, earlier }: Known,
): Settings {
  const root = parseDocument(text, where) ?? emptyMap(1);
  if (root.type !== "map")
    throw yamlError(where, root.line, "the settings must be a map with a section for each function");
  const known = [...functions.map(({ name }) => camelCase(name)), ...otherSections];
  for (const [key, { line }] of root.entries) {
    if (known.includes(key)) continue;
    const { message } = unknownKey({ where, path: [] }, key, line, known);
    const hint =
      " The top level holds one section for each function. For your own, pass --functions or set KUBEGRAFT_OTHER_SECTIONS.";
    throw new InputError(isSlip(key, known) ? message : message + hint);
  }

  const sections = new Map<string, Section>();
  for (const definition of functions) {
    const place = { where, path: [camelCase(definition.name)] };
    const entry = root.entries.get(camelCase(definition.name));
    if (!entry) continue;
    const node = isNull(entry.node) ? emptyMap(entry.line) : { ...entry.node, line: entry.line };
    const revision = shortHash(JSON.stringify(asTyped(node)));
    const last = earlier?.sections.get(definition.name);
    const section =
      last?.revision === revision ? last : { ...readSection(node, definition, place, ref), revision };
    const problem = clashIn(section, [...sections.values()]);
    if (problem) throw problemAt(place, entry.line, problem);
    sections.set(definition.name, section);
  }
  return { sections, paused: false };
}

function readSection(
  node: YamlNode,
  definition: FunctionDefinition,
  place: { where: string; path: string[] },
  settingsMap: Ref,
): Omit<Section, "revision"> {
  const only = (common: boolean): YamlNode =>
    node.type === "map"
      ? {
          ...node,
          entries: new Map([...node.entries].filter(([key]) => COMMON_KEYS.includes(key) === common)),
        }
      : node;
  const { fieldManager = `kubegraft-${definition.name}`, ...common } = readNode(
    only(true),
    everySection,
    place,
  );
  const values = readNode(only(false), definition.settings, { ...place, siblings: COMMON_KEYS });
  const [fault] = definition.faults?.(values, { settingsMap }) ?? [];
  if (fault) throw problemIn(node, place, fault);
  const rules = definition.rules(values, { fieldManager });
  const problem = problemInRules(rules);
  if (problem)
    throw problemAt(
      place,
      node.line,
      `cannot run, for a fault in the code of ${definition.name}: its ${problem}`,
    );
  return { ...common, fieldManager, definition, values, rules };
}

/** Two applies under one manager name would each delete the other's fields. */
function clashIn({ fieldManager, rules }: Section, earlier: Section[]): string | undefined {
  const twin = earlier.find((other) => other.fieldManager === fieldManager);
  if (twin)
    return `shares the fieldManager ${fieldManager} with ${camelCase(twin.definition.name)}; give each its own`;
  const doubled = rules.find((rule, index) =>
    rules.slice(0, index).some((other) => watchesOverlap(other.target, rule.target)),
  );
  return doubled && `gives two rules the same ${doubled.target.kind} as their target`;
}
