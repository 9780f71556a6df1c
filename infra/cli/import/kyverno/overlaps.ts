/** Two rules that reach the same field of the same objects. */

import { sameKind } from "../../../../shared/kube/objects.js";
import { valueAt, valuesAt } from "../../../../shared/merge/paths.js";
import { type Fields, sameValue } from "../../../../shared/support/json.js";
import { commonPath, type Keys, refuse, textOf } from "./conversion.js";
import type { Converted } from "./rule.js";

/** A rule that is converted already. `title` names it in a message. */
export type Earlier = Converted & { title: string; policy: unknown };

const writesOf = ({ conversion }: Converted) => conversion.steps.flatMap((step) => step.writes);

/** Within a policy a later rule wins a field, and an earlier one never sees its result. Among Grafts, neither holds. */
export function checkOverlap(earlier: Earlier, later: Earlier): void {
  const [{ conversion: first, title }, { conversion: second }] = [earlier, later];
  const shareKind = first.kinds.some((kind) => second.kinds.some((other) => sameKind(kind, other)));
  if (!shareKind || areApart(earlier.spec, later.spec)) return;
  const [before, writes] = [writesOf(earlier), writesOf(later)];
  if (earlier.policy !== later.policy) {
    const path = commonPath(writes, before);
    if (path)
      second.differences.add(
        `${title} also writes ${textOf(path)}; if the two Grafts set one field to different values, one reports a conflict`,
      );
    return;
  }
  const path = commonPath(writes, [...first.steps.flatMap((step) => [...step.reads]), ...before]);
  if (path && before.length > 0) refuse(`it writes ${textOf(path)}, which ${title} reads or writes first`);
  const lists = (paths: Keys[]) =>
    paths.map((each) => each.slice(0, -1)).filter((each) => /^(env|\w*ontainers)$/.test(each.at(-1) ?? ""));
  const shared = lists(writes).find((list) => lists(before).some((other) => sameValue(list, other)));
  if (shared)
    second.differences.add(
      `in ${textOf(shared)}, its items and those of ${title} stand in the order of the Grafts' names`,
    );
}

/** Whether no object can match both, by their labels or their names. */
function areApart(one: Fields, other: Fields): boolean {
  return [["match"], ["match", "namespaces"]].some((path) => {
    const [names = [], otherNames = []] = [one, other].map((spec) =>
      valuesAt(spec, [...path, "names", "*"]).map(String),
    );
    const arePlain =
      names.length > 0 && otherNames.length > 0 && ![...names, ...otherNames].join().includes("*");
    const labels = [...path, "selector", "matchLabels"];
    return (
      (arePlain && !names.some((name) => otherNames.includes(name))) ||
      Object.entries(Object(valueAt(one, labels))).some(
        ([key, value]) => (valueAt(other, [...labels, key]) ?? value) !== value,
      )
    );
  });
}
