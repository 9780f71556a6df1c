/** The Graft CRD. Its schema is the one that judges a Graft here, as far as the API server's form of schema can say it. */
import * as z from "zod/mini";
import { GRAFT, groupOf, type KubeObject } from "../../shared/kube/objects.js";
import { graftStatus } from "../../shared/rulesets/graft-status.js";
import { type Fields, isRecord } from "../../shared/support/json.js";
import { graftSpec } from "./language/spec.js";

const ANY = { "x-kubernetes-preserve-unknown-fields": true };

/** A structural schema has no unions but one, and no closed maps. Patterns are left to our own messages. */
function structural(given: unknown): Fields {
  const {
    type,
    description,
    required,
    enum: choices,
    anyOf,
    items,
    maxItems,
    minItems,
    properties,
    additionalProperties: values,
  } = isRecord(given) ? given : {};
  if (Array.isArray(anyOf))
    return {
      description,
      properties: anyOf.map((option) => structural(option).properties).find(Boolean),
      ...(anyOf.some((option) => structural(option).type === "integer")
        ? { "x-kubernetes-int-or-string": true }
        : ANY),
    };
  const known = { type, description, required, enum: choices, minItems, maxItems };
  if (items) return { ...known, items: structural(items) };
  if (isRecord(properties))
    return {
      ...known,
      properties: Object.fromEntries(
        Object.entries(properties).map(([key, child]) => [key, structural(child)]),
      ),
    };
  if (!isRecord(values)) return known;
  return values.type ? { ...known, additionalProperties: structural(values) } : { ...known, ...ANY };
}

const READY = '.status.conditions[?(@.type=="Ready")]';

const specIn = (object: string) =>
  `(has(${object}.status) && has(${object}.status.finished) && has(${object}.status.finished.spec) ? ${object}.status.finished.spec : '')`;

/** A status of the stored format's version 3 may hold a spec, which an undo runs until kubegraft has moved it. */
const FINISHED_SPEC_IS_FIXED = {
  rule: `${specIn("self")} == '' || ${specIn("self")} == ${specIn("oldSelf")}`,
  message: "status.finished.spec can only be removed",
};

export function graftCrd(): KubeObject & Fields {
  const [group, version] = [groupOf(GRAFT.apiVersion), GRAFT.apiVersion.split("/")[1]];
  const openAPIV3Schema = {
    type: "object",
    description: "A rule that keeps chosen fields of chosen objects right, or creates objects for them.",
    required: ["spec"],
    "x-kubernetes-validations": [FINISHED_SPEC_IS_FIXED],
    properties: {
      spec: { ...structural(z.toJSONSchema(graftSpec)), description: "What to match, and what to write." },
      status: {
        ...structural(z.toJSONSchema(graftStatus)),
        description: "What kubegraft has seen.",
        // Flux takes an object with no status for healthy.
        default: { observedGeneration: -1 },
      },
    },
  };
  const additionalPrinterColumns = [
    { name: "Ready", type: "string", jsonPath: `${READY}.status` },
    { name: "Reason", type: "string", jsonPath: `${READY}.reason` },
    ...["Targets", "Pending", "Rejected", "Held"].map((name) => ({
      name,
      type: "integer",
      jsonPath: `.status.${name.toLowerCase()}`,
    })),
    { name: "Message", type: "string", jsonPath: `${READY}.message`, priority: 1 },
    { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
  ];
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${GRAFT.resource}.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind: GRAFT.kind, listKind: `${GRAFT.kind}List`, plural: GRAFT.resource, singular: "graft" },
      versions: [
        {
          name: version,
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns,
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}
