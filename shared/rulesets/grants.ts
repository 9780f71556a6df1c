/** The least access that each identity needs, worked out from the rules' declarations. */

import {
  CONFIG_MAP,
  EVENT,
  GRAFT,
  groupOf,
  type Kind,
  NAMESPACE,
  type Ref,
  SECRET,
  sameKind,
} from "../kube/objects.js";
import { WORKLOADS } from "../kube/workloads.js";
import type { AdmissionDefinition } from "../rules/admission.js";
import type { Rule, Source, Watch } from "../rules/rule.js";
import {
  impliesTargets,
  makesByName,
  mayBeDeleted,
  namesOf,
  restartsPods,
  writesOf,
} from "../rules/scope.js";
import { GRAFT_WEBHOOK } from "./admission-obstacles.js";
import { hashKeyRef, ledgerRef, statusRef } from "./companions.js";
import { CONTROLLER_REVISION } from "./finished-specs.js";
import type { GraftRuleSet } from "./grafts.js";
import { GRAFT_ACCOUNT, runsGrafts } from "./grafts.js";
import { type RuleSet, removalLimitOf } from "./rule-set.js";
import type { Settings } from "./settings.js";
import { sectionGoverning } from "./settings.js";

/** No `namespace` means the whole cluster, and no `names` means any object. */
export type Grant = {
  group: string;
  resource: string;
  namespace?: string;
  names?: readonly string[];
  verbs: string[];
};

export const BRIDGE = "bridge";

const GRAFT_STATUS = { ...GRAFT, resource: "grafts/status" };

/** By identity: each function that is on, and the bridge. */
export function grantsFor(
  settings: Settings,
  home: Ref,
  admissions: readonly AdmissionDefinition[],
): Map<string, Grant[]> {
  const settingsMap = { ...CONFIG_MAP, namespace: home.namespace, name: home.name };
  const sections = [...settings.sections.values()];
  const grants = new Map<string, Grant[]>();
  for (const section of sections) {
    grants.set(section.definition.name, [
      grant(settingsMap, "get"),
      ...section.rules.flatMap((rule) => toReconcile(rule, section)),
      ...(section.mode === "observe" ? [] : [toWarn(settingsMap)]),
      ...toBrake(section, home, "get", ...(section.mode === "enforce" ? ["create", "patch"] : [])),
      ...toPace(section, home, "get", "create", "patch"),
      ...toSeeOtherRollouts(section, sections, home),
      ...(runsGrafts(section) ? toRunGrafts(home) : []),
      ...toFollowFormerTargets(section, home),
      ...(section.definition.hashesSecrets
        ? [
            grant(
              { ...SECRET, ...hashKeyRef(home) },
              "get",
              ...(section.mode === "observe" ? [] : ["create", "patch"]),
            ),
          ]
        : []),
    ]);
  }
  for (const admission of admissions) {
    const section = sectionGoverning(admission, settings);
    const rule = section && admission.rule?.(section.values);
    const admitsGrafts = section && admission.admitsGrafts?.(section.values);
    if (!rule && !admitsGrafts) continue;
    const reading = ["get", "list", "watch"];
    grants.set(admission.name, [
      ...[settingsMap, ...(rule?.sources ?? [])].map((watch) => grant(watch, ...reading)),
      ...(admitsGrafts ? [...toFollowGrafts(home, ...reading), grant(GRAFT_STATUS, "patch")] : []),
    ]);
  }
  return grants.set(BRIDGE, [
    grant(settingsMap, "get", "list", "watch"),
    toWarn(settingsMap),
    grant({ ...CONFIG_MAP, ...statusRef(home) }, "get", "create", "patch"),
    ...sections.flatMap((section) => toBrake(section, home, "list", "watch")),
    ...sections.flatMap((section) => toPace(section, home, "list", "watch")),
    ...(sections.some(runsGrafts) ? toFollowGrafts(home, "list", "watch") : []),
    ...sections.flatMap(({ rules, mode }) => rules.flatMap((rule) => toWatch(rule, mode))),
  ]);
}

/** What a Graft's account needs. Its own Namespace is read for it. */
export function grantsOfAccount(section: GraftRuleSet): Grant[] {
  const { rules, mode, account, admission } = section;
  const admitting = mode === "enforce" ? (admission?.rules ?? []) : [];
  return [
    ...rules.flatMap((rule) => [...toReconcile(rule, section), ...toWatch(rule, mode)]),
    // A Graft changes a write only if its account could have made that write.
    ...admitting.flatMap(({ target, sources = [] }) => [
      grant(target, "create", "patch"),
      ...sources.map(toRead),
    ]),
  ].filter(({ resource, names, verbs }) => {
    const isOwn = resource === NAMESPACE.resource && names?.every((name) => name === account.namespace);
    return !isOwn || verbs.some((verb) => !["get", "list", "watch"].includes(verb));
  });
}

function toFollowGrafts(home: Ref, ...verbs: string[]): Grant[] {
  const account = { apiVersion: "v1", kind: "ServiceAccount", name: GRAFT_ACCOUNT };
  return [
    grant(GRAFT, ...verbs),
    grant(NAMESPACE, ...verbs),
    grant(account, "impersonate"),
    grant(finishedSpecsIn(home), "list"),
  ];
}

