/** A rule set's ledger, changed only by compare-and-swap. */

import pLimit from "p-limit";
import { retrying } from "../kube/retry.js";
import { InputError } from "../support/errors.js";
import type { LedgerBackend } from "./ledger-backends.js";

export type LedgerFormat<L> = {
  /** `undefined` for text that is no ledger. No text is an empty ledger. */
  read(text: string | undefined): L | undefined;
  write(ledger: L): string;
  /** For people: the size over which text is no ledger. */
  limit?: string;
};

export class LedgerStore<L> {
  /** One change at a time, so that this process does not race itself. */
  private readonly oneAtATime = pLimit(1);

  constructor(
    private readonly backend: LedgerBackend,
    private readonly format: LedgerFormat<L>,
  ) {}

  async read(): Promise<L> {
    return this.known(await retrying(() => this.backend.peek()));
  }

  /** `change` may run several times. It returns the ledger that it was given if nothing is to be written. */
  update<R extends { ledger: L }>(change: (ledger: L) => R): Promise<R & { before: L }> {
    return this.swap((stored) => {
      const before = this.known(stored);
      const outcome = change(before);
      return { next: outcome.ledger === before ? undefined : outcome.ledger, answer: { ...outcome, before } };
    });
  }

  replace(ledger: L): Promise<void> {
    return this.swap(() => ({ next: ledger, answer: undefined }));
  }

  private known(stored: string | undefined): L {
    const ledger = this.format.read(stored);
    if (ledger) return ledger;
    const size = this.format.limit ? ` of at most ${this.format.limit}` : "";
    throw new InputError(`${this.backend.place} does not hold a ledger${size}; delete it`);
  }

  private swap<A>(decide: (stored: string | undefined) => { next?: L; answer: A }): Promise<A> {
    const attempt = async () => {
      const { text, putBack } = await this.backend.take();
      const { next, answer } = decide(text);
      if (next) await putBack(this.format.write(next));
      return answer;
    };
    return this.oneAtATime(() => retrying(attempt));
  }
}
