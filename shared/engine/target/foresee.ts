/** A write in a dry run: what it would do to the target, and whether the server would take it. */

import { NAMESPACE, type Ref, refTo } from "../../kube/objects.js";
import type { Job } from "../job.js";
import type { Preview } from "../read/preview.js";
import type { Reader } from "../read/reader.js";
import type { Result } from "../report/report.js";
import type { Write } from "./decide.js";
import { DRY_RUN, requestOf, send } from "./requests.js";

/** Records the write in the preview. With `asksServer`, it throws if the server would refuse the write. */
export async function foresee(
  job: Job,
  preview: Preview,
  ref: Ref,
  write: Write,
  reader: Reader,
): Promise<Partial<Result>> {
  const { outcome, prepared } = write;
  const { fieldManager: manager, instance } = job.ruleSet;
  const lacksNamespace = outcome === "created" && !(await hasNamespace(ref, reader));
  // The server has none of what the preview has planned, so it cannot judge a write that builds on that.
  const buildsOnPreview =
    preview.hasPlanned(ref) || preview.hasPlanned(refTo(NAMESPACE, { name: ref.namespace ?? "" }), "created");
  if (preview.asksServer && !buildsOnPreview)
    await job.limit(() => send(job, prepared, requestOf(write), DRY_RUN));
  preview.record(
    ref,
    outcome,
    prepared.plan.changes,
    instance && { manager, members: prepared.planned.claims() },
  );
  const warning = `the namespace ${ref.namespace} does not exist, so this would be rejected; create it first`;
  return {
    warnings: [...prepared.plan.warnings, ...(lacksNamespace ? [warning] : [])],
  };
}

const NAMESPACE_NAMES = { ...NAMESPACE, reads: [] };

/** An account that may not look gets no warning. */
async function hasNamespace({ namespace: name }: Ref, reader: Reader): Promise<boolean> {
  return !name || Boolean(await reader.get(NAMESPACE_NAMES, { name }).catch(() => true));
}
