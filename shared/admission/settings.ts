/** The section of a function whose Grafts may run at admission. It says all that the webhook can ever see. */

import * as z from "zod/mini";
import { namespaceName } from "../kube/metadata-keys.js";
import { apiVersion, kindName, resourceName } from "../kube/names.js";
import { groupOf, type Kind, SECRET, sameKind } from "../kube/objects.js";
import { WORKLOADS } from "../kube/workloads.js";
import { orOff, unlessOff } from "../rules/terms.js";

/** Through these a webhook would see credentials, or could change who may do what. */
const REFUSED_GROUPS = ["rbac.authorization", "authorization", "admissionregistration", "authentication"];

export function isNeverAdmitted(kind: Kind): boolean {
  return (
    sameKind(kind, SECRET) || REFUSED_GROUPS.some((group) => groupOf(kind.apiVersion) === `${group}.k8s.io`)
  );
}

const NEVER_SENT =
  "Secrets, and kinds of the RBAC, admission and authentication groups, are never sent to the webhook";

const admittedKind = z
  .object({ apiVersion, kind: kindName, resource: z.optional(resourceName) })
  .check(z.refine((kind) => !isNeverAdmitted(kind), `cannot be admitted: ${NEVER_SENT}`));

export const graftSettings = z.object({
  priorityNamespaces: z.optional(z.array(namespaceName).check(z.maxLength(100))),
  admission: z.optional(
    orOff(
      z.object({
        kinds: z.optional(z.array(admittedKind)),
        failurePolicy: z.optional(z.enum(["Ignore", "Fail"])),
      }),
    ),
  ),
});

/** The kinds that the webhook sees. With no settings to ask, those are the workloads. */
export function admittedKinds(settings: unknown): Kind[] {
  const admission = unlessOff(graftSettings.safeParse(settings).data?.admission);
  return admission ? [...Object.values(WORKLOADS), ...(admission.kinds ?? [])] : [];
}

export function isAmong(kinds: readonly Kind[], { apiVersion, kind }: Kind): boolean {
  return kinds.some((each) => each.apiVersion === apiVersion && each.kind === kind);
}

/** Why the webhook does not see all these kinds. With no settings to ask, it is taken to see all that it may. */
export function obstacleToAdmitting(kinds: readonly Kind[], settings: unknown): string | undefined {
  if (kinds.some(isNeverAdmitted)) return NEVER_SENT;
  if (settings === undefined) return undefined;
  const listed = admittedKinds(settings);
  if (listed.length === 0) return "the settings have graft.admission: false";
  const missing = kinds.find((kind) => !isAmong(listed, kind));
  return missing && `graft.admission.kinds in the settings lacks the ${missing.apiVersion} ${missing.kind}`;
}
