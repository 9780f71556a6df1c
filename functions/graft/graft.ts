/** A Graft in its cluster: its program, with each kind's scope known. */

import { type Kind, type KubeObject, NAMESPACE, sameKind } from "../../shared/kube/objects.js";
import { pathsReadBy, selects } from "../../shared/kube/selectors.js";
import { fixedPathsOf, MAKER_PATHS, makersOfWorkload, podPathOf } from "../../shared/kube/workloads.js";
import { managersOn, readNote } from "../../shared/merge/note/note.js";
import type { Path } from "../../shared/merge/paths.js";
import { released } from "../../shared/merge/plan/plan.js";
import type { GraftContext } from "../../shared/rules/definition.js";
import { fewPaths } from "../../shared/rules/footprints.js";
import type { Watch } from "../../shared/rules/rule.js";
import { matchesGlob } from "../../shared/support/glob.js";
import { onceFor } from "../../shared/support/memo.js";
import { isNamespaced } from "./kinds.js";
import { listsIn } from "./language/changes.js";
import type { Program } from "./language/program.js";
import { pathsTo } from "./language/program.js";
import type { Spec } from "./language/spec.js";
import { homeOf } from "./naming.js";

export type Graft = Program &
  Pick<GraftContext, "schemaOf" | "now"> & {
    namespace: string;
    name: string;
    manager: string;
    /** It leaves the spec of a Pod or a Job that exists as it is. */
    sparesFixed: boolean;
    /** It reads what it writes. */
    reflexive: boolean;
    /** The kind with its plural and scope, if those are known. */
    served(kind: Kind): Kind;
  };

/** A part of the objects that may match, which one watch can follow. All of them have the `home`, if there is one. */
export type Area = Watch & { name?: string[]; home?: string };

/** With more names than this, one wide watch is cheaper. */
const MOST_WATCHED = 10;

export function watchable(names: readonly (string | undefined)[] | undefined): string[] | undefined {
  const plain = (names ?? []).flatMap((name) => (name === undefined || name.includes("*") ? [] : [name]));
  return names?.length === plain.length && plain.length <= MOST_WATCHED ? [...new Set(plain)] : undefined;
}

/** As narrow as the spec allows, since the account needs rights for all of each. */
export function areasOf(graft: Omit<Graft, "reflexive">): Area[] {
  const { kinds } = graft;
  const { names, namespaces, selector, workloads } = graft.spec.match;
  const distinct = kinds.filter((kind, index) => kinds.findIndex((other) => sameKind(other, kind)) === index);
  return distinct.map(graft.served).flatMap((kind): Area[] => {
    const own = [
      ...[selector, ...graft.exceptions.map((each) => each.selector)].flatMap((each) =>
        pathsReadBy(each ?? {}),
      ),
      ...objectPathsOf(graft, kind),
      ...(workloads && fixedPathsOf(kind) ? MAKER_PATHS : []),
    ];
    if (sameKind(kind, NAMESPACE)) {
      const reads = readsOf([...own, ...namespacePathsOf(graft)]);
      const named = watchable(names) ?? watchable(namespaces?.names);
      return named?.map((home) => ({ ...kind, reads, name: [home], home })) ?? [{ ...kind, reads }];
    }
    const area = { ...kind, reads: readsOf(own), name: watchable(names) };
    const homes = isNamespaced(kind)
      ? namespaces
        ? watchable(namespaces.names)
        : [graft.namespace]
      : undefined;
    return homes?.map((home) => ({ ...area, namespace: home, home })) ?? [area];
  });
}

/** What the expressions read under this variable. An empty path is all of it. */
export function pathsUnder({ reads }: Program, ...variable: string[]): Path[] {
  const within = reads.filter((path) => variable.every((step, depth) => (path[depth] ?? step) === step));
  return within.map((path) => path.slice(variable.length));
}

/** What the Graft reads of a matched object of this kind, as `object`, as `pod` or as an `item`. */
export function objectPathsOf(program: Program, kind: Kind): Path[] {
  const pod = podPathOf(kind);
  const ofPod = pod ? pathsUnder(program, "pod").map((path) => [...pod, ...path]) : [];
  return [...pathsUnder(program, "object"), ...ofPod, ...pathsTo(program, kind, listsIn)];
}

export function namespacePathsOf(program: Program): Path[] {
  return [
    ...[program.spec.match, ...program.exceptions].flatMap(({ namespaces }) =>
      pathsReadBy(namespaces?.selector ?? {}),
    ),
    ...pathsUnder(program, "namespaceObject"),
  ];
}

/** As a watch declares them. What an object is needs no reading. */
export function readsOf(paths: Path[]): Path[] {
  return fewPaths(paths.filter(([first]) => first !== "kind" && first !== "apiVersion"));
}

/** Whether it would not exist without the Graft. */
export function isOurMaking({ manager }: Graft, object: KubeObject): boolean {
  if (!Object.values(object.metadata.annotations ?? {}).some((text) => text.includes('"created"')))
    return false;
  return readNote(object, manager).created !== undefined || makersOf(object).includes(manager);
}

/** The Graft that created the object, the one that created what that was for, and so on. */
export const makersOf = onceFor(({ metadata }: KubeObject): string[] =>
  managersOn({ metadata }).flatMap((manager) => {
    const { created } = readNote({ metadata }, manager);
    return created ? [manager, ...(created.after ?? [])] : [];
  }),
);

/** For routing, where the kind's schema is not at hand. */
export function roughlyWithoutOurs({ reflexive, manager }: Graft, object: KubeObject): KubeObject {
  return reflexive ? released(object, manager).object : object;
}

function isNamed(name: string, { names, exclude = [] }: Pick<Spec["match"], "names" | "exclude">): boolean {
  const anyOf = (globs: string[]) => globs.some((glob) => matchesGlob(glob, name));
  return (!names || anyOf(names)) && !anyOf(exclude);
}

/** Whether it matches as far as its own name and labels can tell. What the Graft created never does. */
export function mayMatch(graft: Graft, object: KubeObject): boolean {
  const { match } = graft.spec;
  const { name, namespace = graft.namespace, labels } = object.metadata;
  if (match.selector && !selects(match.selector, labels)) return false;
  const home = homeOf(object);
  const isPlaced = match.namespaces
    ? home === undefined || isNamed(home, match.namespaces)
    : namespace === graft.namespace;
  const asNamespace = !sameKind(object, NAMESPACE) || selects(match.namespaces?.selector ?? {}, labels);
  return (
    isPlaced &&
    asNamespace &&
    isNamed(name, match) &&
    !(
      match.workloads &&
      makersOfWorkload(object).some((maker) => graft.kinds.some((kind) => sameKind(kind, maker)))
    ) &&
    !isOurMaking(graft, object)
  );
}
