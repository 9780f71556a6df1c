/** What follows from a rule's declarations alone. */

import type { Collection, View } from "../kube/client.js";
import { rollsPods } from "../kube/health.js";
import { groupOf, type Kind, keyOf, type Name, type Ref, sameKind } from "../kube/objects.js";
import { TEMPLATE } from "../merge/note/rollbacks.js";
import { isMetadata, type Path } from "../merge/paths.js";
import { touches } from "../merge/patterns.js";
import { pathAsStored } from "../merge/schema/string-data.js";
import { onceFor } from "../support/memo.js";
import type { Rule, Watch } from "./rule.js";

export function watchesOf(rules: readonly Rule[]): Watch[] {
  return rules.flatMap(({ target, sources = [] }) => [target, ...sources]);
}

export function namesOf({ name }: Watch): readonly string[] | undefined {
  return typeof name === "string" ? [name] : name;
}

export function inScope(watch: Watch, { namespace, name }: Name): boolean {
  return (!watch.namespace || watch.namespace === namespace) && (namesOf(watch)?.includes(name) ?? true);
}

export function declares(watch: Watch, ref: Ref): boolean {
  return sameKind(watch, ref) && inScope(watch, ref);
}

/** Whether some object could be in both. */
export function watchesOverlap(a: Watch, b: Watch): boolean {
  const [aNames, bNames] = [namesOf(a), namesOf(b)];
  const namespaces = !a.namespace || !b.namespace || a.namespace === b.namespace;
  return sameKind(a, b) && namespaces && (!aNames || !bNames || aNames.some((name) => bNames.includes(name)));
}

export function viewOf<T>(watch: Watch<T>): View<T> {
  const { apiVersion, kind, resource, namespaced, reads } = watch;
  return {
    apiVersion,
    kind,
    resource,
    namespaced,
    metadataOnly: reads?.every(isMetadata) ?? false,
  };
}

/** The server narrows by one name only, so each name is its own collection. */
export function collectionsOf<T>(watch: Watch<T>): Collection<T>[] {
  const whole = { ...viewOf(watch), namespace: watch.namespace };
  return namesOf(watch)?.map((name) => ({ ...whole, name })) ?? [whole];
}

/** Every path that the rule may write. */
export const writesOf = onceFor((rule: Rule): readonly Path[] =>
  [...rule.covers, ...(rule.retires ?? [])].map((path) => pathAsStored(rule.target, path)),
);

/** The target with all that planning reads: what the rule reads, what it writes, and all of one that it may delete. */
export const plannedTarget = onceFor((rule: Rule): Watch => {
  const { reads } = rule.target;
  return {
    ...rule.target,
    reads: reads && !rule.deleteWhenEmpty ? [...reads, ...writesOf(rule)] : undefined,
  };
});

/** The targets that the rule names outright, whether or not they exist. */
export function namedTargets({ target, creates = [], expects = [] }: Rule): Name[] {
  const placed = target.namespace !== undefined || target.namespaced === false;
  const fixed = placed ? (namesOf(target) ?? []) : [];
  return [...creates, ...expects, ...fixed.map((name) => ({ namespace: target.namespace, name }))];
}

export function impliesTargets(rule: Rule): boolean {
  return (
    rule.discover !== undefined || (rule.sources?.some((source) => source.implies ?? source.spreads) ?? false)
  );
}

export function spreadsTargets({ sources = [] }: Rule): boolean {
  return sources.some(({ spreads }) => spreads);
}

export function mustExist(rule: Rule, name: Name): boolean {
  return rule.creates?.some((created) => keyOf(created) === keyOf(name)) ?? false;
}

export function isExpected(rule: Rule, name: Name): boolean {
  return rule.expects?.some((expected) => keyOf(expected) === keyOf(name)) ?? false;
}

/** Deleting one of these destroys much more than itself. */
const NEVER_DELETED = [
  " Namespace",
  " PersistentVolume",
  " PersistentVolumeClaim",
  "apiextensions.k8s.io CustomResourceDefinition",
];

export function mayBeDeleted({ apiVersion, kind }: Kind): boolean {
  return !NEVER_DELETED.includes(`${groupOf(apiVersion)} ${kind}`);
}

/** For one Graft, and for all the Grafts of one namespace together. */
export const MOST_WATCHES = 1000;

/** Equal for collections that one watch can follow. */
export function watchIdOf({ apiVersion, kind, namespace, name, metadataOnly }: Collection): string {
  return [apiVersion, kind, namespace, name, metadataOnly].join(" ");
}

/** The collections that the bridge watches for these rules, by their ids. */
export const collectionsWatchedBy = onceFor((rules: readonly Rule[]): Map<string, Collection> => {
  const watches = rules.flatMap((rule) => [
    plannedTarget(rule),
    ...(rule.sources ?? []).filter(({ immutable }) => !immutable),
  ]);
  return new Map(watches.flatMap(collectionsOf).map((collection) => [watchIdOf(collection), collection]));
});

/** Whether the rule may change the pod template of a workload that then replaces its pods. */
export function restartsPods(rule: Rule): boolean {
  return rollsPods(rule.target) && writesOf(rule).some((pattern) => touches(TEMPLATE, pattern));
}

/** Whether the rule makes and deletes objects of one name. */
export function makesByName({ deleteWhenEmpty, target }: Rule): boolean {
  return Boolean(deleteWhenEmpty) && typeof target.name === "string";
}
