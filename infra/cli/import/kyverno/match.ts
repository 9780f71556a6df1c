/** `match`, `exclude` and PolicyExceptions, as a Graft's `match` and `except`. */

import { isNamespaced } from "../../../../functions/graft/kinds.js";
import type { Kind } from "../../../../shared/kube/objects.js";
import { groupOf } from "../../../../shared/kube/objects.js";
import { type LabelSelector, requirementsOf } from "../../../../shared/kube/selectors.js";
import { matchesGlob } from "../../../../shared/support/glob.js";
import type { Fields } from "../../../../shared/support/json.js";
import { isEmptyMap } from "../../../../shared/support/json.js";
import { all, any, celOfJson, exists, literal, memberOf, not, type Value } from "./cel.js";
import { isAmong } from "./conditions.js";
import { type Conversion, refuse } from "./conversion.js";
import { type Filter, type Filters, filtersIn } from "./policy.js";
import { homeOf, ofRequest, operationOf } from "./variables.js";

/** A kind as Kyverno names it: `Kind`, `version/Kind` or `group/version/Kind`. */
export function kindNamed(typed: string, known: Kind[]): Kind {
  const [kind = "", version = "*", group] = typed.split("/").reverse();
  if (kind.includes("*")) refuse("it matches kinds by a wildcard");
  if (!/^[A-Z]\w*$/.test(kind)) refuse(`it matches the subresource ${typed}`);
  if (group && !`${group}${version}`.includes("*")) return { apiVersion: `${group}/${version}`, kind };
  const found = known.filter(
    (each) =>
      each.kind === kind &&
      matchesGlob(group ?? "*", groupOf(each.apiVersion)) &&
      matchesGlob(version, each.apiVersion.split("/").at(-1) ?? ""),
  );
  if (new Set(found.map(({ apiVersion }) => groupOf(apiVersion))).size > 1)
    refuse(`several groups have the kind ${kind}; write it as group/version/${kind}`);
  const apiVersion =
    found[0]?.apiVersion ??
    refuse(`the group of ${kind} is not known; write it as group/version/${kind}, or give its CRD with -f`);
  return { apiVersion, kind };
}

const nameOfKind = (typed: string) => typed.split("/").at(-1) ?? "";

function celOfSelector(conversion: Conversion, owner: string, selector: LabelSelector | undefined): string[] {
  return requirementsOf(selector ?? {}).map(({ key, operator, values = [] }) => {
    const label = memberOf({ cel: `${owner}.metadata.labels` }, literal(key));
    if (owner === "object") conversion.access.reads.add(["metadata", "labels", key]);
    const found = all([
      exists(label),
      operator.endsWith("In") ? `${label.cel} in ${celOfJson(values)}` : "true",
    ]);
    return operator === "In" || operator === "Exists" ? found : not(found);
  });
}

function celOfFilter(
  conversion: Conversion,
  { resources = {}, subjects, roles, clusterRoles }: Filter,
): string {
  if (roles?.length || clusterRoles?.length) refuse("it depends on the roles of whoever writes the object");
  const {
    kinds,
    name,
    names = name ? [name] : undefined,
    namespaces,
    operations,
    annotations = {},
  } = resources;
  const among = (value: Value, patterns: string[] | undefined) =>
    patterns?.length ? isAmong(value, patterns) : "true";
  const kind = { cel: "object.kind", options: conversion.kinds.map((each) => each.kind) };
  const users = subjects?.map((each) => {
    const user = ofRequest(conversion, "userInfo");
    if (each.kind === "Group") return `${user}.groups.exists(group, ${among({ cel: "group" }, [each.name])})`;
    const account = `system:serviceaccount:${each.namespace}:${each.name}`;
    return among({ cel: `${user}.username` }, [each.kind === "User" ? each.name : account]);
  });
  return all([
    among(kind, kinds?.map(nameOfKind)),
    among({ cel: "object.metadata.?name.orValue(object.metadata.?generateName.orValue(''))" }, names),
    among(homeOf(conversion), namespaces),
    among(operationOf(conversion), operations),
    ...Object.entries(annotations).map(([key, value]) => {
      conversion.access.reads.add(["metadata", "annotations", key]);
      return `object.metadata.annotations.exists(key, value, ${all([among({ cel: "key" }, [key]), among({ cel: "value" }, [value])])})`;
    }),
    ...celOfSelector(conversion, "object", resources.selector),
    ...celOfSelector(conversion, "namespaceObject", resources.namespaceSelector),
    users?.length ? any(users) : "true",
  ]);
}

