import { hash } from "node:crypto";
import { type KubeObject, SECRET, sameKind } from "../../shared/kube/objects.js";
import { type Path, valuesAt } from "../../shared/merge/paths.js";
import type { Watch } from "../../shared/rules/rule.js";

/** A 48-bit number that changes when the object's identity, a value at one of the paths, or `extra` does. */
export function digestOf(object: KubeObject, paths: readonly Path[], ...extra: unknown[]): number {
  const { uid, deletionTimestamp } = object.metadata;
  // The empty path only asks for the whole object to be fetched.
  const content = [
    uid,
    deletionTimestamp,
    extra,
    paths.map((path) => path.length > 0 && valuesAt(object, path)),
  ];
  return Number.parseInt(hash("sha256", JSON.stringify(content)).slice(0, 12), 16);
}

/** The bridge never fetches a Secret's data. Any new version stands for a change to it. */
export function withoutSecretData(watch: Watch): Watch {
  if (!sameKind(watch, SECRET)) return watch;
  return {
    ...watch,
    reads: watch.reads?.map((path) => (path[0] === "metadata" ? path : ["metadata", "resourceVersion"])),
  };
}
