/** One rule of a policy, as a Graft's spec. */

import { isNamespaced } from "../../../../functions/graft/kinds.js";
import { isNeverAdmitted } from "../../../../shared/admission/settings.js";
import { titleOfObject } from "../../../../shared/kube/listing.js";
import type { Kind, KubeObject } from "../../../../shared/kube/objects.js";
import { keyOf, NAMESPACE, sameKind } from "../../../../shared/kube/objects.js";
import { WORKLOADS } from "../../../../shared/kube/workloads.js";
import { valuesAt } from "../../../../shared/merge/paths.js";
import { matchesGlob } from "../../../../shared/support/glob.js";
import type { Fields } from "../../../../shared/support/json.js";
import { fieldOf, isEmptyMap } from "../../../../shared/support/json.js";
import { conditionOf } from "./cel.js";
import { conditionsIn } from "./conditions.js";
import { Conversion, refuse } from "./conversion.js";
import { creationsOf } from "./generate.js";
import { exceptionsFor, kindNamed, matchOf } from "./match.js";
import { changesOf } from "./mutate.js";
import { filtersIn, type PolicyRule, policyException, readPart } from "./policy.js";
import type { Scope } from "./scope.js";
import { matchedObject, scopeOf, withContext, withRuleContext } from "./variables.js";

/** `skipped` are the namespaces that Kyverno passes over, and our own. `exceptions` are the PolicyExceptions that it honours. */
export type Setting = { kinds: Kind[]; skipped: string[]; exceptions: KubeObject[] };

/** `seen` are the kinds that the webhook must see, beside the workloads. */
export type Converted = { spec: Fields; conversion: Conversion; seen: Kind[] };

const isPod = (kind: Kind) => sameKind(kind, WORKLOADS.Pod);

/** `controllers` are the kinds to whose templates Kyverno applies the policy's rules for Pods. */
export function convertRule(
  rule: PolicyRule,
  policy: KubeObject,
  controllers: string[],
  setting: Setting,
): Converted {
  const conversion = new Conversion();
  const { mutate, generate } = rule;
  const typed = filtersIn(rule.match).filters.flatMap(({ resources }) => resources?.kinds ?? []);
  const kinds = [
    ...new Map(
      typed.map((each) => kindNamed(each, setting.kinds)).map((kind) => [kind.kind + kind.apiVersion, kind]),
    ).values(),
  ];
  if (kinds.length === 0) refuse("it matches no kind");
  const isForPods = Boolean(mutate) && kinds.every(isPod);
  const workloads = isForPods
    ? Object.keys(WORKLOADS).filter((name) => name === "Pod" || controllers.includes(name))
    : [];
  conversion.kinds = kinds;
  if (workloads.length > 1) conversion.root = "pod";

  const { namespaces, ...choice } = matchOf(conversion, rule, setting.skipped);
  const scope = withRuleContext(scopeOf(conversion), rule.context);
  conversion.when.push(conditionsIn(scope, rule.preconditions));
  const isNarrowed =
    Object.keys({ ...choice, ...namespaces }).length > 1 || conditionOf(conversion.when) !== undefined;
  const except = exceptionsOn(rule, policy, scope, setting.exceptions);
  const changes =
    mutate && changesOf(mutate, mutate.targets?.length ? onItsTrigger(rule, scope, isNarrowed) : scope);
  const create = generate && creationsOf(generate, scope, setting.kinds);
  if (conversion.when.includes("false")) refuse("it acts only on a deletion, or never");

  const isWorkload = (kind: Kind) => Object.values(WORKLOADS).some((each) => sameKind(each, kind));
  const seen = mutate ? kinds.filter((kind) => !isNeverAdmitted(kind) && !isWorkload(kind)) : [];
  const isEverywhere =
    policy.kind === "ClusterPolicy" && kinds.some((kind) => isNamespaced(kind) || sameKind(kind, NAMESPACE));
  const spec = {
    match: {
      ...(isForPods
        ? { workloads: workloads.length === Object.keys(WORKLOADS).length ? "all" : workloads }
        : { kinds }),
      ...choice,
      namespaces: isEverywhere ? namespaces : undefined,
      when: conditionOf(conversion.when),
    },
    except: except.length > 0 ? except : undefined,
    sources: isEmptyMap(conversion.sources) ? undefined : conversion.sources,
    ...(isForPods ? { pod: changes } : changes),
    create,
    // With no settings to ask, `rbac -f` takes the default for `reconcile` on these kinds.
    at: timingOf(rule, conversion) ?? (seen.length > 0 ? "both" : undefined),
  };
  return { spec: JSON.parse(JSON.stringify(spec)), conversion, seen };
}

