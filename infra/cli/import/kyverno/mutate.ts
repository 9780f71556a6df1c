/** A mutate rule's patches, as the keys of a Graft. */

import type { Fields } from "../../../../shared/support/json.js";
import { isEmptyMap } from "../../../../shared/support/json.js";
import { Changes, itemOf, type Loop, type Position } from "./changes.js";
import { conditionsIn } from "./conditions.js";
import { commonPath, refuse, textOf } from "./conversion.js";
import { convertJsonPatch } from "./json-patch.js";
import { convertMerge } from "./merge-patch.js";
import { loop as loopSchema, type Patches, readPart } from "./policy.js";
import type { Scope } from "./scope.js";
import { matchedObject, withContext } from "./variables.js";

export function changesOf(patches: Patches, scope: Scope): Fields {
  const { conversion } = scope;
  const root = new Changes();
  convertPatches(patches, { root, changes: root, at: [], here: matchedObject(conversion), scope });
  for (const [index, { reads, writes }] of conversion.steps.entries()) {
    const earlier = conversion.steps.slice(0, index).flatMap((step) => step.writes);
    const path = commonPath(earlier, [...reads, ...writes]);
    if (path) refuse(`one of its loops writes ${textOf(path)}, and a later one reads or writes that`);
  }
  return isEmptyMap(root.spec)
    ? refuse(["it changes nothing", ...conversion.differences].join("; "))
    : root.spec;
}

function convertPatches(
  { patchStrategicMerge, patchesJson6902, foreach = [] }: Patches,
  position: Position,
  loop?: Loop,
): void {
  const { conversion } = position.scope;
  if (patchStrategicMerge && loop?.isNested) refuse("it merges a patch in a loop within a loop");
  if (patchStrategicMerge) convertMerge(patchStrategicMerge, { ...position, when: conversion.when, loop });
  if (patchesJson6902) convertJsonPatch(patchesJson6902, position, loop);
  for (const entry of foreach.map((each) => readPart(loopSchema, each))) {
    conversion.nextStep();
    const outer = loop?.within(itemOf(loop.list.lists?.[0] ?? []));
    if (outer && (outer.when !== "true" || loop?.list.lists?.length !== 1))
      refuse("its outer loop has conditions, or several lists");
    const list = (outer?.scope ?? position.scope).evaluate(entry.list);
    // Going through a list depends only on which items it has.
    for (const path of list.lists ?? []) {
      conversion.access.reads.delete(path);
      conversion.access.reads.add([...path, "*", "name"]);
    }
    const within: Loop["within"] = (element) => {
      const scope = withContext(position.scope.with({ element: () => element }), entry.context);
      return { scope, when: conditionsIn(scope, entry.preconditions) };
    };
    convertPatches(entry, position, { list, within, isNested: loop !== undefined });
  }
}
