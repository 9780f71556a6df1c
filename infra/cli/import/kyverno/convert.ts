/** A whole policy: what becomes of each of its rules. */

import { readProgram } from "../../../../functions/graft/language/program.js";
import { titleOfObject } from "../../../../shared/kube/listing.js";
import type { Kind, KubeObject } from "../../../../shared/kube/objects.js";
import { GRAFT, keyOf } from "../../../../shared/kube/objects.js";
import { WORKLOADS } from "../../../../shared/kube/workloads.js";
import { pruned, valueAt, valuesAt } from "../../../../shared/merge/paths.js";
import { shortHash } from "../../../../shared/support/display.js";
import { InputError } from "../../../../shared/support/errors.js";
import type { Fields } from "../../../../shared/support/json.js";
import { fieldOf, isEmptyMap, isRecord } from "../../../../shared/support/json.js";
import { listIn } from "../../../../shared/support/name-patterns.js";
import { builtInFields } from "../../files/built-in-fields.js";
import { Inexact, refuse } from "./conversion.js";
import type { Earlier } from "./overlaps.js";
import { checkOverlap } from "./overlaps.js";
import { filtersIn, policyRule, readPart } from "./policy.js";
import { convertRule, type Setting } from "./rule.js";

export type Verdict = { title: string } & (
  | { is: "converted"; graft: KubeObject; differences: string[]; seen: Kind[] }
  | { is: "refused"; reason: string }
  | { is: "staying" }
);

/** A ClusterPolicy's Grafts go to `home`. `done` gains each converted rule, by the key of its Graft. */
export function convertPolicy(
  policy: KubeObject,
  setting: Setting,
  home: string,
  done: Map<string, Earlier>,
): Verdict[] {
  const rules = valuesAt(policy, ["spec", "rules", "*"]);
  return rules.map((given, index): Verdict => {
    const name = String(fieldOf(given, "name"));
    const title = `${titleOfObject(policy)}, rule ${name}`;
    if (!["mutate", "generate"].some((key) => Object.values(pruned(Object(fieldOf(given, key)))).length > 0))
      return { title, is: "staying" };
    try {
      if (index > 0 && valueAt(policy, ["spec", "applyRules"]) === "One")
        refuse("it applies only where no earlier rule does");
      const converted = convertRule(
        readPart(policyRule, withoutEmptyParts(Object(given))),
        policy,
        controllersOf(policy, rules),
        setting,
      );
      const rule = { ...converted, title, policy };
      for (const other of done.values()) checkOverlap(other, rule);
      const program = readProgram(converted.spec, builtInFields);
      const namespace = policy.kind === "Policy" ? (policy.metadata.namespace ?? home) : home;
      const metadata = {
        name: freeName(
          rules.length > 1 ? `${policy.metadata.name}-${name}` : policy.metadata.name,
          namespace,
          done,
        ),
        namespace,
      };
      done.set(keyOf(metadata), rule);
      const graft = { apiVersion: GRAFT.apiVersion, kind: GRAFT.kind, metadata, spec: converted.spec };
      const doubts = program.doubts.map(({ message }) => message);
      return {
        title,
        is: "converted",
        graft,
        differences: [...converted.conversion.differences, ...doubts],
        seen: converted.seen,
      };
    } catch (error) {
      if (error instanceof Inexact) return { title, is: "refused", reason: error.message };
      if (error instanceof InputError)
        return { title, is: "refused", reason: `its Graft would be invalid: ${error.message}` };
      throw error;
    }
  });
}

/** A stored rule has an empty map for each part that it does not use. */
function withoutEmptyParts(rule: Fields): Fields {
  return Object.fromEntries(
    Object.entries(rule).filter(([, part]) => !isRecord(part) || !isEmptyMap(pruned(part))),
  );
}

const AUTOGEN = "pod-policies.kyverno.io/autogen-controllers";

/** One rule that cannot be applied to a pod template turns that off for the whole policy. */
function controllersOf(policy: KubeObject, rules: unknown[]): string[] {
  const turnsOff = (rule: unknown) => {
    const filters = ["match", "exclude"].flatMap((key) => filtersIn(Object(fieldOf(rule, key))).filters);
    const patches = [valueAt(rule, ["mutate"]), ...valuesAt(rule, ["mutate", "foreach", "*"])];
    return (
      Object.keys(pruned(Object(fieldOf(rule, "generate")))).length > 0 ||
      patches.some((each) => fieldOf(each, "patchesJson6902")) ||
      filters.some(({ resources: { name, names, selector, annotations, kinds = [] } = {} }) => {
        const isMixed = kinds.length > 1 && kinds.some((kind) => /(^|\/)Pod$/.test(kind));
        return name || names?.length || selector || annotations || isMixed;
      })
    );
  };
  const chosen = policy.metadata.annotations?.[AUTOGEN] ?? "all";
  return rules.some(turnsOff) ? [] : chosen === "all" ? Object.keys(WORKLOADS) : listIn(chosen);
}

function freeName(wanted: string, namespace: string, taken: Map<string, unknown>): string {
  const plain =
    wanted
      .toLowerCase()
      .replace(/[^a-z\d]+/g, "-")
      .replace(/^-|-$/g, "") || "rule";
  const isFree = plain.length <= 63 && !taken.has(`${namespace}/${plain}`);
  return isFree
    ? plain
    : `${plain.slice(0, 50)}-${shortHash(`${wanted} ${taken.size}`)
        .toLowerCase()
        .replace(/[^a-z\d]/g, "0")
        .slice(0, 8)}`;
}
