/**
 * Reads many named objects by the page instead of one by one.
 *
 * The server lists in key order, and its continue token holds the key to go on from. Moving that key skips
 * to the objects wanted, so a batch costs the same in a collection of any size. The token is officially
 * opaque: it is moved only when it says exactly what we expect, and otherwise the caller reads one by one.
 */

import { isFields } from "../merge/paths.js";
import type { Collection, KubeClient } from "./client.js";
import { isPathSegment } from "./names.js";
import { type KubeObject, keyOf, type Name } from "./objects.js";

/** Below this many objects, single reads are cheaper. */
export const WORTH_SCANNING = 12;

/** A page of this size costs about two single reads. One is tried first wherever the names may lie far apart. */
const TRIAL_PAGE = 32;
const LARGEST_PAGE = 500;

/** What it settled, by key: the object, or `undefined` for one that is absent. Other keys are left to the caller. */
export async function scan(
  client: KubeClient,
  collection: Collection,
  names: Name[],
): Promise<Map<string, KubeObject | undefined>> {
  const position = (name: Name) => (collection.namespace ? name.name : keyOf(name));
  const settled = new Map<string, KubeObject | undefined>();
  const { namespaced } = await client.discovery.resolve(collection);
  let wanted = names
    .filter(({ namespace, name }) => Boolean(namespace) === namespaced && isPathSegment(name))
    .sort((a, b) => (position(a) < position(b) ? -1 : 1));
  let page = await client.page(collection, 1);
  let thinPages = 0;
  for (;;) {
    const last = position(page.items.at(-1)?.metadata ?? { name: "" });
    const token = page.next === undefined ? undefined : decode(page.next, last);
    if (page.next !== undefined && !token) return settled;

    const listed = new Map(page.items.map((object) => [keyOf(object.metadata), object]));
    const reached = wanted.filter((name) => !token || position(name) <= last);
    for (const name of reached) settled.set(keyOf(name), listed.get(keyOf(name)));
    wanted = wanted.slice(reached.length);

    const [first] = wanted;
    const dense = reached.length >= Math.max(2, page.items.length / 8);
    // A few stragglers must not end it, but names that are scattered throughout are cheaper one by one.
    if (!first || (!dense && ++thinPages > 3 + names.length / 16)) return settled;
    const next = Buffer.from(JSON.stringify({ ...token, start: position(first) })).toString("base64url");
    page = await client.page(
      collection,
      dense ? Math.min(LARGEST_PAGE, wanted.length + TRIAL_PAGE) : TRIAL_PAGE,
      next,
    );
  }
}

function decode(token: string, lastKey: string): object | undefined {
  try {
    const content: unknown = JSON.parse(Buffer.from(token, "base64url").toString());
    if (!isFields(content) || content.v !== "meta.k8s.io/v1") return undefined;
    // For a cluster-scoped kind, etcd's tokens have a leading slash and the watch cache's do not.
    return [`${lastKey}\0`, `/${lastKey}\0`].some((start) => start === content.start) ? content : undefined;
  } catch {
    return undefined;
  }
}
