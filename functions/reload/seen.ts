/** What was last seen of a workload's sources. It is an annotation outside the pod template, and a stored format. */

import * as z from "zod/mini";
import { ANNOTATIONS } from "../../shared/kube/metadata-keys.js";
import type { KubeObject } from "../../shared/kube/objects.js";
import { SECRET, sameKind } from "../../shared/kube/objects.js";
import { TEMPLATE } from "../../shared/merge/note/rollbacks.js";
import { appliedTree, type ManagedFieldsEntry, subtreeAt } from "../../shared/merge/ownership/ownership.js";
import { type Path, valueAt, valuesAt, withValue } from "../../shared/merge/paths.js";
import type { HashKey } from "../../shared/rules/rule.js";
import { shortHash } from "../../shared/support/display.js";
import { type Fields, fieldOf, tryParseJson } from "../../shared/support/json.js";
import { WORKLOAD_KEYS } from "./annotations.js";
import { type Data, digestOfData, type Stamps, stampFields } from "./stamps.js";

export const SEEN_PATH = [...ANNOTATIONS, "kubegraft.dev/reload-seen"];

const seenSchema = z.object({
  /** A hash of the pod template. */
  template: z.string(),
  /** A hash of each source's data, by `Kind/name`. */
  sources: z.record(z.string(), z.string()),
  /** The id of the key of the Secrets' hashes. With none, those hashes are only salted. */
  key: z.optional(z.string()),
  /** When the first change came, while a pause period lasts. */
  since: z.optional(z.number()),
});

export type Seen = z.infer<typeof seenSchema>;

/**
 * Keyed hashes are stored apart, under `secrets`. During an upgrade a pod of the earlier release still runs, and it would
 * take a keyed hash among the `sources` for a change.
 */
const stored = z.extend(seenSchema, { uid: z.string(), secrets: z.optional(seenSchema.shape.sources) });

/** `kubectl rollout undo` brings back an old annotation, and a restore brings another object's. Neither says what its pods run with. */
export function seenOn(workload: KubeObject, manager: string): Seen | undefined {
  if (!subtreeAt(appliedTree(workload, manager), SEEN_PATH)) return undefined;
  const seen = stored.safeParse(tryParseJson(String(valueAt(workload, SEEN_PATH)))).data;
  if (!seen || seen.uid !== workload.metadata.uid) return undefined;
  return { ...seen, sources: { ...seen.sources, ...seen.secrets } };
}

export function withSeen(
  stamps: Stamps,
  { metadata: { uid } }: KubeObject,
  { template, sources, key, since }: Seen,
): Fields {
  const sorted = Object.entries(sources).sort(([a], [b]) => (a < b ? -1 : 1));
  const isKeyed = (title: string) => key !== undefined && title.startsWith("Secret/");
  const hashes = (keyed: boolean) => Object.fromEntries(sorted.filter(([title]) => isKeyed(title) === keyed));
  const record = { uid, template, sources: hashes(false), secrets: key && hashes(true), key, since };
  return withValue(stampFields(stamps), SEEN_PATH, JSON.stringify(record));
}

/** A Secret's is keyed, since those who may read a workload may not be allowed to read its Secrets. */
export function hashOfSource(source: Data, workload: KubeObject, key: HashKey | undefined): string {
  const hash = key && sameKind(source, SECRET) ? key.hash : shortHash;
  return hash(`${workload.metadata.uid} ${digestOfData(source)}`);
}

/** A change that is older than this is not acted on when the workload has no record. */
const RECENT_MS = 3_600_000;

/**
 * For a workload that has no record, as after `kubectl replace`: whether the times alone show that the source's data
 * changed lately, while `reload` was on, and after the workload's pods were last replaced.
 */
export function changedUnseen(source: Data, workload: KubeObject, manager: string, onSince: number): boolean {
  const owns = (paths: Path[]) => (entry: ManagedFieldsEntry) =>
    paths.some((path) => subtreeAt(entry.fieldsV1, path));
  const changedAt = writtenAt(source, owns([["data"], ["binaryData"], ["stringData"]]));
  const asking = owns([TEMPLATE, ...WORKLOAD_KEYS.map((key) => [...ANNOTATIONS, key])]);
  const rolledAt =
    progressedAt(workload) ?? writtenAt(workload, ({ subresource }) => subresource === "status");
  const declaredAt = writtenAt(workload, (entry) => !entry.manager?.startsWith(manager) && asking(entry));
  // A record that is there and is not ours has come back with a rollback, which replaced the pods.
  if (valueAt(workload, SEEN_PATH) !== undefined) return false;
  const createdAt = writtenAt(source, () => false);
  return (
    changedAt >= Math.max(onSince, Date.now() - RECENT_MS) &&
    changedAt > Math.max(createdAt, rolledAt, declaredAt)
  );
}

/** When its controller last saw a rollout move on. A change of scale leaves that time as it is. */
function progressedAt(workload: KubeObject): number | undefined {
  const progressing = valuesAt(workload, ["status", "conditions", "*"]).find(
    (each) => fieldOf(each, "type") === "Progressing",
  );
  return progressing ? Date.parse(String(fieldOf(progressing, "lastUpdateTime"))) || 0 : undefined;
}

/** The latest time at which an owner can have changed the pod template. An entry's own time is of a change to any field. */
export function templateChangedBy(workload: KubeObject, manager: string): number {
  const isOwners = (entry: ManagedFieldsEntry) =>
    !entry.manager?.startsWith(manager) && subtreeAt(entry.fieldsV1, TEMPLATE) !== undefined;
  const isObserved = valueAt(workload, ["status", "observedGeneration"]) === workload.metadata.generation;
  return Math.min(writtenAt(workload, isOwners), (isObserved && progressedAt(workload)) || Infinity);
}

/** When a manager that passes the test last wrote, in whole seconds. */
export function writtenAt(
  { metadata }: KubeObject,
  counts: (entry: ManagedFieldsEntry) => boolean = () => true,
): number {
  const times = [
    metadata.creationTimestamp,
    ...(metadata.managedFields ?? []).filter(counts).map(({ time }) => time),
  ];
  return Math.max(...times.map((time = "") => Date.parse(time) || 0));
}
