import * as z from "zod/mini";
import { rollsPods } from "../kube/health.js";
import { describe, type Ref } from "../kube/objects.js";
import type { FunctionDefinition, Terms } from "../rules/definition.js";
import { pacingOf, ROLLOUT_KEYS, timeoutAllowsSoak } from "../rules/pacing.js";
import type { Rule } from "../rules/rule.js";
import { problemInRules } from "../rules/rule-check.js";
import { restartsPods } from "../rules/scope.js";
import { orOff, protectedNamespaces, TERM_KEYS, USUAL_TERMS, unlessOff } from "../rules/terms.js";
import type { Problem } from "../support/issues.js";
import { problemAt, problemIn, readNode } from "../support/yaml/read.js";
import { isNull, type YamlNode } from "../support/yaml/tree.js";
import type { History } from "./history.js";

export const everySection = z.object({
  ...TERM_KEYS,
  rollout: z.optional(
    orOff(
      z.object(ROLLOUT_KEYS).check(
        timeoutAllowsSoak,
        z.refine(
          ({ onFailure }) => onFailure !== "undo",
          "cannot have onFailure: undo, since only a Graft keeps its earlier spec",
        ),
      ),
    ),
  ),
  fieldManager: z.optional(
    z.string().check(z.regex(/^[!-~]([ -~]{0,126}[!-~])?$/, "must be 1 to 128 printable ASCII characters")),
  ),
});
export const COMMON_KEYS = Object.keys(everySection.shape);

/** Rules, and the terms on which they write. It comes from a section of the settings, or from a Graft. */
export type RuleSet = Terms & {
  definition: FunctionDefinition;
  instance?: Ref;
  /** Of a Graft that a cluster has stored. */
  history?: History;
  fieldManager: string;
  /** Changes with what the section says, and not with its comments, its layout or the other sections. */
  revision: string;
  values: unknown;
  /** What it says that is allowed, and probably a mistake. */
  warnings: string[];
  rules: readonly Rule[];
};

export function readSection(
  node: YamlNode,
  definition: FunctionDefinition,
  place: { where: string; path: string[] },
  settingsMap: Ref,
): Omit<RuleSet, "revision"> {
  const only = (common: boolean): YamlNode =>
    node.type === "map"
      ? {
          ...node,
          entries: new Map([...node.entries].filter(([key]) => COMMON_KEYS.includes(key) === common)),
        }
      : node;
  const { fieldManager = `kubegraft-${definition.name}`, ...given } = readNode(
    only(true),
    everySection,
    place,
  );
  const { rollout, ...common } = { ...USUAL_TERMS, ...definition.terms, ...given };
  const own =
    definition.compileGraft &&
    node.type === "map" &&
    COMMON_KEYS.find((key) => key !== "mode" && node.entries.has(key));
  if (own) {
    const problem = "has no effect here, since each Graft has its own";
    throw problemIn(node, place, { path: [own], problem });
  }
  const values = readNode(only(false), definition.settings, { ...place, siblings: COMMON_KEYS });
  const [fault] = definition.faults?.(values, { settingsMap }) ?? [];
  if (fault) throw problemIn(node, place, fault);
  const rules = definition.rules(values, { fieldManager, settingsMap });
  const problem = problemInRules(rules);
  if (problem)
    throw problemAt(
      place,
      node.line,
      `cannot run, for a fault in the code of ${definition.name}: its ${problem}`,
    );
  const doubts = [...doubtsIn(node), ...(definition.doubts?.(values) ?? [])].slice(0, 20);
  const warnings = doubts.map((doubt) => problemIn(node, place, doubt).message);
  // Another webhook can make any write to a workload restart its pods.
  const paced = rules.some(({ target }) => rollsPods(target)) && unlessOff(rollout);
  return {
    ...common,
    rollout: paced ? pacingOf(paced) : undefined,
    protectedNamespaces: protectedNamespaces(
      settingsMap.namespace ?? "",
      definition.namedNamespaces?.(values),
    ),
    fieldManager,
    definition,
    values,
    warnings,
    rules,
  };
}

/** Whether it may restart many workloads at once. */
export function restartsUnpaced({ rollout, rules, mode }: RuleSet): boolean {
  return !rollout && mode !== "observe" && rules.some(restartsPods);
}

/** Whether its writes take targets back to an earlier spec, or release them. */
export function isGoingBack({ mode, history }: RuleSet): boolean {
  return mode === "release" || Boolean(history?.isUndone || history?.isDeleted);
}

/** The most removals that the section allows, or `undefined` if it has no brake. */
export function removalLimitOf({ mode, maxRemovals, definition, instance }: RuleSet): number | undefined {
  const hasNoRules = definition.compileGraft && !instance;
  return hasNoRules || mode === "release" || maxRemovals === "unlimited" ? undefined : maxRemovals;
}

/** For people: `namespace-metadata`, or `Graft shop/labels`. */
export function titleOf({ definition, instance }: RuleSet): string {
  return instance ? describe(instance) : definition.name;
}

/** How a command names it. */
export function argumentFor({ definition: { name }, instance }: RuleSet): string {
  return instance ? `${name}/${instance.name} -n ${instance.namespace}` : name;
}

export function approvalOf(ruleSet: RuleSet): string {
  return `kubegraft approve ${argumentFor(ruleSet)}`;
}

/** What a person can do about removals that are held. */
export function adviceOnHold(section: RuleSet): string {
  const { instance } = section;
  return `fix the ${instance?.kind ?? "settings"}, or let them go with: ${approvalOf(section)}`;
}

/** What any section may say that is valid, and is probably not what was meant. */
export function* doubtsIn(node: YamlNode, path: Problem["path"] = []): Generator<Problem> {
  if (node.type === "list")
    for (const [index, item] of node.items.entries()) yield* doubtsIn(item, [...path, index]);
  if (node.type === "scalar" && /\{\{.*\}\}|\$\{\w+\}/.test(node.typed.slice(0, 2000)))
    yield { path, problem: "looks like a template that was not filled in; it is used as it is" };
  if (node.type !== "map") return;
  const parts = ["matchLabels", "matchExpressions"].flatMap((key) => node.entries.get(key)?.node ?? []);
  if (parts.length > 0 && parts.every(isNull))
    yield {
      path,
      problem:
        "has nothing under matchLabels or matchExpressions, so it selects everything; write {} if that is meant",
    };
  for (const [key, entry] of node.entries) yield* doubtsIn(entry.node, [...path, key]);
}
