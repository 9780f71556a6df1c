/** Read, want, compare: everything about one target up to the write. */

import { isPaused, type KubeObject, PAUSED, type Ref } from "../kube/objects.js";
import { wantedLeaves } from "../merge/leaves.js";
import { otherOwners, ownedPaths } from "../merge/ownership.js";
import { formatPath, type Path, pruned, startsWith } from "../merge/paths.js";
import { isBlank, type Plan, planMerge, uncovered, withChanges } from "../merge/plan.js";
import type { Rule, Want } from "../rules/rule.js";
import { isWant } from "../rules/rule-check.js";
import { impliesTargets, mustExist, plannedTarget } from "../rules/scope.js";
import type { Section } from "../rules/settings.js";
import { InputError } from "../support/errors.js";
import { blankObject } from "./preview.js";
import type { Reader } from "./reader.js";
import { readsFor } from "./reads.js";

export type Write = { outcome: "created" | "patched" | "deleted"; live: KubeObject; plan: Plan };
export type Decision = Write | { outcome: "unchanged"; plan: Plan } | { outcome: "skipped"; reason: string };

const GONE: Decision = { outcome: "skipped", reason: "it does not exist" };

/** Throws an `InputError` where a person must act. */
export async function decide(ref: Ref, rule: Rule, section: Section, reader: Reader): Promise<Decision> {
  const releasing = section.mode === "release";
  const found = await reader.get(plannedTarget(rule), ref);
  if (!found && (releasing || !(mustExist(rule, ref) || impliesTargets(rule)))) return GONE;
  const live = found ?? blankObject(ref);
  if (live.metadata.deletionTimestamp) return { outcome: "skipped", reason: "it is terminating" };
  if (isPaused(live)) return { outcome: "skipped", reason: `it is paused by the annotation ${PAUSED}` };

  const read = readsFor(rule.sources ?? [], live, reader);
  const want: Want = await (releasing
    ? (rule.release?.(live, read) ?? { fields: {} })
    : rule.want(live, read));
  if (!isWant(want)) throw new InputError("the rule's want must return { fields }, { keep } or { reject }");
  if ("keep" in want) return { outcome: "skipped", reason: want.keep };
  if ("reject" in want) throw new InputError(want.reject);

  const { fieldManager: manager, onConflict } = section;
  if (!("fields" in want)) throw new InputError("the rule's want must return { fields }");
  checkCoverage(rule, want, live, manager);
  const plan = planMerge(live, { fields: want.fields, retire: want.retire, manager, onConflict });
  plan.warnings.unshift(...(want.warnings ?? []));

  if (!found) return plan.apply || mustExist(rule, ref) ? { outcome: "created", live, plan } : GONE;
  if (!plan.apply && plan.remove.length === 0) return { outcome: "unchanged", plan };
  return {
    outcome: rule.deleteWhenEmpty && leavesNothing(live, plan, manager) ? "deleted" : "patched",
    live,
    plan,
  };
}

function checkCoverage(
  rule: Rule,
  want: Extract<Want, { fields: unknown }>,
  live: KubeObject,
  manager: string,
): void {
  const listed = (paths: Path[]) => paths.map(formatPath).join(", ");
  const outside = (paths: readonly Path[], allowed: readonly Path[]) =>
    paths.filter((path) => !allowed.some((prefix) => startsWith(path, prefix)));

  const wanted = wantedLeaves(pruned(want.fields), { metadata: {} }).map(({ path }) => path);
  const undeclared = [...outside(wanted, rule.covers), ...outside(want.retire ?? [], rule.retires ?? [])];
  if (undeclared.length > 0) {
    throw new InputError(
      `the rule writes ${listed(undeclared)}, which its covers and retires do not declare`,
    );
  }
  const strays = uncovered(ownedPaths(live, manager), rule.covers);
  if (strays.length > 0) {
    throw new InputError(
      `the field manager ${manager} also owns ${listed(strays)}, which an apply would delete; set another fieldManager`,
    );
  }
}

function leavesNothing(live: KubeObject, plan: Plan, manager: string): boolean {
  const shared = ownedPaths(live, manager).some((path) => otherOwners(live, path, manager).length > 0);
  return !shared && isBlank(withChanges(live, plan.changes));
}
