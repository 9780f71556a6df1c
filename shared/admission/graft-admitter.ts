/** The webhook of the Grafts. It never denies. */

import { byDeadline } from "../engine/target/deadline.js";
import { ANNOTATIONS } from "../kube/metadata-keys.js";
import { describe, GRAFT, keyOf, refTo } from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import { GraftStore } from "../lifecycle/graft-store.js";
import { operationsFor } from "../merge/json-patch.js";
import type { Admission, AdmissionDefinition, Admittance, LeftOut } from "../rules/admission.js";
import { GRAFT_ACCOUNT, runsGrafts } from "../rulesets/grafts.js";
import type { Settings } from "../rulesets/settings.js";
import { sectionGoverning } from "../rulesets/settings.js";
import { InputError, messageOf } from "../support/errors.js";
import { type Logger, silent } from "../support/log.js";
import { AdmissionPass } from "./admission-pass.js";
import {
  AdmissionSettings,
  type Admitter,
  type AdmitterContext,
  NOT_CONCERNED,
} from "./admission-settings.js";
import { DRY_RUN_MANAGER } from "./dry-run.js";
import { LeftOutCounter, warningOf } from "./left-out.js";
import { Participants } from "./participants.js";

/** Leaves time to answer within the webhook's timeout of 5 s. */
const ANSWER_WITHIN_MS = 4000;

/** A Graft that is not ready to be planned by then is left out, and holds up no other. */
const READY_WITHIN_MS = 2000;

/** `kubegraft status` sends a dry run under this name. The webhook answers with an annotation of the same name. */
export const PROBE_NAME = "kubegraft-webhook-probe";

export class GraftAdmitter implements Admitter {
  private readonly store: GraftStore;
  private readonly settings: AdmissionSettings;
  private readonly counter: LeftOutCounter;
  private readonly participants: Participants;

  constructor(
    private readonly definition: AdmissionDefinition,
    context: AdmitterContext,
    private readonly log: Logger = silent,
  ) {
    this.store = new GraftStore({ ...context, log, settingsRef: context.settings.ref });
    this.settings = new AdmissionSettings(definition, { ...context, log }, (section) =>
      definition.admitsGrafts?.(section.values) ? [GRAFT] : [],
    );
    this.counter = new LeftOutCounter({ client: context.client, log });
    this.participants = new Participants(this.store);
  }

  watch(): Promise<void> {
    return this.settings.watch();
  }

  /** Never rejects. */
  async admit(admission: Admission | undefined): Promise<Admittance> {
    if (!admission) return NOT_CONCERNED;
    const { object, dryRun } = admission;
    if (dryRun && object.metadata.name === PROBE_NAME)
      return { patch: operationsFor(object, [{ path: [...ANNOTATIONS, PROBE_NAME], to: "reached" }]) };
    if (this.isOurOwn(admission)) return { patch: [], reason: "kubegraft itself wrote it" };
    const subject = describe(refTo(object, object.metadata));
    try {
      const { leftOut = [], ...answer } = await this.throughGrafts(admission);
      const { given, asCaller } = this.store.context;
      for (const each of leftOut) {
        this.log.warn(
          { instance: keyOf(each.graft) },
          `${describe(each.graft)} left ${subject} as it is: ${each.detail}`,
        );
        if (!dryRun && !given && !asCaller) this.counter.count(each, subject);
      }
      if (answer.patch.length > 0) this.log.info({ function: this.definition.name }, `${subject} patched`);
      return {
        ...answer,
        leftOut,
        warnings: leftOut.map(warningOf),
        ...(leftOut.length > 0 && { hasFailed: true }),
      };
    } catch (error) {
      this.log.error({}, `cannot admit ${subject}: ${messageOf(error)}`);
      const warnings = ["kubegraft could not apply its Grafts to this write; its webhook's log says why"];
      return { patch: [], hasFailed: true, warnings };
    }
  }

  /** The reconciler moves workloads at a rollout's pace, which its own updates must not bypass for other Grafts. */
  private isOurOwn({ oldObject, userInfo, dryRun, fieldManager = "" }: Admission): boolean {
    if (dryRun && fieldManager === DRY_RUN_MANAGER) return true;
    if (!oldObject) return false;
    const { given, asCaller, settingsRef } = this.store.context;
    // In a sandbox, everyone is one user.
    if (given || asCaller) return fieldManager.startsWith("kubegraft-");
    const [, namespace, name = ""] =
      /^system:serviceaccount:([^:]+):(.+)$/.exec(String(userInfo.username)) ?? [];
    // We impersonate a Graft's account. A pod that has its token comes with a uid.
    if (name === GRAFT_ACCOUNT) return !userInfo.uid;
    return namespace === settingsRef.namespace && /^kubegraft(-|$)/.test(name);
  }

  private async throughGrafts(admission: Admission): Promise<Exclude<Admittance, { deny: string }>> {
    const { object, arrivedAt = Date.now() } = admission;
    const deadline = arrivedAt + ANSWER_WITHIN_MS;
    const settings = await byDeadline(deadline, this.validSettings(deadline));
    const parent = settings && sectionGoverning(this.definition, settings);
    if (!parent || !runsGrafts(parent) || !this.definition.admitsGrafts?.(parent.values))
      return { patch: [], reason: "the settings do not turn this function on" };

    const grafts = this.settings.watched?.all(GRAFT) ?? (await byDeadline(deadline, this.store.list()));
    const isIdle = settings.paused || object.metadata.deletionTimestamp;
    const leftOut: LeftOut[] = [];
    const readyBy = Math.min(deadline, Date.now() + READY_WITHIN_MS);
    const participants = await this.participants.in(admission, grafts, {
      parent: isIdle ? undefined : parent,
      readyBy,
      leftOut,
    });
    if (participants.length === 0) return { patch: [], leftOut, reason: "no Graft admits it" };
    const schema = await byDeadline(deadline, this.store.context.client.schemas.of(object));
    const answer = await new AdmissionPass(admission, participants, { schema, deadline }).answer();
    return { ...answer, leftOut: [...leftOut, ...answer.leftOut] };
  }

  private async validSettings(deadline: number): Promise<Settings | undefined> {
    const known = await this.settings.fromWatch().catch(() => undefined);
    return (
      known ??
      retrying(() => this.settings.load(), deadline).catch((error: unknown) => {
        if (!(error instanceof InputError)) throw error;
        return undefined;
      })
    );
  }
}
