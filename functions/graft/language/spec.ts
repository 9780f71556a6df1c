/** A Graft's spec. The CRD's schema and its help are made from this one. */

import * as z from "zod/mini";
import { labelKey, labels, labelValue, namespaceGlob } from "../../../shared/kube/metadata-keys.js";
import { apiVersion, kindName, resourceName } from "../../../shared/kube/names.js";
import { labelSelector } from "../../../shared/kube/selectors.js";
import { WORKLOADS } from "../../../shared/kube/workloads.js";
import { ROLLOUT_KEYS, timeoutAllowsSoak } from "../../../shared/rules/pacing.js";
import { orOff, TERM_KEYS } from "../../../shared/rules/terms.js";
import { SpecError } from "../../../shared/support/errors.js";
import { checked } from "../../../shared/support/issues.js";
import { didYouMean } from "../../../shared/support/suggest.js";
import type { Place } from "./fit.js";

function mapOf<S extends z.core.$ZodLooseShape>(shape: S) {
  const keys = Object.keys(shape);
  const hint = (key = "") => didYouMean(key, keys) || `; the keys here are ${keys.join(", ")}`;
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys" ? `is an unknown key${hint(issue.keys[0])}` : undefined,
  });
}

const help = <S extends z.ZodMiniType>(text: string, schema: S) => schema.check(z.describe(text));
const maybe = <S extends z.ZodMiniType>(text: string, schema: S) => z.optional(help(text, schema));
const upTo = <S extends z.ZodMiniType>(most: number, item: S) => z.array(item).check(z.maxLength(most));
/** An empty list could mean all or none. */
const oneTo = <S extends z.ZodMiniType>(most: number, item: S) => upTo(most, item).check(z.minLength(1));

export const selectorSchema = mapOf({
  matchLabels: z.optional(labels),
  matchExpressions: z.optional(
    upTo(
      100,
      mapOf({
        key: labelKey,
        operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
        values: z.optional(z.array(labelValue)),
      }),
    ),
  ),
}).check(
  z.refine(
    (given) => labelSelector.safeParse(given).success,
    "needs values with In and NotIn, and takes none with Exists and DoesNotExist",
  ),
);

const kind = {
  apiVersion: help("Such as v1 or apps/v1.", apiVersion),
  kind: help(
    "Such as Deployment.",
    z.string().check(
      z.refine(
        (name) => !name.includes("*"),
        "must be one kind, with no *; list each kind, or use match.workloads",
      ),
      z.refine(
        (name) => !name.includes("/"),
        "must be a kind, and no subresource; a Graft changes only stored objects",
      ),
      z.refine((name) => kindName.safeParse(name).success, "is not a valid kind"),
    ),
  ),
  resource: maybe("The plural, for kubegraft rbac, if it is not the usual English one.", resourceName),
};

const nameGlob = z
  .string()
  .check(
    z.regex(/^[^/%{}\s]{1,253}$/, "must be a name, with * for any run of characters, and no expression"),
  );

const WORKLOAD_NAMES = Object.keys(WORKLOADS);

const namespaces = mapOf({
  names: maybe(
    "Only namespaces with one of these names. * is any run of characters.",
    oneTo(100, namespaceGlob),
  ),
  exclude: maybe("No namespace with one of these names.", upTo(100, namespaceGlob)),
  selector: maybe("Only namespaces with these labels.", selectorSchema),
});

const match = mapOf({
  kinds: maybe("The kinds of the objects to match.", oneTo(10, mapOf(kind))),
  workloads: maybe(
    `In place of kinds: all, or a list of some of ${WORKLOAD_NAMES.join(", ")}.`,
    z.union(
      [z.literal("all"), oneTo(10, z.enum(WORKLOAD_NAMES))],
      `must be all, or a list of some of ${WORKLOAD_NAMES.join(", ")}`,
    ),
  ),
  names: maybe("Only objects with one of these names. * is any run of characters.", oneTo(100, nameGlob)),
  exclude: maybe("No object with one of these names.", upTo(100, nameGlob)),
  selector: maybe("Only objects with these labels.", selectorSchema),
  namespaces: maybe(
    "Where to look; {} is everywhere. Without it, a namespaced kind matches only in the Graft's own namespace.",
    namespaces,
  ),
  when: maybe("Only objects for which this CEL expression is true.", z.string()),
});

const exception = mapOf({
  namespaces: maybe("Only objects in these namespaces.", namespaces),
  names: maybe("Only objects with one of these names. * is any run of characters.", oneTo(100, nameGlob)),
  selector: maybe("Only objects with these labels.", selectorSchema),
  containers: maybe("Leave out only the containers of these names.", oneTo(100, nameGlob)),
  until: maybe(
    "When it expires: a date such as 2027-03-01, or a time. It is in UTC unless it names a zone.",
    z.string(),
  ),
  reason: help(
    "Why these objects are left out.",
    z.string().check(z.regex(/\S/, "must say why"), z.maxLength(500)),
  ),
}).check(
  z.refine(
    ({ namespaces, names, selector, containers }) => Boolean(namespaces ?? names ?? selector ?? containers),
    "needs some of namespaces, names, selector and containers",
  ),
);

