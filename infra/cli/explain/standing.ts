/** How one object stands under one rule set, and why. */

import type { Engine } from "../../../shared/invocation/engine.js";
import { everyObject } from "../../../shared/kube/listing.js";
import { type KubeObject, NAMESPACE, refTo } from "../../../shared/kube/objects.js";
import { hasTrace } from "../../../shared/merge/note/note.js";
import { declares } from "../../../shared/rules/scope.js";
import type { RuleSet } from "../../../shared/rulesets/rule-set.js";
import { counted } from "../../../shared/support/display.js";
import { type Standing, statesOf } from "./states.js";

const MOST_NAMED = 10;

export async function standingUnder(
  engine: Engine,
  ruleSet: RuleSet,
  object: KubeObject,
  namespace: KubeObject | undefined,
): Promise<Omit<Standing, "target">> {
  const ref = refTo(object, object.metadata);
  const isDeclared = ruleSet.rules.some(({ target }) => declares(target, ref));
  const [found] = isDeclared ? await statesOf(engine, ruleSet, { type: "targets", refs: [ref] }) : [];
  if (found && found.state !== "unmatched") {
    const hasWritten = hasTrace(object, ruleSet.fieldManager);
    const isIdle = found.state === "right" && !hasWritten;
    const clause =
      hasWritten && found.changes.length > 0 && ruleSet.mismatch?.(object, { namespace, isUnmatched: false });
    const reasons = [
      clause && `it no longer matches, since ${clause}`,
      found.reason ?? (isIdle && "it needs to change nothing here"),
      found.until && `until ${found.until}`,
    ];
    return {
      state: found.state,
      changes: found.changes,
      reason: reasons.filter(Boolean).join("; ") || undefined,
    };
  }
  const asSource = await spreadOf(engine, ruleSet, object);
  if (asSource) return { state: "skipped", reason: asSource, changes: [] };
  const clause = ruleSet.mismatch?.(object, { namespace, isUnmatched: isDeclared });
  if (!clause && ruleSet.admission?.only)
    return { state: "skipped", reason: "it acts only when the object is written", changes: [] };
  const otherwise = isDeclared
    ? "its settings or the object's annotations do not select it"
    : `it does not write to this ${object.kind}`;
  return { state: "unmatched", reason: clause ?? otherwise, changes: [] };
}

/** Where the object asks to be copied to, if it does. */
async function spreadOf(
  { client }: Engine,
  { rules }: RuleSet,
  object: KubeObject,
): Promise<string | undefined> {
  const spreads = rules
    .flatMap(({ sources = [] }) => sources)
    .filter((source) => declares(source, refTo(object, object.metadata)))
    .flatMap((source) => source.spreads?.(object) ?? []);
  if (spreads.length === 0) return undefined;
  const all = await everyObject(client, { ...NAMESPACE, metadataOnly: true }).catch(() => undefined);
  if (!all) return "it is a source";
  const names = all.flatMap(({ metadata }) =>
    spreads.some(({ into }) => into(metadata)) ? metadata.name : [],
  );
  if (names.length === 0)
    return "it is a source, and no namespace matches both its annotations and the settings; a pattern in an annotation is a regular expression, such as web-.*";
  return `it is a source, for copies in ${counted(names.length, "namespace")}: ${names.slice(0, MOST_NAMED).join(", ")}${names.length > MOST_NAMED ? " and more" : ""}`;
}
