/** Where an instance's rules may have written. Its status keeps them, so that what leaves its spec can still be released. */
import { sameKind } from "../kube/objects.js";
import { type Path, pathKey } from "../merge/paths.js";
import type { Footprint, Rule } from "./rule.js";
import { namesOf, writesOf } from "./scope.js";

/** Whether every object of `inner` is one of `outer`. */
export function spans(outer: Footprint, inner: Footprint): boolean {
  const names = !outer.names || (inner.names?.every((name) => outer.names?.includes(name)) ?? false);
  return sameKind(outer, inner) && (!outer.namespace || outer.namespace === inner.namespace) && names;
}

export function isRecorded(footprint: Footprint, recorded: readonly Footprint[]): boolean {
  return recorded.some((each) => {
    const known = new Set(each.paths.map(pathKey));
    const paths = footprint.paths.every((path) => known.has(pathKey(path)));
    return spans(each, footprint) && paths && (each.creates || !footprint.creates);
  });
}

export function uniquePaths(paths: readonly Path[]): Path[] {
  const byKey = new Map(paths.map((path) => [pathKey(path), path]));
  return [...byKey].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, path]) => path);
}

/** The fewest that say as much. Those of one kind get all of its paths, and the version of its first. */
export function merged(footprints: readonly Footprint[]): Footprint[] {
  const widest = footprints.filter(
    (each, index) =>
      !footprints.some((other, at) => spans(other, each) && (at < index || !spans(each, other))),
  );
  return widest.map((each) => {
    const alike = footprints.filter((other) => sameKind(other, each));
    return {
      apiVersion: (alike[0] ?? each).apiVersion,
      kind: each.kind,
      namespace: each.namespace,
      names: each.names,
      paths: uniquePaths(alike.flatMap(({ paths }) => paths)),
      creates: alike.some(({ creates }) => creates) || undefined,
    };
  });
}

/** Changes when the rules must be watched anew. */
export function extentOf(rules: readonly Rule[]): string {
  const parts = rules.map((rule) => {
    const { apiVersion, kind, namespaced, namespace } = rule.target;
    const scopes = rule.sources?.map((source) => source.namespaced);
    return JSON.stringify([
      apiVersion,
      kind,
      namespaced,
      namespace,
      namesOf(rule.target),
      uniquePaths(writesOf(rule)),
      scopes,
    ]);
  });
  return parts.sort().join();
}