const source = mapOf({
  ...kind,
  name: maybe("One object. It may hold expressions over object.", z.string()),
  names: maybe(
    "A list of objects, sorted by name: a list of names, or one expression over object that gives it.",
    z.union([z.string(), upTo(100, z.string())], "must be a list of names, or an expression that gives one"),
  ),
  selector: maybe(
    "A list of the objects with these labels, sorted by name. It may hold expressions over object.",
    z.union(
      [z.string(), z.record(z.string(), z.unknown())],
      "must be a label selector, or an expression that gives one",
    ),
  ),
  namespace: maybe("The default is the matched object's, or the matched Namespace.", z.string()),
  optional: maybe("If it is missing, go on without it. Otherwise the target is left as it is.", z.boolean()),
});

const template = z.record(z.string(), z.unknown());

const creation = mapOf({
  template: help(
    "The object. Its namespace defaults to the matched object's, or to the matched Namespace.",
    template,
  ),
  forEach: maybe("An expression that gives a list. One object is created for each `item`.", z.string()),
  once: maybe("Never update it.", z.boolean()),
  keep: maybe("Never delete it.", z.boolean()),
  adopt: maybe(
    "Put the fields in an object of that name that we did not create, which is otherwise rejected.",
    z.boolean(),
  ),
});

const parts = {
  set: maybe("Fields that must have these values. Text may hold CEL expressions.", template),
  defaults: maybe("Like set, but only where nobody else has put a value.", template),
  add: maybe("Like set, but list items and map keys join those that are there.", template),
  addFirst: maybe("Like add, but before the owner's items.", template),
  remove: maybe(
    "Paths that must be absent, whoever set them, written as reports print them.",
    upTo(100, z.string().check(z.maxLength(1000))),
  ),
};

const each = mapOf({
  in: help(
    "The path of a list, such as spec.containers, or several such paths.",
    z.union([z.string(), oneTo(10, z.string())], "must be a path, or a list of paths"),
  ),
  when: maybe("Only items for which this CEL expression is true.", z.string()),
  ...parts,
  drop: maybe("Take the item out of its list.", z.boolean()),
});

const changes = {
  ...parts,
  each: maybe(
    "Changes to each item of a list, shaped like the item, which is `item` in expressions.",
    upTo(20, each),
  ),
};

export const TERMS = {
  rollout: maybe(
    "Paces the writes that restart pods, and halts them when a workload fails. With false, they go at once.",
    orOff(
      mapOf({
        ...ROLLOUT_KEYS,
        first: maybe("No other target is changed until all with these labels are proven.", selectorSchema),
        healthy: maybe(
          "For kinds other than workloads: a CEL expression over object. With it, every change to an existing target is paced.",
          z.string(),
        ),
      }).check(timeoutAllowsSoak),
    ),
  ),
  at: maybe(
    "both also changes objects as they are written, and admission only does that. The default is both for a kind that the webhook sees, and otherwise reconcile.",
    z.enum(["reconcile", "both", "admission"]),
  ),
  allowOptOut: maybe(
    "With false, the annotations kubegraft.dev/except and kubegraft.dev/paused on a target are ignored. The default is true.",
    z.boolean(),
  ),
  ...TERM_KEYS,
};

const sourceName = z
  .string()
  .check(z.regex(/^[A-Za-z_][\w-]{0,62}$/, "is not a valid source name: use letters, digits, _ and -"));

export const graftSpec = mapOf({
  match: help("The objects that the Graft is about. Each is `object` in expressions.", match),
  except: maybe("Matched objects to leave out, each with a reason.", upTo(200, exception)),
  sources: maybe(
    "Other objects to read. Each is sources.NAME in expressions.",
    z
      .record(sourceName, source)
      .check(z.refine((all) => Object.keys(all).length <= 10, "are over the limit of 10")),
  ),
  variables: maybe(
    "Named expressions. Each is variables.NAME in later ones, and everywhere else.",
    upTo(
      50,
      mapOf({
        name: z
          .string()
          .check(z.regex(/^[A-Za-z_]\w{0,62}$/, "is not a valid name: use letters, digits and _")),
        expression: z.string(),
      }),
    ),
  ),
  ...changes,
  pod: maybe(
    "Changes to the pod or the pod template, shaped like a Pod, wherever the kind keeps it.",
    mapOf(changes),
  ),
  create: maybe(
    "Objects to create for each matched one. They are deleted when it stops matching.",
    upTo(10, creation),
  ),
  ...TERMS,
});

export type Spec = z.infer<typeof graftSpec>;

/** Throws a `SpecError`. */
export function readSpec(given: unknown): Spec {
  return readPart(graftSpec, given, ["spec"]);
}

/** Throws a `SpecError`. */
export function readPart<S extends z.core.$ZodType>(schema: S, given: unknown, place: Place): z.output<S> {
  const result = checked(schema, given);
  if (result.ok) return result.data;
  const { path, key, problem } = result;
  throw key === undefined
    ? new SpecError([...place, ...path], problem)
    : new SpecError([...place, ...path, key.slice(0, 100)], problem, "key");
}
