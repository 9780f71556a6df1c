/** Where a Graft's rules may have written. Its status keeps them, so that what leaves its spec can still be released. */
import { type Ref, sameKind } from "../kube/objects.js";
import { isMetadata, type Path, pathKey, startsWith } from "../merge/paths.js";
import { onceFor } from "../support/memo.js";
import type { Footprint } from "./definition.js";
import type { Rule } from "./rule.js";
import { namesOf, writesOf } from "./scope.js";

/** Whether every object of `inner` is one of `outer`. */
export function spans(outer: Footprint, inner: Footprint): boolean {
  const names = !outer.names || (inner.names?.every((name) => outer.names?.includes(name)) ?? false);
  return sameKind(outer, inner) && (!outer.namespace || outer.namespace === inner.namespace) && names;
}

/** Those that hold one of these objects. */
export function reaching(footprints: readonly Footprint[], refs: readonly Ref[]): Footprint[] {
  return footprints.filter((each) =>
    refs.some((ref) => spans(each, { ...ref, names: [ref.name], paths: [] })),
  );
}

export function isRecorded(footprint: Footprint, recorded: readonly Footprint[]): boolean {
  return recorded.some((each) => {
    const paths = footprint.paths.every((path) => each.paths.some((known) => startsWith(path, known)));
    return (
      spans(each, footprint) &&
      paths &&
      (each.creates || !footprint.creates) &&
      (each.secret || !footprint.secret)
    );
  });
}

/**
 * What must stay recorded after a look at every target: what is `wanted`, and the places of the targets that are
 * not right yet. A target named `*` stands for all of its kind.
 */
export function stillNeeded(
  recorded: readonly Footprint[],
  wanted: readonly Footprint[],
  open: readonly Ref[],
): Footprint[] {
  const unreleased = recorded.flatMap((each) => {
    if (open.some((ref) => ref.name === "*" && sameKind(ref, each))) return each;
    const names = open.filter((ref) => reaching([each], [ref]).length > 0).map(({ name }) => name);
    return names.length === 0 ? [] : { ...each, names: each.names?.filter((name) => names.includes(name)) };
  });
  return [...wanted.filter((each) => open.length === 0 || isRecorded(each, recorded)), ...unreleased];
}

/** Keeps a status small, and the work for each target. */
const MOST_CHARACTERS = 3000;

/** Each once, and in order. While they are too many or too long, the deepest give way to what is around them. */
export function fewPaths(paths: readonly Path[]): Path[] {
  const byKey = new Map(paths.map((path) => [pathKey(path), path]));
  const unique = [...byKey].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, path]) => path);
  const depth = unique.reduce(
    (deepest, path) => Math.max(deepest, path.length - Number(isMetadata(path))),
    0,
  );
  if (depth <= 1 || [...byKey.keys()].join().length <= MOST_CHARACTERS) return unique;
  return fewPaths(unique.map((path) => path.slice(0, depth - 1 + Number(isMetadata(path)))));
}

/** The fewest that say as much. Those of one kind get all of its paths, and the version of its first. */
export function merged(footprints: readonly Footprint[]): Footprint[] {
  const widest = footprints.filter(
    (each, index) =>
      !footprints.some((other, at) => spans(other, each) && (at < index || !spans(each, other))),
  );
  const pathsOf = onceFor((first: Footprint) => {
    const lists = new Set(footprints.filter((other) => sameKind(other, first)).map(({ paths }) => paths));
    return fewPaths([...lists].flat());
  });
  return widest.map((each) => {
    const alike = footprints.filter((other) => sameKind(other, each));
    return {
      apiVersion: (alike[0] ?? each).apiVersion,
      kind: each.kind,
      namespace: each.namespace,
      names: each.names,
      paths: pathsOf(alike[0] ?? each),
      released: releasedAmong(alike, pathsOf(alike[0] ?? each)),
      creates: alike.some(({ creates }) => creates) || undefined,
      secret: alike.some(({ secret }) => secret) || undefined,
    };
  });
}

function releasedAmong(footprints: readonly Footprint[], current: readonly Path[]): Path[] | undefined {
  const released = footprints
    .flatMap((each) => each.released ?? [])
    .filter((path) => !current.some((kept) => startsWith(path, kept)));
  return released.length > 0 ? fewPaths(released) : undefined;
}

/** The footprint, with all that is `recorded` of its kind as released. `merged` leaves out what is written again. */
export function following(footprint: Footprint, recorded: readonly Footprint[]): Footprint {
  const alike = recorded.filter((each) => sameKind(each, footprint));
  return { ...footprint, released: alike.flatMap(({ paths, released = [] }) => [...paths, ...released]) };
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
      fewPaths(writesOf(rule)),
      scopes,
    ]);
  });
  return parts.sort().join();
}
