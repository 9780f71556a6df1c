/** The key for hashes of a Secret's data. Without it, whoever can read a hash could test guesses against it. */

import { createHmac, randomBytes } from "node:crypto";
import { type KubeClient, ONLY_IF_ABSENT } from "../../kube/client.js";
import { type Ref, SECRET } from "../../kube/objects.js";
import type { HashKey } from "../../rules/rule.js";

/** Creates the key's Secret if it is missing. A dry run uses a key of its own instead. */
export async function loadHashKey(client: KubeClient, ref: Ref, { isDryRun = false }): Promise<HashKey> {
  const stored = await client.get(SECRET, ref);
  const key = stored?.data?.key ?? randomBytes(32).toString("base64");
  if (!stored?.data?.key && !isDryRun) {
    const { apiVersion, kind, ...name } = ref;
    const resourceVersion = stored?.metadata.resourceVersion ?? ONLY_IF_ABSENT;
    const secret = { apiVersion, kind, metadata: { ...name, resourceVersion }, data: { key } };
    await client.apply(SECRET, secret, { fieldManager: "kubegraft-hash-key" });
    return loadHashKey(client, ref, { isDryRun: true });
  }
  const hash = (text: string) => createHmac("sha256", key).update(text).digest("hex").slice(0, 12);
  return { id: hash("id"), madeAt: Date.parse(stored?.metadata.creationTimestamp ?? "") || Infinity, hash };
}
