/** What a process remembers for one function between invocations. None of it decides what a target should hold. */

import type { KubeClient } from "../kube/client.js";
import { ApiError } from "../kube/errors.js";
import type { Ref } from "../kube/objects.js";
import { ledgerRef } from "../rules/companions.js";
import type { Settings } from "../rules/settings.js";
import type { Logger } from "../support/log.js";
import { Brake } from "./brake.js";
import { LedgerStore } from "./ledger-store.js";
import type { Result } from "./report.js";
import { EventRecorder, type Warning } from "./warnings.js";

/** Helm writes new settings just before their roles. */
const ROLES_MAY_TRAIL_MS = 30_000;

export class FunctionState {
  readonly brake: Brake;
  readonly ledger: LedgerStore;
  private readonly events: EventRecorder;
  private refusedAt = 0;

  constructor(
    private readonly name: string,
    private readonly context: { client: KubeClient; log: Logger; settingsRef: Ref },
  ) {
    this.ledger = new LedgerStore(context.client, ledgerRef(context.settingsRef, name));
    this.brake = new Brake(this.ledger);
    this.events = new EventRecorder(context, `kubegraft-${name}`);
  }

  /** Says it in the log, and in an Event on the settings. */
  warn({ uid }: Settings, reason: Warning["reason"], message: string): Promise<void> {
    this.context.log.warn({ function: this.name, reason }, message);
    return this.events.onSettings({ about: this.context.settingsRef, uid, reason, message });
  }

  /** That our own role falls short is no news for the target's team. It is said once, on the settings. */
  async warnOfRejection(
    settings: Settings,
    { target, reason = "" }: Result,
    uid: string | undefined,
    error: unknown,
  ) {
    if (!(error instanceof ApiError && error.isRoleFault))
      return this.events.onTarget({ about: target, uid, reason: "Rejected", message: reason });
    const now = Date.now();
    if (now - (settings.writtenAt ?? 0) < ROLES_MAY_TRAIL_MS || now - this.refusedAt < 60_000) return;
    this.refusedAt = now;
    const message = `the role of ${this.name} does not allow what the settings ask for ${target.kind} objects; apply the roles of kubegraft rbac`;
    await this.events.onSettings({
      about: this.context.settingsRef,
      uid: settings.uid,
      reason: "Rejected",
      message,
    });
  }
}
