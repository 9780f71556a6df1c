/** One target, through all its attempts: read it, decide, ask the permit, write, and report. */

import { setTimeout as sleep } from "node:timers/promises";
import { UnknownKindError } from "../../kube/errors.js";
import { rollsPods } from "../../kube/health.js";
import type { KubeObject, Ref } from "../../kube/objects.js";
import { idOf } from "../../kube/objects.js";
import { retrying } from "../../kube/retry.js";
import { hasTrace } from "../../merge/note/note.js";
import { formatPath } from "../../merge/paths.js";
import type { FieldChange } from "../../merge/plan/draft.js";
import type { PermitBatch } from "../../permits/permit-batch.js";
import { requireAdmittedPod } from "../../permits/rollout/pods.js";
import type { Rule, Wish } from "../../rules/rule.js";
import { InputError } from "../../support/errors.js";
import type { Job } from "../job.js";
import type { Reader } from "../read/reader.js";
import type { Code, Result } from "../report/report.js";
import { DeadlineError, isWrite, resultFor, resultOfError } from "../report/report.js";
import { Secrecy, secrecyOf } from "../report/secrecy.js";
import { capped, reportedChange } from "../report/shown.js";
import type { WriteAnswer } from "../trigger.js";
import type { Decision, Write } from "./decide.js";
import { decide, isWriting } from "./decide.js";
import type { Read } from "./effects.js";
import { conflictsOf, lossIn, noting } from "./effects.js";
import { foresee } from "./foresee.js";
import { handOver } from "./hand-over.js";
import type { Subject } from "./prepare.js";
import { readTarget } from "./prepare.js";
import { changesNothing } from "./requests.js";
import type { Restarting } from "./restart.js";
import { mustAwaitRollout, restartEventOf, restartIn, restartingBy } from "./restart.js";
import { asStoredIn, notStored } from "./stored.js";
import { type WriteOutcome, write } from "./write.js";

/** A write that takes this long gives its place to another. */
export const SLOW_MS = 2000;

/** How long a rule's `notBefore` may delay a write. */
const LONGEST_DELAY_MS = 2000;

/** Each successor takes its part in one round. */
const MOST_HAND_OVERS = 12;

/** What the targets of one batch share. */
export type BatchContext = {
  job: Job;
  rule: Rule;
  permits: PermitBatch;
  readerFor(attempt: number): Promise<Reader>;
};

/** What the attempts have found so far. */
type Task = {
  ref: Ref;
  secrecy?: Secrecy;
  /** The target as it was last read. */
  subject?: Subject;
  stored: FieldChange[];
  warnings: string[];
  /** The server stored something other than what was sent. */
  wasRewritten?: boolean;
  leftSomething?: boolean;
  /** The rule's own Event for its write. */
  event?: Wish["event"];
  /** What deciding has read, if the rule set is paced. */
  read: Read[];
};

/** Never rejects. */
export async function reconcile(batch: BatchContext, ref: Ref): Promise<Result> {
  const { job, rule } = batch;
  const secrecy = secrecyOf(rule) === "none" ? undefined : new Secrecy(rule);
  const task: Task = { ref, stored: [], warnings: [], read: [], secrecy };
  const last = await retrying((attempt) => tryOnce(batch, task, attempt), job.deadline).catch(
    (error: unknown) => {
      if (error instanceof UnknownKindError) job.unknownKinds.push(error.missing);
      return secrecy?.explain(ref, error) ?? resultOfError(ref, error);
    },
  );

  const cause: Parameters<typeof resultFor>[1] =
    task.stored.length === 0 && task.wasRewritten
      ? {
          code: "reverted",
          reason: "admission undoes our write; stop the policy that changes it, or change the rule",
        }
      : { code: task.stored.length > 0 ? "patched" : "unchanged" };
  const plain = capped({
    ...last,
    ...(last.outcome === "unchanged" && resultFor(ref, cause)),
    changes: task.stored.map((change) => reportedChange(ref, change)),
    warnings: last.warnings.concat(task.warnings),
  });
  const result = secrecy?.concealed(plain, task.stored) ?? plain;
  // A reference that cannot even be read may be forged, and a forged event must cost no write.
  const { subject } = task;
  if (result.outcome === "rejected" && !result.held && subject && !job.preview && Date.now() < job.deadline)
    await job.limit(() => job.warnOfRejection(result, subject.object.metadata.uid));
  const event =
    isWrite(result) &&
    !job.preview &&
    (task.event ?? (result.restarts && restartEventOf(job.ruleSet, result)));
  if (event) await job.limit(() => job.tell({ ...event, about: ref, uid: subject?.object.metadata.uid }));
  if (task.leftSomething) await job.limit(() => job.warnOfLeftovers(result));
  return result;
}

