/** Writes a Graft's finalizer and status, as kubegraft itself. Each write is guarded by the version that was read. */

import { isRefusal } from "../engine/target/irreversible.js";
import type { KubeClient } from "../kube/client.js";
import { hasStatus, UnfinishedError } from "../kube/errors.js";
import type { KubeObject } from "../kube/objects.js";
import { GRAFT, isPaused } from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import type { Footprint } from "../rules/definition.js";
import { isRecorded } from "../rules/footprints.js";
import { asWritten, isReady, reasonOf, recordedIn, statusIn } from "../rulesets/graft-status.js";
import { FINALIZER, hasFinalizer, isFinished } from "../rulesets/grafts.js";
import { asFinished, isUndone } from "../rulesets/history.js";
import { messageOf } from "../support/errors.js";
import type { Fields } from "../support/json.js";
import { fieldOf } from "../support/json.js";
import type { GraftStore } from "./graft-store.js";
import { NOT_LOOKED_AT } from "./next-step.js";
import { listable } from "./rights.js";
import { isStored, statusFor } from "./status.js";

type Patch = { metadata?: Fields; status?: Fields };

export class StatusWriter {
  private isGone = false;

  constructor(
    private readonly store: GraftStore,
    /** The version that the invocation began with. Nothing is said about a later generation. */
    private readonly first: KubeObject,
    public latest = first,
  ) {}

  /** `undefined` once it is gone. */
  async refreshed(): Promise<KubeObject | undefined> {
    const now = await retrying(() => this.store.context.client.get(GRAFT, this.first.metadata));
    if (now && now.metadata.uid === this.first.metadata.uid) this.latest = now;
    else this.isGone = true;
    return this.isGone ? undefined : now;
  }

  /** Whether it has been edited, undone, paused or deleted. The server gives a deletion a new generation. An edit that was reverted counts, since the footprint may have shrunk in between. */
  async isSuperseded(): Promise<boolean> {
    const now = await this.refreshed();
    return (
      !now ||
      isPaused(now) ||
      now.metadata.generation !== this.first.metadata.generation ||
      isUndone(now) !== isUndone(this.first)
    );
  }

  /**
   * Comes before any write to a target: it adds the finalizer, and records where the Graft may write. It returns false
   * if the Graft has gone. A place that the `account` cannot even list is not recorded, since nothing is written there.
   */
  async prepareForWrites(footprints: readonly Footprint[], account?: KubeClient): Promise<boolean> {
    await this.update(({ metadata: { finalizers = [], deletionTimestamp } }) =>
      deletionTimestamp || finalizers.includes(FINALIZER)
        ? undefined
        : { metadata: { finalizers: [...finalizers, FINALIZER] } },
    );
    const isNewTo = (object: KubeObject) => {
      const recorded = recordedIn(object) ?? [];
      return (footprint: Footprint) => !isRecorded(footprint, recorded);
    };
    const unrecorded = footprints.filter(isNewTo(this.latest));
    const fresh = account ? await listable(account, unrecorded) : unrecorded;
    await this.update((object) => {
      const written = fresh.some(isNewTo(object)) && asWritten([...fresh, ...(recordedIn(object) ?? [])]);
      const reason = reasonOf(object);
      const begun =
        (!reason || (written && isReady(reason))) && statusFor(object, NOT_LOOKED_AT, { problems: [] });
      return written || begun ? { status: { ...begun, ...written } } : undefined;
    });
    if (this.isGone) return false;
    if (this.latest.metadata.generation !== this.first.metadata.generation)
      throw new UnfinishedError("it changed before its first write");
    return true;
  }

  /** `statusOf` and `mayRemove` are asked again whenever the object turns out to have changed. */
  writeStatus(statusOf: (object: KubeObject) => Fields | undefined): Promise<void> {
    return this.update((object) => {
      const status = statusOf(object);
      return status && !isStored(object, status) ? { status } : undefined;
    });
  }

  /** If the server refuses, the status says why. */
  async removeFinalizer(mayRemove: (object: KubeObject) => boolean = () => true): Promise<void> {
    await this.update((object) =>
      hasFinalizer(object) && mayRemove(object)
        ? { metadata: { finalizers: object.metadata.finalizers?.filter((name) => name !== FINALIZER) } }
        : undefined,
    ).catch(async (error: unknown) => {
      const message = `its finalizer cannot be removed: ${messageOf(error)}`;
      if (isRefusal(error))
        await this.writeStatus((object) =>
          statusFor(object, { reason: "Rejected", message }, { problems: [] }),
        );
      throw error;
    });
    if (isFinished(this.latest) && statusIn(this.first).finished)
      await this.store.compiler.finishedSpecs.drop(this.first.metadata).catch(() => {});
  }

  /** Records the spec that the status is about to call finished, or that it holds itself. The status then keeps only the generation. */
  private async withSpecMoved(object: KubeObject, status: Fields): Promise<Fields> {
    const stored = statusIn(object).finished;
    const isNew = fieldOf(status.finished, "generation") === object.metadata.generation;
    if (isNew && stored?.generation === object.metadata.generation && !stored?.spec) return status;
    const finished = isNew ? asFinished(object) : stored;
    if (!finished?.spec) return status;
    try {
      await this.store.compiler.finishedSpecs.save(object, finished);
    } catch (error) {
      if (!hasStatus(error, 403) && !hasStatus(error, 404)) throw error;
      // With no record, an undo says that it has nothing to go back to.
      if (!isNew) return status;
    }
    return { ...status, finished: { generation: finished.generation, spec: null } };
  }

  private update(patchFor: (object: KubeObject) => Patch | undefined): Promise<void> {
    return retrying(async (attempt) => {
      const object = attempt === 1 ? this.latest : await this.refreshed();
      const patch =
        object && object.metadata.generation === this.first.metadata.generation && patchFor(object);
      if (!patch) return;
      const guarded = {
        status: patch.status && (await this.withSpecMoved(object, patch.status)),
        metadata: { ...patch.metadata, resourceVersion: object.metadata.resourceVersion },
      };
      const options = {
        fieldManager: "kubegraft-graft",
        fullAnswer: true,
        subresource: patch.status && ("status" as const),
      };
      try {
        this.latest = await this.store.context.client.patch(GRAFT, object.metadata, guarded, options);
      } catch (error) {
        if (!hasStatus(error, 404)) throw error;
        this.isGone = true;
      }
    });
  }
}
