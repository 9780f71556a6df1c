/** The request that a plan starts with, and the one place that sends a request about a target. */

import { ONLY_IF_ABSENT, type WriteOptions } from "../../kube/client.js";
import { isTransient } from "../../kube/errors.js";
import type { KubeObject } from "../../kube/objects.js";
import { type Edit, jsonPatch } from "../../merge/json-patch.js";
import { interimManager } from "../../merge/ownership/ownership.js";
import { withValue } from "../../merge/paths.js";
import type { Intent } from "../../merge/plan/intent.js";
import { type Fields, isRecord, sameValue } from "../../support/json.js";
import type { Job } from "../job.js";
import type { Write } from "./decide.js";
import type { Deciding, Prepared } from "./prepare.js";

export type TargetRequest =
  | { is: "delete" }
  | { is: "apply"; fields: Fields }
  /** The edits are made to `object`, or else to the target as it was read. */
  | { is: "patch"; edits: Edit[]; object?: KubeObject };

export function requestOf({ outcome, prepared }: Pick<Write, "outcome" | "prepared">): TargetRequest {
  const { plan, live, intent, rule } = prepared;
  if (outcome === "deleted") return { is: "delete" };
  if (plan.patch) return { is: "patch", edits: plan.patch.edits };
  // Where a note is or may come to be, a late apply could drop it, or overwrite a value that it should hold.
  const notes = intent.onRelease === "restore" || intent.remember || intent.created || sharesFields(intent);
  const version = live.metadata.resourceVersion ?? ONLY_IF_ABSENT;
  const fields = plan.apply ?? {};
  const isGuarded = notes || rule.guarded || outcome === "created";
  return {
    is: "apply",
    fields: isGuarded ? withValue(fields, ["metadata", "resourceVersion"], version) : fields,
  };
}

/** Whether the intent sets values that we do not own. */
export function sharesFields({ add, addFirst, defaults }: Intent): boolean {
  return Boolean(add ?? addFirst ?? defaults);
}

/** Without `fullAnswer`, the answer may be only metadata. */
export async function send(
  { client }: Deciding,
  { live, through, intent, isNew }: Prepared,
  request: TargetRequest,
  options: Omit<WriteOptions, "fieldManager"> = {},
): Promise<{ object: KubeObject; created?: boolean }> {
  if (request.is === "delete") {
    await client.delete(through, live, { dryRun: options.dryRun });
    return { object: live };
  }
  if (request.is === "patch") {
    const { object = live, edits } = request;
    const fieldManager = interimManager(intent.manager);
    return {
      object: await client.patch(through, object.metadata, jsonPatch(object, edits), {
        ...options,
        fieldManager,
      }),
    };
  }
  const { name, namespace, uid } = live.metadata;
  const { metadata, ...content } = request.fields;
  const object = {
    apiVersion: through.apiVersion,
    kind: through.kind,
    metadata: { name, namespace, uid, ...(isRecord(metadata) ? metadata : {}) },
    ...content,
  };
  // A create is never forced. If another's create won, the retry reads it first.
  const force = !isNew && intent.onConflict === "force";
  return client.apply(through, object, { ...options, fieldManager: intent.manager, force });
}

export const DRY_RUN = { dryRun: "All" } as const;

/** Asks the server, by a dry run, whether a write that only may differ would store anything new. */
export async function changesNothing(job: Job, write: Write): Promise<boolean> {
  const { prepared } = write;
  const contentOf = (object: KubeObject) => ({
    ...object,
    metadata: { ...object.metadata, generation: 0, managedFields: [] },
  });
  try {
    const request = requestOf({ outcome: "patched", prepared });
    const answer = await job.limit(() => send(job, prepared, request, { ...DRY_RUN, fullAnswer: true }));
    return sameValue(contentOf(answer.object), contentOf(prepared.live));
  } catch (error) {
    // A role that only observes cannot ask.
    if (isTransient(error)) throw error;
    return false;
  }
}
