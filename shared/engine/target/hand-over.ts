/** Before a write takes something from a target, what a successor also wants there becomes the successor's. No value changes. */

import { isTransient, UnfinishedError } from "../../kube/errors.js";
import { refTo } from "../../kube/objects.js";
import { asIfWrittenBy, transfer } from "../../merge/ownership/transfer.js";
import { coveringOwned } from "../../rules/coverage.js";
import { declares } from "../../rules/scope.js";
import type { Job } from "../job.js";
import { decide } from "./decide.js";
import type { Prepared } from "./prepare.js";
import { readTarget } from "./prepare.js";
import { type Attempt, writePatch } from "./write.js";

/** Returns whether a successor took anything. The target must then be read and decided again. */
export async function handOver(
  job: Job,
  leaving: Prepared,
  context: Parameters<typeof decide>[0],
): Promise<boolean> {
  const ref = refTo(leaving.rule.target, leaving.live.metadata);
  const from = { manager: leaving.intent.manager, ...leaving.planned };
  for (const { ruleSet, willWrite } of (await job.successors?.()) ?? []) {
    const declared = ruleSet.rules.find(({ target }) => declares(target, ref));
    if (!declared) continue;
    const { subject } = await readTarget(ruleSet, declared, ref, context.reader);
    if (subject.object.metadata.resourceVersion !== leaving.live.metadata.resourceVersion)
      throw new UnfinishedError("it changed while it was being handed over");

    const manager = ruleSet.fieldManager;
    const object = asIfWrittenBy(subject.object, from.manager, manager);
    const decision = await decide({ ...context, ruleSet }, coveringOwned(declared, object, manager), {
      is: "stored",
      object,
    }).catch((error: unknown) => {
      // The successor's own status says what is wrong with it.
      if (isTransient(error)) throw error;
    });
    if (decision?.outcome !== "unchanged" && decision?.outcome !== "patched") continue;
    const patch = transfer(subject.object, from, manager, decision.prepared?.planned);
    if (!patch || !(await willWrite(ref))) continue;

    const plan = { apply: undefined, remove: [], changes: [], warnings: [], patch };
    const attempt: Attempt = { number: 1, answers: [], stored: () => true, left() {} };
    const planned = { ...leaving.planned, unfinished: false };
    await job.limit(() =>
      writePatch(job, { ...leaving, plan, planned, intent: { fields: {}, manager } }, attempt),
    );
    return true;
  }
  return false;
}
