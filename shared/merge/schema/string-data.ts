/** A Secret's `stringData` is never stored, and owning it says nothing about `data`. So we speak only of `data`. */

import { InputError } from "../../support/errors.js";
import { type Fields, isRecord } from "../../support/json.js";
import { LAST_APPLIED } from "../ownership/applied-data.js";
import { membersOf, treeOf } from "../ownership/ownership.js";
import { formatPath, overlap, type Path } from "../paths.js";

function isSecret({ apiVersion, kind }: Fields): boolean {
  return apiVersion === "v1" && kind === "Secret";
}

/** The fields, with a Secret's `stringData` merged into its `data`. */
export function asStored(object: Fields, fields: Fields): Fields {
  const { stringData, ...others } = fields;
  if (!isSecret(object) || !isRecord(stringData)) return fields;
  const encoded = Object.entries(stringData).map(([key, text]) => {
    if (typeof text === "string") return [key, Buffer.from(text).toString("base64")];
    throw new InputError(`${formatPath(["stringData", key])} must be text`);
  });
  return { ...others, data: { ...(isRecord(others.data) && others.data), ...Object.fromEntries(encoded) } };
}

export function pathAsStored(object: Fields, path: Path): Path {
  return isSecret(object) && path[0] === "stringData" ? ["data", ...path.slice(1)] : path;
}

/** The other way to send a key of a Secret's `data`. */
export function pathAsSent(object: Fields, path: Path): Path | undefined {
  return isSecret(object) && path[0] === "data" && path.length > 1
    ? ["stringData", ...path.slice(1)]
    : undefined;
}

/** An entry that applied `stringData`, as if it had applied `data`. */
export function withoutStringData(object: Fields, tree: Fields): Fields {
  if (!isSecret(object) || !Object.hasOwn(tree, "f:stringData")) return tree;
  return treeOf(membersOf(tree).map((path) => pathAsStored(object, path)));
}

/** kubectl's record of the last apply repeats the data. */
export function holdsSecretData(object: Fields, path: Path): boolean {
  return isSecret(object) && (path[0] === "data" || overlap(path, LAST_APPLIED));
}
