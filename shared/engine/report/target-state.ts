/** How a target stands, by its result. A Graft's status, `status`, `targets` and `explain` all go by this. */
import type { COUNTED_STATES } from "../../rulesets/graft-status.js";
import { isNoTarget, isTroubled, type Result } from "./report.js";

export type TargetState = (typeof COUNTED_STATES)[number] | "waiting" | "failed" | "unmatched";

/** A target that the result writes to is `pending`. `skipped` is one that the rule must leave alone. */
export function stateOf(result: Result): TargetState {
  const { code, outcome } = result;
  if (code === "held" || code === "waiting" || code === "paused" || code === "excepted") return code;
  if (outcome === "failed") return "failed";
  if (isTroubled(result)) return "rejected";
  if (code === "unmatched" || code === "undeclared") return "unmatched";
  if (code === "immutable") return "missed";
  if (isNoTarget(result) || code === "protected") return "skipped";
  return outcome === "unchanged" || code === "kept" ? stateOnceWritten(result) : "pending";
}

export function stateOnceWritten({ exception, overridden }: Result): TargetState {
  return exception ? "excepted" : overridden ? "overridden" : "right";
}

/** Why the target is not right. */
export function reasonIn({ unmet, reason, exception, overridden, warnings }: Result): string | undefined {
  const ownValue = overridden && `its owner has set ${overridden.join(", ")}`;
  return unmet ?? reason ?? exception?.reason ?? ownValue ?? warnings.at(-1);
}
