import pLimit from "p-limit";
import type { KubeClient } from "../kube/client.js";
import { keyOf } from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import { type AdmissionDefinition, type Pod, sectionGoverning, type Verdict } from "../rules/admission.js";
import type { Settings } from "../rules/settings.js";
import type { SettingsSource } from "../rules/settings-source.js";
import { InputError, messageOf } from "../support/errors.js";
import { type Logger, silent } from "../support/log.js";
import { LiveReader } from "./live-reader.js";
import { readsFor } from "./reads.js";

export type Admission = Verdict & { warnings?: string[] };

const unchanged = (reason: string): Admission => ({ patch: [], reason });

/** Leaves time to answer within the webhook's timeout of 5 s. */
const RETRY_MS = 2500;

/** Runs an admission function. A pod that cannot be judged is denied with the cause, since it could not be mended later. */
export class Admitter {
  private lastGood?: Settings;

  constructor(
    private readonly definition: AdmissionDefinition,
    private readonly context: { client: KubeClient; settings: SettingsSource },
    private readonly log: Logger = silent,
  ) {}

  async admit(pod: Pod | undefined): Promise<Admission> {
    if (!pod || !this.definition.concerns(pod))
      return unchanged("it is no new pod that this function concerns");
    const admission = await retrying(() => this.judge(pod), Date.now() + RETRY_MS).catch(
      (error: unknown): Admission => ({ deny: messageOf(error) }),
    );
    const [origin, subject] = [{ function: this.definition.name }, `Pod ${keyOf(pod.metadata)}`];
    if ("deny" in admission) this.log.error(origin, `${subject} denied: ${admission.deny}`);
    else if (admission.patch.length > 0) this.log.info(origin, `${subject} patched`);
    return admission;
  }

  private async judge(pod: Pod): Promise<Admission> {
    const reader = new LiveReader(this.context.client, pLimit(8));
    // The sources are read beside the settings, on the guess that those are as they were last time.
    const guessed = this.ruleIn(this.lastGood)?.rule.sources ?? [];
    for (const source of guessed) readsFor(guessed, pod, reader)(source).catch(() => {});

    const current = this.ruleIn(await this.loadSettings());
    if (!current || current.mode === "release") return unchanged("the settings do not turn this function on");
    const judged = current.rule.review(pod, readsFor(current.rule.sources, pod, reader));
    if (current.mode === "enforce") return judged;

    const verdict = await judged.catch((error: unknown) => ({ deny: messageOf(error) }));
    if ("patch" in verdict && verdict.patch.length === 0) return verdict;
    const would = "deny" in verdict ? `deny this pod: ${verdict.deny}` : "patch this pod";
    const warning = `${this.definition.name} is in mode observe, and would ${would}`;
    this.log.info({ function: this.definition.name, dryRun: true }, `Pod ${keyOf(pod.metadata)}: ${warning}`);
    return { patch: [], warnings: [warning] };
  }

  /** A typo in the settings should not stop every worker, so the last good section stands in. */
  private async loadSettings(): Promise<Settings> {
    try {
      const settings = await this.context.settings.load();
      const fault = settings.faults.find(
        ({ definition }) => definition?.settings === this.definition.settings,
      );
      if (fault) throw fault.error;
      this.lastGood = settings;
      return settings;
    } catch (error) {
      if (!(error instanceof InputError) || !this.lastGood) throw error;
      this.log.warn({ function: this.definition.name }, `${error.message}; using the last good settings`);
      return this.lastGood;
    }
  }

  private ruleIn(settings: Settings | undefined) {
    const section = settings && sectionGoverning(this.definition, settings);
    const rule = section && this.definition.rule(section.values);
    return rule && { rule, mode: section.mode };
  }
}
