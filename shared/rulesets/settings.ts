import { CONFIG_MAP, type Ref, refTo } from "../kube/objects.js";
import type { AdmissionDefinition } from "../rules/admission.js";
import { camelCase, type FunctionDefinition } from "../rules/definition.js";
import { watchesOverlap } from "../rules/scope.js";
import { shortHash } from "../support/display.js";
import { InputError, messageOf } from "../support/errors.js";
import { isSlip } from "../support/suggest.js";
import { emptyMap, problemAt, unknownKey } from "../support/yaml/read.js";
import { asTyped, isNull, parseDocument, type YamlNode, yamlError } from "../support/yaml/tree.js";
import { COMMON_KEYS, type RuleSet, readSection } from "./rule-set.js";

export const USUAL_SETTINGS: Ref = refTo(CONFIG_MAP, { namespace: "kubegraft-system", name: "kubegraft" });

/** A section that is invalid. An unknown one has no `definition`. */
export type Fault = { definition?: FunctionDefinition; keys?: string[]; error: InputError };

export type Settings = {
  /** The functions that are on and valid, by name, in the order of their definitions. */
  sections: Map<string, RuleSet>;
  faults: Fault[];
  paused: boolean;
  /** Of the ConfigMap that they came from. */
  uid?: string;
  writtenAt?: number;
};

export type Known = {
  functions: readonly FunctionDefinition[];
  /** Sections that belong to functions served by other processes. */
  otherSections?: readonly string[];
  /** The settings ConfigMap. */
  ref?: Ref;
  /** Its sections are used again where their revision has not changed. */
  earlier?: Settings;
};

/** Judges each section by itself. Throws an `InputError` only if the text is no map of sections at all. */
export function parseSettings(text: string, where: string, known: Known): Settings {
  const { functions, otherSections = [], ref = USUAL_SETTINGS, earlier } = known;
  const root = parseDocument(text, where) ?? emptyMap(1);
  if (root.type !== "map")
    throw yamlError(where, root.line, "the settings must be a map with a section for each function");
  const keys = [...functions.map(({ name }) => camelCase(name)), ...otherSections];
  const faults: Fault[] = [...root.entries]
    .filter(([key]) => !keys.includes(key))
    .slice(0, MOST_UNKNOWN)
    .map(([key, { line }]) => ({ error: unknownSection(where, key, line, keys) }));

  const read = functions.flatMap((definition) => {
    const place = { where, path: [camelCase(definition.name)] };
    const entry = root.entries.get(camelCase(definition.name));
    if (!entry) return [];
    const node = isNull(entry.node) ? emptyMap(entry.line) : { ...entry.node, line: entry.line };
    const revision = shortHash(JSON.stringify(asTyped(node)));
    const last = earlier?.sections.get(definition.name);
    try {
      const section =
        last?.revision === revision ? last : { ...readSection(node, definition, place, ref), revision };
      return [{ section, place, line: entry.line }];
    } catch (cause) {
      const ofCode = `cannot run, for a fault in the code of ${definition.name}: ${messageOf(cause)}`;
      faults.push({
        definition,
        keys: node.type === "map" ? [...node.entries.keys()] : [],
        error: cause instanceof InputError ? cause : problemAt(place, entry.line, ofCode),
      });
      return [];
    }
  });

  // A deployed function knows only its own section, and must still see that another has its manager's name.
  const managers = new Map([
    ...[...root.entries].map(([key, { node }]) => [key, managerOf(key, node)] as const),
    ...read.map(({ place, section }) => [place.path.join(), section.fieldManager] as const),
  ]);
  const sections = new Map<string, RuleSet>();
  const clashes: Fault[] = [];
  for (const { section, place, line } of read) {
    const problem = clashIn(section, managers);
    if (problem) clashes.unshift({ definition: section.definition, error: problemAt(place, line, problem) });
    else sections.set(section.definition.name, section);
  }
  return { sections, faults: [...faults, ...clashes], paused: false };
}

const MOST_UNKNOWN = 10;

function unknownSection(where: string, key: string, line: number, known: string[]): InputError {
  const { message } = unknownKey({ where, path: [] }, key, line, known);
  const hint = COMMON_KEYS.includes(key)
    ? "; it belongs inside a function's section"
    : ". The top level holds one section for each function. For your own, pass --functions or set KUBEGRAFT_OTHER_SECTIONS.";
  return new InputError(isSlip(key, known) ? message : message + hint);
}

/** For a command that must not act on a document that is partly wrong. */
export function requireValid(settings: Settings): Settings {
  if (settings.faults[0]) throw settings.faults[0].error;
  return settings;
}

/** One function's section, or `undefined` if it is off. Throws if that section is invalid, whatever the others are. */
export function sectionIn({ sections, faults }: Settings, name: string): RuleSet | undefined {
  const fault = faults.find(({ definition }) => definition?.name === name);
  if (fault) throw fault.error;
  return sections.get(name);
}

/** As far as it shows without the section's function. A key that is not in camelCase is no function's. */
function managerOf(key: string, node: YamlNode): unknown {
  if (!/^[a-z][A-Za-z\d]*$/.test(key)) return undefined;
  const given = node.type === "map" && node.entries.get("fieldManager")?.node;
  return given && given.type === "scalar"
    ? given.typed
    : `kubegraft-${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

/** Two applies under one manager name would each delete the other's fields. */
function clashIn(
  { definition, fieldManager, rules }: RuleSet,
  managers: Map<string, unknown>,
): string | undefined {
  const [twin] =
    [...managers].find(([key, other]) => other === fieldManager && key !== camelCase(definition.name)) ?? [];
  if (twin) return `shares the fieldManager ${fieldManager} with ${twin}; give each its own`;
  const doubled = rules.find((rule, index) =>
    rules.slice(0, index).some((other) => watchesOverlap(other.target, rule.target)),
  );
  return doubled && `gives two rules the same ${doubled.target.kind} as their target`;
}

export function sectionGoverning(admission: AdmissionDefinition, { sections }: Settings) {
  return [...sections.values()].find(({ definition }) => definition.settings === admission.settings);
}

export function faultGoverning(admission: AdmissionDefinition, { faults }: Settings) {
  return faults.find(({ definition }) => definition?.settings === admission.settings);
}
