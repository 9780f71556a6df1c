/** The other Grafts of a namespace that enforce, and so may take over what one Graft gives up. */

import type { Sent, Successor } from "../engine/job.js";
import type { Result } from "../engine/report/report.js";
import type { KubeObject, Name, Ref } from "../kube/objects.js";
import type { RuleSet } from "../rulesets/rule-set.js";

export type Candidate = {
  ruleSet: RuleSet;
  /** Whether it is still as it was listed, with its finalizer on and its places recorded. */
  isReady(): Promise<boolean>;
  /** What was handed over counts as its own writes, which may turn out to be late. */
  finish(sent: Sent): Promise<Result[]>;
};

export class Successors {
  private found?: Promise<Successor[]>;
  private readonly received = new Map<Candidate, Sent>();

  constructor(
    private readonly list: () => Promise<readonly KubeObject[]>,
    private readonly leaving: Name,
    private readonly candidateFor: (peer: KubeObject) => Promise<Candidate | undefined>,
  ) {}

  /** They are listed once, when a target is first about to lose something. */
  all(): Promise<Successor[]> {
    this.found ??= this.find().catch((error: unknown) => {
      this.found = undefined;
      throw error;
    });
    return this.found;
  }

  async finish(): Promise<Result[]> {
    const results = await Promise.all([...this.received].map(([candidate, sent]) => candidate.finish(sent)));
    return results.flat();
  }

  private async find(): Promise<Successor[]> {
    const peers = (await this.list()).filter(
      ({ metadata }) => metadata.name !== this.leaving.name && !metadata.deletionTimestamp,
    );
    const candidates = await Promise.all(peers.map(this.candidateFor));
    return candidates.flatMap((candidate) => (candidate ? this.successorFor(candidate) : []));
  }

  private successorFor(candidate: Candidate): Successor {
    // The targets that ask at the same time share one check.
    let checking: Promise<boolean> | undefined;
    const willWrite = async (target: Ref) => {
      checking ??= candidate.isReady().finally(() => {
        checking = undefined;
      });
      if (!(await checking)) return false;
      // The values were there before, so taking them back is no undoing of a first write.
      this.received.set(candidate, (this.received.get(candidate) ?? new Map()).set(target, { first: false }));
      return true;
    };
    return { ruleSet: candidate.ruleSet, willWrite };
  }
}
