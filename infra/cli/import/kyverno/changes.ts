/** The keys of a Graft that change an object, as a patch is converted into them. */

import { ancestorsOf, valueAt, withValue } from "../../../../shared/merge/paths.js";
import type { Fields } from "../../../../shared/support/json.js";
import { isEmptyMap } from "../../../../shared/support/json.js";
import { builtInFields } from "../../files/built-in-fields.js";
import { conditionOf, literal, memberOf, type Value } from "./cel.js";
import { type Keys, refuse, textOf } from "./conversion.js";
import type { Scope } from "./scope.js";

export type Part = "set" | "defaults" | "add" | "addFirst";

/** The changes to an object, or to each item of one of its lists. */
export class Changes {
  private parts: Fields = {};
  private readonly items: { list: Keys; when: string[]; changes: Changes }[] = [];

  /** Lists at one path are put end to end. */
  put(part: Part | "remove" | "drop", at: Keys, value: unknown): void {
    const known = valueAt(this.parts, [part, ...at]);
    const isList = Array.isArray(known) && Array.isArray(value);
    const isInComputed = ancestorsOf([part, ...at]).some(
      (path) => typeof valueAt(this.parts, path) === "string",
    );
    if ((known !== undefined && !isList) || isInComputed) refuse(`it writes ${textOf(at)} twice`);
    this.parts = withValue(this.parts, [part, ...at], isList ? [...known, ...value] : value);
  }

  /** Conditions may be added to `when` afterwards. */
  each(list: Keys, when: string[]): Changes {
    const changes = new Changes();
    this.items.push({ list, when, changes });
    return changes;
  }

  get spec(): Fields {
    const each = this.items
      .filter(({ changes }) => !isEmptyMap(changes.parts))
      .map(({ list, when, changes }) => ({ in: textOf(list), when: conditionOf(when), ...changes.parts }));
    return { ...this.parts, ...(each.length > 0 && { each }) };
  }
}

/** An entry of `foreach`. `within` gives its scope and its condition, for an element under a name in CEL. */
export type Loop = { list: Value; within(element: Value): { scope: Scope; when: string }; isNested: boolean };

/** Where a patch has got to. `at` starts from the object, or from the item that `changes` are for. */
export type Position = { root: Changes; changes: Changes; at: Keys; here: Value; scope: Scope };

export function inside<P extends Position>(position: P, key: Value, typed: string): P {
  const here = memberOf(position.here, key);
  const read = () => {
    const path = [...(here.path ?? [])];
    position.scope.conversion.access.reads.add(path);
    return here;
  };
  return { ...position, at: [...position.at, typed], here, scope: position.scope.with({ "@": read }) };
}

export function under<P extends Position>(position: P, key: string): P {
  const value = position.scope.value(key);
  return inside(
    position,
    value.options ? literal(value.options[0]) : value,
    String(position.scope.template(key)),
  );
}

export const itemOf = (list: Keys): Value => ({ cel: "item", path: [...list, "*"] });

export function remove({ changes, at, here, scope }: Position): void {
  if (at.some((key) => key.includes("${"))) refuse("it removes a key whose name is computed");
  scope.conversion.access.writes.push(here.path ?? []);
  if (at.length === 0) changes.put("drop", [], true);
  else changes.put("remove", [], [textOf(at)]);
}

/** The keys by which Kyverno merges the lists of Kubernetes' own kinds. It replaces any other list. */
const MERGE_KEYS: [list: RegExp, key: string][] = [
  [
    /(^|\.)spec\.(containers|initContainers|ephemeralContainers|volumes|imagePullSecrets|resourceClaims|schedulingGates)$/,
    "name",
  ],
  [/ontainers\.\*\.env$|^(secrets|webhooks)$/, "name"],
  [/ontainers\.\*\.volumeMounts$/, "mountPath"],
  [/ontainers\.\*\.volumeDevices$/, "devicePath"],
  [/ontainers\.\*\.ports$/, "containerPort"],
  [/^spec\.ports$/, "port"],
  [/spec\.hostAliases$/, "ip"],
  [/spec\.topologySpreadConstraints$/, "topologyKey"],
  [/^metadata\.ownerReferences$/, "uid"],
  [/^metadata\.finalizers$/, ""],
];

export const areBuiltIn = ({ conversion }: Scope) => conversion.kinds.every(builtInFields);

export function mergeKeyOf({ scope, here }: Position): string | undefined {
  return areBuiltIn(scope)
    ? MERGE_KEYS.find(([list]) => list.test(here.path?.join(".") ?? ""))?.[1]
    : undefined;
}
