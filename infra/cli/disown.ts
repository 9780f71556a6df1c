/** Gives up the ownership of every field, and changes no value. An owner's next apply then meets no conflict with us. */

import pLimit from "p-limit";
import type { Collection, KubeClient } from "../../shared/kube/client.js";
import { everyObject } from "../../shared/kube/listing.js";
import { ANNOTATIONS } from "../../shared/kube/metadata-keys.js";
import type { KubeObject } from "../../shared/kube/objects.js";
import { retrying } from "../../shared/kube/retry.js";
import { jsonPatch } from "../../shared/merge/json-patch.js";
import { ownershipEdit } from "../../shared/merge/ownership/hand-back.js";
import { interimManager, type ManagedFieldsEntry, treeOf } from "../../shared/merge/ownership/ownership.js";
import type { Watch } from "../../shared/rules/rule.js";
import { collectionsOf } from "../../shared/rules/scope.js";

export type Owned = { watches: Watch[]; managers: string[] };

/** With no entry at all, the server would give every field to `before-first-apply`, which conflicts as we did. */
const PLACEHOLDER = treeOf([[...ANNOTATIONS, "kubegraft.dev/detached"]]);

/** Returns how many objects had a field of ours. */
export async function disown(client: KubeClient, { watches, managers }: Owned): Promise<number> {
  const names = new Set(managers.flatMap((manager) => [manager, interimManager(manager)]));
  const isOurs = ({ manager = "" }: ManagedFieldsEntry) => names.has(manager);
  let count = 0;

  async function disownOne(collection: Collection, { metadata }: KubeObject): Promise<void> {
    const object = await client.get(collection, metadata);
    const entries = object?.metadata.managedFields ?? [];
    if (!object || !entries.some(isOurs)) return;
    const others = entries.filter((entry) => !isOurs(entry));
    const placeholder = { ...entries[0], manager: "kubegraft-detach", fieldsV1: PLACEHOLDER };
    const steps = jsonPatch(object, [ownershipEdit(others.length > 0 ? others : [placeholder])]);
    await client.patch(collection, metadata, steps, { fieldManager: "kubegraft-detach" });
    count++;
  }

  for (const collection of watches.flatMap((watch) => collectionsOf({ ...watch, reads: [] }))) {
    const objects = (await everyObject(client, collection)).filter(({ metadata }) =>
      metadata.managedFields?.some(isOurs),
    );
    await pLimit(16).map(objects, (object) => retrying(() => disownOne(collection, object)));
  }
  return count;
}
