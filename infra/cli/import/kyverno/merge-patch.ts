/** `patchStrategicMerge`, with its anchors. */

import { usualValues } from "../../../../shared/merge/schema/server-defaults.js";
import { type Fields, fieldOf, isEmptyMap, isRecord, sameValue } from "../../../../shared/support/json.js";
import { all, exists, inTemplate, literal, memberOf, orElse, type Value } from "./cel.js";
import {
  areBuiltIn,
  itemOf,
  type Loop,
  mergeKeyOf,
  type Part,
  type Position,
  remove,
  under,
} from "./changes.js";
import { matchesAnchor } from "./conditions.js";
import { type Keys, refuse, textOf } from "./conversion.js";
import { IF_MISSING, plainKey, type Scope } from "./scope.js";

/** `when` takes the conditions of anchors. `loop` is set until the patch enters the item that is the loop's element. */
type Merging = Position & { when: string[]; loop?: Loop };

const CONDITION = /^(<?)\((.+)\)$/s;

function hasKey(patch: unknown, form: RegExp): boolean {
  if (Array.isArray(patch)) return patch.some((item) => hasKey(item, form));
  return (
    isRecord(patch) && Object.entries(patch).some(([key, child]) => form.test(key) || hasKey(child, form))
  );
}

export function convertMerge(patch: Fields, position: Merging): void {
  const { scope, here, loop } = position;
  if (loop && Object.keys(patch).some((key) => key.includes("{{"))) {
    const { list, element } = elementsOf(loop);
    write(
      position,
      "set",
      () => inTemplate(`${list}.transformMapEntry(index, element, ${element.value(patch).cel})`),
      "*",
    );
    return;
  }
  for (const [key, value] of Object.entries(patch)) {
    const [, isGlobal, tested] = CONDITION.exec(key) ?? [];
    const missing = IF_MISSING.exec(key)?.[1];
    if (tested) {
      if (loop || (isGlobal && position.changes !== position.root))
        refuse(`its anchor ${key} is inside a loop`);
      position.when.push(matchesAnchor(scope, memberOf(here, scope.value(tested)), value));
    } else if (missing) addIfMissing(value, under(position, missing));
    else convertValue(value, under(position, plainKey(key)));
  }
}

