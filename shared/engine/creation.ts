/** What becomes of a target that a rule creates: we update and delete only what our note says that we created. */

import type { KubeObject } from "../kube/objects.js";
import type { Intent } from "../merge/draft.js";
import { readNote } from "../merge/note.js";
import { otherEntries } from "../merge/ownership.js";
import { peerNamedFor } from "../rules/instances.js";
import type { Rule, Wish } from "../rules/rule.js";
import { mayBeDeleted } from "../rules/scope.js";
import type { Section } from "../rules/section.js";
import { InputError } from "../support/errors.js";

/** `write` goes on to plan the fields, with `created` for the note. */
export type Course = { is: "write"; created?: Intent["created"] } | { is: "delete" | "kept" | "finished" };

/** Throws an `InputError` if the name is another's. */
export function courseFor(
  section: Section,
  rule: Rule,
  found: KubeObject | undefined,
  { creation, spared }: Pick<Wish, "creation" | "spared">,
): Course {
  const mark = found && readNote(found, section.fieldManager).created;
  if (!creation) {
    if (!mark) return { is: "write" };
    return {
      is: rule.deleteCreated && !mark.keep && !spared && mayBeDeleted(rule.target) ? "delete" : "kept",
    };
  }
  if (found && !mark && !creation.adopt) {
    const maker = otherEntries(found, section.fieldManager).find(
      ({ manager = "" }) => readNote(found, manager).created,
    );
    const by = maker?.manager && (peerNamedFor(section)?.(maker.manager) ?? maker.manager);
    throw new InputError(
      `it exists, and ${by ? `${by} created it` : "we did not create it"}; delete it, choose another name, or set adopt: true`,
    );
  }
  if (found && creation.once) return { is: "finished" };
  return {
    is: "write",
    created: found && !mark ? undefined : { for: creation.for, keep: creation.keep || undefined },
  };
}
