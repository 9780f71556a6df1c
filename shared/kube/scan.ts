/**
 * Reads many named objects by the page instead of one by one.
 *
 * The server's continue token holds the key to go on from. Moving that key skips to the objects wanted, so a batch
 * costs the same in a collection of any size. But the token is officially opaque, and stores differ in how they
 * order keys and where they resume. So a page that was skipped to only ever finds objects. That one is absent is
 * concluded from a list that ran from its start to its end on the server's own tokens, or else left to the caller.
 */

import { isRecord } from "../support/json.js";
import type { Collection, KubeClient, Page } from "./client.js";
import { ApiError } from "./errors.js";
import { isPathSegment } from "./names.js";
import { type KubeObject, keyOf, type Name } from "./objects.js";

/** Below this many objects, single reads are cheaper. */
export const WORTH_SCANNING = 12;

/** A page of this size costs about two single reads. One is tried first wherever the names may lie far apart. */
const TRIAL_PAGE = 32;
const LARGEST_PAGE = 500;
const MOST_PAGES = 2;

type Settled = Map<string, KubeObject | undefined>;

/** What it settled, by key: the object, or `undefined` for one that is absent. Other keys are left to the caller. */
export async function scan(client: KubeClient, collection: Collection, names: Name[]): Promise<Settled> {
  const { namespaced } = await client.discovery.resolve(collection);
  const wanted = names.filter(
    ({ namespace, name }) => Boolean(namespace) === namespaced && isPathSegment(name),
  );
  const settled: Settled = new Map();
  try {
    const missed = await skim(client, collection, wanted, settled);
    for (const key of await absentAmong(client, collection, missed)) settled.set(key, undefined);
  } catch (error) {
    // Single reads may work where a list or a moved token is refused.
    if (!(error instanceof ApiError) || [401, 429].includes(error.status)) throw error;
  }
  return settled;
}

/** Fills `settled`. Returns the keys that were not where they should be, and so are probably absent. */
async function skim(
  client: KubeClient,
  collection: Collection,
  names: Name[],
  settled: Settled,
): Promise<string[]> {
  const position = (name: Name) => (collection.namespace ? name.name : keyOf(name));
  const keys = new Set(names.map(keyOf));
  const unseen = (among: Name[]) => among.map(keyOf).filter((key) => !settled.has(key));
  const sorted = names.toSorted((a, b) => (position(a) < position(b) ? -1 : 1));
  let page: Page = await client.page(collection, 1);
  let [passed, thinPages, unbroken] = [0, 0, true];
  for (;;) {
    for (const object of page.items)
      if (keys.has(keyOf(object.metadata))) settled.set(keyOf(object.metadata), object);
    if (page.next === undefined) {
      if (unbroken) for (const key of unseen(sorted)) settled.set(key, undefined);
      return unseen(sorted);
    }
    const last = position(page.items.at(-1)?.metadata ?? { name: "" });
    const token = decode(page.next, last);
    // Large objects are left to the caller, which bounds how many it holds.
    if (!token || settled.size > MOST_PAGES * client.sizes.pageSizeOf(collection)) return [];
    const reached = sorted.slice(passed).filter((name) => position(name) <= last).length;
    passed += reached;

    const next = sorted[passed];
    const dense = reached >= Math.max(2, page.items.length / 8);
    // A few stragglers must not end it, but names that are scattered throughout are cheaper one by one.
    if (!next || (!dense && ++thinPages > 3 + names.length / 16)) return unseen(sorted.slice(0, passed));
    // Names that fill the collection from its start need no skipping.
    unbroken &&= reached >= page.items.length / 2;
    const moved = Buffer.from(JSON.stringify({ ...token, start: position(next) })).toString("base64url");
    const size = dense || unbroken ? Math.min(LARGEST_PAGE, sorted.length - passed + TRIAL_PAGE) : TRIAL_PAGE;
    page = await client.page(collection, size, unbroken ? page.next : moved);
  }
}

/** Lists every name in the collection, for as long as that is cheaper than reading these one by one. */
async function absentAmong(client: KubeClient, collection: Collection, keys: string[]): Promise<Set<string>> {
  const absent = new Set(keys);
  let next: string | undefined;
  for (let pagesLeft = Math.floor(keys.length / 4); pagesLeft > 0 && absent.size > 0; pagesLeft--) {
    const page = await client.page({ ...collection, metadataOnly: true }, LARGEST_PAGE, next);
    for (const { metadata } of page.items) absent.delete(keyOf(metadata));
    next = page.next;
    if (next === undefined) return absent;
  }
  return new Set();
}

function decode(token: string, lastKey: string): object | undefined {
  try {
    const content: unknown = JSON.parse(Buffer.from(token, "base64url").toString());
    if (!isRecord(content) || content.v !== "meta.k8s.io/v1") return undefined;
    // For a cluster-scoped kind, etcd's tokens have a leading slash and the watch cache's do not.
    return [`${lastKey}\0`, `/${lastKey}\0`].some((start) => start === content.start) ? content : undefined;
  } catch {
    return undefined;
  }
}
