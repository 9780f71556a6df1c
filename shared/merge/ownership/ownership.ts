import { shortHash } from "../../support/display.js";
import { type Fields, fieldOf, isEmptyMap, isRecord } from "../../support/json.js";
import type { Path, Step } from "../paths.js";

export type ManagedFieldsEntry = {
  manager?: string;
  operation?: string;
  apiVersion?: string;
  subresource?: string;
  time?: string;
  fieldsType?: string;
  fieldsV1?: Fields;
};

export type Managed = {
  metadata: { uid?: string; resourceVersion?: string; managedFields?: ManagedFieldsEntry[] };
};

/** The server's name for whoever wrote before it tracked ownership. */
export const UNTRACKED = "before-first-apply";

/** "We own" means this entry and no other: the same name's `Update` entry is out of an apply's reach. */
export function isApplyOf(entry: ManagedFieldsEntry, manager: string): boolean {
  return entry.manager === manager && entry.operation === "Apply" && !entry.subresource;
}

/** Our JSON Patches go under this name, so that what one took is told apart from another tool's update under ours. */
export function interimManager(manager: string): string {
  return `${manager.length > 120 ? `${manager.slice(0, 100)}-${shortHash(manager)}` : manager}-patch`;
}

export function isInterimOf(entry: ManagedFieldsEntry, manager: string): boolean {
  return entry.operation === "Update" && entry.manager === interimManager(manager);
}

export function otherEntries(object: Managed, manager: string): ManagedFieldsEntry[] {
  return (object.metadata.managedFields ?? []).filter((entry) => !isApplyOf(entry, manager));
}

/** The `fieldsV1` tree that `manager` has applied, empty if it has applied nothing. */
export function appliedTree(object: Managed, manager: string): Fields {
  return object.metadata.managedFields?.find((entry) => isApplyOf(entry, manager))?.fieldsV1 ?? {};
}

export function stepOf(key: string): Step {
  return key.startsWith("f:") ? key.slice(2) : { item: key };
}

export function fieldsKey(step: Step): string {
  return typeof step === "string" ? `f:${step}` : step.item;
}

/** A tree's branches. The key `.` only says that the node itself is owned too. */
export function branchesOf(tree: unknown): [Step, Fields][] {
  const branches: [Step, Fields][] = [];
  for (const [key, child] of isRecord(tree) ? Object.entries(tree) : []) {
    if (key !== "." && isRecord(child)) branches.push([stepOf(key), child]);
  }
  return branches;
}

export function subtreeAt(tree: unknown, path: Path): unknown {
  return path.reduce((node: unknown, step) => fieldOf(node, fieldsKey(step)), tree);
}

/** The deepest paths of a `fieldsV1` tree. */
export function leavesOf(tree: Fields, at: Path = []): Path[] {
  const branches = branchesOf(tree);
  if (branches.length === 0) return at.length > 0 ? [at] : [];
  return branches.flatMap(([step, child]) => leavesOf(child, [...at, step]));
}

/** Whether the node itself is owned, and not only something under it. */
export function ownsNode(tree: Fields): boolean {
  return isEmptyMap(tree) || Object.hasOwn(tree, ".");
}

/** Every owned node of a `fieldsV1` tree that starts at `at`, each before those under it. */
export function membersOf(tree: Fields, at: Path = []): Path[] {
  const under = branchesOf(tree).flatMap(([step, child]) => membersOf(child, [...at, step]));
  return at.length > 0 && ownsNode(tree) ? [at, ...under] : under;
}

/** The `fieldsV1` tree with these members. */
export function treeOf(members: readonly Path[]): Fields {
  type Tree = { [key: string]: Tree };
  const root: Tree = {};
  const nodes = members.map((path) =>
    path.reduce((node: Tree, step) => {
      const child = node[fieldsKey(step)] ?? {};
      node[fieldsKey(step)] = child;
      return child;
    }, root),
  );
  for (const node of nodes) if (!isEmptyMap(node)) node["."] = {};
  return root;
}

export function ownedPaths(object: Managed, manager: string): Path[] {
  return leavesOf(appliedTree(object, manager));
}

/** Who else holds the field at `path`, or anything under it. */
export function otherOwners(object: Managed, path: Path, manager: string): string[] {
  const names = (object.metadata.managedFields ?? [])
    .filter((entry) => !isApplyOf(entry, manager) && subtreeAt(entry.fieldsV1, path) !== undefined)
    .map((entry) => entry.manager ?? "an unnamed manager");
  return [...new Set(names)];
}

/** Every manager's view of one field. Together they show how the server merges it, with no schema at hand. */
export function treesAt(object: Managed, path: Path): Fields[] {
  return (object.metadata.managedFields ?? [])
    .map((entry) => subtreeAt(entry.fieldsV1, path))
    .filter(isRecord);
}

/** Whether the field is owned only as a whole, as an atomic map is. */
export function ownedWhole(object: Managed, path: Path): boolean {
  const trees = treesAt(object, path);
  return trees.length > 0 && trees.every(isEmptyMap);
}

export function otherTreesAt(object: Managed, path: Path, manager: string): Fields[] {
  return treesAt({ metadata: { managedFields: otherEntries(object, manager) } }, path);
}
