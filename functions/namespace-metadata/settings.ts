import * as z from "zod/mini";
import {
  annotationKey,
  annotations,
  labelKey,
  labels,
  namespaceGlob,
} from "../../shared/kube/metadata-keys.js";
import { keysReadBy, labelSelector } from "../../shared/kube/selectors.js";

const rule = z.object({
  name: z.optional(namespaceGlob),
  exclude: z._default(z.array(namespaceGlob), []),
  selector: z.optional(labelSelector),
  create: z._default(z.boolean(), false),
  labels: z._default(labels, {}),
  annotations: z._default(annotations, {}),
  removeLabels: z._default(z.array(labelKey), []),
  removeAnnotations: z._default(z.array(annotationKey), []),
});

export type NamespaceRule = z.infer<typeof rule>;

export const settings = z.object({ rules: z._default(z.array(rule), []) }).check(
  z.superRefine(({ rules }, context) => {
    const selected = new Set(rules.flatMap(({ selector }) => (selector ? keysReadBy(selector) : [])));
    rules.forEach((each, index) => {
      for (const [message, ...path] of problemsIn(each, selected)) {
        context.addIssue({ code: "custom", message, path: ["rules", index, ...path], input: each });
      }
    });
  }),
);

function* problemsIn(
  each: NamespaceRule,
  selected: Set<string>,
): Generator<[string, ...(string | number)[]]> {
  if (!each.name === !each.selector) yield ["needs either a name or a selector"];
  if (each.create && each.name?.includes("*")) yield ["works only with one name, not with a glob", "create"];
  if (each.create && !each.name) yield ["works only with a name, not with a selector", "create"];
  for (const [set, remove] of [
    ["labels", "removeLabels"],
    ["annotations", "removeAnnotations"],
  ] as const) {
    for (const key of each[remove]) {
      if (Object.hasOwn(each[set], key)) yield [`is both set and listed in ${remove}`, set, key];
    }
  }
  const written = [
    ...Object.keys(each.labels).map((key) => ({ key, path: ["labels", key] })),
    ...each.removeLabels.map((key, index) => ({ key, path: ["removeLabels", index] })),
  ];
  for (const { key, path } of written) {
    if (key === "kubernetes.io/metadata.name")
      yield ["belongs to the API server, which would put it back", ...path];
    if (selected.has(key))
      yield [`changes the label ${key}, which a selector reads, so it could flap`, ...path];
  }
}
