/** What a Graft wants of an object that it matches. */

import { concatenated } from "../../shared/merge/combine.js";
import { identityOf, type Path, pathKey, valueAt } from "../../shared/merge/paths.js";
import { asFrame } from "../../shared/merge/schema/leaves.js";
import { Shape } from "../../shared/merge/schema/shape.js";
import type { Exception, Reads } from "../../shared/rules/rule.js";
import { type Fields, isEmptyMap, isRecord } from "../../shared/support/json.js";
import { madeBy } from "./create/claims.js";
import { changesToItems, rendered, withoutOthersItems } from "./each.js";
import { sparingContainers, withoutContainers } from "./exceptions.js";
import type { Graft } from "./graft.js";
import type { PARTS } from "./language/changes.js";
import { expectationOf } from "./language/fit.js";
import { changesTo } from "./language/program.js";
import { namesEachItem } from "./language/template.js";
import { evaluating, type Matched } from "./matcher.js";

export type OwnWish = Record<"fields" | "defaults" | "add" | "addFirst", Fields | undefined> & {
  retire: Path[];
  exception?: Exception;
};

/** Throws a `SpecError`. */
export async function wishFor(graft: Graft, match: Matched, read: Reads): Promise<OwnWish> {
  const { scope, excepted } = match;
  const { containers = [] } = excepted ?? {};
  const rest = withoutContainers(match.object, match.object, containers);
  let leavesOut = rest !== match.object;
  const object = leavesOut ? { ...match.object, ...rest } : match.object;
  // So that a name which cannot be worked out is an error for some target.
  for (const program of graft.creations) await madeBy(graft, program, match, read);
  const all = changesTo(graft, object);
  const schema = all.some(({ changes }) => changes.each.length > 0)
    ? await graft.schemaOf?.(object)
    : undefined;

  return evaluating(read, () => {
    const ofWhole = all.map(({ root, changes }) => {
      // No Graft takes a field from another, so under `set` the name `*` passes over another's items.
      const overFor = (part: string) =>
        valueAt(
          part === "set" && namesEachItem(changes.parts.set)
            ? withoutOthersItems(object, graft.manager)
            : object,
          root,
        );
      const expected = expectationOf(root.length === 0 ? object : undefined);
      return { root, ...rendered(changes, expected, scope, overFor) };
    });
    const ofItems = changesToItems(all, { shape: new Shape(object, schema), scope, manager: graft.manager });
    const placed = [...ofWhole, ...ofItems];
    const joined = (part: (typeof PARTS)[number]) => {
      // Several changes to one item are one change, so that all may add to one of its lists.
      const byRoot = new Map<string, { root: Path; fields: Fields }>();
      for (const { root, parts } of placed) {
        const earlier = byRoot.get(pathKey(root))?.fields ?? {};
        if (parts[part]) byRoot.set(pathKey(root), { root, fields: concatenated(earlier, parts[part]) });
      }
      const given = [...byRoot.values()].map(({ root, fields }) => framed(root, fields));
      const whole = given.length > 0 ? given.reduce(concatenated) : undefined;
      const kept = whole && withoutContainers(whole, object, containers);
      leavesOut ||= kept !== whole;
      return kept;
    };
    const retire = placed.flatMap(({ root, remove }) => remove.map((path) => [...root, ...path]));
    return {
      fields: joined("set"),
      defaults: joined("defaults"),
      add: joined("add"),
      addFirst: joined("addFirst"),
      retire: excepted ? sparingContainers(retire, match.object, containers) : retire,
      exception: leavesOut ? excepted?.exception : undefined,
    };
  });
}

/** The fields at that path, with each list item on the way named by its keys. */
function framed(path: Path, fields: Fields): Fields {
  if (isEmptyMap(fields)) return {};
  const whole = path.reduceRight((inner: unknown, step) => {
    if (typeof step === "string") return { [step]: inner };
    const keys = identityOf(step);
    return [asFrame({ ...(isRecord(inner) && inner), ...(isRecord(keys) && keys) })];
  }, fields);
  return isRecord(whole) ? whole : {};
}
