import { LRUCache } from "lru-cache";
import { hasStatus, UnfinishedError } from "../../kube/errors.js";
import { ANNOTATIONS } from "../../kube/metadata-keys.js";
import type { KubeObject } from "../../kube/objects.js";
import { podPathOf } from "../../kube/workloads.js";
import type { Edit } from "../../merge/json-patch.js";
import { handBackEdits, isInterrupted } from "../../merge/ownership/hand-back.js";
import { interimManager, otherEntries } from "../../merge/ownership/ownership.js";
import type { Job } from "../job.js";
import { isRefusal } from "./irreversible.js";
import type { Prepared } from "./prepare.js";
import { DRY_RUN, send } from "./requests.js";

/** Each round is one request. A second follows if the note had to change, and more if others write in between. */
const MOST_HAND_BACKS = 8;

/** `answers` gains the answer to each request. */
export async function handBack(
  job: Job,
  prepared: Prepared,
  stored: KubeObject,
  answers: KubeObject[],
): Promise<void> {
  const { plan, intent, schema, through, fullAnswer } = prepared;
  let object: KubeObject | undefined = stored;
  for (let round = 1; object && object.metadata.uid === stored.metadata.uid; round++) {
    const edits = handBackEdits(object, intent.manager, plan.patch?.claims ?? [], schema);
    if (edits.length === 0) return;
    if (round > MOST_HAND_BACKS)
      throw new UnfinishedError("it kept changing while ownership was being handed back");
    try {
      const { metadata }: KubeObject = (await send(job, prepared, { is: "patch", object, edits })).object;
      object = { ...object, metadata };
      answers.push(object);
    } catch (error) {
      // Our own change wakes the object's controller, whose write often comes first.
      if (!hasStatus(error, 409) && !hasStatus(error, 404))
        throw withAdvice(
          error,
          `the change is stored, and its owner's apply may conflict with ${interimManager(intent.manager)} until our request that changes only managedFields is admitted`,
        );
      object = await job.client.get({ ...through, metadataOnly: !fullAnswer }, stored.metadata);
    }
  }
}

/** Objects whose hand-back was admitted a moment ago. A target that does not settle should cost no more requests. */
const rehearsed = new LRUCache<string, true>({ max: 1000, ttl: 5000 });

/** An admission policy may take a change and refuse its hand-back, which changes no value. A dry run finds that out first. */
export async function rehearseHandBack(job: Job, prepared: Prepared): Promise<void> {
  const { live, plan, intent } = prepared;
  const id = `${intent.manager} ${live.metadata.uid}`;
  if (!mayBlockOwner(prepared) || rehearsed.has(id)) return;
  const ownership = plan.patch?.edits.slice(-1) ?? [];
  const tryOut = (edits: Edit[]) => send(job, prepared, { is: "patch", edits }, DRY_RUN);
  await tryOut(ownership).catch(async (error: unknown) => {
    // The dry run is of the object without our change. If an idle edit is refused too, the policy refuses the object as it is now.
    const idle = { path: [...(podPathOf(live) ?? []), ...ANNOTATIONS, "kubegraft.dev/dry-run"], to: "true" };
    if (isRefusal(error) && (await tryOut([idle, ...ownership]).then(() => false, isRefusal))) return;
    throw withAdvice(
      error,
      "nothing was written, since our change needs a second request that changes only managedFields; admit that request",
    );
  });
  rehearsed.set(id, true);
}

/** Only a manager that applies can get a conflict. After an interrupted patch it has one already. */
function mayBlockOwner({ live, plan, planned, intent: { manager, peerNamed } }: Prepared): boolean {
  const appliers = otherEntries(live, manager).filter(
    (entry) => entry.operation === "Apply" && !entry.subresource && !peerNamed?.(entry.manager ?? ""),
  );
  return planned.borrows && plan.changes.length > 0 && appliers.length > 0 && !isInterrupted(live, manager);
}

function withAdvice(error: unknown, advice: string): unknown {
  return isRefusal(error) ? error.advising(advice) : error;
}
