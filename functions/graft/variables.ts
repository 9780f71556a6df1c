import { lazyMap, withDoubles } from "../../shared/cel/values.js";
import { groupOf, hasName, type KubeObject } from "../../shared/kube/objects.js";
import { podPathOf } from "../../shared/kube/workloads.js";
import { isNoteKey } from "../../shared/merge/note/note.js";
import { type Path, valueAt } from "../../shared/merge/paths.js";
import type { Schema } from "../../shared/merge/schema/schema.js";
import type { GraftContext } from "../../shared/rules/definition.js";
import { type Fields, isRecord } from "../../shared/support/json.js";
import { onceFor } from "../../shared/support/memo.js";
import type { Program } from "./language/program.js";
import { computed, type Scope } from "./language/text.js";

/**
 * An object as expressions see it. It has labels and annotations even if they are empty, and nothing that moves with
 * each write, since a rule that read that could never settle.
 */
export const asVariable = onceFor((object: KubeObject) => {
  const {
    resourceVersion: _version,
    generation: _generation,
    managedFields: _fields,
    name,
    ...metadata
  } = object.metadata;
  const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) => !isNoteKey(key));
  return {
    ...object,
    metadata: {
      labels: {},
      ...(hasName(object) && { name }),
      ...metadata,
      annotations: Object.fromEntries(annotations),
    },
  };
});

/** As `asVariable`, with the schema's word on whether a whole number at the `reads` is a fraction. */
export async function asTypedVariable(
  object: KubeObject,
  reads: Path[],
  { schemaOf }: Pick<GraftContext, "schemaOf">,
) {
  // Only custom resources have fractions.
  const isCustom = groupOf(object.apiVersion).includes(".");
  if (!schemaOf || !isCustom || !reads.some((path) => holdsWholeNumber(valueAt(object, path))))
    return asVariable(object);
  return typedBy(await schemaOf(object))(object);
}

const typedBy = onceFor((schema: Schema) =>
  onceFor((object: KubeObject) => withDoubles(asVariable(object), schema)),
);

function holdsWholeNumber(value: unknown): boolean {
  return typeof value === "object" && value !== null
    ? Object.values(value).some(holdsWholeNumber)
    : Number.isInteger(value);
}

/** What expressions about this object see. `given` has the variables that take more than the object to know. */
export function scopeFor(
  program: Pick<Program, "variables" | "secret">,
  object: KubeObject,
  given: Fields = {},
): Scope {
  const variables: Fields = { object: asVariable(object), pod: podOf(object), ...given };
  const scope = { variables, secret: program.secret };
  const computes = [...program.variables].map(([name, hole]) => [name, () => computed(hole, scope)] as const);
  if (computes.length > 0) variables.variables = lazyMap(new Map(computes));
  return scope;
}

export function withItem(scope: Scope, item: unknown): Scope {
  return { ...scope, variables: { ...scope.variables, item } };
}

const podOf = onceFor((object: KubeObject) => {
  const path = podPathOf(object);
  const pod = path && valueAt(asVariable(object), path);
  if (!isRecord(pod)) return undefined;
  return { ...pod, metadata: { labels: {}, annotations: {}, ...(isRecord(pod.metadata) && pod.metadata) } };
});
