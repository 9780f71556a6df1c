import type { KubeObject } from "../kube/objects.js";
import { type Edit, withEdits } from "../merge/json-patch.js";
import type { AdmittedChange } from "../rules/admission.js";
import type { Participant } from "./participants.js";

/** An answer that the webhook could give. */
export type Proposal = {
  object: KubeObject;
  edits: Edit[];
  results: AdmittedChange[];
  /** The Grafts that have changed the object. */
  by: Participant[];
  /** The owner has not changed the pod template, so no Graft may. */
  keepsTemplate?: boolean;
};

export function edited(proposal: Proposal, edits: readonly Edit[]): Proposal {
  if (edits.length === 0) return proposal;
  // No edit changes an object's identity.
  const object = withEdits(proposal.object, edits) as KubeObject;
  return { ...proposal, object, edits: [...proposal.edits, ...edits] };
}