export function celOfFilters(conversion: Conversion, given: Filters): string {
  const { filters, needsAll } = filtersIn(given);
  return (needsAll ? all : any)(filters.map((filter) => celOfFilter(conversion, filter)));
}

export type Choice = {
  names?: string[];
  selector?: Fields;
  namespaces?: { names?: string[]; selector?: Fields };
};

/** What of the filter a Graft's own keys can say, and the rest of it as CEL. */
export function choiceIn(conversion: Conversion, filter: Filter): { choice: Choice; rest: string } {
  const {
    name,
    names = name ? [name] : undefined,
    namespaces,
    selector,
    namespaceSelector,
    ...others
  } = filter.resources ?? {};
  if (namespaceSelector && !conversion.kinds.every(isNamespaced))
    refuse("it has a namespaceSelector for a kind that is in no namespace");
  if ([...(names ?? []), ...(namespaces ?? [])].some((glob) => glob.includes("?")))
    return { choice: {}, rest: celOfFilter(conversion, filter) };
  celOfSelector(conversion, "object", selector);
  const homes = { ...(namespaces?.length && { names: namespaces }), ...selectorKeyOf(namespaceSelector) };
  return {
    choice: {
      ...(names?.length && { names }),
      ...selectorKeyOf(selector),
      ...(!isEmptyMap(homes) && { namespaces: homes }),
    },
    rest: celOfFilter(conversion, { ...filter, resources: others }),
  };
}

export function selectorKeyOf(selector: LabelSelector | undefined): { selector?: Fields } {
  const { matchLabels = {}, matchExpressions = [] } = selector ?? {};
  const terms = matchExpressions.map(({ values, ...term }) => (values?.length ? { ...term, values } : term));
  const given = {
    ...(!isEmptyMap(matchLabels) && { matchLabels }),
    ...(terms.length > 0 && { matchExpressions: terms }),
  };
  return isEmptyMap(given) ? {} : { selector: given };
}

/** The keys of `match` but for the kinds and `when`. `skipped` are the namespaces that Kyverno never looks at. */
export function matchOf(
  conversion: Conversion,
  { match, exclude }: { match: Filters; exclude?: Filters },
  skipped: string[],
) {
  const [only, another] = filtersIn(match).filters;
  const { choice, rest } =
    only && !another ? choiceIn(conversion, only) : { choice: {}, rest: celOfFilters(conversion, match) };
  conversion.when.push(rest);
  const [names, namespaces]: [string[], string[]] = [[], [...skipped]];
  const excluded = filtersIn(exclude);
  if (exclude && excluded.needsAll) conversion.when.push(not(celOfFilters(conversion, exclude)));
  for (const filter of excluded.needsAll ? [] : excluded.filters) {
    const { choice: out, rest: more } = choiceIn(conversion, filter);
    const keys =
      more === "true" && Object.keys({ ...out, ...(out.namespaces?.selector && { selector: {} }) }).join();
    if (keys === "names") names.push(...(out.names ?? []));
    else if (keys === "namespaces") namespaces.push(...(out.namespaces?.names ?? []));
    else conversion.when.push(not(celOfFilter(conversion, filter)));
  }
  return {
    ...choice,
    ...(names.length > 0 && { exclude: names }),
    namespaces: { ...choice.namespaces, exclude: [...new Set(namespaces)] },
  };
}

/** The entries of `except` for a PolicyException. What those cannot say goes into `when`. */
export function exceptionsFor(
  conversion: Conversion,
  match: Filters,
  condition: string,
  reason: string,
): Fields[] {
  const { filters, needsAll } = filtersIn(match);
  const parts = filters.map((filter) =>
    choiceIn(conversion, { ...filter, resources: { ...filter.resources, kinds: undefined } }),
  );
  if (
    needsAll ||
    condition !== "true" ||
    parts.some(({ choice, rest }) => rest !== "true" || isEmptyMap(choice))
  ) {
    conversion.when.push(not(all([celOfFilters(conversion, match), condition])));
    return [];
  }
  return filters.flatMap(({ resources }, index) => {
    const ofKinds = celOfFilter(conversion, { resources: { kinds: resources?.kinds } });
    if (ofKinds !== "true" && ofKinds !== "false")
      conversion.differences.add(`${reason} now covers every kind that the Graft matches`);
    return ofKinds === "false" ? [] : { ...parts[index]?.choice, reason };
  });
}
