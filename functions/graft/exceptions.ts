/** Which of the matched objects a Graft leaves out, by its `except` or by a team's annotation. */

import type { Kind, KubeObject } from "../../shared/kube/objects.js";
import { EXCEPT, keyOf, optOutsOf } from "../../shared/kube/objects.js";
import { selects } from "../../shared/kube/selectors.js";
import { podPathOf } from "../../shared/kube/workloads.js";
import type { Path } from "../../shared/merge/paths.js";
import {
  isNamedBy,
  itemWithKeys,
  startsWith,
  valueAt,
  valuesAt,
  withValue,
} from "../../shared/merge/paths.js";
import { isChosenNamespace } from "../../shared/rules/namespace-choice.js";
import type { Exception } from "../../shared/rules/rule.js";
import { matchesGlob } from "../../shared/support/glob.js";
import type { Fields } from "../../shared/support/json.js";
import { fieldOf } from "../../shared/support/json.js";
import { momentText } from "../../shared/support/moment.js";
import type { Graft } from "./graft.js";
import type { ExceptionProgram } from "./language/exceptions.js";
import { homeOf } from "./naming.js";

/** With `containers`, only the containers of these names are left out. */
export type Excepted = { exception: Exception; containers?: string[] };

const CONTAINER_LISTS = ["containers", "initContainers"];

const containerListsOf = (kind: Kind): Path[] =>
  CONTAINER_LISTS.map((list) => [...(podPathOf(kind) ?? []), "spec", list]);

/** Why an annotation that seems to name the Graft does not take it off the object. */
export function ignoredOptOut(graft: Graft, object: KubeObject): string[] {
  const optedOut = optOutsOf(object);
  const isBare = optedOut.includes(graft.name) && !optedOut.includes(keyOf(graft));
  if (!isBare || graft.spec.allowOptOut === false) return [];
  return [`its annotation ${EXCEPT} is ignored, since it lacks the Graft's namespace; write ${keyOf(graft)}`];
}

/** Of several exceptions for the whole object, the one that lasts longest counts. */
export function exceptionFor(
  graft: Graft,
  object: KubeObject,
  namespace: KubeObject | undefined,
): Excepted | undefined {
  const { name, labels } = object.metadata;
  if (graft.spec.allowOptOut !== false && optOutsOf(object).includes(keyOf(graft)))
    return { exception: { reason: `its annotation ${EXCEPT} names the Graft` } };
  const home = homeOf(object);
  const isAmongNames = (globs: string[] | undefined, given: string) =>
    globs?.some((glob) => matchesGlob(glob, given)) ?? true;
  const applying = graft.exceptions
    .filter(
      ({ namespaces, names, selector = {}, until = Infinity }) =>
        graft.now() < until &&
        isAmongNames(names, name) &&
        selects(selector, labels) &&
        (!namespaces ||
          (home && isChosenNamespace(namespaces, { name: home, labels: namespace?.metadata.labels }))),
    )
    .toSorted((a, b) => (b.until ?? Number.MAX_VALUE) - (a.until ?? Number.MAX_VALUE));
  const asException = ({ reason, until }: ExceptionProgram) => ({
    reason,
    ...(until !== undefined && { until: momentText(until) }),
  });
  const whole = applying.find(({ containers }) => !containers);
  if (whole) return { exception: asException(whole) };
  const containers = applying.flatMap((each) => each.containers ?? []);
  const present = containerListsOf(object).flatMap((list) => valuesAt(object, [...list, "*", "name"]));
  const [first] = applying.filter((each) =>
    present.some((other) => isAmongNames(each.containers, String(other))),
  );
  const named = first ?? applying[0];
  return (
    named && {
      exception: { ...asException(named), reason: `${named.containers?.join(", ")}: ${named.reason}` },
      containers,
    }
  );
}

const isLeftOut = (containers: string[], name: unknown) =>
  containers.some((glob) => matchesGlob(glob, String(name)));

/** An object, or fields of its shape, without these containers. */
export function withoutContainers(fields: Fields, kind: Kind, containers: string[]): Fields {
  return containerListsOf(kind).reduce((rest, path) => {
    const list = valueAt(rest, path);
    const kept = Array.isArray(list)
      ? list.filter((each) => !isLeftOut(containers, fieldOf(each, "name")))
      : [];
    return Array.isArray(list) && kept.length < list.length
      ? withValue(rest, path, kept.length > 0 ? kept : undefined)
      : rest;
  }, fields);
}

/** The paths to remove, with none that reaches into these containers. */
export function sparingContainers(paths: Path[], object: KubeObject, containers: string[]): Path[] {
  return paths.flatMap((path) => {
    const list = containerListsOf(object).find((each) => path.length > each.length && startsWith(path, each));
    const step = list && path[list.length];
    if (!list || !step) return [path];
    return valuesAt(object, [...list, "*"])
      .filter(
        (each) =>
          (typeof step === "string" || isNamedBy(step)(each)) &&
          !isLeftOut(containers, fieldOf(each, "name")),
      )
      .map((each) => path.with(list.length, itemWithKeys({ name: fieldOf(each, "name") })));
  });
}
