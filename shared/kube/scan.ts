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

/** A single read costs about as much as this many listed objects. */
const LISTED_PER_READ = 16;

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
  for (;;) {
    const last = position(page.items.at(-1)?.metadata ?? { name: "" });
    const token = page.next === undefined ? undefined : decode(page.next, last);
    if (page.next !== undefined && !token) return settled;

    const listed = new Map(page.items.map((object) => [keyOf(object.metadata), object]));
    const reached = wanted.filter((name) => !token || position(name) <= last);
    for (const name of reached) settled.set(keyOf(name), listed.get(keyOf(name)));
    wanted = wanted.slice(reached.length);

    const [first] = wanted;
    const sparse = page.items.length > 1 && reached.length * LISTED_PER_READ < page.items.length;
    if (!first || sparse) return settled;
    const next = Buffer.from(JSON.stringify({ ...token, start: position(first) })).toString("base64url");
    page = await client.page(collection, Math.min(500, wanted.length + 2 * LISTED_PER_READ), next);
  }
}

function decode(token: string, lastKey: string): object | undefined {
  try {
    const content: unknown = JSON.parse(Buffer.from(token, "base64url").toString());
    return isFields(content) && content.v === "meta.k8s.io/v1" && content.start === `${lastKey}\0`
      ? content
      : undefined;
  } catch {
    return undefined;
  }
}
