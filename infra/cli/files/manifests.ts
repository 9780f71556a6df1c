/** Kubernetes manifests in files and folders, read as kubectl reads them. */

import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { apiVersion, isPathSegment, kindName } from "../../../shared/kube/names.js";
import type { KubeObject } from "../../../shared/kube/objects.js";
import { valueAt, withValue } from "../../../shared/merge/paths.js";
import { shortHash } from "../../../shared/support/display.js";
import { InputError, SpecError } from "../../../shared/support/errors.js";
import { fileLabel, fileProblem, MIB, readTextFile } from "../../../shared/support/files.js";
import { checked } from "../../../shared/support/issues.js";
import { type Fields, fieldOf, isRecord } from "../../../shared/support/json.js";
import { errorIn, type Located } from "../../../shared/support/yaml/excerpt.js";
import type { YamlNode } from "../../../shared/support/yaml/tree.js";
import { normalized, parseDocuments } from "../../../shared/support/yaml/tree.js";

export type Manifest = Located & { object: KubeObject & Fields; isGenerated: boolean };

const LIMITS = { bytes: 32 * MIB, levels: 128, values: 2_000_000, asKubectl: true };
export const TEST_FILE = /\.test\.ya?ml$/;

/** A file as it is, or for a folder those in and under it that are `wanted`. */
export async function filesIn(
  paths: readonly string[],
  wanted: (name: string) => boolean,
): Promise<string[]> {
  const found = paths.map(async (path) => {
    if (path === "-") return [path];
    const isFolder = await stat(path).then(
      (stats) => stats.isDirectory(),
      (cause: unknown) =>
        Promise.reject(new InputError(`cannot read ${path}: ${fileProblem(cause)}`, { cause })),
    );
    if (!isFolder) return [path];
    const entries = (await readdir(path, { withFileTypes: true })).filter(
      ({ name }) => !/^(\.|node_modules$)/.test(name),
    );
    const inner = entries.filter((entry) => entry.isDirectory() || wanted(entry.name));
    return filesIn(inner.map(({ name }) => join(path, name)).sort(), wanted);
  });
  return [...new Set((await Promise.all(found)).flat())];
}

export async function readDocuments(file: string): Promise<Located[]> {
  const [where, text] = [fileLabel(file), normalized(await readTextFile(file, LIMITS.bytes))];
  return parseDocuments(text, where, LIMITS).map((node) => ({ where, text, node }));
}

/** A folder may hold other files too, such as settings, tests or a kustomization, which are passed over. With `refused`, it goes on after a bad file. */
export async function readManifests(
  paths: readonly string[],
  refused?: (fault: InputError) => void,
): Promise<Manifest[]> {
  const manifests: Manifest[][] = [];
  for (const file of await filesIn(paths, (name) => /\.(ya?ml|json)$/.test(name) && !TEST_FILE.test(name))) {
    try {
      const documents = await readDocuments(file);
      manifests.push(
        documents.filter(({ node }) => paths.includes(file) || looksLikeManifest(node)).flatMap(manifestsIn),
      );
    } catch (error) {
      if (!refused || !(error instanceof InputError)) throw error;
      refused(error);
    }
  }
  return manifests.flat();
}

function looksLikeManifest(node: YamlNode): boolean {
  const has = (key: string) => node.type === "map" && node.entries.has(key);
  return (has("metadata") && !isKustomization(node)) || has("items") || has("spec");
}

function isKustomization(node: YamlNode): boolean {
  return String(fieldOf(asKubectlReads(node), "apiVersion")).startsWith("kustomize.config.k8s.io/");
}

/** The object, or the items of a List. */
export function manifestsIn(document: Located): Manifest[] {
  const { node } = document;
  const [kind, items] = ["kind", "items"].map((key) =>
    node.type === "map" ? node.entries.get(key)?.node : undefined,
  );
  if (items?.type === "list" && kind?.type === "scalar" && kind.typed.endsWith("List"))
    return items.items.flatMap((item) => manifestsIn({ ...document, node: item }));
  const object = asKubectlReads(node);
  const fault = (path: string[], problem: string) => errorIn(document, new SpecError(path, problem));
  if (!isRecord(object)) throw fault([], "this is not a Kubernetes object");
  for (const [key, schema] of Object.entries({ apiVersion, kind: kindName })) {
    const result = checked(schema, object[key]);
    if (!result.ok) throw fault([key], result.problem);
  }
  const [given, prefix, namespace = ""] = ["name", "generateName", "namespace"].map(
    (key) => valueAt(object, ["metadata", key]) ?? undefined,
  );
  // The server would make up the rest of the name. This one is the same on every run.
  const isGenerated = given === undefined && typeof prefix === "string";
  const name = isGenerated ? prefix + shortHash(`${document.where}:${node.line}`).slice(0, 5) : given;
  if (typeof name !== "string" || !isPathSegment(name))
    throw fault(["metadata", "name"], name === undefined ? "is required" : "must be a valid name, as text");
  if (typeof namespace !== "string") throw fault(["metadata", "namespace"], "must be text; quote it");
  // Its identity has just been checked, and the rest is the API server's to judge.
  return [
    { ...document, object: withValue(object, ["metadata", "name"], name) as Manifest["object"], isGenerated },
  ];
}

const WORDS = new Map<string, unknown>([
  ..."y Y yes Yes YES on On ON true True TRUE".split(" ").map((word) => [word, true] as const),
  ..."n N no No NO off Off OFF false False FALSE".split(" ").map((word) => [word, false] as const),
  ...["", "~", "null", "Null", "NULL"].map((word) => [word, null] as const),
]);

export function asKubectlReads(node: YamlNode): unknown {
  if (node.type === "list") return node.items.map(asKubectlReads);
  if (node.type === "map")
    return Object.fromEntries([...node.entries].map(([key, entry]) => [key, asKubectlReads(entry.node)]));
  if (!node.plain) return node.value;
  return WORDS.has(node.typed) ? WORDS.get(node.typed) : (numberIn(node.typed) ?? node.typed);
}

/** `undefined` for text. A number that is out of range, such as the commit `8e70123`, is text too. */
function numberIn(typed: string): number | undefined {
  const bare = /^[-+\d]/.test(typed) ? typed.replaceAll("_", "") : typed.replace(/(?<=\d)_(?=\d)/g, "");
  const [, sign, digits = ""] = /^([-+]?)(0x[\da-f]+|0o?[0-7]+|0b[01]+)$/i.exec(bare) ?? [];
  const isDecimal = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i.test(bare);
  const value = digits
    ? Number(digits.replace(/^0(?=\d)/, "0o")) * (sign === "-" ? -1 : 1)
    : isDecimal && Number(bare);
  return typeof value === "number" && Number.isFinite(value) ? value + 0 : undefined;
}
