/** A write: the plan's request, and after a JSON Patch the requests that hand ownership back. */

import { hasStatus, UnfinishedError } from "../../kube/errors.js";
import type { KubeObject } from "../../kube/objects.js";
import type { FieldChange } from "../../merge/plan/draft.js";
import { writes } from "../../merge/plan/plan.js";
import { InputError } from "../../support/errors.js";
import type { Job } from "../job.js";
import type { Write } from "./decide.js";
import { handBack, rehearseHandBack } from "./hand-back.js";
import { isRefusal, releasablePart } from "./irreversible.js";
import { type Prepared, preparedAgain } from "./prepare.js";
import { requestOf, send, sharesFields } from "./requests.js";

export type WriteOutcome = "created" | "patched" | "deleted" | "unchanged";

export type Attempt = {
  number: number;
  /** Gains what each step is answered with, which may be only metadata. */
  answers: KubeObject[];
  /**
   * Hears of changes as each step is answered, since a later one may still fail. Returns false if `object` shows that
   * the server undid them all.
   */
  stored(changes: FieldChange[], object?: KubeObject): boolean;
  /** Hears what a release had to leave behind. */
  left(warnings: string[]): void;
};

export async function write(job: Job, decision: Write, attempt: Attempt): Promise<WriteOutcome> {
  try {
    return await writePlan(job, decision, attempt);
  } catch (error) {
    if (!decision.isFinalRelease || decision.outcome !== "patched" || !isRefusal(error)) throw error;
    if (attempt.answers.length > 0)
      throw new UnfinishedError("only a part of it was released", { cause: error });
    const { prepared, warnings, denial } = await releasablePart(job, decision.prepared, error);
    const outcome = await writePatch(job, prepared, attempt);
    attempt.left(warnings);
    if (denial) throw denial;
    return outcome;
  }
}

async function writePlan(job: Job, decision: Write, attempt: Attempt): Promise<WriteOutcome> {
  const { outcome, prepared } = decision;
  const { live, plan, intent, fullAnswer } = prepared;
  const request = requestOf(decision);
  if (request.is === "patch") return writePatch(job, prepared, attempt);
  const { created, object } = await send(job, prepared, request, { fullAnswer }).catch((cause: unknown) => {
    // The first time, the namespace may have been deleted since the read, and the rule may now want nothing.
    if (!prepared.isNew || attempt.number === 1 || !hasStatus(cause, 404)) throw cause;
    throw new InputError(`the namespace ${live.metadata.namespace} does not exist; create it first`, {
      cause,
    });
  });
  if (request.is === "delete") {
    attempt.stored(plan.changes);
    return "deleted";
  }
  if (!isChanged(prepared, object, attempt) && !created) return "unchanged";
  // A new object is applied whole, and then gives up what it should not own.
  if (outcome === "created" && sharesFields(intent))
    await writePatch(job, await preparedAgain(job, prepared, object), { ...attempt, stored: () => true });
  return created ? "created" : "patched";
}

export async function writePatch(job: Job, given: Prepared, attempt: Attempt): Promise<WriteOutcome> {
  const prepared = given.live.metadata.managedFields?.length ? given : await tracked(job, given);
  const { plan, fullAnswer } = prepared;
  if (!plan.patch && writes(plan)) throw new UnfinishedError("its ownership changed before the patch");
  if (!plan.patch) return "unchanged";
  await rehearseHandBack(job, prepared);
  const { object } = await send(job, prepared, { is: "patch", edits: plan.patch.edits }, { fullAnswer });
  const changed = isChanged(prepared, object, attempt);
  await handBack(job, prepared, object, attempt.answers);
  if (prepared.planned.unfinished) throw new UnfinishedError("it was released, and is not yet set again");
  return changed ? "patched" : "unchanged";
}

/** Reports what a request stored, and says whether that was anything. */
function isChanged({ live, plan }: Prepared, answer: KubeObject, { stored, answers }: Attempt): boolean {
  answers.push(answer);
  // The write that takes an object's last finalizer deletes it, and is answered with the object as it was.
  if (live.metadata.deletionTimestamp) return stored(plan.changes);
  return stored(plan.changes, answer) && answer.metadata.resourceVersion !== live.metadata.resourceVersion;
}

/** The server starts to track an object at its first apply, when it gives what is there to one name. */
async function tracked(job: Job, prepared: Prepared): Promise<Prepared> {
  const { live } = prepared;
  const fields = { metadata: { resourceVersion: live.metadata.resourceVersion } };
  const { metadata } = (await send(job, prepared, { is: "apply", fields })).object;
  return preparedAgain(job, prepared, { ...live, metadata });
}
