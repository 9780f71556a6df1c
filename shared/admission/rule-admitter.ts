import pLimit from "p-limit";
import { LiveReader } from "../engine/read/live-reader.js";
import { readsFor } from "../engine/read/source-reads.js";
import { describe, refTo } from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import type { AdmissionDefinition, Admittance } from "../rules/admission.js";
import { type Admission, MalformedReviewError } from "../rules/admission.js";
import type { RuleSet } from "../rulesets/rule-set.js";
import type { Settings } from "../rulesets/settings.js";
import { sectionGoverning } from "../rulesets/settings.js";
import { messageOf } from "../support/errors.js";
import { type Logger, silent } from "../support/log.js";
import { onceFor } from "../support/memo.js";
import {
  AdmissionSettings,
  type Admitter,
  type AdmitterContext,
  NOT_CONCERNED,
} from "./admission-settings.js";
import { GraftAdmitter } from "./graft-admitter.js";

export function admitterFor(
  definition: AdmissionDefinition,
  context: AdmitterContext,
  log?: Logger,
): Admitter {
  return new (definition.admitsGrafts ? GraftAdmitter : RuleAdmitter)(definition, context, log);
}

/** Leaves time to answer within the webhook's timeout of 5 s. */
const RETRY_MS = 2500;

/** Runs an admission function's own rule. A write that the rule concerns and cannot judge is denied, with the cause. */
class RuleAdmitter implements Admitter {
  private readonly settings: AdmissionSettings;
  private readonly ruleOf = onceFor((section: RuleSet) => this.definition.rule?.(section.values));

  constructor(
    private readonly definition: AdmissionDefinition,
    private readonly context: AdmitterContext,
    private readonly log: Logger = silent,
  ) {
    this.settings = new AdmissionSettings(
      definition,
      { ...context, log },
      (section) => this.ruleOf(section)?.sources ?? [],
    );
  }

  watch(): Promise<void> {
    return this.settings.watch();
  }

  async admit(admission: Admission | undefined): Promise<Admittance> {
    if (!admission) return NOT_CONCERNED;
    const verdict =
      (await this.fromWatches(admission).catch(() => undefined)) ??
      (await retrying(() => this.judge(admission), Date.now() + RETRY_MS).catch(
        (error: unknown): Admittance => {
          if (error instanceof MalformedReviewError) throw error;
          return { deny: messageOf(error) };
        },
      ));
    const [origin, subject] = [{ function: this.definition.name }, subjectOf(admission)];
    if ("deny" in verdict) this.log.error(origin, `${subject} denied: ${verdict.deny}`);
    else if (verdict.patch.length > 0) this.log.info(origin, `${subject} patched`);
    return verdict;
  }

  /** A watch may be behind. For a function that may deny, it never decides that a write is left as it is, denied or warned of anything. */
  private async fromWatches(admission: Admission): Promise<Admittance | undefined> {
    const { watched } = this.settings;
    const { rule, section } = this.ruleIn(await this.settings.fromWatch()) ?? {};
    if (!watched || section?.mode !== "enforce" || !rule?.concerns(admission)) return undefined;
    const verdict = await rule.review(admission, readsFor(rule.sources, admission.object, watched));
    return "patch" in verdict && verdict.patch.length > 0 && !verdict.warnings ? verdict : undefined;
  }

  private async judge(admission: Admission): Promise<Admittance> {
    const { object } = admission;
    const reader = new LiveReader(this.context.client, pLimit(8));
    // The sources are read beside the settings, on the guess that those are as they were last time.
    const guess = this.ruleIn(this.settings.lastGood)?.rule;
    const expected = guess?.concerns(admission) ? guess.sources : undefined;
    for (const source of expected ?? []) readsFor(expected ?? [], object, reader)(source).catch(() => {});

    const settings = await this.settings.load().catch((error: unknown) => {
      if (expected || this.definition.concerns(admission, this.settings.keys)) throw error;
    });
    if (!settings) return NOT_CONCERNED;
    const { rule, section } = this.ruleIn(settings) ?? {};
    if (!rule || section?.mode === "release")
      return { patch: [], reason: "the settings do not turn this function on" };
    if (!rule.concerns(admission)) return NOT_CONCERNED;
    const judged = rule.review(admission, readsFor(rule.sources, object, reader));
    if (section?.mode === "enforce") return judged;

    const verdict = await judged.catch((error: unknown) => ({ deny: messageOf(error) }));
    if ("patch" in verdict && verdict.patch.length === 0) return verdict;
    const what = object.kind.toLowerCase();
    const would = "deny" in verdict ? `deny this ${what}: ${verdict.deny}` : `patch this ${what}`;
    const warning = `${this.definition.name} is in mode observe, and would ${would}`;
    this.log.info({ function: this.definition.name, dryRun: true }, `${subjectOf(admission)}: ${warning}`);
    return { patch: [], warnings: [warning] };
  }

  private ruleIn(settings: Settings | undefined) {
    const section = settings && sectionGoverning(this.definition, settings);
    return section && { rule: this.ruleOf(section), section };
  }
}

const subjectOf = ({ object }: Admission) => describe(refTo(object, object.metadata));