const finishedSpecsIn = ({ namespace }: Ref) => ({ ...CONTROLLER_REVISION, namespace });

function toFollowFormerTargets({ rules, mode, definition }: RuleSet, home: Ref): Grant[] {
  const ledger = { ...CONFIG_MAP, ...ledgerRef(home, definition.name, "targets") };
  return rules.some(makesByName)
    ? [grant(ledger, "get", ...(mode === "observe" ? [] : ["create", "patch"]))]
    : [];
}

function toRunGrafts(home: Ref): Grant[] {
  return [
    ...toFollowGrafts(home, "get", "list"),
    grant(finishedSpecsIn(home), "create", "patch", "delete"),
    grant(GRAFT_WEBHOOK, "get"),
    // The function tries each of a Graft's watches, to know that the bridge can follow it.
    grant(NAMESPACE, "watch"),
    grant(GRAFT, "patch"),
    grant(GRAFT_STATUS, "patch"),
    toWarn(GRAFT),
  ];
}

function toBrake(section: RuleSet, home: Ref, ...verbs: string[]): Grant[] {
  const ledger = { ...CONFIG_MAP, ...ledgerRef(home, section.definition.name) };
  return removalLimitOf(section) === undefined ? [] : [grant(ledger, ...verbs)];
}

function toPace({ rollout, mode, definition }: RuleSet, home: Ref, ...verbs: string[]): Grant[] {
  const ledger = { ...CONFIG_MAP, ...ledgerRef(home, definition.name, "rollout") };
  return rollout && mode !== "observe" ? [grant(ledger, ...verbs)] : [];
}

/** A workload is in flight for one rule set at a time, so each reads the ledgers of the others. */
function toSeeOtherRollouts(section: RuleSet, all: RuleSet[], home: Ref): Grant[] {
  if (section.mode === "observe" || !(section.rollout || runsGrafts(section))) return [];
  return all.flatMap((other) => (runsGrafts(other) ? grant(GRAFT, "get") : toPace(other, home, "get")));
}

/** A rollout tries a new pod as a dry run, reads pods to see them fail, and deletes those that a StatefulSet's controller would never replace. */
function toFollowPods({ target }: Rule): Grant {
  const pods = { ...WORKLOADS.Pod, namespace: target.namespace };
  return grant(pods, "list", "create", ...(sameKind(target, WORKLOADS.StatefulSet) ? ["delete"] : []));
}

function toReconcile(rule: Rule, { mode, rollout }: RuleSet): Grant[] {
  const { target, sources = [], creates = [] } = rule;
  const reading = [grant(target, "get", "list"), ...sources.map(toRead)];
  if (mode === "observe") return reading;
  const makes = impliesTargets(rule) || creates.length > 0;
  if (!makes && !rule.deleteCreated && writesOf(rule).length === 0) return [...reading, toWarn(target)];
  // An apply that creates is checked for `create` by name, so that can be narrowed too.
  const own = rule.createsWithin ?? [target];
  const creatable = impliesTargets(rule) ? own : [{ ...target, name: creates.map(({ name }) => name) }];
  return [
    ...reading,
    grant(target, "patch"),
    ...(rollout && restartsPods(rule) ? [toFollowPods(rule)] : []),
    ...(mode === "enforce" ? creatable.map((watch) => grant(watch, "create")) : []),
    ...own.flatMap(({ apiVersion, namespace }) =>
      (rule.binds ?? []).map((role) => grant({ apiVersion, namespace, ...role }, "bind")),
    ),
    ...(rule.deleteWhenEmpty || (rule.deleteCreated && mayBeDeleted(target))
      ? own.map((watch) => grant(watch, "delete"))
      : []),
    toWarn(target),
  ];
}

/** Sources that many targets name are read by the page. Secrets are not worth that speed. */
function toRead(source: Source): Grant {
  const { of, implies, selector, namespaceOf } = source;
  const listed = implies || source.spreads || (of ? !sameKind(source, SECRET) : selector || namespaceOf);
  return listed ? grant(source, "get", "list") : grant(source, "get");
}

function toWatch({ target, sources = [] }: Rule, mode: RuleSet["mode"]): Grant[] {
  const watching = [target, ...sources.filter(({ immutable }) => !immutable)].map((watch) =>
    grant(watch, "list", "watch"),
  );
  return mode === "observe" ? watching : [...watching, toWarn(target)];
}

/** Events about cluster-scoped objects live in `default`. */
function toWarn({ namespace, namespaced }: Watch): Grant {
  return grant(
    { ...EVENT, namespace: namespaced === false ? "default" : namespace },
    "get",
    "create",
    "patch",
  );
}

function grant(watch: Watch, ...verbs: string[]): Grant {
  return {
    group: groupOf(watch.apiVersion),
    resource: pluralOf(watch),
    namespace: watch.namespace,
    names: namesOf(watch),
    verbs,
  };
}

/** Roles are made with no cluster, so a kind that gives no `resource` gets the usual English plural. */
function pluralOf({ kind, resource }: Kind): string {
  const name = kind.toLowerCase();
  if (resource || name === "endpoints") return resource ?? name;
  if (/(s|x|ch|sh)$/.test(name)) return `${name}es`;
  return /[^aeiou]y$/.test(name) ? `${name.slice(0, -1)}ies` : `${name}s`;
}
