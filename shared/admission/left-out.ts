/** Says that a Graft was left out of a write: to the caller, and in the Graft's status. */

import { setTimeout as sleep } from "node:timers/promises";
import type { KubeClient } from "../kube/client.js";
import { describe, GRAFT, keyOf, type Ref } from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import type { LeftOut } from "../rules/admission.js";
import { statusIn } from "../rulesets/graft-status.js";
import { oneLine } from "../support/display.js";
import { messageOf } from "../support/errors.js";
import type { Logger } from "../support/log.js";

/** The server's reason shows the caller only what the stored object would have shown. Any other detail may quote a source. */
export function warningOf({ graft, cause, detail }: LeftOut): string {
  if (cause === "refused")
    return `${describe(graft)} was not applied to this write, since the server would refuse its change: ${oneLine(detail).slice(0, 400)}`;
  const what = cause === "timeout" ? "ran out of time" : "failed";
  return `${describe(graft)} ${what}, and was not applied to this write; the Graft's status says why`;
}

type News = { writes: number; target: string; message: string };

/** A Graft's status gets at most one write in this time. */
const PAUSE_MS = 1000;

export class LeftOutCounter {
  private readonly unsaved = new Map<string, News>();

  constructor(private readonly context: { client: KubeClient; log: Logger }) {}

  count({ graft, detail }: LeftOut, target: string): void {
    const known = this.unsaved.get(keyOf(graft));
    const writes = (known?.writes ?? 0) + 1;
    this.unsaved.set(keyOf(graft), { writes, target, message: oneLine(detail).slice(0, 500) });
    if (!known) void this.keepSaving(graft);
  }

  private async keepSaving(graft: Ref): Promise<void> {
    const key = keyOf(graft);
    for (let news = this.unsaved.get(key); news?.writes; news = this.unsaved.get(key)) {
      const saving = news;
      this.unsaved.set(key, { ...news, writes: 0 });
      await retrying(() => this.save(graft, saving)).catch((error: unknown) =>
        this.context.log.warn(
          {},
          `cannot count a write that ${describe(graft)} was left out of: ${messageOf(error)}`,
        ),
      );
      await sleep(PAUSE_MS, undefined, { ref: false });
    }
    this.unsaved.delete(key);
  }

  private async save(graft: Ref, news: News): Promise<void> {
    const { client } = this.context;
    const object = await client.get(GRAFT, graft);
    if (!object) return;
    const { generation, resourceVersion } = object.metadata;
    const before = statusIn(object).leftOut;
    const writes = news.writes + (before && before.generation === generation ? before.writes : 0);
    const patch = { metadata: { resourceVersion }, status: { leftOut: { ...news, writes, generation } } };
    await client.patch(GRAFT, graft, patch, { fieldManager: "kubegraft-graft-admit", subresource: "status" });
  }
}
