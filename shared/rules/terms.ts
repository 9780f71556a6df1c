/** The terms on which a section or a Graft writes. Both have the same keys, and each key has one default. */

import * as z from "zod/mini";

export const USUAL_TERMS = {
  mode: "enforce",
  onConflict: "force",
  onRelease: "restore",
  maxRemovals: 20,
  rollout: {},
} as const;

const optional = <S extends z.ZodMiniType>(help: string, schema: S) =>
  z.optional(schema.check(z.describe(help)));

export const TERM_KEYS = {
  mode: optional(
    "observe writes nothing, and release takes all back. The default is enforce.",
    z.enum(["enforce", "observe", "release"]),
  ),
  onConflict: optional(
    "yield leaves a value that another manager holds. The default is force.",
    z.enum(["force", "yield"]),
  ),
  onRelease: optional(
    "Whether what we displaced comes back. The default is restore.",
    z.enum(["remove", "restore"]),
  ),
  maxRemovals: optional(
    "How many targets may lose something in ten minutes before the rest wait for approval, or unlimited. The default is 20.",
    z.union(
      [z.int().check(z.minimum(0), z.maximum(10_000)), z.literal("unlimited")],
      "must be a whole number from 0 to 10000, or unlimited",
    ),
  ),
};

/** A key that is on unless it is `false`. `true` means the same as `{}`. */
export function orOff<S extends z.ZodMiniType>(keys: S) {
  return z.union([keys, z.boolean()], "must be a map, or false");
}

/** The map that a key of `orOff` stands for, or `undefined` if it is off. */
export function unlessOff<T extends object>(given: T | boolean | undefined): Partial<T> | undefined {
  return typeof given === "object" ? given : given === false ? undefined : {};
}

/** A wrong pod template in these namespaces can stop the cluster, or kubegraft itself. `named` are those that a rule names in full. */
export function protectedNamespaces(home: string, named: readonly string[] = []): string[] {
  return ["kube-system", home].filter((namespace) => !named.includes(namespace));
}
