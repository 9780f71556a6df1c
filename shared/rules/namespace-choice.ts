/** A section's choice of namespaces, with the keys of a Graft's `match.namespaces`. */

import * as z from "zod/mini";
import { namespaceGlob } from "../kube/metadata-keys.js";
import type { ObjectMeta } from "../kube/objects.js";
import { type LabelSelector, labelSelector, requirementsOf, selects } from "../kube/selectors.js";
import { matchesGlob } from "../support/glob.js";

export const namespaceChoice = z.object({
  names: z.optional(z.array(namespaceGlob).check(z.minLength(1), z.maxLength(100))),
  exclude: z.optional(z.array(namespaceGlob).check(z.maxLength(100))),
  selector: z.optional(labelSelector),
});

export type NamespaceChoice = z.output<typeof namespaceChoice>;

/** The namespaces that the choice spells out, under `names` or in a selector on the name's label. */
export function namedInFull({
  names = [],
  selector = {},
}: {
  names?: string[];
  selector?: LabelSelector;
} = {}): string[] {
  const selected = requirementsOf(selector).flatMap(({ key, operator, values = [] }) =>
    key === "kubernetes.io/metadata.name" && operator === "In" ? values : [],
  );
  return [...names, ...selected];
}

/** As far as its name shows. */
export function mayBeChosen({ names, exclude = [] }: z.input<typeof namespaceChoice>, name = ""): boolean {
  const isNamed = (glob: string) => matchesGlob(glob, name);
  return (names?.some(isNamed) ?? true) && !exclude.some(isNamed);
}

export function isChosenNamespace(
  choice: z.input<typeof namespaceChoice>,
  { name, labels }: Pick<ObjectMeta, "name" | "labels">,
): boolean {
  return mayBeChosen(choice, name) && selects(choice.selector ?? {}, labels);
}