/** The value of `at`, if the default will not do. */
function timingOf({ mutate, generate }: PolicyRule, conversion: Conversion): string | undefined {
  const { kinds, differences, root, onlyAtAdmission: reason } = conversion;
  const unseen = kinds.find(isNeverAdmitted);
  for (const { kind } of kinds)
    if (/^(Node|Event|APIService|ReplicaSet)$/.test(kind))
      differences.add(`Kyverno's default filters skip every ${kind}, and the Graft does not`);
  if (root === "pod")
    differences.add(
      "the Graft changes pod templates, and not the pods made from them, so it misses a sidecar that another webhook injects",
    );
  if (reason && (generate || unseen || mutate?.targets?.length))
    refuse(`${reason}, and the Graft would have to act ${generate ? "after" : "without"} the write`);
  if (reason) differences.add(`the Graft has at: admission and changes no existing object, since ${reason}`);
  if (reason || (mutate && !unseen && root === "object" && kinds.some(isPod))) return "admission";
  if (mutate && unseen)
    differences.add(`no webhook of ours sees a ${unseen.kind}, so the Graft changes it just after its write`);
  differences.add(
    "the Graft also reaches the objects that exist; kubegraft diff shows what that changes and restarts",
  );
  return undefined;
}

/** A Graft changes only the object that it matches. So a target must be the trigger, or every object of the trigger's kind. */
function onItsTrigger({ mutate }: PolicyRule, scope: Scope, isNarrowed: boolean): Scope {
  const { conversion } = scope;
  const [target, another] = mutate?.targets ?? [];
  const says = (given: string | undefined, key: string) =>
    new RegExp(`^request\\.(object\\.metadata\\.)?${key}$`).test(scope.expressionIn(given ?? "") ?? "");
  const isItself =
    says(target?.name, "name") &&
    (says(target?.namespace, "namespace") || !conversion.kinds.some(isNamespaced));
  const isEach =
    !target?.name && !target?.namespace && !isNarrowed && !/\{\{[^}]*request\./.test(JSON.stringify(mutate));
  if (
    !target ||
    another ||
    conversion.kinds.some(({ kind }) => kind !== target.kind) ||
    !(isItself || isEach)
  )
    refuse("it changes an object other than its trigger");
  const inner = withContext(scope.with({ target: () => matchedObject(conversion) }), target.context);
  conversion.when.push(conditionsIn(inner, target.preconditions));
  return inner;
}

function exceptionsOn(rule: PolicyRule, policy: KubeObject, scope: Scope, honoured: KubeObject[]): Fields[] {
  return honoured.flatMap((object) => {
    const isAbout = valuesAt(object, ["spec", "exceptions", "*"]).some(
      (each) =>
        fieldOf(each, "policyName") === keyOf(policy.metadata) &&
        valuesAt(each, ["ruleNames", "*"]).some((glob) => matchesGlob(String(glob), rule.name)),
    );
    if (!isAbout) return [];
    const { match, conditions } = readPart(policyException, fieldOf(object, "spec"));
    const { conversion } = scope;
    const named = conversion.kinds;
    // An exception names the kinds of the controllers too.
    if (conversion.root === "pod") conversion.kinds = Object.values(WORKLOADS);
    const entries = exceptionsFor(conversion, match, conditionsIn(scope, conditions), titleOfObject(object));
    conversion.kinds = named;
    return entries;
  });
}
