import * as z from "zod/mini";
import { namespaceName } from "../kube/metadata-keys.js";
import { NAMESPACE } from "../kube/objects.js";
import type { Admittance } from "../rules/admission.js";
import { type Admission, partOfReview } from "../rules/admission.js";
import { isRecord } from "../support/json.js";

const API_VERSION = "admission.k8s.io/v1";

/** An object is not validated until after admission. */
const objectSchema = z.looseObject({
  metadata: z.optional(
    z.looseObject({
      name: z.optional(z.string()),
      generateName: z.optional(z.string()),
      labels: z.nullish(z.record(z.string(), z.unknown())),
      annotations: z.nullish(z.record(z.string(), z.unknown())),
      ownerReferences: z.optional(
        z.array(z.looseObject({ apiVersion: z.string(), kind: z.string(), name: z.string() })),
      ),
      managedFields: z.optional(z.array(z.looseObject({}))),
    }),
  ),
});

const reviewSchema = z.object({
  apiVersion: z.literal(API_VERSION),
  kind: z.literal("AdmissionReview"),
  request: z.object({
    uid: z.string(),
    kind: z.optional(
      z.object({ group: z.optional(z.string()), version: z.optional(z.string()), kind: z.string() }),
    ),
    subResource: z.optional(z.string()),
    operation: z.string(),
    dryRun: z.nullish(z.boolean()),
    namespace: z.optional(namespaceName),
    object: z.optional(z.unknown()),
    oldObject: z.optional(z.unknown()),
    userInfo: z.optional(z.record(z.string(), z.unknown())),
    options: z.nullish(z.object({ fieldManager: z.optional(z.string()) })),
  }),
});

/** `admission` is set only for the creation or the update of an object. */
export type Review = { uid: string; admission?: Admission };

export function readReview(body: unknown): Review {
  const { request } = partOfReview(reviewSchema, body, []);
  const { uid, operation, subResource, userInfo = {}, options } = request;
  if (subResource || (operation !== "CREATE" && operation !== "UPDATE")) return { uid };
  // A review that a person has typed may leave out what a pod's would say.
  const { group, version = "v1", kind } = request.kind ?? { kind: "Pod" };
  const namespace =
    kind === NAMESPACE.kind && !group
      ? undefined
      : (request.namespace ?? (kind === "Pod" ? "default" : undefined));
  function objectAt(key: "object" | "oldObject"): Admission["object"] {
    const { metadata } = partOfReview(objectSchema, request[key], ["request", key]);
    const given = isRecord(request[key]) ? request[key] : {};
    return {
      ...given,
      apiVersion: group ? `${group}/${version}` : version,
      kind,
      metadata: {
        ...(isRecord(given.metadata) && given.metadata),
        name: metadata?.name || metadata?.generateName || "",
        namespace,
      },
    };
  }
  const oldObject = operation === "UPDATE" && request.oldObject ? objectAt("oldObject") : undefined;
  return {
    uid,
    admission: {
      operation,
      userInfo,
      fieldManager: options?.fieldManager,
      dryRun: request.dryRun ?? undefined,
      object: objectAt("object"),
      oldObject,
    },
  };
}

export function reviewAnswer(uid: string, { warnings = [], ...verdict }: Admittance) {
  const patch = "patch" in verdict && verdict.patch.length > 0 && Buffer.from(JSON.stringify(verdict.patch));
  return {
    apiVersion: API_VERSION,
    kind: "AdmissionReview",
    response: {
      uid,
      allowed: "patch" in verdict,
      ...("deny" in verdict && { status: { code: 403, message: verdict.deny } }),
      ...(patch && { patchType: "JSONPatch", patch: patch.toString("base64") }),
      ...(warnings.length > 0 && { warnings }),
    },
  };
}