async function tryOnce(batch: BatchContext, task: Task, attempt: number): Promise<Result> {
  const { job, permits } = batch;
  const { ref } = task;
  let decision: Decision;
  let restarting: Restarting | undefined;
  try {
    let reader = await batch.readerFor(attempt);
    decision = await decideAfterHandOvers(batch, task, reader);
    const earlyMs =
      attempt === 1 && !job.preview && isWriting(decision)
        ? Number(decision.wish.notBefore ?? 0) - Date.now()
        : 0;
    if (earlyMs > 0) {
      await sleep(Math.min(earlyMs, LONGEST_DELAY_MS));
      reader = await batch.readerFor(2);
      decision = await decideAfterHandOvers(batch, task, reader);
    }
    if (isWriting(decision)) restarting = await restartingBy(job, decision, reader);
  } finally {
    // By then this target's write has joined the others that wait for the permit.
    if (attempt === 1) queueMicrotask(() => permits.decided());
  }
  if (decision.outcome === "skipped")
    return {
      ...resultFor(ref, decision),
      ...(decision.exception && { exception: decision.exception }),
      warnings: [...(decision.warnings ?? [])],
    };
  const resultAs = (code: Code): Result => ({
    ...resultFor(ref, { code }),
    ...(code === "patched" && isWriting(decision) && effectsOf(decision, restarting)),
    ...shortfallsOf(decision),
    warnings: decision.prepared?.plan.warnings ?? [],
  });
  if (decision.outcome === "unchanged") {
    const { overwritten } = decision.prepared?.planned ?? {};
    if (overwritten) task.warnings.push(notStored(overwritten));
    task.wasRewritten ||= overwritten !== undefined;
    return resultAs("unchanged");
  }

  if (job.isPaced && mustAwaitRollout(job.ruleSet, decision))
    return resultFor(ref, {
      code: "deferred",
      reason: "it is deleted once no workload waits for the change that drops it",
    });

  const planned = decision;
  const loss = lossIn(ref, decision);
  const pacing = job.ruleSet.rollout;
  const restart = pacing && restarting && restartIn(job.ruleSet, pacing, decision, restarting, task.read);
  if (restart) job.restarts.set(idOf(ref), restart);
  const checkPod = async () => {
    if (restarting && restart?.ask.stopsPods && !restart.ask.needsNoPlace)
      await requireAdmittedPod(job.client, restarting.after);
  };
  if (job.preview) {
    if (job.preview.asksServer) await checkPod();
    const foreseen = await foresee(job, job.preview, ref, planned, await batch.readerFor(1));
    if (loss) job.losses.push(loss);
    task.stored = task.stored.concat(planned.prepared.plan.changes);
    return { ...resultAs(planned.outcome), ...foreseen };
  }
  const answer = await permits.pass({ target: ref, loss, restart }, () =>
    withinLimit(job, async () => {
      if (job.isPaced) await checkPod();
      return writeFor(job, planned, task, attempt);
    }),
  );
  task.event = planned.wish.event;
  if (typeof answer === "string") return resultAs(answer);
  const isBraked = answer.is === "hold" || (answer.is === "retry" && !restart);
  return {
    ...resultFor(ref, { code: CODE_FOR[answer.is], reason: answer.reason }),
    ...(isBraked && { held: true }),
  };
}

/** Where the target does not get what the rule would give any other. */
function shortfallsOf({ prepared, wish }: Exclude<Decision, { outcome: "skipped" }>): Partial<Result> {
  const { unmet, overridden = [] } = prepared?.planned ?? {};
  return {
    ...(unmet && { unmet }),
    ...(wish?.exception && { exception: wish.exception }),
    ...(overridden.length > 0 && { overridden: overridden.slice(0, 10).map((path) => formatPath(path)) }),
  };
}

