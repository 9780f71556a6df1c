/**
 * Follows a collection until aborted, through every fault.
 *
 * - It lists, then watches from that version, and resumes a broken watch where it left off.
 * - The first list may lag, since the watch makes up the rest. A later one is current, so nothing goes back in time.
 * - When the version has expired, or after an outage, it lists again, and reports the deletions that it has missed.
 * - Failures back off, and so do watches that end at once.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { backoff } from "../support/backoff.js";
import { inTurn } from "../support/budget/turns.js";
import type { Collection, KubeClient } from "./client.js";
import { ApiError, hasStatus, UnknownKindError } from "./errors.js";
import type { KubeObject } from "./objects.js";
import { keyOf } from "./objects.js";

export interface Follower {
  /** The keys of the objects that it knows. */
  keys(): Iterable<string>;
  /** An object as it is now, or `undefined` for one that has gone. With `isListed`, that comes from a list and may be no change. */
  seen(key: string, object: KubeObject | undefined, isListed: boolean): void;
  /** It has been told all: after a list, or since the watch works again. */
  synced(afterList: boolean): void;
  failed(error: unknown): void;
}

export type FollowOptions = {
  signal: AbortSignal;
  /** How long one watch request lasts, which bounds how long a dead connection goes unnoticed. */
  watchSeconds?: number;
  /** The follower knows the collection already, so not even the first list may lag. */
  current?: boolean;
};

const HEALTHY_MS = 1000;

export async function listAndWatch(
  client: KubeClient,
  collection: Collection,
  follower: Follower,
  { signal, watchSeconds = 60, current = false }: FollowOptions,
): Promise<void> {
  let version: string | undefined;
  let failures = 0;
  let lists = 0;

  /** A follower may run a rule's own code for each object. */
  function tell(news: () => void): Promise<void> {
    return inTurn(client.tenant, () => {
      signal.throwIfAborted();
      news();
    });
  }

  async function list(): Promise<string> {
    let listVersion = "";
    const mayLag = lists++ === 0 && !current;
    const unlisted = new Set(follower.keys());
    for await (const page of client.pages(collection, { mayLag })) {
      for (const object of page.items) {
        unlisted.delete(keyOf(object.metadata));
        await tell(() => follower.seen(keyOf(object.metadata), object, true));
      }
      listVersion = page.resourceVersion;
    }
    signal.throwIfAborted();
    for (const key of unlisted) follower.seen(key, undefined, true);
    follower.synced(true);
    return listVersion;
  }

  async function watch(resourceVersion: string): Promise<void> {
    let healthy: NodeJS.Timeout | undefined;
    function opened(): void {
      healthy = setTimeout(() => {
        if (failures > 0) follower.synced(false);
        failures = 0;
      }, HEALTHY_MS);
    }
    try {
      for await (const { type, object } of client.watch(collection, {
        resourceVersion,
        seconds: watchSeconds,
        opened,
        signal,
      })) {
        signal.throwIfAborted();
        if (type === "ERROR")
          throw new ApiError(`watch ${collection.kind} objects`, object.code ?? 500, object);
        if (type !== "BOOKMARK")
          await tell(() =>
            follower.seen(keyOf(object.metadata), type === "DELETED" ? undefined : object, false),
          );
        version = object.metadata.resourceVersion;
      }
    } finally {
      clearTimeout(healthy);
    }
  }

  while (!signal.aborted) {
    let asked = 0;
    try {
      version ??= await list();
      await watch(version);
    } catch (error) {
      if (signal.aborted) return;
      if (needsList(error, failures)) version = undefined;
      if (error instanceof ApiError) asked = error.retryAfter;
      follower.failed(error);
      // The objects of a kind that is not served have gone.
      if (error instanceof UnknownKindError)
        for (const key of [...follower.keys()]) follower.seen(key, undefined, true);
    }
    const wait = Math.max(asked, backoff(++failures, 100, 10_000));
    await sleep(wait, undefined, { signal }).catch(() => {});
  }
}

/** After an outage etcd may have been restored, and a watch from a version that it has not reached stays silent. */
function needsList(error: unknown, earlierFailures: number): boolean {
  return hasStatus(error, 410) || error instanceof UnknownKindError || earlierFailures >= 2;
}

/** Follows one object. `undefined` means that it is absent, and `afterGap` that versions may have gone unseen. */
export function followObject(
  client: KubeClient,
  one: Collection & { name: string },
  {
    seen,
    failed,
  }: { seen(object: KubeObject | undefined, afterGap: boolean): void; failed(error: unknown): void },
  options: FollowOptions,
): Promise<void> {
  let latest: KubeObject | undefined;
  let lists = 0;
  const follower: Follower = {
    keys: () => [keyOf(one)],
    seen(_key, object, isListed) {
      latest = object;
      if (!isListed) seen(object, false);
    },
    synced: (afterList) => afterList && seen(latest, lists++ > 0),
    failed,
  };
  return listAndWatch(client, one, follower, { ...options, current: true });
}
