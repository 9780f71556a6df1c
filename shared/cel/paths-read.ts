/** The paths that an expression reads, each starting with its variable. All that lies under one may be read too. */
import type { ASTNode } from "@marcbachmann/cel-js";
import { variablesOf } from "./macros.js";
import { childrenOf } from "./syntax.js";

export type PathRead = { path: string[]; at: number };

/** A macro's own variables, and the path that each stands for, if any. */
type Bound = ReadonlyMap<string, PathRead | undefined>;

/** An item of a list for which `isList` holds has the path of that list, so that paths run on through it. */
export function pathsRead(root: ASTNode, isList: (path: string[]) => boolean): PathRead[] {
  const reads: PathRead[] = [];

  function use(node: ASTNode, bound: Bound): undefined {
    const read = follow(node, bound);
    if (read) reads.push(read);
  }

  /** The path that the node's value is, unless that has been counted as read. */
  function follow(node: ASTNode, bound: Bound): PathRead | undefined {
    if (node.op === "id")
      return bound.has(node.args) ? bound.get(node.args) : { path: [node.args], at: node.pos };
    if (node.op === "." || node.op === ".?") return into(follow(node.args[0], bound), node.args[1], node);
    if (node.op === "[]" || node.op === "[?]") {
      const [outer, key] = [follow(node.args[0], bound), node.args[1]];
      if (key.op === "value" && typeof key.args === "string" && key.args !== "*")
        return into(outer, key.args, key);
      use(key, bound);
      if (outer && isList(outer.path)) return outer;
      return void (outer && reads.push(outer));
    }
    if (node.op === "rcall" && variablesOf(node.args[0], node.args[2].length) > 0)
      return inMacro(node.args, bound);
    const name = node.op === "call" || node.op === "rcall" ? node.args[0] : undefined;
    for (const child of childrenOf(node)) {
      const read = follow(child, bound);
      // That an object exists, or how many do, takes nothing of it but its identity.
      const isCounted =
        read && (name === "size" ? isList(read.path) : /^has/.test(name ?? "") && isSource(read.path));
      if (read) reads.push(isCounted ? { ...read, path: [...read.path, "kind"] } : read);
    }
    return undefined;
  }

  function inMacro(
    [method, receiver, args]: [string, ASTNode, ASTNode[]],
    bound: Bound,
  ): PathRead | undefined {
    const names = args.slice(0, variablesOf(method, args.length)).map((name) => String(name.args));
    const [first, ...rest] = args.slice(names.length);
    const isBind = method === "bind";
    const over = follow(isBind && first ? first : receiver, bound);
    const item = over && (isBind || isList(over.path)) ? over : undefined;
    if (over && !item) reads.push(over);
    const inner = new Map([
      ...bound,
      ...names.map((name) => [name, name === names.at(-1) ? item : undefined] as const),
    ]);
    for (const body of isBind || !first ? rest : [first, ...rest]) use(body, inner);
    return method === "filter" ? item : undefined;
  }

  use(root, new Map());
  return reads;
}

function isSource([variable, ...rest]: string[]): boolean {
  return variable === "sources" && rest.length === 1;
}

/** The place stays that of the variable's first field, which is where a wrong name is. */
function into(outer: PathRead | undefined, key: string, node: ASTNode): PathRead | undefined {
  return outer && { path: [...outer.path, key], at: outer.path.length === 1 ? node.pos : outer.at };
}
