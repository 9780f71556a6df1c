/** The parts of Kyverno's objects that are converted. An unknown key in a rule refuses it, since it may change the result. */

import * as z from "zod/mini";
import { labelSelector as plainSelector } from "../../../../shared/kube/selectors.js";
import { formatPath, valuesAt } from "../../../../shared/merge/paths.js";
import { checked } from "../../../../shared/support/issues.js";
import { fieldOf } from "../../../../shared/support/json.js";
import { refuse } from "./conversion.js";

const { optional: maybe, strictObject: only } = z;
const [text, anything] = [z.string(), z.optional(z.unknown())];
const texts = maybe(z.array(text));
const map = z.record(text, z.unknown());

/** Kyverno's `matchLabels` may have `*` or `?*` for any value. */
const labelSelector = z.pipe(
  z.transform((given): unknown => {
    const entries = Object.entries(Object(fieldOf(given, "matchLabels")));
    const wild = entries.filter(([, value]) => value === "*" || value === "?*");
    const terms = wild.flatMap(([key, value]) => [
      { key, operator: "Exists" },
      ...(value === "*" ? [] : [{ key, operator: "NotIn", values: [""] }]),
    ]);
    return {
      matchLabels: Object.fromEntries(entries.filter((entry) => !wild.includes(entry))),
      matchExpressions: [...valuesAt(given, ["matchExpressions", "*"]), ...terms],
    };
  }),
  plainSelector,
);

const filterKeys = {
  resources: maybe(
    only({
      kinds: texts,
      name: maybe(text),
      names: texts,
      namespaces: texts,
      operations: texts,
      annotations: maybe(z.record(text, text)),
      selector: maybe(labelSelector),
      namespaceSelector: maybe(labelSelector),
    }),
  ),
  subjects: maybe(z.array(z.object({ kind: text, name: text, namespace: maybe(text) }))),
  roles: texts,
  clusterRoles: texts,
};
const filter = only(filterKeys);
const filters = only({ ...filterKeys, any: maybe(z.array(filter)), all: maybe(z.array(filter)) });

const condition = z.object({ key: anything, operator: text, value: anything });
const conditions = z.union([
  z.array(condition),
  only({ any: maybe(z.array(condition)), all: maybe(z.array(condition)) }),
]);

const contextEntry = z.object({
  name: text,
  variable: maybe(only({ value: anything, jmesPath: maybe(text), default: anything })),
  configMap: maybe(only({ name: text, namespace: maybe(text) })),
  imageRegistry: maybe(z.object({ reference: text, jmesPath: maybe(text) })),
});

const scoped = { context: maybe(z.array(contextEntry)), preconditions: maybe(conditions) };
const patches = {
  patchStrategicMerge: maybe(map),
  patchesJson6902: maybe(text),
  foreach: maybe(z.array(z.unknown())),
};
const place = { apiVersion: maybe(text), kind: maybe(text), name: maybe(text), namespace: maybe(text) };

export const loop = only({ ...scoped, ...patches, list: text, order: maybe(text) });

const generation = only({
  ...place,
  synchronize: maybe(z.boolean()),
  generateExisting: anything,
  orphanDownstreamOnPolicyDelete: anything,
  data: maybe(map),
  clone: maybe(only({ namespace: maybe(text), name: maybe(text) })),
  cloneList: maybe(only({ namespace: maybe(text), kinds: texts, selector: maybe(labelSelector) })),
});

export const policyRule = only({
  ...scoped,
  name: text,
  match: filters,
  exclude: maybe(filters),
  mutate: maybe(
    only({
      ...patches,
      targets: maybe(z.array(only({ ...place, ...scoped }))),
      mutateExistingOnPolicyUpdate: anything,
    }),
  ),
  generate: maybe(generation),
  skipBackgroundRequests: anything,
  reportProperties: anything,
  validate: anything,
});

export const policyException = z.object({
  exceptions: z.array(z.object({ policyName: text, ruleNames: z.array(text) })),
  match: filters,
  conditions: maybe(conditions),
});

export type Filter = z.output<typeof filter>;
export type Filters = z.output<typeof filters>;
export type Condition = z.output<typeof condition>;
export type Conditions = z.output<typeof conditions>;
export type ContextEntry = z.output<typeof contextEntry>;
export type Generation = z.output<typeof generation>;
export type PolicyRule = z.output<typeof policyRule>;
export type Patches = Pick<z.output<typeof loop>, keyof typeof patches>;

export function readPart<S extends z.core.$ZodType>(schema: S, given: unknown): z.output<S> {
  const result = checked(schema, given);
  if (result.ok) return result.data;
  return refuse(`${formatPath([...result.path, ...(result.key ? [result.key] : [])])} ${result.problem}`);
}

/** Filters with no `any` and no `all` are one filter. */
export function filtersIn(given: Filters | undefined): { filters: Filter[]; needsAll: boolean } {
  const { any = [], all = [], ...own } = given ?? {};
  const isSet = Object.values({ ...own, resources: undefined, ...own.resources }).some(Boolean);
  const filters = any.length > 0 ? any : all.length > 0 ? all : isSet ? [own] : [];
  return { filters, needsAll: any.length === 0 && filters.length > 1 };
}
