import { describe, type KubeObject, keyOf, refTo } from "../../shared/kube/objects.js";
import { keysAppliedByOthers } from "../../shared/merge/ownership/applied-data.js";
import { appliedTree, isApplyOf, subtreeAt } from "../../shared/merge/ownership/ownership.js";
import { valueAt } from "../../shared/merge/paths.js";
import type { Wish } from "../../shared/rules/rule.js";
import { fieldOf } from "../../shared/support/json.js";
import { isAutomatic, originOf, REFLECTOR } from "./annotations.js";

const PARTS = ["data", "binaryData"];

export const DATA_PATHS = PARTS.map((part) => [part]);

const keysAt = (object: KubeObject, part: string) => Object.keys(Object(fieldOf(object, part)));

/** What a copy holds. Its data is replaced whole, whoever wrote the keys that are there. */
export function copyWish(
  copy: KubeObject,
  source: KubeObject,
  { isAutomatic, manager }: { isAutomatic: boolean; manager: string },
): Wish {
  const said = (key: string) => copy.metadata.annotations?.[REFLECTOR + key];
  const version = source.metadata.resourceVersion;
  const annotations = {
    reflects: (originOf(copy) && said("reflects")) ?? keyOf(source.metadata),
    "auto-reflects": isAutomatic ? "True" : "False",
    "reflected-version": version,
    "reflected-at":
      (said("reflected-version") === version && said("reflected-at")) || new Date().toISOString(),
  };
  // A Secret's type cannot change, so one that we have applied must stay in each apply.
  const typed = copy.metadata.uid ? subtreeAt(appliedTree(copy, manager), ["type"]) && copy : source;
  return {
    onRelease: "remove",
    causes: [describe(refTo(source, source.metadata))],
    fields: {
      metadata: {
        annotations: Object.fromEntries(
          Object.entries(annotations).map(([key, value]) => [REFLECTOR + key, value]),
        ),
      },
      type: fieldOf(typed, "type"),
      ...Object.fromEntries(PARTS.map((part) => [part, fieldOf(source, part)])),
    },
    retire: PARTS.flatMap((part) =>
      keysAt(copy, part)
        .filter((key) => valueAt(source, [part, key]) === undefined)
        .map((key) => [part, key]),
    ),
  };
}

/**
 * Another manager that has applied data of its own to the copy. The manifest of a mirror may hold placeholders, so there
 * an apply counts only once we have filled the mirror.
 */
export function applierOf(copy: KubeObject, manager: string): string | undefined {
  const filled = copy.metadata.managedFields?.find((entry) => isApplyOf(entry, manager));
  if (!isAutomatic(copy) && !filled) return undefined;
  return keysAppliedByOthers(copy, manager).find(({ entry: { time = "" }, path, isOwned }) => {
    if (isAutomatic(copy)) return valueAt(copy, path) !== undefined;
    const isSince = isOwned ? !subtreeAt(filled?.fieldsV1, path) : time > (filled?.time ?? "");
    return isSince && Boolean(valueAt(copy, path));
  })?.entry.manager;
}
