/** What an invocation says about each target. Programs decide by a result's `code`. Its `reason` is only for people. */

import { ApiError, isTransient, UnknownKindError } from "../../kube/errors.js";
import type { Kind, Ref } from "../../kube/objects.js";
import { refTo } from "../../kube/objects.js";
import type { Exception } from "../../rules/rule.js";
import { InputError, messageOf } from "../../support/errors.js";

export const OUTCOMES = [
  "created",
  "patched",
  "deleted",
  "unchanged",
  "skipped",
  "rejected",
  "failed",
] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** Each code, and its outcome. docs/reference/payloads.md says what they mean. */
const OUTCOME_OF = {
  created: "created",
  patched: "patched",
  deleted: "deleted",
  unchanged: "unchanged",
  absent: "skipped",
  missing: "skipped",
  terminating: "skipped",
  unmatched: "skipped",
  retained: "skipped",
  immutable: "skipped",
  protected: "skipped",
  excepted: "skipped",
  kept: "skipped",
  paused: "skipped",
  undeclared: "skipped",
  off: "skipped",
  superseded: "skipped",
  orphaned: "skipped",
  waiting: "skipped",
  deferred: "skipped",
  invalid: "rejected",
  "unknown-kind": "rejected",
  forbidden: "rejected",
  refused: "rejected",
  held: "rejected",
  halted: "rejected",
  reverted: "rejected",

  interrupted: "failed",
  unavailable: "failed",
  timeout: "failed",
  error: "failed",
} as const satisfies Record<string, Outcome>;
export type Code = keyof typeof OUTCOME_OF;

export function isCode(code: unknown): code is Code {
  return typeof code === "string" && Object.hasOwn(OUTCOME_OF, code);
}

/** No `to` means removed, and no `from` means added. `takenFrom` names the managers that held the old value. */
export type Change = { path: string; from?: unknown; to?: unknown; takenFrom?: string[] };
export type Result = {
  /** The `namespace/name` of the Graft that it is from. */
  instance?: string;
  target: Ref;
  outcome: Outcome;
  code: Code;
  reason?: string;
  /** Why a wanted value is not set. The rest of the write is made. */
  unmet?: string;
  /** Why the rule leaves out the target, or some of its containers. */
  exception?: Exception;
  /** The paths at which the owner's own value beats our default. */
  overridden?: string[];
  /** The brake holds its removals. */
  held?: true;
  /** The write changes the pod template of a Deployment, a StatefulSet or a DaemonSet. */
  restarts?: true;
  /** The managers whose next apply will conflict with the write. */
  conflicts?: string[];
  changes: Change[];
  warnings: string[];
};
/** `removals` is in a dry run in which targets would lose something: how many, and how many of those the brake would hold. */
export type Report = {
  function: string;
  /** In a fleet. */
  cluster?: string;
  instance?: string;
  dryRun?: true;
  results: Result[];
  removals?: Removals;
  /** In a `diff` of a folder: the deployed Grafts that the folder lacks. */
  uncounted?: string[];
};
export type Removals = { targets: number; held: number };

/** Why a target is left as it is. */
export type Cause = { code: Code; reason: string };

export class DeadlineError extends Error {}

export function resultFor(target: Ref, { code, reason }: { code: Code; reason?: string }): Result {
  return {
    target,
    outcome: OUTCOME_OF[code],
    code,
    ...(reason !== undefined && { reason }),
    changes: [],
    warnings: [],
  };
}

/** The target of a result that is about every object of a kind. */
export function wholeKind(kind: Kind): Ref {
  return refTo(kind, { name: "*" });
}

export function isWholeKind({ name }: Ref): boolean {
  return name === "*";
}

export function resultOfError(target: Ref, error: unknown): Result {
  const code = codeFor(error);
  if (code === "terminating") return resultFor(target, { code, reason: "its namespace is terminating" });
  // Such an error is a bug, most likely in a user's rule, so the reason says where it was thrown.
  const frame = code === "error" && error instanceof Error && /^\s+(at .*)$/m.exec(error.stack ?? "")?.[1];
  return resultFor(target, { code, reason: `${messageOf(error)}${frame ? `, ${frame}` : ""}` });
}

function codeFor(error: unknown): Code {
  if (error instanceof InputError) return error instanceof UnknownKindError ? "unknown-kind" : "invalid";
  if (isTransient(error)) return "unavailable";
  if (!(error instanceof ApiError)) return error instanceof DeadlineError ? "timeout" : "error";
  if (error.hasCause("NamespaceTerminating")) return "terminating";
  return error.isRefusedByRbac ? "forbidden" : "refused";
}

export function needsAttention({ outcome }: Result): boolean {
  return outcome === "rejected" || outcome === "failed";
}

/** Whether the target is not right, and no write of ours will change that. */
export function isTroubled(result: Result): boolean {
  const isLeftAlone = result.outcome === "skipped" && result.warnings.length > 0;
  return needsAttention(result) || isLeftAlone || result.unmet !== undefined;
}

export function isWrite({ outcome }: Result): boolean {
  return outcome === "created" || outcome === "patched" || outcome === "deleted";
}

export function isForbidden({ code }: Result): boolean {
  return code === "forbidden";
}

const NO_TARGET: Code[] = ["absent", "terminating", "unmatched", "retained"];

/** Whether the object turned out to be no target. */
export function isNoTarget({ code }: Result): boolean {
  return NO_TARGET.includes(code);
}
