import { isTransient } from "../../../shared/kube/errors.js";
import { followObject } from "../../../shared/kube/list-watch.js";
import type { KubeObject } from "../../../shared/kube/objects.js";
import { CONFIG_MAP } from "../../../shared/kube/objects.js";
import { readLedger } from "../../../shared/permits/brake/ledger.js";
import { ledgerTextIn } from "../../../shared/permits/ledger-backends.js";
import { NO_ROLLOUT, ROLLOUT_FORMAT } from "../../../shared/permits/rollout/ledger.js";
import { ledgerRef } from "../../../shared/rulesets/companions.js";
import type { RuleSet } from "../../../shared/rulesets/rule-set.js";
import { removalLimitOf } from "../../../shared/rulesets/rule-set.js";
import { messageOf } from "../../../shared/support/errors.js";
import type { RuleSetRun, RunContext } from "./rule-set-run.js";
import type { Provider } from "./runs.js";

/** A section is one rule set. The ledgers of its brake and its rollout are ConfigMaps, which this watches. */
export class SectionProvider implements Provider {
  readonly ready = true;
  private readonly aborter = new AbortController();

  constructor(
    readonly section: RuleSet,
    private readonly run: RuleSetRun,
    private readonly context: RunContext,
  ) {
    run.follow(section);
    if (section.mode === "enforce" && removalLimitOf(section) !== undefined)
      this.watchLedger("brake", "an approval", (text) => run.ledgerSeen(readLedger(text)));
    if (run.pacer)
      this.watchLedger("rollout", "each turn of the rollout", (text) =>
        run.pacer?.seen(ROLLOUT_FORMAT.read(text) ?? NO_ROLLOUT),
      );
  }

  private watchLedger(
    of: "brake" | "rollout",
    delayed: string,
    seenText: (text: string | undefined) => void,
  ): void {
    const { client, log, settingsRef, watchSeconds } = this.context;
    const { name } = this.run;
    let hasWarned = false;
    const failed = (error: unknown) => {
      if (hasWarned || isTransient(error)) return;
      hasWarned = true;
      log.warn({ function: name }, `${delayed} will wait for the next resync: ${messageOf(error)}`);
    };
    const seen = (configMap: KubeObject | undefined) => seenText(ledgerTextIn(configMap));
    const ledger = { ...CONFIG_MAP, ...ledgerRef(settingsRef, name, of) };
    void followObject(client, ledger, { seen, failed }, { signal: this.aborter.signal, watchSeconds });
  }

  /** The run outlives it, and so does the run's queue. */
  stop(): void {
    this.aborter.abort();
    this.run.follow(undefined);
  }
}
