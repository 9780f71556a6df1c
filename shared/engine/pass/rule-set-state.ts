/** What a process remembers for one rule set between invocations. None of it decides what a target should hold. */

import type { KubeClient } from "../../kube/client.js";
import { isTransient } from "../../kube/errors.js";
import { describe, GRAFT, type Ref, refTo } from "../../kube/objects.js";
import { Brake } from "../../permits/brake/brake.js";
import { BRAKE_FORMAT } from "../../permits/brake/ledger.js";
import type { LedgerBackend } from "../../permits/ledger-backends.js";
import { ledgerInConfigMap, ledgerInStatus } from "../../permits/ledger-backends.js";
import { LedgerStore } from "../../permits/ledger-store.js";
import {
  type Flight,
  NO_ROLLOUT,
  ROLLOUT_FORMAT,
  ROLLOUT_IN_STATUS,
  type RolloutLedger,
} from "../../permits/rollout/ledger.js";
import { ledgerRef } from "../../rulesets/companions.js";
import { nameOfGraftWriting } from "../../rulesets/grafts.js";
import type { Logger } from "../../support/log.js";
import { EventRecorder, type Notice, type Warning } from "../report/event-recorder.js";
import type { Result } from "../report/report.js";
import { ROLES_MAY_TRAIL_MS } from "./late-roles.js";

/** The object that a rule set is written in: the settings, or a Graft. */
export type Origin = { ref: Ref; uid?: string; writtenAt?: number };

export class RuleSetState {
  readonly brake: Brake;
  readonly rollout: LedgerStore<RolloutLedger>;
  private readonly onTargets: EventRecorder;
  private readonly onOrigin: EventRecorder;
  private refusedAt = 0;

  /** `client` is the one for the rule set's targets, and `own` is kubegraft's. */
  constructor(
    private readonly name: string,
    readonly context: { client: KubeClient; own: KubeClient; log: Logger; settingsRef: Ref },
    ledgers: { brake: LedgerBackend; rollout: LedgerBackend },
  ) {
    this.brake = new Brake(new LedgerStore(ledgers.brake, BRAKE_FORMAT), context.own.now);
    this.rollout = new LedgerStore(ledgers.rollout, ROLLOUT_FORMAT);
    this.onTargets = new EventRecorder(context, `kubegraft-${name}`);
    this.onOrigin = new EventRecorder({ ...context, client: context.own }, `kubegraft-${name}`);
  }

  /** The rollout of the Graft or the section that writes under this manager name. One that we may not read counts as idle. */
  async rolloutOfPeer(manager: string): Promise<RolloutLedger> {
    const { own, settingsRef } = this.context;
    const graft = nameOfGraftWriting(manager);
    const backend = graft
      ? ledgerInStatus(own, refTo(GRAFT, graft), ROLLOUT_IN_STATUS)
      : ledgerInConfigMap(
          own,
          ledgerRef(settingsRef, manager.replace("kubegraft-", ""), "rollout"),
          "rollout",
        );
    return new LedgerStore(backend, ROLLOUT_FORMAT).read().catch((error: unknown) => {
      if (isTransient(error)) throw error;
      return NO_ROLLOUT;
    });
  }

  /** Says it in the log, and in an Event. */
  warn({ ref, uid }: Origin, reason: Warning["reason"], message: string): Promise<void> {
    this.context.log.warn({ function: this.name, reason }, message);
    return this.onOrigin.onSettings({ about: ref, uid, reason, message });
  }

  tell(notice: Notice): Promise<void> {
    return this.onTargets.tell(notice);
  }

  /** The workload's team sees it too. */
  async warnOfHalt(origin: Origin, { target, uid }: Flight, message: string): Promise<void> {
    await this.warn(origin, "RolloutHalted", message);
    await this.onTargets.onTarget({ about: target, uid, reason: "RolloutHalted", message });
  }

  warnOfLeftovers({ ref, uid }: Origin, { target, warnings }: Result): Promise<void> {
    const message = `${describe(ref)} could not take back all that it wrote to ${describe(target)}: ${warnings.join("; ")}`;
    return this.onOrigin.onTarget({ about: ref, uid, reason: "LetGo", message });
  }

  /** That our own role falls short is no news for the target's team. It is said once, on the settings, or in a status. */
  async warnOfRejection(origin: Origin, { target, code, reason = "" }: Result, uid: string | undefined) {
    if (code !== "forbidden")
      return this.onTargets.onTarget({ about: target, uid, reason: "Rejected", message: reason });
    const now = Date.now();
    if (this.context.client !== this.context.own) return;
    if (now - (origin.writtenAt ?? 0) < 3 * ROLES_MAY_TRAIL_MS || now - this.refusedAt < 60_000) return;
    this.refusedAt = now;
    const message = `the role of ${this.name} does not allow what the settings ask for ${target.kind} objects; apply the roles of kubegraft rbac`;
    await this.onOrigin.onSettings({ about: origin.ref, uid: origin.uid, reason: "Rejected", message });
  }
}
