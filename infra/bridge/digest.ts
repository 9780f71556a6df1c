import { hash } from "node:crypto";
import type { KubeObject } from "../../shared/kube/objects.js";
import { SECRET, sameKind } from "../../shared/kube/objects.js";
import { isMetadata, valuesAt } from "../../shared/merge/paths.js";
import type { Watch } from "../../shared/rules/rule.js";

/** A 48-bit number that changes when the object's identity, what the watch reads of it, or `extra` does. */
export function digestOf(object: KubeObject, { reads }: Pick<Watch, "reads">, ...extra: unknown[]): number {
  const { uid, deletionTimestamp } = object.metadata;
  const read = reads ? reads.map((path) => valuesAt(object, path)) : withoutStatus(object);
  const content = JSON.stringify([uid, deletionTimestamp, extra, read]);
  return Number.parseInt(hash("sha256", content).slice(0, 12), 16);
}

/** Also without the metadata that moves whenever the status does. */
function withoutStatus(object: KubeObject) {
  const moving = { resourceVersion: undefined, generation: undefined, managedFields: undefined };
  return { ...object, status: undefined, metadata: { ...object.metadata, ...moving } };
}

const VERSION = ["metadata", "resourceVersion"];

/** The bridge never fetches a Secret's data. Any new version stands for a change to it. */
export function withoutSecretData<W extends Watch>(watch: W): W {
  if (!sameKind(watch, SECRET)) return watch;
  return { ...watch, reads: watch.reads?.map((path) => (isMetadata(path) ? path : VERSION)) ?? [VERSION] };
}
