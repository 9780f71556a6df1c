/** What one template under `create` gives for one matched object, which is called its parent. */

import {
  describe,
  idOf,
  type KubeObject,
  type Name,
  nameFromKey,
  refTo,
} from "../../../shared/kube/objects.js";
import { readNote } from "../../../shared/merge/note/note.js";
import type { Footprint } from "../../../shared/rules/definition.js";
import { fewPaths } from "../../../shared/rules/footprints.js";
import type { Creation, Reads } from "../../../shared/rules/rule.js";
import { inScope } from "../../../shared/rules/scope.js";
import { SpecError } from "../../../shared/support/errors.js";
import type { Fields } from "../../../shared/support/json.js";
import { onceFor } from "../../../shared/support/memo.js";
import { type Area, type Graft, makersOf, watchable } from "../graft.js";
import { isNamespaced } from "../kinds.js";
import { expectationOf } from "../language/fit.js";
import type { CreationProgram } from "../language/program.js";
import { pathsIn, renderFields, type Template } from "../language/template.js";
import { evaluated, literalIn } from "../language/text.js";
import type { Matched } from "../matcher.js";
import { evaluating } from "../matcher.js";
import { homeOf, inverseOf, nameFor } from "../naming.js";
import { scopeFor, withItem } from "../variables.js";

/** One parent's wish for a target. */
export type Claim =
  | ({ parent: string; fields: Fields; creation: Creation } & Pick<Matched, "pathsReadOf" | "missing">)
  | { missing: string };

const pathsOf = onceFor((fields: Template) => fewPaths(pathsIn(fields)));

/** Grafts that create for one another's objects would otherwise multiply them. */
const MOST_MAKERS = 3;

export function footprintOf(graft: Pick<Graft, "served">, program: CreationProgram, area: Area): Footprint {
  const { kind, name, namespace, fields } = program;
  const place = !isNamespaced(graft.served(kind)) ? undefined : namespace ? literalIn(namespace) : area.home;
  return {
    ...kind,
    namespace: place,
    names: watchable([literalIn(name)]),
    paths: pathsOf(fields),
    creates: true,
  };
}

/** `undefined` if a part of it is an empty optional. Throws a `SpecError`. */
export function nameOfCreated(
  graft: Graft,
  program: CreationProgram,
  parent: KubeObject,
  scope = scopeFor(graft, parent),
): Name | undefined {
  const name = nameFor(program.name, scope);
  if (!isNamespaced(graft.served(program.kind))) return name ? { name } : undefined;
  const namespace = program.namespace ? nameFor(program.namespace, scope) : homeOf(parent);
  return name && namespace ? { namespace, name } : undefined;
}

const MOST_ITEMS = 5000;

export type Made = { name: Name; program: CreationProgram; match: Matched };

/** The names that a template gives, each with the scope in which its `item` is set. Throws a `SpecError`. */
export async function madeBy(
  graft: Graft,
  program: CreationProgram,
  match: Matched,
  read: Reads,
): Promise<Made[]> {
  const { forEach } = program;
  if (!forEach) {
    const name = await read.inTurn(() => nameOfCreated(graft, program, match.object));
    return name ? [{ name, program, match }] : [];
  }
  const items = await evaluating(read, () => evaluated(forEach, match.scope) ?? []);
  if (!Array.isArray(items)) throw new SpecError(forEach.place, "must give a list");
  if (items.length > MOST_ITEMS)
    throw new SpecError(forEach.place, `gives over the limit of ${MOST_ITEMS} items`);
  const made: Made[] = [];
  for (const item of items) {
    const scope = withItem(match.scope, item);
    const name = await read.inTurn(() => nameOfCreated(graft, program, match.object, scope));
    if (name) made.push({ name, program, match: { ...match, scope } });
  }
  return made;
}

/** What the template gives for a parent that matches. Inside `evaluating`. Throws a `SpecError`. */
export function claimBy(
  program: CreationProgram,
  parent: KubeObject,
  { scope, pathsReadOf }: Matched,
): Claim {
  const { fields, kind, once, keep, adopt, place } = program;
  const [ref, after] = [refTo(parent, parent.metadata), makersOf(parent)];
  if (after.length >= MOST_MAKERS)
    throw new SpecError(
      place,
      `is not created for ${describe(ref)}, which comes of a chain of ${MOST_MAKERS} Grafts already`,
      "key",
    );
  return {
    parent: describe(ref),
    pathsReadOf,
    fields: renderFields(fields, expectationOf(kind), scope),
    creation: { for: idOf(ref), after: after.length > 0 ? after : undefined, once, keep, adopt },
  };
}

/** The object of the area that the child's note says it was created for. */
export function notedParentOf(child: KubeObject, manager: string, area: Area): Name | undefined {
  const noted = readNote(child, manager).created?.for ?? "";
  const ofKind = idOf(refTo(area, { name: "" }));
  const name = nameFromKey(noted.slice(ofKind.length));
  return noted.startsWith(ofKind) && inScope(area, name) ? name : undefined;
}

/** Whether the template could give this name. */
export function mayName({ name: text }: CreationProgram, { name }: Name): boolean {
  const inverse = inverseOf(text, "name");
  return inverse ? inverse(name) !== undefined : (literalIn(text) ?? name) === name;
}

/** Whether it can be told from its note that this template made the object. */
export function surelyMade({ name: text }: CreationProgram, object: KubeObject, manager: string): boolean {
  const parent = readNote(object, manager).created?.for.split(/[ /]/).at(-1);
  return (
    literalIn(text) === object.metadata.name ||
    (parent !== undefined && inverseOf(text, "name")?.(object.metadata.name) === parent)
  );
}
