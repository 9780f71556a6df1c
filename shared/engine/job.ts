import type { LimitFunction } from "p-limit";
import type { Kind, Ref } from "../kube/objects.js";
import type { Loss, Permit, Restart } from "../permits/permit.js";
import type { RuleSet } from "../rulesets/rule-set.js";
import type { Reader } from "./read/reader.js";
import type { Notice } from "./report/event-recorder.js";
import type { Result } from "./report/report.js";
import type { Deciding } from "./target/prepare.js";
import type { InvokeOptions } from "./trigger.js";

/**
 * The targets that a write was sent to, whatever became of its answer. It was the `first` if nothing of ours was
 * there, and the `last` if nothing of ours is to stay.
 */
export type Sent = Map<Ref, { first: boolean; last?: boolean }>;

/** Another rule set, which may want what this one gives up. */
export type Successor = {
  ruleSet: RuleSet;
  /** Comes before a write for it, and is false if it has changed or gone. */
  willWrite(target: Ref): Promise<boolean>;
};

/** The context of one pass. With a `preview`, writes go there and not to the cluster. */
export type Job = Pick<InvokeOptions, "preview" | "writing"> &
  Deciding & {
    /** Bounds the requests that this pass has in flight. */
    limit: LimitFunction;
    /** A reader that remembers nothing yet. */
    newReader(): Reader;
    deadline: number;
    permit?: Permit;
    /** A rollout is among the permit's parts. */
    isPaced?: boolean;
    successors?(): Promise<Successor[]>;
    /** What the targets of a preview would lose. */
    losses: Loss[];
    /** The writes that a rollout paces, or would pace, by their targets' ids. */
    restarts: Map<string, Restart>;
    /** Under a rollout: the generation at which each target was last read, by its id. */
    generations: Map<string, number | undefined>;
    sent: Sent;
    /** The kinds that a result has already reported as not served. */
    unknownKinds: Kind[];
    warnOfRejection(result: Result, uid: string | undefined): Promise<void>;
    warnOfLeftovers(result: Result): Promise<void>;
    tell(notice: Notice): Promise<void>;
  };
