/** Carries out a decision. Any race since the read ends in an error that `isTransient`. */

import type { WriteOptions } from "../kube/client.js";
import { ConnectionError, hasStatus, isTransient } from "../kube/errors.js";
import type { KubeObject } from "../kube/objects.js";
import type { FieldChange } from "../merge/draft.js";
import { handBackEdits } from "../merge/hand-back.js";
import type { Edit } from "../merge/json-patch.js";
import { jsonPatch } from "../merge/json-patch.js";
import { interimManager } from "../merge/ownership.js";
import type { Fields } from "../merge/paths.js";
import { isFields, isMetadata, sameValue, startsWith, withValue } from "../merge/paths.js";
import { writesOf } from "../rules/scope.js";
import { InputError } from "../support/errors.js";
import type { Write } from "./decide.js";
import type { Job } from "./job.js";
import type { Prepared } from "./prepare.js";
import { prepare } from "./prepare.js";
import type { Outcome } from "./report.js";

export type Attempt = {
  number: number;
  /**
   * Hears of changes as each step is answered, since a later one may still fail. Returns false if `object` shows that
   * the server undid them all.
   */
  stored(changes: FieldChange[], object?: KubeObject): boolean;
};

export async function write(job: Job, decision: Write, attempt: Attempt): Promise<Outcome> {
  const { outcome, live, plan, through, rule, intent } = decision;
  if (outcome === "deleted") {
    await job.client.delete(through, live);
    attempt.stored(plan.changes);
    return outcome;
  }
  if (plan.patch) return patch(job, decision, attempt);

  const whole = !writesOf(rule).every(isMetadata);
  const isRetirement = ({ path }: FieldChange) => plan.remove.some((gone) => startsWith(path, gone));
  if (plan.remove.length > 0) {
    // This goes first, while the version that was read is still the current one.
    const guard: Fields = { metadata: { resourceVersion: live.metadata.resourceVersion } };
    const removal = plan.remove.reduce((fields, path) => withValue(fields, path, null), guard);
    const left = await job.client.patch(through, live.metadata, removal, {
      fieldManager: intent.manager,
      whole,
    });
    const removed = isChanged(live, left, plan.changes.filter(isRetirement), attempt);
    if (!plan.apply) return removed ? outcome : "unchanged";
  }

  // A new object is applied whole, and then gives up what it should not own.
  const unfinished = outcome === "created" && Boolean(intent.add ?? intent.defaults);
  const { created, object } = await apply(job, decision, { whole }).catch((cause: unknown) => {
    // The first time, the namespace may have been deleted since the read, and the rule may now want nothing.
    if (live.metadata.uid || attempt.number === 1 || !hasStatus(cause, 404)) throw cause;
    throw new InputError(`the namespace ${live.metadata.namespace} does not exist; create it first`, {
      cause,
    });
  });
  const rest = plan.changes.filter((change) => !isRetirement(change));
  if (!isChanged(live, object, rest, attempt) && !created) return "unchanged";
  if (unfinished)
    await patch(job, await prepare(job, rule, object, intent), { ...attempt, stored: () => true });
  return created ? "created" : "patched";
}

/** Reports what a step stored, and says whether that was anything. */
function isChanged(
  live: KubeObject,
  answer: KubeObject,
  changes: FieldChange[],
  { stored }: Attempt,
): boolean {
  // The write that takes an object's last finalizer deletes it, and is answered with the object as it was.
  if (live.metadata.deletionTimestamp) return stored(changes);
  return stored(changes, answer) && answer.metadata.resourceVersion !== live.metadata.resourceVersion;
}

/** Asks the server, by a dry run, whether a write that only may differ would store anything new. */
export async function changesNothing(job: Job, prepared: Prepared): Promise<boolean> {
  const { live, plan } = prepared;
  const options = { dryRun: "All", whole: true } as const;
  const contentOf = (object: KubeObject) => ({
    ...object,
    metadata: { ...object.metadata, generation: 0, managedFields: [] },
  });
  try {
    const answer = await job.limit(async () =>
      plan.patch
        ? sendEdits(job, prepared, live, plan.patch.edits, options)
        : (await apply(job, prepared, options)).object,
    );
    return sameValue(contentOf(answer), contentOf(live));
  } catch (error) {
    // A role that only observes cannot ask.
    if (isTransient(error)) throw error;
    return false;
  }
}

type Options = Omit<WriteOptions, "fieldManager">;

function apply(
  { client }: Job,
  { live, plan, through, intent }: Prepared,
  options: Options,
  fields = plan.apply ?? {},
) {
  const { name, namespace, uid } = live.metadata;
  const { metadata, ...content } = fields;
  const object = {
    apiVersion: through.apiVersion,
    kind: through.kind,
    metadata: { name, namespace, uid, ...(isFields(metadata) ? metadata : {}) },
    ...content,
  };
  // A create is never forced. If another's create won and holds other values, the retry reads it first.
  const force = uid !== undefined && intent.onConflict === "force";
  return client.apply(through, object, { ...options, fieldManager: intent.manager, force });
}

async function patch(job: Job, given: Prepared, attempt: Attempt): Promise<Outcome> {
  const prepared = given.live.metadata.managedFields?.length ? given : await tracked(job, given);
  const { live, plan, rule } = prepared;
  if (!plan.patch) return "unchanged";
  const whole = !writesOf(rule).every(isMetadata);
  const stored = await sendEdits(job, prepared, live, plan.patch.edits, { whole });
  const changed = isChanged(live, stored, plan.changes, attempt);
  await handBack(job, prepared, stored, whole);
  return changed ? "patched" : "unchanged";
}

/** The server starts to track an object at its first apply, when it gives what is there to one name. */
async function tracked(job: Job, prepared: Prepared): Promise<Prepared> {
  const { rule, live, intent } = prepared;
  const guard = { metadata: { resourceVersion: live.metadata.resourceVersion } };
  const { metadata } = (await apply(job, prepared, {}, guard)).object;
  return prepare(job, rule, { ...live, metadata }, intent);
}

/** Each round is one request. A second follows if the note had to change, and more if others write in between. */
const MOST_HAND_BACKS = 8;

async function handBack(job: Job, prepared: Prepared, stored: KubeObject, whole: boolean): Promise<void> {
  const { plan, intent, schema, through } = prepared;
  let object: KubeObject | undefined = stored;
  for (let round = 1; object && object.metadata.uid === stored.metadata.uid; round++) {
    const edits = handBackEdits(object, intent.manager, plan.patch?.claims ?? [], schema);
    if (edits.length === 0) return;
    if (round > MOST_HAND_BACKS)
      throw new ConnectionError("it kept changing while ownership was being handed back");
    object = await sendEdits(job, prepared, object, edits, { whole }).catch((error: unknown) => {
      // Our own change wakes the object's controller, whose write often comes first.
      if (!hasStatus(error, 409) && !hasStatus(error, 404)) throw error;
      return job.client.get({ ...through, metadataOnly: !whole }, stored.metadata);
    });
  }
}

function sendEdits(
  { client }: Job,
  { through, intent }: Prepared,
  object: KubeObject,
  edits: Edit[],
  options: Options,
) {
  const fieldManager = interimManager(intent.manager);
  return client.patch(through, object.metadata, jsonPatch(object, edits), { ...options, fieldManager });
}