function effectsOf(write: Write, restarting: Restarting | undefined): Pick<Result, "restarts" | "conflicts"> {
  const conflicts = conflictsOf(write.prepared);
  return {
    ...(restarting && rollsPods(restarting.before) && { restarts: true }),
    ...(conflicts.length > 0 && { conflicts }),
  };
}

const CODE_FOR = { wait: "waiting", retry: "unavailable", hold: "held", refuse: "forbidden" } as const;

/** What a successor also wants is handed over first, and the target is then decided again. */
async function decideAfterHandOvers(batch: BatchContext, task: Task, first: Reader): Promise<Decision> {
  const { job } = batch;
  const { ref, secrecy } = task;
  for (let round = 0; round < MOST_HAND_OVERS; round++) {
    const fresh = round === 0 ? first : await batch.readerFor(2);
    const watched = secrecy?.watching(fresh) ?? fresh;
    const reader = job.ruleSet.rollout ? noting(watched, task.read) : watched;
    const { rule, subject } = await readTarget(job.ruleSet, batch.rule, ref, reader);
    task.subject = subject;
    if (job.isPaced) job.generations.set(idOf(ref), subject.object.metadata.generation);
    const context = {
      ...job,
      reader,
      heard: (part: unknown) => secrecy?.learn(ref, part),
    };
    const decision = await decide(context, rule, subject);
    if (decision.outcome !== "patched" && decision.outcome !== "deleted") return decision;
    const { prepared } = decision;
    if (prepared.planned.doubtful && (await changesNothing(job, decision)))
      return { outcome: "unchanged", prepared };
    const mayHandOver = job.successors && !job.preview && lossIn(ref, decision);
    // What a successor reads says nothing about why this rule set writes.
    if (!mayHandOver || !(await handOver(job, prepared, { ...context, reader: watched }))) return decision;
  }
  throw new InputError(
    "what it should hand over to another Graft is not stored as sent; an admission policy may be changing its annotations",
  );
}

function writeFor(job: Job, decision: Write, task: Task, number: number): Promise<WriteOutcome> {
  const { live, planned, schema } = decision.prepared;
  if (Date.now() > job.deadline) throw new DeadlineError("the request's deadline passed before its turn");
  if (!job.sent.has(task.ref))
    job.sent.set(task.ref, {
      first: !hasTrace(live, job.ruleSet.fieldManager),
      last: decision.isFinalRelease,
    });
  const answers: KubeObject[] = [];
  const outcome = write(job, decision, {
    number,
    answers,
    left(warnings) {
      task.leftSomething = warnings.length > 0;
      task.warnings = task.warnings.concat(warnings);
    },
    stored(changes, object) {
      const stored = object ? asStoredIn(object, changes, schema) : { changes, warnings: [] };
      task.stored = task.stored.concat(stored.changes);
      task.warnings = task.warnings.concat(stored.warnings);
      task.wasRewritten ||= stored.warnings.length > 0;
      return stored.changes.length > 0 || changes.length === 0;
    },
  });
  async function written(): Promise<WriteAnswer> {
    // After a removal the record of where to release may be dropped, so a removal always gets a second look.
    const isRight = () => {
      const answer = answers.at(-1);
      return (
        answer !== undefined && !planned.loses && task.warnings.length === 0 && decision.isSettledBy(answer)
      );
    };
    const right = await outcome.then(isRight).catch(() => false);
    return { right, versions: answers.map(({ metadata }) => metadata.resourceVersion) };
  }
  job.writing?.(task.ref, written());
  return outcome;
}

/** Waits for a place among the pass's requests, and holds it until the work is done or has proved slow. */
function withinLimit<T>({ limit }: Job, work: () => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const holding = (giveUp: () => void) => {
      const timer = setTimeout(giveUp, SLOW_MS);
      Promise.resolve()
        .then(work)
        .then(resolve, reject)
        .finally(() => {
          clearTimeout(timer);
          giveUp();
        });
    };
    void limit(() => new Promise<void>(holding));
  });
}
