/** Keeps the ConfigMap that says whether the settings were accepted, for `kubectl wait`. */

import type { KubeClient } from "../../shared/kube/client.js";
import { isTransient } from "../../shared/kube/errors.js";
import { CONFIG_MAP, describe, keyOf, type Ref } from "../../shared/kube/objects.js";
import { printable } from "../../shared/support/display.js";
import { messageOf } from "../../shared/support/errors.js";
import { sameValue } from "../../shared/support/json.js";
import type { Logger } from "../../shared/support/log.js";
import type { Clock } from "./queue/schedule.js";
import { WorkQueue } from "./queue/work-queue.js";

export type Acceptance = { accepted: boolean; message: string; resourceVersion?: string };

export class SettingsStatus {
  readonly queue: WorkQueue;
  private wanted?: Record<string, string>;
  private hasWarned = false;

  constructor(
    private readonly ref: Ref,
    private readonly context: { client: KubeClient; log: Logger; clock: Clock },
  ) {
    const deliver = (keys: string[]) => this.write().then((isStored) => (isStored ? [] : keys));
    this.queue = new WorkQueue({
      clock: context.clock,
      deliver,
      batchSize: 1,
      concurrency: { prompt: 1, bulk: 1 },
    });
  }

  set({ accepted, message, resourceVersion = "" }: Acceptance): void {
    this.wanted = {
      accepted: String(accepted),
      message: printable(message).slice(0, 4000),
      observedResourceVersion: resourceVersion,
    };
    this.refresh();
  }

  /** Puts it back if someone has deleted or edited it. */
  refresh(): void {
    if (this.wanted) this.queue.add([keyOf(this.ref)]);
  }

  /** Says whether the latest is stored. A role that may not write it may yet arrive. */
  private async write(): Promise<boolean> {
    const { client, log } = this.context;
    const { apiVersion, kind, ...metadata } = this.ref;
    try {
      if (sameValue((await client.get(CONFIG_MAP, this.ref))?.data, this.wanted)) return true;
      const configMap = { apiVersion, kind, metadata, data: this.wanted };
      await client.apply(CONFIG_MAP, configMap, { fieldManager: "kubegraft-bridge", force: true });
      return true;
    } catch (error) {
      if (!this.hasWarned && !isTransient(error))
        log.warn({}, `${describe(this.ref)} is not kept, and all else goes on: ${messageOf(error)}`);
      this.hasWarned ||= !isTransient(error);
      return false;
    }
  }
}