function convertValue(value: unknown, position: Merging): void {
  const { scope, at } = position;
  if (/^match(Labels|Expressions)$/.test(at.at(-1) ?? ""))
    refuse("it merges into a label selector, which a Graft sets whole");
  if (value === null && position.loop) refuse("it removes a field inside a loop");
  if (value === null) remove(position);
  else if (isRecord(value) && !isEmptyMap(value)) convertMerge(value, position);
  else if (Array.isArray(value) && mergeKeyOf(position) !== undefined)
    for (const item of value) convertItem(item, position);
  else if (Array.isArray(value) && hasKey(value, /^<\(/))
    for (const item of value) convertItem(item, position);
  else {
    if (Array.isArray(value) && hasKey(value, IF_MISSING))
      refuse(`it has anchors in ${textOf(at)}, whose items have no key`);
    if (Array.isArray(value) && !areBuiltIn(scope))
      scope.conversion.differences.add(
        `if the schema gives ${textOf(at)} keys, the Graft keeps the owner's other items`,
      );
    write(position, "set", () => guarded(position, value));
  }
}

/** The elements that pass the loop's preconditions. */
function elementsOf(loop: Loop): { list: string; element: Scope } {
  const { scope, when } = loop.within({ cel: "element" });
  return {
    list: orElse(loop.list, "[]") + (when === "true" ? "" : `.filter(element, ${when})`),
    element: scope,
  };
}

/** In a loop, a change outside the element is made only if there is an element. A pod always has a container. */
function guardOf({ loop }: Merging): string {
  if (!loop) return "true";
  const { list } = elementsOf(loop);
  const isSure =
    list === orElse(loop.list, "[]") && loop.list.lists?.some((path) => path.at(-1) === "containers");
  return isSure ? "true" : `size(${list}) > 0`;
}

function guarded(position: Merging, value: unknown, condition = "true"): unknown {
  const guard = all([guardOf(position), condition]);
  return guard === "true"
    ? position.scope.template(value)
    : inTemplate(`${guard} ? dyn(${position.scope.value(value).cel}) : null`);
}

function write(
  { changes, at, here, scope }: Position,
  part: Part,
  convert: () => unknown,
  ...item: Keys
): void {
  changes.put(part, at, scope.conversion.writing([...(here.path ?? []), ...item], convert));
}

/** Whether the API server sets the field before any webhook sees the object. */
function isFilledIn({ scope, here: { path = [] } }: Position): boolean {
  const { kinds } = scope.conversion;
  const parent = path.slice(0, -1).join(".");
  const isPodSpec =
    parent === "spec" ? kinds.some(({ kind }) => kind === "Pod") : parent.endsWith("template.spec");
  const types = /ontainers\.\*$/.test(parent)
    ? ["Container"]
    : isPodSpec
      ? ["PodSpec"]
      : kinds.map(({ kind }) => (parent === "spec" ? `${kind}Spec` : parent ? "" : kind));
  return areBuiltIn(scope) && types.some((type) => Object.hasOwn(usualValues(type, {}), path.at(-1) ?? ""));
}

function addIfMissing(value: unknown, position: Merging): void {
  const { scope, here } = position;
  if (isFilledIn(position))
    scope.conversion.differences.add(
      `+(${position.at.at(-1)}) is left out: the API server fills that field in, so Kyverno never set it`,
    );
  // A default would also add its keys to a map that the owner has.
  else if (typeof value === "object")
    write(position, "set", () => guarded(position, value, `!${exists(here)}`));
  else {
    scope.conversion.differences.add(
      "a default also replaces a value that has no owner, as another webhook or a LimitRange leaves it",
    );
    write(position, "defaults", () => guarded(position, value));
  }
}

function convertItem(item: unknown, position: Merging): void {
  const { scope, here, loop, root } = position;
  const list = here.path ?? [];
  if (hasKey(item, /^<\(/)) {
    if (loop || position.changes !== root) refuse("a global anchor is inside a loop");
    position.when.push(holdsAnchors(scope, here, [item]));
    return;
  }
  const { name, "(name)": tested, ...others } = isRecord(item) ? item : {};
  const isElement =
    loop?.list.lists?.some((path) => sameValue(path, list)) &&
    scope.expressionIn(String(name ?? tested)) === "element.name";
  if (!isRecord(item) || !(isElement || hasKey(item, /^\+?\(/))) {
    insert(item, position);
    return;
  }
  if (mergeKeyOf(position) !== "name" || (name !== undefined && !isElement))
    refuse(`it has anchors in an item of ${textOf(list)}, where Kyverno's result depends on the other items`);
  if (position.changes !== root && position.when.some((each) => each !== "true"))
    refuse("it has conditions on a list and on a list inside it");
  if (isElement && name !== undefined)
    scope.conversion.differences.add(`the items of ${textOf(list)} keep their order`);
  if (!isElement && hasKey(item, IF_MISSING))
    scope.conversion.differences.add(
      `the Graft judges +() for each item of ${textOf(list)}, where Kyverno goes by the first`,
    );
  const element = loop && isElement ? loop.within(itemOf(list)) : undefined;
  const when = [element?.when ?? guardOf(position)];
  const inner =
    position.changes === root
      ? scope
      : scope.with({ element: () => refuse("it reads the element of an outer list") });
  convertMerge(isElement ? others : item, {
    root,
    changes: root.each(list, when),
    at: [],
    here: itemOf(list),
    scope: element?.scope ?? inner,
    when,
  });
}

/** Kyverno puts a new item first. */
function insert(item: unknown, position: Merging): void {
  const { scope, loop, here } = position;
  const key = String(fieldOf(item, mergeKeyOf(position) ?? "") ?? item);
  const differences = scope.conversion.differences;
  if (
    Object.entries(Object(item)).some(
      ([field, value]) => Array.isArray(value) && !/^(env|ports|volume\w+)$/.test(field),
    )
  )
    differences.add(`if the owner has the item ${key} too, the lists in it are joined, and not replaced`);
  differences.add(`an item that the owner has in ${textOf(here.path ?? [])} too keeps its place`);
  if (loop && /\{\{[^}]*element/.test(JSON.stringify(item))) {
    const { list, element } = elementsOf(loop);
    differences.add("the new items stand in the order of the loop's list");
    write(position, "addFirst", () => inTemplate(`${list}.map(element, ${element.value(item).cel})`), "*");
  } else write(position, "addFirst", () => [guarded(position, item)], key.includes("{{") ? "*" : key);
}

/** The condition of a part of a patch that has only global anchors. One item of a list is enough. */
function holdsAnchors(scope: Scope, here: Value, patch: unknown): string {
  if (Array.isArray(patch)) {
    const item = { cel: `item${here.path?.length}`, path: [...(here.path ?? []), "*"] };
    return all(
      patch.map((each) => `${orElse(here, "[]")}.exists(${item.cel}, ${holdsAnchors(scope, item, each)})`),
    );
  }
  if (!isRecord(patch)) refuse("an item has both a global anchor and a change");
  return all(
    Object.entries(patch).map(([key, value]) => {
      const tested = CONDITION.exec(key)?.[2];
      const field = memberOf(here, literal(tested ?? key));
      return tested ? matchesAnchor(scope, field, value) : holdsAnchors(scope, field, value);
    }),
  );
}
