/**
 * The last spec of each Graft that finished its rollout. An undo runs that spec, so it is kept where only kubegraft
 * writes: in a ControllerRevision in kubegraft's namespace. The Graft's status names only its generation.
 */

import type { KubeClient } from "../kube/client.js";
import { hasStatus } from "../kube/errors.js";
import { type Kind, type KubeObject, keyOf, type Name } from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import { shortHash } from "../support/display.js";
import { statusIn } from "./graft-status.js";

export const CONTROLLER_REVISION: Kind<{ revision: number; data?: { spec?: string } }> = {
  apiVersion: "apps/v1",
  kind: "ControllerRevision",
  resource: "controllerrevisions",
  namespaced: true,
};

/** With no `spec`, that generation finished and cannot be gone back to. `isHidden` says that the caller may not read it. */
export type Finished = { generation?: number; spec?: string; isHidden?: boolean };

export const FINISHED_SPEC_OF = "kubegraft.dev/finished-spec-of";

export class FinishedSpecs {
  constructor(
    private readonly client: KubeClient,
    private readonly namespace: string,
  ) {}

  /** It costs a request only while the Graft has another spec than the finished one. */
  async of(object: KubeObject): Promise<Finished | undefined> {
    const { generation, uid, deletionTimestamp } = object.metadata;
    const { finished, rollout } = statusIn(object);
    if (!uid || deletionTimestamp || (finished ? finished.generation === generation : !rollout))
      return finished;
    try {
      const own = (await this.list(object.metadata)).filter(({ metadata }) => metadata.name.includes(uid));
      const [last] = own.sort((a, b) => b.revision - a.revision);
      // Version 3 of the stored format kept the spec in the status. The CRD lets nobody put one there any more.
      return last ? { generation: last.revision, spec: last.data?.spec } : finished;
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      return finished?.spec ? finished : { ...finished, isHidden: true };
    }
  }

  async save({ metadata }: KubeObject, { generation = 0, spec }: Finished): Promise<void> {
    const { apiVersion, kind } = CONTROLLER_REVISION;
    const name = `finished-${metadata.uid}-${generation}`;
    const labels = { [FINISHED_SPEC_OF]: shortHash(keyOf(metadata)) };
    const revision = {
      apiVersion,
      kind,
      metadata: { namespace: this.namespace, name, labels },
      revision: generation,
      data: { spec },
    };
    await this.client.apply(CONTROLLER_REVISION, revision, { fieldManager: "kubegraft-rollout" });
    await this.drop(
      metadata,
      (other) => other.revision < generation || !other.metadata.name.includes(`${metadata.uid}`),
    );
  }

  /** Deletes the records of the Grafts of this name, or those that pass the test. */
  async drop(name: Name, isObsolete = (_record: KubeObject & { revision: number }) => true): Promise<void> {
    await retrying(async () => {
      for (const record of (await this.list(name)).filter(isObsolete))
        await this.client.delete(CONTROLLER_REVISION, record);
    });
  }

  private async list(name: Name) {
    const labelSelector = `${FINISHED_SPEC_OF}=${shortHash(keyOf(name))}`;
    return (await this.client.page({ ...CONTROLLER_REVISION, namespace: this.namespace, labelSelector }, 10))
      .items;
  }
}
