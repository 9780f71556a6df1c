/** Asks the API server whether it would take an object, while the owner's write of that object waits for our answer. */

import { DeadlineError } from "../engine/report/report.js";
import { byDeadline } from "../engine/target/deadline.js";
import type { KubeClient } from "../kube/client.js";
import { ApiError, hasStatus } from "../kube/errors.js";
import type { KubeObject } from "../kube/objects.js";
import type { Transport } from "../kube/transport.js";
import type { Admission } from "../rules/admission.js";
import { onceFor } from "../support/memo.js";

/** The webhook passes over a dry run of this manager. A dry run stores nothing, so whoever else picks the name gains nothing. */
export const DRY_RUN_MANAGER = "kubegraft-dry-run";

/**
 * The owner's write holds one of the server's seats meanwhile, and the dry run may be waiting for that very seat.
 * So after several dry runs in a row have got no answer, the next ones give the seat back sooner.
 */
const PATIENCE_MS = { usual: 2000, short: 250 };
const MOST_UNANSWERED = 3;
const SHORT_FOR_MS = 5000;
const unansweredBy = onceFor((_server: Transport) => ({ count: 0, lastAt: 0 }));

/** `undefined` if the server would take the object. Throws if the server gives no verdict in time. */
export async function refusalOf(
  client: KubeClient,
  object: KubeObject,
  { oldObject, deadline, signal }: Pick<Admission, "oldObject" | "signal"> & { deadline: number },
): Promise<ApiError | undefined> {
  const unanswered = unansweredBy(client.transport);
  const isCongested = unanswered.count >= MOST_UNANSWERED && Date.now() < unanswered.lastAt + SHORT_FOR_MS;
  const end = Math.min(deadline, Date.now() + (isCongested ? PATIENCE_MS.short : PATIENCE_MS.usual));
  if (end <= Date.now()) throw new DeadlineError("it ran out of time");
  const aborter = new AbortController();
  const signals = AbortSignal.any([aborter.signal, ...(signal ? [signal] : [])]);
  try {
    await byDeadline(
      end,
      client.tryOut(object, { stored: oldObject, fieldManager: DRY_RUN_MANAGER, signal: signals }),
    );
    unanswered.count = 0;
    return undefined;
  } catch (error) {
    unanswered.count = error instanceof DeadlineError ? unanswered.count + 1 : 0;
    unanswered.lastAt = Date.now();
    aborter.abort();
    // The owner's write meets the same conflict. It then fails by itself, or the server starts it again and calls us anew.
    if (hasStatus(error, 409)) return undefined;
    if (error instanceof ApiError && error.status < 500 && ![401, 408, 429].includes(error.status))
      return error;
    throw error;
  }
}

/** A policy or a role may be refusing the Graft's account, and not the object. Both come after the server's own checks. */
function mayBeAboutAccount(refusal: ApiError): boolean {
  return (
    refusal.isRefusedByRbac || refusal.says("ValidatingAdmissionPolicy") || refusal.says("admission webhook")
  );
}

function reasonsIn({ details: { causes = [] }, said }: ApiError): string[] {
  const fields = causes.flatMap(({ field }) => field ?? []);
  // A generated name is different in each answer.
  return fields.length > 0 ? fields : [said.replace(/"[^"]*"/, "")];
}

/** Whether the server refuses one object for a reason that it does not have against the other. */
export function isWorse(refusal: ApiError | undefined, other: ApiError | undefined): boolean {
  if (!refusal || !other) return refusal !== undefined;
  return (
    !mayBeAboutAccount(refusal) && reasonsIn(refusal).some((reason) => !reasonsIn(other).includes(reason))
  );
}
