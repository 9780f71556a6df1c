/** A Graft's status. It is a stored format, so it only ever grows. */

import * as z from "zod/mini";
import type { KubeObject } from "../kube/objects.js";
import { sameKind } from "../kube/objects.js";
import { parsePath } from "../merge/parse-path.js";
import type { Path } from "../merge/paths.js";
import { formatPath } from "../merge/paths.js";
import type { Footprint } from "../rules/definition.js";
import { merged } from "../rules/footprints.js";
import { fieldOf } from "../support/json.js";
import { onceFor } from "../support/memo.js";

export const REASONS = [
  "Settled",
  "Observing",
  "Progressing",
  "Invalid",
  "Forbidden",
  "Rejected",
  "RemovalsHeld",
  "Paused",
  "RollingOut",
  "Halted",
] as const;
export type Reason = (typeof REASONS)[number];

export const MOST_PROBLEMS = 10;

/** A status always has the first counts, and has the others only where they are not zero. Each target is in one of them. */
export const USUAL_STATES = ["right", "pending", "rejected", "held"] as const;
export const RARER_STATES = ["paused", "excepted", "overridden", "missed", "skipped"] as const;
export const COUNTED_STATES = [...USUAL_STATES, ...RARER_STATES];

const text = z.string();
const count = (what: string) => z.optional(z.int().check(z.describe(what)));

export const graftStatus = z.object({
  observedGeneration: count("The generation that the rest describes."),
  conditions: z.optional(
    z.array(
      z.object({
        type: text,
        status: text,
        reason: text.check(z.describe(`One of ${REASONS.join(", ")}. Only the first two are ready.`)),
        message: text,
        observedGeneration: z.optional(z.int()),
        lastTransitionTime: text,
      }),
    ),
  ),
  targets: count("How many objects it has as targets."),
  right: count("Targets that are as they should be."),
  pending: count("Targets that are still to be written."),
  rejected: count("Targets that wait for a person."),
  held: count("Targets whose removals the brake holds."),
  paused: count("Targets that are paused by their own annotation."),
  excepted: count("Targets that an exception leaves out, wholly or in part."),
  overridden: count("Targets whose owner's own value beats one of the defaults."),
  missed: count("Pods and Jobs that can no longer take the change."),
  skipped: count("Targets whose pod template it may not change."),
  stale: z
    .optional(z.boolean())
    .check(z.describe("The counts may be out of date, and a look at all targets is due.")),
  problems: z
    .optional(z.array(z.object({ target: text, message: text })))
    .check(z.describe(`The first ${MOST_PROBLEMS} problems.`)),
  leftOut: z
    .optional(z.object({ generation: z.optional(z.int()), writes: z.int(), target: text, message: text }))
    .check(z.describe("How many writes the webhook has left this generation out of, and the last of them.")),
  written: z
    .optional(
      z.array(
        z.object({
          apiVersion: text,
          kind: text,
          namespace: z.optional(text),
          names: z.optional(z.array(text)),
          paths: z.array(text),
          creates: z.optional(z.boolean()),
          secret: z.optional(z.boolean()),
        }),
      ),
    )
    .check(z.describe("Where it may have written, so that what leaves the spec is still released.")),
  released: z
    .optional(z.array(z.object({ apiVersion: text, kind: text, paths: z.array(text) })))
    .check(z.describe("Paths that it no longer writes, where a rollback may bring its values back.")),
  brake: z
    .optional(text)
    .check(z.describe("The brake's count of recent removals, and what has been approved.")),
  rollout: z.optional(
    z.object({
      inFlight: count("Targets that are changed and not yet proven."),
      waiting: count("Targets that wait for their turn."),
      failed: z
        .optional(z.array(z.object({ target: text, message: text })))
        .check(z.describe(`The first ${MOST_PROBLEMS} targets that halt the rollout.`)),
      undone: count("The generation that is set aside, since its rollout was undone."),
      ledger: z
        .optional(text)
        .check(z.describe("kubegraft's own count of the targets in flight and in the queue.")),
    }),
  ),
  finished: z
    .optional(z.object({ generation: z.optional(z.int()), spec: z.optional(text) }))
    .check(z.describe("The last generation that finished its rollout. An undo goes back to it.")),
});

export type GraftStatus = z.infer<typeof graftStatus>;

const parsedStatus = onceFor((object: KubeObject) => graftStatus.safeParse(fieldOf(object, "status")).data);

export function statusIn(object: KubeObject | undefined): GraftStatus {
  return (object && parsedStatus(object)) ?? {};
}

/** Why it is ready or not, if the status is about this generation. */
export function reasonOf(object: KubeObject): string | undefined {
  const { observedGeneration, conditions } = statusIn(object);
  return observedGeneration === object.metadata.generation ? conditions?.[0]?.reason : undefined;
}

export function isReady(reason: string | undefined): boolean {
  return reason === "Settled" || reason === "Observing";
}

/** `undefined` for an object that no cluster has stored, of whose past nothing is known. */
export function recordedIn(object: KubeObject): Footprint[] | undefined {
  const { written = object.metadata.uid ? [] : undefined, released = [] } = statusIn(object);
  const parsed = (paths: string[]) => paths.map(parsePath).filter((path) => typeof path !== "number");
  return written?.map((each) => ({
    ...each,
    paths: parsed(each.paths),
    released: parsed(released.find((other) => sameKind(other, each))?.paths ?? []),
  }));
}

/** The part of the status that `recordedIn` reads, as a merge patch. */
export function asWritten(given: readonly Footprint[]) {
  const footprints = merged(given);
  const formatted = (paths: readonly Path[]) => paths.map((path) => formatPath(path));
  const released = footprints
    .filter((each) => footprints.find((other) => sameKind(other, each)) === each)
    .flatMap(({ apiVersion, kind, released: paths }) =>
      paths ? { apiVersion, kind, paths: formatted(paths) } : [],
    );
  return {
    written: footprints.map(({ paths, released: _, ...rest }) => ({ ...rest, paths: formatted(paths) })),
    released: released.length > 0 ? released : null,
  };
}
