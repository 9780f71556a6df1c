/** What is known of one Kyverno rule while it is converted. */

import type { Kind } from "../../../../shared/kube/objects.js";
import { formatPath } from "../../../../shared/merge/paths.js";
import type { Fields } from "../../../../shared/support/json.js";

/** The rule cannot be converted exactly. The message completes "it is refused, since". */
export class Inexact extends Error {}

export function refuse(reason: string): never {
  throw new Inexact(reason);
}

/** A path in the matched object, or in its pod. `*` stands for any item of a list, or for any key. */
export type Keys = readonly string[];

/** What a rule, or one entry of its `foreach`, reads and writes. */
export type Access = { reads: Set<Keys>; writes: Keys[] };

export class Conversion {
  kinds: Kind[] = [];
  /** Where a Pod rule also applies to pod templates, its expressions read `pod`. */
  root: "object" | "pod" = "object";
  /** CEL conditions, all of which must hold. */
  readonly when: string[] = [];
  readonly sources: Fields = {};
  readonly differences = new Set<string>();
  /** Why the Graft may only change new writes, if that is so. */
  onlyAtAdmission?: string;
  access: Access = { reads: new Set(), writes: [] };
  readonly steps = [this.access];

  /** Starts the next entry of `foreach`, or the next operation of a JSON patch. */
  nextStep(): void {
    this.access = { reads: new Set(), writes: [] };
    this.steps.push(this.access);
  }

  /** Converts a value that is written at `path`. A value that is computed from itself must not reach what Kyverno has changed. */
  writing<T>(path: Keys, convert: () => T): T {
    const before = new Set(this.access.reads);
    const value = convert();
    const reads = [...this.access.reads].filter((read) => !before.has(read));
    if (commonPath([path], reads))
      this.onlyAtAdmission ??=
        "it computes a value from itself, and Kyverno has changed the existing objects already";
    this.access.writes.push(path);
    return value;
  }
}

/** One of the first paths that contains one of the others, or lies in one. */
export function commonPath(paths: Keys[], others: Keys[]): Keys | undefined {
  const overlap = (a: Keys, b: Keys) =>
    a.every((key, at) => at >= b.length || [key, "*"].includes(b[at] ?? "") || key === "*");
  return paths.find((path) => others.some((other) => overlap(path, other)));
}

export const textOf = (path: Keys) => formatPath(path).replaceAll('["*"]', "[*]");
