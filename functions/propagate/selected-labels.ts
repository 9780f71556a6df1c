import { LABELS } from "../../shared/kube/metadata-keys.js";
import { controllerOf, type Kind, type KubeObject, sameKind } from "../../shared/kube/objects.js";
import { keysReadBy, type LabelSelector } from "../../shared/kube/selectors.js";
import { otherOwners } from "../../shared/merge/ownership/ownership.js";
import { parentSource, readParent } from "../../shared/rules/parents.js";
import type { Read, Source } from "../../shared/rules/rule.js";
import { fieldOf } from "../../shared/support/json.js";

type Controller = { spec?: { selector?: LabelSelector & Record<string, unknown> } };

const kindOf = (apiVersion: string, kind: string): Kind<Controller> => ({
  apiVersion,
  kind,
  resource: `${kind.toLowerCase()}s`,
  namespaced: true,
});
const inApps = (...kinds: string[]) => kinds.map((kind) => kindOf("apps/v1", kind));

/** The kinds that a controller finds by label, and the built-in controllers that do. */
const FOUND_BY_LABEL = [
  {
    child: kindOf("v1", "Pod"),
    by: [
      ...inApps("ReplicaSet", "StatefulSet", "DaemonSet"),
      kindOf("batch/v1", "Job"),
      kindOf("v1", "ReplicationController"),
    ],
  },
  { child: kindOf("apps/v1", "ReplicaSet"), by: inApps("Deployment") },
  { child: kindOf("apps/v1", "ControllerRevision"), by: inApps("StatefulSet", "DaemonSet") },
];

export function controllersOf(kind: Kind): Source<Controller>[] {
  const controllers = FOUND_BY_LABEL.find(({ child }) => sameKind(child, kind))?.by ?? [];
  return controllers.map((each) => ({ ...parentSource(each, [["spec", "selector"]]), immutable: true }));
}

/**
 * Leaves out the labels by which a controller may find this object. If we changed one, it would disown the object and
 * make another, which we would relabel in turn, without end.
 */
export async function sparingSelectors(
  child: KubeObject,
  wanted: Record<string, string>,
  { manager, controllers, read }: { manager: string; controllers: Source<Controller>[]; read: Read },
) {
  const { labels, ownerReferences = [] } = child.metadata;
  const controlled = controllers.length > 0 && ownerReferences.some(({ controller }) => controller);
  const changing = Object.keys(controlled ? wanted : {}).filter(
    (key) => fieldOf(labels, key) !== wanted[key],
  );
  const selected = changing.length > 0 ? await keysSelectedBy(controllers, child, read) : [];
  // A controller of another kind cannot be read, and most likely selects by a label that it set.
  const spared = changing.filter(
    (key) => selected.includes(key) || otherOwners(child, [...LABELS, key], manager).length > 0,
  );
  return {
    labels: Object.fromEntries(Object.entries(wanted).filter(([key]) => !spared.includes(key))),
    warnings: spared.map((key) =>
      selected.includes(key)
        ? `the label ${key} is left as it is, since its controller's selector reads it`
        : `the label ${key} keeps its own value, since its controller may select by it`,
    ),
  };
}

async function keysSelectedBy(
  controllers: Source<Controller>[],
  child: KubeObject,
  read: Read,
): Promise<string[]> {
  const source = controllers.find((each) => controllerOf(child, each));
  const controller = source && (await readParent(source, child, read));
  const selector = controller?.spec?.selector ?? {};
  // A ReplicationController's selector is a plain map of labels.
  return source?.kind === "ReplicationController" ? Object.keys(selector) : keysReadBy(selector);
}
