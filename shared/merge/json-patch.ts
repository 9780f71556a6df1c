import { type Fields, fieldOf, isRecord } from "../support/json.js";
import { replaceItem } from "./list-index.js";
import type { Managed } from "./ownership/ownership.js";
import { childAt, type Path, valueAt, withValue } from "./paths.js";

/** A change by JSON Patch. No `to` removes the field. `at` is where a new list item goes; the default is the end. */
export type Edit = { path: Path; to?: unknown; at?: number };

export type PatchOperation = { op: "add" | "replace" | "remove"; path: string; value?: unknown };

/** Edits an object without changing the original. Each map and list is copied once, however many edits it gets. */
export class Editor {
  private readonly copies = new WeakSet<object>();

  constructor(public object: Fields) {}

  apply(edit: Edit): void {
    if (edit.to === undefined && valueAt(this.object, edit.path) === undefined) return;
    const edited = this.edited(this.object, edit, 0);
    this.object = isRecord(edited) ? edited : {};
  }

  private edited(value: unknown, edit: Edit, depth: number): unknown {
    const step = edit.path[depth];
    if (step === undefined) return edit.to;
    if (typeof step === "string") {
      const fields = isRecord(value) && this.copies.has(value) ? value : { ...(isRecord(value) && value) };
      const child = this.edited(fieldOf(fields, step), edit, depth + 1);
      this.copies.add(fields);
      if (child === undefined) delete fields[step];
      else if (step !== "__proto__") fields[step] = child;
      // An assignment would take this key for the prototype.
      else
        Object.defineProperty(fields, step, {
          value: child,
          enumerable: true,
          writable: true,
          configurable: true,
        });
      return fields;
    }
    const list: unknown[] = !Array.isArray(value) ? [] : this.copies.has(value) ? value : [...value];
    this.copies.add(list);
    const at = depth === edit.path.length - 1 && edit.to !== undefined ? edit.at : undefined;
    const old = at === undefined ? childAt(list, step) : undefined;
    replaceItem(list, old === undefined ? (at ?? list.length) : list.lastIndexOf(old), old, () =>
      this.edited(old, edit, depth + 1),
    );
    return list;
  }
}

export function withEdits(object: Fields, edits: readonly Edit[]): Fields {
  const editor = new Editor(object);
  for (const edit of edits) editor.apply(edit);
  return editor.object;
}

/**
 * The edits as operations on this very version. Each names only what it changes, so no value of another's passes
 * through us, where a 64-bit number would lose digits.
 */
export function jsonPatch(live: Fields & Managed, edits: readonly Edit[]): PatchOperation[] {
  const guard = {
    op: "replace",
    path: "/metadata/resourceVersion",
    value: live.metadata.resourceVersion,
  } as const;
  return [guard, ...operationsFor(live, edits)];
}

/** As `jsonPatch`, with no guard. */
export function operationsFor(object: Fields, edits: readonly Edit[]): PatchOperation[] {
  const editor = new Editor(object);
  return edits.flatMap((edit) => {
    const operation = operationFor(edit, editor.object);
    editor.apply(edit);
    return operation;
  });
}

function operationFor({ path, to, at }: Edit, before: Fields): PatchOperation[] {
  let pointer = "";
  let parent: unknown = before;
  for (const [depth, step] of path.entries()) {
    const last = depth === path.length - 1;
    const holds = typeof step === "string" ? isRecord(parent) : Array.isArray(parent);
    if (!holds)
      return to === undefined
        ? []
        : [{ op: "add", path: pointer, value: withValue({}, ["rest", ...path.slice(depth)], to).rest }];
    if (typeof step === "string") pointer += `/${step.replaceAll("~", "~0").replaceAll("/", "~1")}`;
    else if (Array.isArray(parent)) {
      const index = last && at !== undefined ? -1 : parent.lastIndexOf(childAt(parent, step));
      const place = `${pointer}/${Math.min(at ?? parent.length, parent.length)}`;
      if (index < 0) return to === undefined ? [] : [{ op: "add", path: place, value: to }];
      pointer += `/${index}`;
    }
    parent = childAt(parent, step);
  }
  if (to === undefined) return parent === undefined ? [] : [{ op: "remove", path: pointer }];
  const appended = appendedTo(parent, to);
  if (appended) return appended.map((value) => ({ op: "add", path: `${pointer}/-`, value }));
  return [{ op: parent === undefined ? "add" : "replace", path: pointer, value: to }];
}

/** The new items, if a list keeps all its own. Sending only those spares the server reading the others again. */
function appendedTo(before: unknown, after: unknown): unknown[] | undefined {
  if (!Array.isArray(before) || !Array.isArray(after) || after.length <= before.length) return undefined;
  return before.every((item, index) => item === after[index]) ? after.slice(before.length) : undefined;
}
