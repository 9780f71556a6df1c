import { isTransient } from "../kube/errors.js";
import type { Ref } from "../kube/objects.js";
import { retrying, waitAskedBy } from "../kube/retry.js";
import type { FieldChange } from "../merge/draft.js";
import { formatPath } from "../merge/paths.js";
import type { Rule } from "../rules/rule.js";
import { plannedTarget } from "../rules/scope.js";
import { decide } from "./decide.js";
import type { Job } from "./job.js";
import type { Reader } from "./reader.js";
import { type Result, reportedChange, resultOfError, untouched } from "./report.js";
import { recordWarning } from "./warnings.js";
import { write } from "./write.js";

type Task = { ref: Ref; stored: FieldChange[]; result?: Result };

/**
 * Reconciles one rule's targets side by side, and never throws. Those that met transient trouble go round
 * again together, from a fresh read; the rest are done.
 */
export async function reconcileBatch(
  job: Job,
  rule: Rule,
  refs: Ref[],
  firstReader: Reader,
): Promise<Result[]> {
  const tasks = refs.map((ref): Task => ({ ref, stored: [] }));
  let pending = tasks;

  async function round(attempt: number): Promise<void> {
    const reader = attempt === 1 ? firstReader : job.newReader();
    const setbacks = new Map<Task, unknown>();
    await Promise.all(
      pending.map(async (task) => {
        task.result = await reconcile(job, rule, task, { reader, attempt }).catch((error: unknown) => {
          if (isTransient(error)) setbacks.set(task, error);
          return resultOfError(task.ref, error);
        });
      }),
    );
    pending = [...setbacks.keys()];
    if (pending.length > 0)
      throw [...setbacks.values()].reduce((a, b) => (waitAskedBy(b) > waitAskedBy(a) ? b : a));
  }

  // Each task's result already holds the error that outlasted the retries.
  await retrying(round, job.deadline).catch(() => {});
  if (!job.preview)
    await Promise.all(tasks.map(({ result }) => result && warnIfRejected(job, rule, result, firstReader)));
  return tasks.flatMap(({ ref, stored, result }) => {
    if (!result) return [];
    const outcome = result.outcome === "unchanged" && stored.length > 0 ? "patched" : result.outcome;
    return { ...result, outcome, changes: stored.map((change) => reportedChange(ref, change)) };
  });
}

async function reconcile(
  job: Job,
  rule: Rule,
  { ref, stored }: Task,
  { reader, attempt }: { reader: Reader; attempt: number },
): Promise<Result> {
  const { limit, preview, deadline } = job;
  const decision = await decide(job, rule, ref, reader);
  if (decision.outcome === "skipped") return untouched(ref, "skipped", decision.reason);
  const { changes, warnings } = decision.plan;
  const result: Result = { target: ref, outcome: decision.outcome, changes: [], warnings };
  if (decision.outcome === "unchanged") return result;

  if (preview) {
    preview.record(ref, decision.outcome, changes);
    stored.push(...changes);
    return result;
  }
  return limit(async () => {
    if (Date.now() > deadline)
      return untouched(ref, "failed", "the request's deadline passed before its turn");
    const outcome = await write(job, decision, {
      number: attempt,
      stored: (done) => void stored.push(...done),
    });
    const ignored = outcome === "unchanged" ? changes.filter((change) => !stored.includes(change)) : [];
    for (const { path } of ignored)
      warnings.push(
        `the server did not store ${formatPath(path)} as sent; an admission policy may be changing it`,
      );
    return { ...result, outcome };
  });
}

async function warnIfRejected(
  job: Job,
  rule: Rule,
  { target, outcome, reason = "" }: Result,
  reader: Reader,
): Promise<void> {
  if (outcome !== "rejected" || Date.now() > job.deadline) return;
  // A reference that cannot even be read may be forged, and a forged event must cost no write.
  const read = await reader.get(plannedTarget(rule), target).then(
    (live) => ({ uid: live?.metadata.uid }),
    () => undefined,
  );
  if (!read) return;
  const component = `kubegraft-${job.section.definition.name}`;
  await job.limit(() =>
    recordWarning(job, { about: target, ...read, reason: "Rejected", message: reason, component }),
  );
}
