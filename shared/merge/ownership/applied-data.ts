/** Data that another manager has put into a Secret or a ConfigMap from a manifest. An edit or a patch is no such apply. */

import { type Fields, fieldOf, tryParseJson } from "../../support/json.js";
import { type Path, valueAt } from "../paths.js";
import { branchesOf, type Managed, type ManagedFieldsEntry, otherEntries, subtreeAt } from "./ownership.js";

export const LAST_APPLIED = ["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"];

/** The manifest of the last client-side apply, as kubectl has recorded it. */
export function lastAppliedTo(live: unknown): unknown {
  return tryParseJson(String(valueAt(live, LAST_APPLIED)));
}

/** `isOwned` says that the entry holds the stored key itself, and so took it from whoever held it before. */
export type AppliedKey = { entry: ManagedFieldsEntry; path: Path; isOwned: boolean };

export function keysAppliedByOthers(live: Managed & Fields, manager: string): AppliedKey[] {
  if (live.apiVersion !== "v1" || (live.kind !== "Secret" && live.kind !== "ConfigMap")) return [];
  return otherEntries(live, manager).flatMap((entry) => {
    const isClientSide = subtreeAt(entry.fieldsV1, LAST_APPLIED) !== undefined;
    if (entry.operation !== "Apply" && !isClientSide) return [];
    // kubectl's record still names a key that a later patch has taken.
    const manifest = isClientSide ? lastAppliedTo(live) : undefined;
    return ["data", "binaryData", "stringData"].flatMap((part) => {
      const owned = branchesOf(subtreeAt(entry.fieldsV1, [part])).map(([key]) => key);
      return [...new Set([...owned, ...Object.keys(Object(fieldOf(manifest, part)))])].map((key) => ({
        entry,
        path: [part === "stringData" ? "data" : part, key],
        isOwned: part !== "stringData" && owned.includes(key),
      }));
    });
  });
}
