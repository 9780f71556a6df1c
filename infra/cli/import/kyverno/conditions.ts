/** Preconditions, and the patterns of anchors, as CEL. */

import { RE2JS } from "re2js";
import { amountIn } from "../../../../shared/merge/schema/spelling.js";
import { isEmptyMap } from "../../../../shared/support/json.js";
import { wildcardPattern } from "../wildcards.js";
import { all, any, celOfJson, constantOf, exists, matchesWildcards, not, type Value } from "./cel.js";
import { refuse } from "./conversion.js";
import type { Condition, Conditions } from "./policy.js";
import type { Scope } from "./scope.js";

export function conditionsIn(scope: Scope, given: Conditions | undefined): string {
  const { all: every = [], any: some = [] } = Array.isArray(given) ? { all: given, any: [] } : (given ?? {});
  const convert = (each: Condition) => conditionIn(scope, each);
  return all([...every.map(convert), some.length > 0 ? any(some.map(convert)) : "true"]);
}

const ORDERS: Record<string, string> = {
  greaterthan: ">",
  greaterthanorequals: ">=",
  lessthan: "<",
  lessthanorequals: "<=",
};

function conditionIn(scope: Scope, { operator, ...given }: Condition): string {
  const [key, value] = [scope.value(given.key), scope.value(given.value)];
  const name = operator.toLowerCase();
  const constant = constantOf(value);
  if (constant === undefined)
    scope.conversion.differences.add(
      "the Graft compares two computed values as they are, with no wildcards, quantities or durations",
    );
  if (/^(not)?equals?$/.test(name)) return (name.startsWith("not") ? not : String)(equals(key, value));
  const order = Object.hasOwn(ORDERS, name) && ORDERS[name];
  if (order && Number.isInteger(constant) && key.isCount) return `${key.cel} ${order} ${constant}`;
  if (order && amountIn(String(constant), 0) !== undefined)
    return `quantity(string(${key.cel})).compareTo(quantity('${constant}')) ${order} 0`;
  const [, which, isNot] =
    /^(any|all)(not)?in$/.exec(name) ?? refuse(`its operator ${operator} has no exact counterpart here`);
  const test = (member: Value) => (isNot ? not : String)(isIn(member, value));
  const members = constantOf(key);
  if (Array.isArray(members))
    return (which === "any" ? any : all)(members.map((each) => test(scope.value(each))));
  if (key.options || isText(key)) return test(key);
  return `[${key.cel}].flatten().${which === "any" ? "exists" : "all"}(member, ${test({ cel: "string(member)" })})`;
}

/** Whether the value is surely text, by where in the object it is. */
const isText = ({ path = [] }: Value) =>
  /^(name|namespace|image|kind)$/.test(path.at(-1) ?? "") || /^(labels|annotations)$/.test(path.at(-2) ?? "");

/** A condition on a value whose options are known may need no look at the value. */
export function isAmong(key: Value, patterns: string[]): string {
  const verdicts = new Set(
    key.options?.map((option) =>
      patterns.some((each) => RE2JS.matches(wildcardPattern(each), String(option))),
    ),
  );
  return verdicts.size === 1
    ? String(...verdicts)
    : any(patterns.map((each) => matchesWildcards(key.cel, each)));
}

function isIn(key: Value, value: Value): string {
  const constant = constantOf(value);
  if (constant === undefined) return `${key.cel} in [${value.cel}].flatten()`;
  if (typeof constant === "string" && /^\s*\[|^\d.*-\d/.test(constant))
    refuse(`it compares with the range or the list ${constant}`);
  return isAmong(key, [constant].flat().map(String));
}

function equals(key: Value, value: Value): string {
  const constant = constantOf(value);
  if (typeof constant !== "string") return `dyn(${key.cel}) == ${value.cel}`;
  if (key.options) return isAmong(key, [constant]);
  return equalsText(key.cel, constant);
}

/** Kyverno takes `1Gi` and `1024Mi` for equal, and `1h` and `60m` too. */
function equalsText(text: string, pattern: string): string {
  if (amountIn(pattern, 0) !== undefined)
    return `(isQuantity(string(${text})) && quantity(string(${text})).compareTo(quantity('${pattern}')) == 0)`;
  if (/^(\d+(\.\d+)?(ms|s|m|h))+$/.test(pattern)) refuse(`it compares with the duration ${pattern}`);
  return matchesWildcards(text, pattern);
}

/** Whether the field exists, and matches the value of an anchor. */
export function matchesAnchor(scope: Scope, field: Value, given: unknown): string {
  if (field.path) scope.conversion.access.reads.add(field.path);
  if (isEmptyMap(given)) return exists(field);
  const pattern = constantOf(scope.value(given));
  if (typeof given === "object" || pattern === undefined)
    refuse("an anchor's value is computed, or is a map or a list");
  const present = field.path?.at(-1) === "name" && field.cel === "item.name" ? "true" : exists(field);
  if (typeof pattern !== "string") return all([present, `${field.cel} == ${celOfJson(pattern)}`]);
  const text = isText(field) ? field.cel : `string(${field.cel})`;
  const termOf = (term: string) => {
    if (/^[<>]|^[\d.]+\w*!?-[\d.]+\w*$/.test(term)) refuse(`an anchor compares with ${term}`);
    return term.startsWith("!") ? not(equalsText(text, term.slice(1).trim())) : equalsText(text, term);
  };
  return all([
    present,
    any(pattern.split("|").map((option) => all(option.split("&").map((term) => termOf(term.trim()))))),
  ]);
}
