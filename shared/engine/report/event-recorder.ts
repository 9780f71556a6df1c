import type { KubeClient } from "../../kube/client.js";
import { describe, EVENT, idOf, type Ref } from "../../kube/objects.js";
import { oneLine, shortHash } from "../../support/display.js";
import { messageOf } from "../../support/errors.js";
import type { Logger } from "../../support/log.js";

export type Warning = {
  about: Ref;
  /** `kubectl describe` shows an Event only if it has the object's uid. */
  uid?: string;
  reason:
    | "Rejected"
    | "FieldFight"
    | "InvalidSettings"
    | "RemovalsHeld"
    | "LetGo"
    | "RolloutHalted"
    | "RestartStorm"
    | "ExceptionExpiring";
  message: string;
};

export type Notice = Omit<Warning, "reason"> & { reason: string };

/** Events on targets: this many at once, and then one for each interval. */
const RATE = { burst: 25, intervalMs: 10_000 };

/** One component's Events. It never throws: an Event is a courtesy, and the log has the same words. */
export class EventRecorder {
  private allowance = RATE.burst;
  private countedAt = Date.now();

  constructor(
    private readonly context: { client: KubeClient; log: Logger },
    private readonly component: string,
  ) {}

  /** One with a rate of its own, that writes with this client. */
  through(client: KubeClient): EventRecorder {
    return new EventRecorder({ ...this.context, client }, this.component);
  }

  /** There may be thousands of these, so those over the rate are dropped. */
  async onTarget(warning: Warning): Promise<void> {
    const now = Date.now();
    this.allowance = Math.min(RATE.burst, this.allowance + (now - this.countedAt) / RATE.intervalMs);
    this.countedAt = now;
    if (this.allowance < 1) return;
    this.allowance--;
    await record(this.context, this.component, warning);
  }

  /** A Normal Event. It follows a write, so it needs no rate of its own. */
  tell(notice: Notice): Promise<void> {
    return record(this.context, this.component, notice, "Normal");
  }

  onSettings(warning: Warning): Promise<void> {
    return record(this.context, this.component, warning);
  }
}

/** Writes an Event, or counts it again. Its name is a hash of what it says, so any process finds it. */
async function record(
  { client, log }: { client: KubeClient; log: Logger },
  component: string,
  warning: Notice,
  type = "Warning",
): Promise<void> {
  const { about, uid, reason } = warning;
  const message = oneLine(warning.message).slice(0, 1000);
  const name = `kubegraft.${shortHash([idOf(about), uid, reason, component, message].join("\n"))}`;
  const metadata = { namespace: about.namespace ?? "default", name };
  const now = new Date().toISOString().replace(/\.\d+/, "");
  try {
    // A Normal Event seldom repeats, so it is written with no read.
    const earlier = type === "Warning" && (await client.get(EVENT, metadata));
    if (earlier)
      return void (await client.patch(
        EVENT,
        metadata,
        { count: (earlier.count ?? 1) + 1, lastTimestamp: now },
        { fieldManager: component },
      ));
    const event = {
      apiVersion: "v1",
      kind: "Event",
      metadata,
      involvedObject: { ...about, uid },
      type,
      reason,
      message,
      source: { component },
      count: 1,
      firstTimestamp: now,
      lastTimestamp: now,
    };
    await client.apply(EVENT, event, { fieldManager: component });
  } catch (error) {
    log.debug({}, `cannot record an Event about ${describe(about)}: ${messageOf(error)}`);
  }
}
