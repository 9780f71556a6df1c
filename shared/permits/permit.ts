/** What stands between planning and writing. A permit judges a batch's writes together, and answers for each. */

import type { Ref } from "../kube/objects.js";
import type { Ask } from "./rollout/asks.js";

/**
 * `wait`: the target is queued, and is delivered at its turn. `retry`: it should be delivered again soon.
 * `hold`: it waits for a person's approval. `refuse`: a person must fix something.
 */
export type Answer = { is: "go" } | { is: "wait" | "retry" | "hold" | "refuse"; reason: string };

/** What one target would lose. Its `fingerprint` names this very loss, and not a later one like it. With a `source`, it counts only with that source's other losses. */
export type Loss = { target: Ref; fingerprint: string; example: string; source?: string };

/** A write that a rollout paces. `peers` are the managers of our other rule sets that have written to the target. */
export type Restart = { ask: Ask; peers: string[] };

export type PlannedWrite = { target: Ref; loss?: Loss; restart?: Restart };

export type Ruling = {
  answerFor(write: PlannedWrite): Answer;
  /** Hears which writes were made. */
  done?(written: PlannedWrite[]): Promise<void>;
};

export interface Permit {
  /** Any other write goes at once. */
  concerns(write: PlannedWrite): boolean;
  /** Never rejects. In doubt, no write goes. */
  ask(writes: PlannedWrite[]): Promise<Ruling>;
}

export const GO = { is: "go" } as const;
