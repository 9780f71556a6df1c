/** A function's ledger in the cluster: one ConfigMap beside the settings, changed only by compare-and-swap. */

import pLimit from "p-limit";
import type { KubeClient } from "../kube/client.js";
import { CONFIG_MAP, describe, type KubeObject, type Live, type Ref } from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import { InputError } from "../support/errors.js";
import { type Ledger, readLedger } from "./ledger.js";

const KEY = "ledger.json";
const fieldManager = "kubegraft-brake";

export function ledgerIn(configMap: Live<{ data?: Record<string, string> }> | undefined): Ledger | undefined {
  return readLedger(configMap?.data?.[KEY]);
}

export class LedgerStore {
  /** One change at a time, so that this process does not race itself. */
  private readonly inTurn = pLimit(1);

  constructor(
    private readonly client: KubeClient,
    readonly ref: Ref,
  ) {}

  async read(): Promise<Ledger> {
    return this.known(await retrying(() => this.client.get(CONFIG_MAP, this.ref)));
  }

  /** `change` may run several times. It returns the ledger that it was given if nothing is to be written. */
  update<R extends { ledger: Ledger }>(change: (ledger: Ledger) => R): Promise<R & { before: Ledger }> {
    return this.swap((stored) => {
      const before = this.known(stored);
      const outcome = change(before);
      return { next: outcome.ledger === before ? undefined : outcome.ledger, answer: { ...outcome, before } };
    });
  }

  replace(ledger: Ledger): Promise<void> {
    return this.swap(() => ({ next: ledger, answer: undefined }));
  }

  private known(stored: KubeObject | undefined): Ledger {
    const ledger = ledgerIn(stored);
    if (ledger) return ledger;
    throw new InputError(`${describe(this.ref)} does not hold a ledger; delete it`);
  }

  private swap<A>(decide: (stored: KubeObject | undefined) => { next?: Ledger; answer: A }): Promise<A> {
    const { client, ref } = this;
    const attempt = async () => {
      // An empty apply creates it with no race, and a role can allow that for one name.
      const blank = {
        apiVersion: "v1",
        kind: "ConfigMap",
        metadata: { namespace: ref.namespace, name: ref.name },
      };
      const stored =
        (await client.get(CONFIG_MAP, ref)) ??
        (await client.apply(CONFIG_MAP, blank, { fieldManager, whole: true })).object;
      const { next, answer } = decide(stored);
      const metadata = { resourceVersion: stored.metadata.resourceVersion };
      if (next)
        await client.patch(
          CONFIG_MAP,
          ref,
          { metadata, data: { [KEY]: JSON.stringify(next) } },
          { fieldManager },
        );
      return answer;
    };
    return this.inTurn(() => retrying(attempt));
  }
}
