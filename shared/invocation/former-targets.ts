/**
 * What a section has made under a name that its settings no longer give, such as the copies of a trust bundle that was
 * renamed. A ledger keeps each name until nothing of ours is left under it. It is a stored format.
 */

import * as z from "zod/mini";
import { isNoTarget, isWholeKind, isWrite, type Result } from "../engine/report/report.js";
import { type KubeObject, refTo, sameKind } from "../kube/objects.js";
import { hasTrace } from "../merge/note/note.js";
import type { LedgerFormat } from "../permits/ledger-store.js";
import type { Rule } from "../rules/rule.js";
import { declares, makesByName } from "../rules/scope.js";
import type { RuleSet } from "../rulesets/rule-set.js";
import { sameValue, tryParseJson } from "../support/json.js";

const place = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  resource: z.optional(z.string()),
  namespace: z.optional(z.string()),
  name: z.string(),
});
export type Place = z.infer<typeof place>;

export const PLACES_FORMAT: LedgerFormat<Place[]> = {
  read: (text = "[]") => z.array(place).safeParse(tryParseJson(text)).data,
  write: JSON.stringify,
};

export function placesOf({ rules }: RuleSet): Place[] {
  return rules.filter(makesByName).map(({ target }) => place.parse(target));
}

/** The section with rules that release the recorded places which it no longer has. */
export function releasingFormer(section: RuleSet, recorded: readonly Place[]): RuleSet {
  const current = placesOf(section);
  const former = recorded.filter((each) => !current.some((other) => sameValue(each, other)));
  const covers = section.rules.filter(makesByName).flatMap((rule) => rule.covers);
  const isCurrent = (object: KubeObject) =>
    section.rules.some(({ target }) => declares(target, refTo(object, object.metadata)));
  const rules = former.map(
    (target): Rule => ({
      target,
      covers: [...covers, ["data"], ["binaryData"]],
      deleteWhenEmpty: true,
      concerns: (object) => hasTrace(object, section.fieldManager) && !isCurrent(object),
      want: () => ({ fields: {}, unmatched: true }),
    }),
  );
  return { ...section, rules, rollout: undefined };
}

/** The places that must stay recorded after a sweep of the former ones gave these results. */
export function stillRecorded(
  section: RuleSet,
  recorded: readonly Place[],
  results: readonly Result[],
): Place[] {
  const current = placesOf(section);
  const open = results.filter((result) => !isWrite(result) && !isNoTarget(result));
  const isOpen = (each: Place) =>
    open.some(({ target }) => declares(each, target) || (isWholeKind(target) && sameKind(each, target)));
  return [
    ...current,
    ...recorded.filter((each) => isOpen(each) && !current.some((other) => sameValue(each, other))),
  ];
}
