import { type KubeObject, type ObjectMeta, sameKind } from "../../shared/kube/objects.js";
import { type LabelSelector, requirementsOf, selectorText, selects } from "../../shared/kube/selectors.js";
import { makersOfWorkload } from "../../shared/kube/workloads.js";
import { matchesGlob } from "../../shared/support/glob.js";
import { type Graft, isOurMaking, roughlyWithoutOurs } from "./graft.js";
import type { Spec } from "./language/spec.js";
import { homeOf } from "./naming.js";

/** For people: the clause of a Graft's `match` that an object fails. */
export function mismatchOf(
  graft: Graft,
  live: KubeObject,
  { namespace, isUnmatched }: { namespace?: KubeObject; isUnmatched: boolean },
): string | undefined {
  const { match } = graft.spec;
  const object = roughlyWithoutOurs(graft, live);
  const { name, labels, namespace: place = graft.namespace } = object.metadata;
  const home = homeOf(object);
  if (isOurMaking(graft, live)) return undefined;
  if (!graft.kinds.some((kind) => sameKind(kind, object)))
    return `match.${match.kinds ? "kinds" : "workloads"} lacks ${object.kind}`;
  if (!match.namespaces && place !== graft.namespace)
    return `with no match.namespaces, it matches only in the namespace ${graft.namespace}`;
  const [maker] = match.workloads
    ? makersOfWorkload(object).filter((each) => graft.kinds.some((kind) => sameKind(kind, each)))
    : [];
  return [
    home !== undefined && namesClause("match.namespaces", match.namespaces ?? {}, home),
    namesClause("match", match, name),
    selectorClause("match.selector", match.selector, labels, "it"),
    namespace &&
      selectorClause(
        "match.namespaces.selector",
        match.namespaces?.selector,
        namespace.metadata.labels,
        "its namespace",
      ),
    maker &&
      `match.workloads leaves it to the ${maker.kind} that made it; explain that ${maker.kind} to see whether it matches`,
    isUnmatched && match.when && `match.when is false: ${match.when}`,
  ].find((clause) => typeof clause === "string");
}

function namesClause(
  at: string,
  { names, exclude = [] }: Pick<Spec["match"], "names" | "exclude">,
  name: string,
): string | undefined {
  if (names && !names.some((glob) => matchesGlob(glob, name))) return `${at}.names lacks ${name}`;
  const excluding = exclude.find((glob) => matchesGlob(glob, name));
  return excluding && `${at}.exclude has ${excluding}`;
}

function selectorClause(
  at: string,
  selector: LabelSelector | undefined,
  labels: ObjectMeta["labels"],
  subject: string,
): string | undefined {
  const failed = requirementsOf(selector ?? {}).find(
    (each) => !selects({ matchExpressions: [each] }, labels),
  );
  if (!failed) return undefined;
  const value = labels?.[failed.key];
  return `${at} needs ${selectorText({ matchExpressions: [failed] })}, and ${subject} has ${value === undefined ? "no such label" : `${failed.key}=${value}`}`;
}
