import * as z from "zod/mini";
import { oneLine } from "../support/display.js";
import { InputError } from "../support/errors.js";
import type { Kind } from "./objects.js";

const text = z.optional(z.string());
const statusBody = z.object({
  message: text,
  details: z.optional(
    z.object({
      name: text,
      causes: z.optional(z.array(z.object({ reason: text, field: text, message: text }))),
    }),
  ),
});

const BY_ROLE = /is forbidden: User ".*" cannot /;
const IMMUTABLE = /immutable|may not change once set|cannot change roleRef/;

/** The server goes on to print the whole pod. */
const FIXED_POD =
  /^Pod .* pod updates may not change fields|^Job.* spec\.template: Invalid value: .*field is immutable/s;

/** Our own words for the answers that people meet most. */
const GISTS: [RegExp, string][] = [
  [BY_ROLE, "it is forbidden to our role"],
  [
    /failed to create typed patch|cannot unmarshal|strict decoding|illegal base64|failed to decode|unrecognized type/,
    "a field is unknown, or its value has the wrong type",
  ],
  [IMMUTABLE, "a field that differs is immutable"],
  [/admission webhook|AdmissionPolicy/, "admission denied it"],
  [/exceeded quota/, "it exceeds a quota"],
  [/Required value/, "a required field is missing"],
];

/** The API server answered with an error. */
export class ApiError extends Error {
  readonly details: NonNullable<z.infer<typeof statusBody>["details"]>;

  /** The message without the server's own words, which may repeat the request or the object. */
  discreet: string;
  /** The server's own words. */
  readonly said: string;

  constructor(
    doing: string,
    readonly status: number,
    body: unknown,
    /** The wait that the server asked for, in milliseconds. */
    readonly retryAfter = 0,
    { aboutSecret = false } = {},
  ) {
    const parsed = statusBody.safeParse(body).data;
    const said = parsed?.message ?? (typeof body === "string" ? body.trim() : "");
    const gist =
      GISTS.find(([pattern]) => pattern.test(said))?.[1] ??
      "the server's answer is hidden, since it may hold a Secret's data";
    // For a patch that it cannot read, the server repeats the whole object before it says why.
    const isFixedPod = status === 422 && FIXED_POD.test(said);
    const cause = isFixedPod
      ? "its pod is immutable once it exists"
      : oneLine(said.replace(/^.*? patch: Invalid value: ".*": (?=json: |strict decoding|[^"]*$)/s, ""));
    const advice = isFixedPod
      ? "; change it as it is created, with at: both"
      : status === 422 && IMMUTABLE.test(said)
        ? "; keep that field as it is, or delete the object yourself"
        : "";
    super(
      `cannot ${doing}: ${aboutSecret ? gist : cause.length > 1000 ? `${cause.slice(0, 700)} … ${cause.slice(-200)}` : cause}${advice} (HTTP ${status})`,
    );
    this.discreet = `cannot ${doing}: ${gist}${advice} (HTTP ${status})`;
    this.said = said;
    this.details = parsed?.details ?? {};
  }

  /** Adds what this answer means for the work at hand. */
  advising(advice: string): this {
    this.message += `; ${advice}`;
    this.discreet += `; ${advice}`;
    return this;
  }

  says(words: string): boolean {
    return this.said.includes(words);
  }

  /** The server says in so many words that RBAC refused it. */
  get isRefusedByRbac(): boolean {
    return this.status === 403 && BY_ROLE.test(this.said);
  }

  /** Our own access falls short, as against admission refusing this very object. */
  get isRoleFault(): boolean {
    return this.isRefusedByRbac || (this.status === 403 && !/admission|denied|forbidden: /i.test(this.said));
  }

  hasCause(reason: string): boolean {
    return this.details.causes?.some((cause) => cause.reason === reason) ?? false;
  }
}

/** No answer came, so a write may or may not have happened. */
export class ConnectionError extends Error {}

/** The work is sound so far, and goes on from a fresh read. */
export class UnfinishedError extends Error {}

/** Distinct from a missing object, which a rule may take to mean that nothing is wanted. */
export class UnknownKindError extends InputError {
  constructor(
    readonly missing: Kind,
    hint = "",
  ) {
    super(
      `the cluster does not serve ${missing.kind} in ${missing.apiVersion}; install its CRD, or check the kind and version${hint}`,
    );
  }
}

export function hasStatus(error: unknown, status: number): error is ApiError {
  return error instanceof ApiError && error.status === status;
}

/** Whether the same work may succeed if it starts again from a fresh read. */
export function isTransient(error: unknown): boolean {
  if (!(error instanceof ApiError))
    return error instanceof ConnectionError || error instanceof UnfinishedError;
  // An object that was deleted and re-created answers a pinned uid with 422.
  // So does one that a JSON Patch no longer fits, with no word on why.
  if (error.status === 422) {
    const stale = error.says("the server rejected our request due to an error in our request");
    return error.details.causes?.some(({ field }) => field === "metadata.uid") ?? stale;
  }
  // A field that the schema lacks comes back as 500, though it is the sender's mistake.
  if (error.status >= 500)
    return !error.says("failed to create typed patch object") && !error.says("failed to convert new object");
  return [401, 404, 408, 409, 410, 429].includes(error.status);
}
