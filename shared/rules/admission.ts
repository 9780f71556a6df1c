/** What an admission function declares. */

import type { $ZodType, output } from "zod/v4/core";
import type { KubeObject, Ref } from "../kube/objects.js";
import type { PatchOperation } from "../merge/json-patch.js";
import { formatPath } from "../merge/paths.js";
import type { FieldChange } from "../merge/plan/draft.js";
import { InputError } from "../support/errors.js";
import { checked } from "../support/issues.js";
import type { Fields } from "../support/json.js";
import type { AdmissionRequest, Read, Source } from "./rule.js";

/** A write on its way into the API server. An object that is being created has no uid, and may have no name yet. */
export type Admission = AdmissionRequest & {
  object: KubeObject & Fields;
  /** What is stored, for an update. */
  oldObject?: KubeObject & Fields;
  fieldManager?: string;
  dryRun?: boolean;
  arrivedAt?: number;
  /** Aborts when the caller has gone. */
  signal?: AbortSignal;
};

/** `reason` says why a patch is empty. `results` say what each rule set did, for a report. */
export type Admittance =
  | {
      patch: PatchOperation[];
      /** Some rule could not be applied. */
      hasFailed?: boolean;
      reason?: string;
      warnings?: string[];
      results?: AdmittedChange[];
      leftOut?: LeftOut[];
    }
  | { deny: string; warnings?: undefined };

/** A Graft that was not applied to a write. For `refused`, the `detail` is the server's reason. */
export type LeftOut = { graft: Ref; cause: "refused" | "failed" | "timeout"; detail: string };

export type AdmittedChange = {
  instance: string;
  changes: FieldChange[];
  warnings: string[];
  isSecret: boolean;
};

export type AdmissionRule = {
  /** Each has an `of`, or one name, so that all can be read at once. */
  sources: readonly Source[];
  /** Any other write is admitted with no source read. */
  concerns(admission: Admission): boolean;
  review(admission: Admission, read: Read): Promise<Admittance>;
};

/** A function that changes objects as they are written. It has no section of its own, and writes nothing. */
export type AdmissionDefinition<S = unknown> = {
  name: string;
  /** It is governed by the section that has this very schema. */
  settings: $ZodType<S>;
  /** Whether the write must wait while the settings cannot be read. `keys` are those of its section, if that is there and invalid. */
  concerns(admission: Admission, keys: readonly string[]): boolean;
  /** `undefined` when the settings turn it off. */
  rule?(settings: S): AdmissionRule | undefined;
  /** In place of `rule`: whether the settings have its section's Grafts run at admission. */
  admitsGrafts?(settings: S): boolean;
};

export function defineAdmission<S>(definition: AdmissionDefinition<S>): AdmissionDefinition<S> {
  return definition;
}

export class MalformedReviewError extends InputError {}

/** The part of a review at that path, as the schema reads it. */
export function partOfReview<S extends $ZodType>(schema: S, value: unknown, at: string[]): output<S> {
  const result = checked(schema, value);
  if (result.ok) return result.data;
  throw new MalformedReviewError(
    `the payload is not an AdmissionReview: ${formatPath([...at, ...result.path]) || "it"} ${result.problem}`,
  );
}
