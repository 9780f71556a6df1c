/** What becomes of a target that a rule creates: we update and delete only what our note says that we created. */

import { withEdits } from "../../merge/json-patch.js";
import { managersOn, notePath, notesOfPeers, readNote } from "../../merge/note/note.js";
import { keysAppliedByOthers } from "../../merge/ownership/applied-data.js";
import { ownedValues } from "../../merge/ownership/extract.js";
import { adopted, marksOfFormerTools } from "../../merge/ownership/former-tools.js";
import { EMPTY_MAP } from "../../merge/paths.js";
import type { Intent } from "../../merge/plan/intent.js";
import { reachOf } from "../../rules/coverage.js";
import type { Rule, Wish } from "../../rules/rule.js";
import { mayBeDeleted } from "../../rules/scope.js";
import { peerNamedFor } from "../../rulesets/grafts.js";
import type { RuleSet } from "../../rulesets/rule-set.js";
import { InputError } from "../../support/errors.js";
import { type Fields, isEmptyMap, isRecord } from "../../support/json.js";
import type { Subject } from "./prepare.js";

/** `write` goes on to plan the fields, with `created` for the note. Its own `fields` stand in for those wanted. */
export type Course = {
  is: "write" | "delete" | "retain" | "finished";
  created?: Intent["created"];
  fields?: Fields;
};

/** Throws an `InputError` if the name is another's. */
export function courseFor(
  ruleSet: RuleSet,
  rule: Rule,
  { is, object }: Subject,
  { creation, spared, unwanted }: Pick<Wish, "creation" | "spared" | "unwanted">,
): Course {
  const found = is === "new" ? undefined : object;
  if (found && unwanted) return { is: rule.deleteCreated && mayBeDeleted(rule.target) ? "delete" : "retain" };
  const mark = found && readNote(found, ruleSet.fieldManager).created;
  if (!creation) {
    // One that has been handed over has the mark of its new creator too.
    if (
      !mark ||
      notesOfPeers(object, ruleSet.fieldManager, peerNamedFor(ruleSet)).some(({ note }) => note.created)
    )
      return { is: "write" };
    if (!rule.deleteCreated || mark.keep || spared || !mayBeDeleted(rule.target)) return { is: "retain" };
    // One that holds another's data only loses our fields.
    return { is: keysAppliedByOthers(object, ruleSet.fieldManager).length > 0 ? "write" : "delete" };
  }
  if (found && !mark && !creation.adopt) {
    const maker = managersOn(found).find((manager) => readNote(found, manager).created);
    const by = maker && (peerNamedFor(ruleSet)?.(maker) ?? maker);
    throw new InputError(
      `it exists, and ${by ? `${by} created it` : "we did not create it"}; delete it, choose another name, or set adopt: true`,
    );
  }
  const taken = found && creation.adopt ? adopted(found, ruleSet.fieldManager, reachOf(rule).writes) : found;
  const created =
    found && !mark && taken === found
      ? undefined
      : { for: creation.for, after: creation.after, keep: creation.keep || undefined };
  if (!taken || !creation.once) return { is: "write", created };
  if (mark?.keep === created?.keep && taken === found) return { is: "finished" };
  const marks = [notePath(ruleSet.fieldManager), ...marksOfFormerTools(taken)].map((path) => ({ path }));
  const asItIs = withEdits(ownedValues(taken, ruleSet.fieldManager), marks);
  return { is: "write", created, fields: withEmptyMaps(asItIs) };
}

/** Each empty map that we own was meant as a value, but for the metadata that held only the note or a former tool's marks. */
function withEmptyMaps(fields: Fields): Fields {
  const entries = Object.entries(fields).map(([key, value]) => {
    if (!isRecord(value) || key === "annotations" || key === "labels") return [key, value];
    return [key, isEmptyMap(value) ? EMPTY_MAP : withEmptyMaps(value)];
  });
  return Object.fromEntries(entries);
}
