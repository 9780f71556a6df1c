/** Read, want, compare: everything about one target up to the write. */

import { FINALIZERS } from "../kube/metadata-keys.js";
import type { Ref } from "../kube/objects.js";
import { isPaused, PAUSED } from "../kube/objects.js";
import { holdsNothing } from "../merge/emptiness.js";
import { appliedTree, subtreeAt } from "../merge/ownership.js";
import type { Plan } from "../merge/plan.js";
import { writes } from "../merge/plan.js";
import type { Schema } from "../merge/schema.js";
import type { Rule, Want } from "../rules/rule.js";
import { impliesTargets, mustExist, plannedTarget } from "../rules/scope.js";
import { checkWant } from "../rules/want-check.js";
import { InputError } from "../support/errors.js";
import type { Job } from "./job.js";
import type { Prepared } from "./prepare.js";
import { prepare } from "./prepare.js";
import { blankObject } from "./preview.js";
import type { Reader } from "./reader.js";
import { readsFor } from "./reads.js";
import { changesNothing } from "./write.js";

export type Write = Prepared & { outcome: "created" | "patched" | "deleted" };
export type Decision = Write | { outcome: "unchanged"; plan: Plan } | { outcome: "skipped"; reason: string };

const GONE: Decision = { outcome: "skipped", reason: "it does not exist" };
const TERMINATING: Decision = { outcome: "skipped", reason: "it is terminating" };

/** Throws an `InputError` where a person must act. */
export async function decide(job: Job, rule: Rule, ref: Ref, reader: Reader): Promise<Decision> {
  const { mode, fieldManager: manager, onConflict, onRelease } = job.section;
  const releasing = mode === "release";
  const found = await reader.get(plannedTarget(rule), ref);
  if (!found && (releasing || !(mustExist(rule, ref) || impliesTargets(rule)))) return GONE;
  const live = found ?? blankObject(ref);
  const terminating = Boolean(live.metadata.deletionTimestamp);
  // Of all our fields, only a finalizer matters to an object that is on its way out.
  if (terminating && !subtreeAt(appliedTree(live, manager), FINALIZERS)) return TERMINATING;
  if (isPaused(live)) return { outcome: "skipped", reason: `it is paused by the annotation ${PAUSED}` };

  const read = readsFor(rule.sources ?? [], live, reader);
  const want: Want = await (releasing
    ? (rule.release?.(live, read) ?? { fields: {} })
    : rule.want(live, read));
  checkWant(want);
  if ("keep" in want) return { outcome: "skipped", reason: want.keep };
  if ("reject" in want) throw new InputError(want.reject);

  const { add, defaults, retire } = want;
  const fields = ("fields" in want && want.fields) || {};
  const prepared = await prepare(job, rule, live, {
    fields,
    add,
    defaults,
    retire,
    manager,
    onConflict,
    onRelease,
  });
  const { plan } = prepared;
  plan.warnings.unshift(...(want.warnings ?? []));

  if (!found) return writes(plan) || mustExist(rule, ref) ? { ...prepared, outcome: "created" } : GONE;
  if (!writes(plan)) return terminating ? TERMINATING : { outcome: "unchanged", plan };
  if (prepared.doubtful && (await changesNothing(job, prepared))) return { outcome: "unchanged", plan };
  const deletes = rule.deleteWhenEmpty && !terminating && (await leavesNothing(job, prepared));
  return { ...prepared, outcome: deletes ? "deleted" : "patched" };
}

async function leavesNothing({ client }: Job, { live, after, intent, rule }: Prepared): Promise<boolean> {
  const verdict = (schema?: Schema) => holdsNothing(live, after, intent.manager, schema);
  return verdict() ?? verdict(await client.schemas.of(rule.target)) ?? false;
}
