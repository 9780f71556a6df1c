/** Where a ledger's text is kept. */

import type { KubeClient } from "../kube/client.js";
import { CONFIG_MAP, describe, GRAFT, type KubeObject, type Live, type Ref } from "../kube/objects.js";
import type { LedgerName } from "../rulesets/companions.js";
import { type GraftStatus, statusIn } from "../rulesets/graft-status.js";
import { InputError } from "../support/errors.js";

export type LedgerBackend = {
  place: string;
  peek(): Promise<string | undefined>;
  /** `putBack` fails with 409 if it has changed since. */
  take(): Promise<{ text?: string; putBack(text: string): Promise<unknown> }>;
};

const KEY = "ledger.json";

export function ledgerTextIn(
  configMap: Live<{ data?: Record<string, string> }> | undefined,
): string | undefined {
  return configMap?.data?.[KEY];
}

/** One key of a Graft's status. */
export type StatusSlot = {
  key: string;
  textIn(status: GraftStatus): string | undefined;
  valueFor(text: string): unknown;
};

const guardOf = ({ metadata: { resourceVersion } }: KubeObject) => ({ metadata: { resourceVersion } });

/** A function's: one ConfigMap beside the settings. */
export function ledgerInConfigMap(client: KubeClient, ref: Ref, of: LedgerName): LedgerBackend {
  const fieldManager = `kubegraft-${of}`;
  const { apiVersion, kind, ...metadata } = ref;
  return {
    place: describe(ref),
    peek: async () => (await client.get(CONFIG_MAP, ref))?.data?.[KEY],
    async take() {
      const found = await client.get(CONFIG_MAP, ref);
      // An empty apply creates it with no race, and a role can allow that for one name.
      const stored: NonNullable<typeof found> =
        found ??
        (await client.apply(CONFIG_MAP, { apiVersion, kind, metadata }, { fieldManager, fullAnswer: true }))
          .object;
      return {
        text: stored.data?.[KEY],
        putBack: (text) =>
          client.patch(CONFIG_MAP, ref, { ...guardOf(stored), data: { [KEY]: text } }, { fieldManager }),
      };
    },
  };
}

/** A Graft's: its own status. */
export function ledgerInStatus(
  client: KubeClient,
  ref: Ref,
  { key, textIn, valueFor }: StatusSlot,
): LedgerBackend {
  const fieldManager = `kubegraft-${key}`;
  return {
    place: `status.${key} of ${describe(ref)}`,
    peek: async () => textIn(statusIn(await client.get(GRAFT, ref))),
    async take() {
      const stored = await client.get(GRAFT, ref);
      if (!stored) throw new InputError(`${describe(ref)} is gone`);
      return {
        text: textIn(statusIn(stored)),
        putBack: (text) =>
          client.patch(
            GRAFT,
            ref,
            { ...guardOf(stored), status: { [key]: valueFor(text) } },
            { fieldManager, subresource: "status" },
          ),
      };
    },
  };
}

/** For a Graft that comes from a file. They last as long as the process. */
export function ledgersInMemory(brake?: string) {
  return { brake: ledgerInMemory(brake), rollout: ledgerInMemory(undefined) };
}

export function ledgerInMemory(text: string | undefined): LedgerBackend {
  const putBack = async (next: string) => {
    text = next;
  };
  return { place: "the status in the file", peek: async () => text, take: async () => ({ text, putBack }) };
}
