/** The key `rollout` of a section or a Graft. */

import * as z from "zod/mini";
import { type Health, healthAsJudged, healthOf, rollsPods } from "../kube/health.js";
import { type Kind, type KubeObject, sameKind } from "../kube/objects.js";
import { type LabelSelector, labelSelector } from "../kube/selectors.js";
import { WORKLOADS } from "../kube/workloads.js";
import { durationIn } from "../support/duration.js";

const duration = (help: string) =>
  z.optional(
    z.string().check(
      z.describe(help),
      z.refine(
        (text) => (durationIn(text) ?? Infinity) <= LONGEST_MS,
        "must be a duration of up to 7d, such as 30s or 10m",
      ),
    ),
  );

const LONGEST_MS = 7 * 86_400_000;

export const ROLLOUT_KEYS = {
  maxInFlight: z.optional(
    z
      .int()
      .check(
        z.minimum(1),
        z.maximum(500),
        z.describe("How many targets may be changed and not yet proven. The default is 5."),
      ),
  ),
  maxFailures: z.optional(
    z
      .int()
      .check(
        z.minimum(0),
        z.maximum(500),
        z.describe("How many targets may fail while the rollout goes on. The default is 0."),
      ),
  ),
  first: z.optional(labelSelector),
  soak: duration("How long a target must stay available after it has rolled out. The default is 30s."),
  timeout: duration(
    "A target has failed if none of its new pods turns available for this long. The default is 10m.",
  ),
  onFailure: z.optional(
    z
      .enum(["halt", "undo"])
      .check(
        z.describe(
          "halt changes no further target, and undo also takes back the proven ones. The default is halt.",
        ),
      ),
  ),
};

export type RolloutKeys = z.input<z.ZodMiniObject<typeof ROLLOUT_KEYS>>;

export type Pacing = {
  maxInFlight: number;
  maxFailures: number;
  /** The canaries. */
  first?: LabelSelector;
  soakMs: number;
  timeoutMs: number;
  onFailure: "halt" | "undo";
  /** For kinds that have no pods of their own. Every change to an existing object of these is paced. */
  healthy?: { kinds: readonly Kind[]; judge(object: KubeObject): boolean };
};

export function pacingOf({
  maxInFlight = 5,
  maxFailures = 0,
  first,
  soak = "30s",
  timeout = "10m",
  onFailure = "halt",
}: RolloutKeys): Pacing {
  return {
    maxInFlight,
    maxFailures,
    first,
    soakMs: durationIn(soak) ?? 0,
    timeoutMs: durationIn(timeout) ?? 0,
    onFailure,
  };
}

export const timeoutAllowsSoak = z.refine<Pick<RolloutKeys, "soak" | "timeout">>((keys) => {
  const { soakMs, timeoutMs } = pacingOf(keys);
  return (
    soakMs < timeoutMs || [keys.soak, keys.timeout].some((text) => durationIn(text ?? "0") === undefined)
  );
}, "needs a timeout that is longer than its soak, or no target could be proven; the defaults are 10m and 30s");

export function isJudged({ healthy }: Pacing, kind: Kind): boolean {
  return healthy?.kinds.some((each) => sameKind(each, kind)) ?? false;
}

/** A CronJob restarts no pod, and still waits until the change is proven on another workload. */
export function isPaced(pacing: Pacing, kind: Kind): boolean {
  return rollsPods(kind) || sameKind(kind, WORKLOADS.CronJob) || isJudged(pacing, kind);
}

export function healthUnder(pacing: Pacing, object: KubeObject): Health {
  return isJudged(pacing, object)
    ? healthAsJudged(object, pacing.healthy?.judge(object) ?? true)
    : healthOf(object);
}
