/** `each`: from changes to a list's items to changes that the planner takes. */

import { concatenated, overlaid } from "../../shared/merge/combine.js";
import { withEdits } from "../../shared/merge/json-patch.js";
import type { ManagedFieldsEntry } from "../../shared/merge/ownership/ownership.js";
import {
  type Managed,
  membersOf,
  otherEntries,
  ownsNode,
  subtreeAt,
} from "../../shared/merge/ownership/ownership.js";
import { hasAround, hasAt } from "../../shared/merge/path-index.js";
import {
  ancestorsOf,
  itemWithValue,
  type Path,
  pathKey,
  type Step,
  samePath,
  startsWith,
  valueAt,
} from "../../shared/merge/paths.js";
import { pathsMatching } from "../../shared/merge/patterns.js";
import { Shape } from "../../shared/merge/schema/shape.js";
import { graftNamedBy } from "../../shared/rulesets/grafts.js";
import { SpecError } from "../../shared/support/errors.js";
import { type Fields, isEmptyMap, isRecord } from "../../shared/support/json.js";
import { onceFor } from "../../shared/support/memo.js";
import type { Changes, Each, PARTS } from "./language/changes.js";
import type { Expectation } from "./language/fit.js";
import { renderFields } from "./language/template.js";
import { holds, type Scope } from "./language/text.js";
import { withItem } from "./variables.js";

/** Fields and paths that start at `root`. */
export type Placed = { root: Path; parts: Partial<Record<(typeof PARTS)[number], Fields>>; remove: Path[] };

type Context = { shape: Shape; scope: Scope; manager: string };

export function rendered(
  { parts, remove }: Changes,
  expected: Expectation,
  scope: Scope,
  overFor: (part: string) => unknown,
): Omit<Placed, "root"> {
  const entries = Object.entries(parts).map(([part, template]) => {
    const over = overFor(part);
    return [part, renderFields(template, expected, scope, isRecord(over) ? over : {})];
  });
  return { parts: Object.fromEntries(entries), remove };
}

/** Inside `evaluating`. Throws a `SpecError`. */
export function changesToItems(all: { root: Path; changes: Changes }[], context: Context): Placed[] {
  const { shape } = context;
  const ofItems = all.flatMap(({ root, changes }) =>
    changes.each.flatMap((each) =>
      each.lists
        .flatMap((list) => pathsMatching(shape, [...root, ...list, "*"]))
        .flatMap((item) => changeTo(item, each, context) ?? []),
    ),
  );
  const dropped = ofItems.flatMap(({ root, remove }) => (hasAt(remove, []) ? [root] : []));
  const changes = ofItems.filter(({ root, remove }) => hasAt(remove, []) || !hasAround(dropped, root));

  // The server tracks nothing inside an atomic list, so a change to one of its items sets the whole list.
  const atomicAround = ({ root }: Placed) => ancestorsOf(root).find((path) => shape.isAtomic(path));
  const lists = changes.flatMap((change) => {
    const list = Object.values(change.parts).every(isEmptyMap) ? undefined : atomicAround(change);
    return list ? [[pathKey(list), list] as const] : [];
  });
  const wholes = [...new Map(lists).values()];
  return [
    ...changes.filter(({ root }) => !hasAround(wholes, root)),
    ...wholes.map((list): Placed => {
      const value = rewritten(
        valueAt(shape.live, list),
        list,
        changes.filter(({ root }) => startsWith(root, list)),
      );
      return { root: list.slice(0, -1), parts: { set: { [String(list.at(-1))]: value } }, remove: [] };
    }),
  ];
}

function changeTo(root: Path, each: Each, { shape, scope: outer, manager }: Context): Placed | undefined {
  const item = valueAt(shape.live, root);
  const scope = withItem(outer, item);
  if (!holds(each.when, scope)) return undefined;
  const { parts, remove } = each.drop ? { parts: {}, remove: [[]] } : rendered(each, {}, scope, () => item);
  if (!isRecord(item) && !each.drop)
    throw new SpecError(each.place, "can only drop the items of this list, since they have no fields", "key");
  // No Graft takes a field from another.
  return isOfAnotherGraft(shape.live, root, manager)
    ? { root, parts: { ...parts, set: {} }, remove: [] }
    : { root, parts, remove };
}

const itemsOf = onceFor(({ fieldsV1 = {} }: ManagedFieldsEntry) =>
  membersOf(fieldsV1).filter((path) => typeof path.at(-1) === "object"),
);

/** The object without the list items that other Grafts have put there. */
export function withoutOthersItems(object: Managed & Fields, manager: string): Fields {
  const items = otherEntries(object, manager)
    .flatMap((entry) => (graftNamedBy(entry.manager ?? "") ? itemsOf(entry) : []))
    .filter((path) => isOfAnotherGraft(object, path, manager));
  return withEdits(
    object,
    items.map((path) => ({ path })),
  );
}

/** Whether other Grafts alone have put the item there, or one that it is in. */
function isOfAnotherGraft(object: Managed, item: Path, manager: string): boolean {
  const isGraft = (name = "") => name.startsWith(manager.slice(0, manager.indexOf(".") + 1));
  const owners = otherEntries(object, manager).filter(({ fieldsV1 }) => {
    const held = subtreeAt(fieldsV1, item);
    return isRecord(held) && ownsNode(held);
  });
  return owners.length > 0 && owners.every((entry) => isGraft(entry.manager));
}

/** The value at `path`, with the changes made to the items in it. */
function rewritten(value: unknown, path: Path, changes: Placed[]): unknown {
  const inside = changes.filter(({ root }) => root.length > path.length && startsWith(root, path));
  const within = (child: unknown, step: Step) => rewritten(child, [...path, step], changes);
  let result = value;
  if (inside.length > 0 && Array.isArray(value))
    result = value.map((item) => within(item, itemWithValue(item))).filter((item) => item !== undefined);
  else if (inside.length > 0 && isRecord(value))
    result = Object.fromEntries(Object.entries(value).map(([key, child]) => [key, within(child, key)]));
  for (const change of changes) if (samePath(change.root, path)) result = changed(result, change);
  return result;
}

function changed(
  item: unknown,
  { parts: { set = {}, defaults = {}, add = {}, addFirst = {} }, remove }: Placed,
): unknown {
  if (!isRecord(item) || hasAt(remove, [])) return undefined;
  const filled = overlaid(overlaid(defaults, item), set);
  const joined = concatenated(concatenated(addFirst, filled), add);
  const gone = remove.flatMap((pattern) =>
    pathsMatching(new Shape({ ...joined, metadata: {} }, {}), pattern),
  );
  return withEdits(
    joined,
    gone.map((path) => ({ path })),
  );
}
