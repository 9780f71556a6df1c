import { LABELS } from "../../shared/kube/metadata-keys.js";
import { type KubeObject, sameKind } from "../../shared/kube/objects.js";
import { otherOwners } from "../../shared/merge/ownership.js";
import { fieldOf } from "../../shared/merge/paths.js";

const FOUND_BY_LABEL = [
  { apiVersion: "v1", kind: "Pod" },
  { apiVersion: "apps/v1", kind: "ReplicaSet" },
];

/**
 * Leaves out the labels that would change one by which a controller may find this object. It would disown the
 * object and make another, which we would relabel in turn, without end.
 */
export function sparingSelectors(child: KubeObject, wanted: Record<string, string>, manager: string) {
  const { labels, ownerReferences = [] } = child.metadata;
  const found =
    FOUND_BY_LABEL.some((kind) => sameKind(kind, child)) &&
    ownerReferences.some(({ controller }) => controller);
  const spared = Object.keys(found ? wanted : {}).filter(
    (key) => fieldOf(labels, key) !== wanted[key] && otherOwners(child, [...LABELS, key], manager).length > 0,
  );
  return {
    labels: Object.fromEntries(Object.entries(wanted).filter(([key]) => !spared.includes(key))),
    warnings: spared.map(
      (key) => `the label ${key} keeps its own value, since its controller may select by it`,
    ),
  };
}
