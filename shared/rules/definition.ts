/** What a function declares around its rules, and what a Graft is compiled to. */

import type { $ZodType } from "zod/v4/core";
import { isDnsLabel } from "../kube/metadata-keys.js";
import type { Kind, KubeObject, Name } from "../kube/objects.js";
import type { Path } from "../merge/paths.js";
import type { Schema } from "../merge/schema/schema.js";
import { InputError } from "../support/errors.js";
import type { Problem } from "../support/issues.js";
import { isRecord } from "../support/json.js";
import type { Pacing, RolloutKeys } from "./pacing.js";
import type { Rule } from "./rule.js";

export type FunctionDefinition<S = unknown> = {
  /** In kebab-case. Its settings section and its entry point are the same name in camelCase. */
  name: string;
  settings: $ZodType<S>;
  /** What is wrong with settings that their schema cannot judge alone. */
  faults?(settings: S, context: { settingsMap: Name }): Iterable<Problem>;
  /** What is allowed, and is probably a mistake. */
  doubts?(settings: S): Iterable<Problem>;
  /** Its own defaults for the keys that every section has. */
  terms?: Partial<Pick<Terms, "maxRemovals" | "onRelease"> & { rollout: RolloutKeys | false }>;
  /** The namespaces that the settings name in full. Its rules may change pod templates there, even in `kube-system`. */
  namedNamespaces?(settings: S): readonly string[];
  /** Its rules call `read.hashKey`, so its role covers the key's Secret. */
  hashesSecrets?: boolean;
  /** Only the function `graft` has this. */
  compileGraft?: CompileGraft;
  /** In order: one rule's target may be a later rule's source. */
  rules(settings: S, context: { fieldManager: string; settingsMap?: Name }): readonly Rule[];
};

/** Declares a function. It infers the settings' type from their schema. */
export function defineFunction<S>(definition: FunctionDefinition<S>): FunctionDefinition<S> {
  if (
    typeof definition.name !== "string" ||
    !isDnsLabel(definition.name) ||
    !/^[a-z]/.test(definition.name)
  ) {
    throw new InputError(
      `"${definition.name}" is not a valid function name: use lower-case words joined by -`,
    );
  }
  if (
    !isRecord(definition.settings) ||
    !("_zod" in definition.settings) ||
    typeof definition.rules !== "function"
  ) {
    throw new InputError(
      `the function ${definition.name} needs settings, a zod 4 object schema, and rules, a function`,
    );
  }
  return definition;
}

export function camelCase(name: string): string {
  return name.replace(/-+(.)/g, (_, letter: string) => letter.toUpperCase());
}

/** The functions among a module's exports, each of which may be one or a list. */
export function definitionsIn(exported: object): FunctionDefinition[] {
  return Object.values(exported)
    .flat()
    .filter((value) => typeof value?.name === "string" && typeof value.rules === "function");
}

/** How a section writes. */
export type Terms = {
  mode: "enforce" | "observe" | "release";
  onConflict: "force" | "yield";
  onRelease: "remove" | "restore";
  maxRemovals: number | "unlimited";
  /** Paces the writes that restart pods. Without it, they go at once. */
  rollout?: Pacing;
  /** Others' writes pass through these of its rules. With `only`, stored objects are left alone. */
  admission?: { rules: readonly Rule[]; only: boolean; obstacle?: string };
  /** It changes no pod template in these, except to release. */
  protectedNamespaces: readonly string[];
  /** The namespaces whose Grafts win a field from those of any other. */
  priorityNamespaces?: readonly string[];
  /** With `false`, a target's own annotations neither pause it nor except it. */
  allowOptOut?: boolean;
  /** When each of a Graft's exceptions expires. */
  expiries?: readonly { until: number; reason: string }[];
  /** The clause of a Graft's own text that the object fails. With `isUnmatched`, its rules have passed the object over. */
  mismatch?(object: KubeObject, facts: { namespace?: KubeObject; isUnmatched: boolean }): string | undefined;
};

/** Where rules may have written: a kind, a part of its objects, and paths in those. */
export type Footprint = Pick<Kind, "apiVersion" | "kind"> & {
  namespace?: string;
  names?: readonly string[];
  paths: readonly Path[];
  /** Paths that were written earlier, and have been released. A rollback may bring our values back there. */
  released?: readonly Path[];
  creates?: boolean;
  /** What was written may be a Secret's. */
  secret?: boolean;
};

/** Throws a `SpecError`, but never for a Graft that is being deleted. */
export type CompileGraft = (object: KubeObject, context: GraftContext) => Promise<Compiled>;

export type GraftContext = {
  fieldManager: string;
  /** The mode of the function's own section, which overrules a Graft's `enforce`. */
  mode: Terms["mode"];
  /** What the function's own section says, or `undefined` where there are no settings to ask. */
  settings: unknown;
  /** kubegraft's own namespace. */
  home: string;
  /** The API server's time. */
  now(): number;
  /** Where earlier versions may have written. The rules must release what is no longer wanted there. */
  recorded: readonly Footprint[] | undefined;
  /** The kind with its plural and scope, or `undefined` if that is not known. */
  served(kind: Kind, options?: { inAnyVersion: boolean }): Promise<Kind | undefined>;
  /** Absent where there is no cluster to ask. */
  schemaOf?(kind: Kind): Promise<Schema>;
  /** As `Reads.inTurn`. Absent where nothing else runs. */
  inTurn?<R>(work: () => R): Promise<R>;
};

/** `footprints` are those of what it wants now. */
export type Compiled = Terms & { rules: Rule[]; footprints: Footprint[] };
