import type { KubeObject } from "../../kube/objects.js";
import type { Path } from "../../merge/paths.js";
import { formatPath, isNamedByValue, itemAround, valueAt } from "../../merge/paths.js";
import type { FieldChange } from "../../merge/plan/draft.js";
import { METADATA_ONLY, type Schema, schemaAt } from "../../merge/schema/schema.js";
import { isRespelled, isZero, mayBeDefaulted } from "../../merge/schema/spelling.js";
import { fieldOf, isEmptyMap, isRecord, sameValue } from "../../support/json.js";

/** The planned changes as the server stored them. Admission may have rewritten any, or undone it. */
export function asStoredIn(object: KubeObject, changes: readonly FieldChange[], schema = METADATA_ONLY) {
  const kept: FieldChange[] = [];
  const warnings: string[] = [];
  for (const change of changes) {
    const { path, from, to } = change;
    const now = valueAt(object, path);
    if (to === undefined && sameValue(now, from) && isDefault(object, path, schema)) continue;
    if (isAsSent(object, change, schemaAt(schema, path))) {
      kept.push(
        typeof to === "object" || to === undefined || now === undefined || now === to
          ? change
          : { ...change, to: now },
      );
      continue;
    }
    if (!sameValue(now, from)) kept.push({ ...change, to: now });
    warnings.push(notStored(path));
  }
  return { changes: kept, warnings };
}

export function notStored(path: Path): string {
  return `the server did not store ${formatPath(path)} as sent; an admission policy may be changing it`;
}

/** The server itself fills such a value in again after its removal. */
export function isDefault(object: KubeObject, path: Path, schema: Schema): boolean {
  const [key, parent] = [path.at(-1), valueAt(object, path.slice(0, -1))];
  if (typeof key !== "string" || !isRecord(parent)) return false;
  return sameValue(parent[key], fieldOf(schemaAt(schema, path.slice(0, -1)).allDefaults?.(parent), key));
}

function isAsSent(object: KubeObject, { path, from, to }: FieldChange, schema: Schema): boolean {
  const [step, now] = [path.at(-1), valueAt(object, path)];
  if (now === to) return true;
  // A member of an atomic list is named by its value as sent, and another's may be equal to one that we removed.
  if (isNamedByValue(step)) {
    const list = [valueAt(object, path.slice(0, -1))].flat();
    return to === undefined || now !== undefined || list.some((member) => mayBeDefaulted(to, member, schema));
  }
  // A change inside such a member gives the member another name.
  if (path.some(isNamedByValue)) return valueAt(object, itemAround(path)) === undefined;
  // What comes back with another value is the server's default.
  if (to === undefined) return now === undefined || !sameValue(now, from);
  if (now === undefined) return isZero(to);
  return (
    isEmptyMap(to) || mayBeDefaulted(to, now, schema) || (typeof to !== "object" && isRespelled(to, now))
  );
}
