/** A child's parent as a source: the Namespace that it is in, or else the object that controls it. */
import { controllerOf, type Kind, type KubeObject, type Live, NAMESPACE, sameKind } from "../kube/objects.js";
import type { Path } from "../merge/paths.js";
import type { Read, Source } from "./rule.js";

/** A target that has a parent source must declare this among its `reads`. */
export const OWNER_REFERENCES: Path = ["metadata", "ownerReferences"];

export function parentSource<T>(kind: Kind<T>, reads: readonly Path[]): Source<T> {
  return {
    ...kind,
    reads,
    of(child) {
      const { namespace } = child.metadata;
      if (sameKind(kind, NAMESPACE)) return namespace ? { name: namespace } : undefined;
      const owner = controllerOf(child, kind);
      return owner && { namespace, name: owner.name };
    },
  };
}

/** An object that only has the controller's name, such as its successor, is no parent. */
export async function readParent<T>(
  source: Source<T>,
  child: KubeObject,
  read: Read,
): Promise<Live<T> | undefined> {
  const parent = await read(source);
  return sameKind(source, NAMESPACE) || parent?.metadata.uid === controllerOf(child, source)?.uid
    ? parent
    : undefined;
}
