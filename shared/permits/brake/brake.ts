/** The brake on removals, for one rule set. It costs no request while nothing is removed. */

import { isTransient } from "../../kube/errors.js";
import { adviceOnHold, type RuleSet, removalLimitOf, titleOf } from "../../rulesets/rule-set.js";
import { counted } from "../../support/display.js";
import { messageOf } from "../../support/errors.js";
import type { LedgerStore } from "../ledger-store.js";
import type { Loss, Permit, PlannedWrite, Ruling } from "../permit.js";
import { GO } from "../permit.js";
import { approving, isTripped, type Ledger, reserved, spent } from "./ledger.js";

const EVENT_LIFE_MS = 3_600_000;

type Warn = (reason: "RemovalsHeld", message: string) => Promise<void>;

const lossesIn = (writes: PlannedWrite[]) => writes.flatMap(({ loss }) => loss ?? []);

export class Brake {
  private warnedAt = 0;
  private announcedAt = 0;
  /** When this process last served each of the two latest revisions. */
  private served: { revision: string; at: number }[] = [];

  constructor(
    private readonly store: LedgerStore<Ledger>,
    private readonly now: () => number,
  ) {}

  /** The permit for one pass. A rule set with no brake needs none. */
  permitFor(ruleSet: RuleSet, warn: Warn): Permit | undefined {
    const { revision } = ruleSet;
    const maxRemovals = removalLimitOf(ruleSet);
    const other = this.served.find((each) => each.revision !== revision);
    this.served = [{ revision, at: this.now() }, ...(other ? [other] : [])];
    if (maxRemovals === undefined) return undefined;
    return {
      concerns: ({ loss }) => Boolean(loss),
      ask: (writes) => this.reserve(ruleSet, maxRemovals, lossesIn(writes), warn),
    };
  }

  /** Which of a dry run's losses it would hold, had they come as one batch. */
  async wouldHold(ruleSet: RuleSet, losses: Loss[]): Promise<Loss[]> {
    const maxRemovals = removalLimitOf(ruleSet);
    if (maxRemovals === undefined || losses.length === 0) return [];
    return reserved(await this.ledger(), losses, { ...ruleSet, maxRemovals, now: this.now() }).held;
  }

  /** Whether it holds whatever would be removed next. */
  async isTripped(ruleSet: RuleSet): Promise<boolean> {
    return removalLimitOf(ruleSet) !== undefined && isTripped(await this.ledger(), ruleSet.revision);
  }

  /** Lets these losses go when the rule set next meets them, and lifts the hold on any other. */
  approve({ revision }: RuleSet, losses: readonly Loss[]): Promise<void> {
    return this.store.replace(approving(losses, revision, this.now()));
  }

  /** A caller who may not read the ledger still learns what the limit alone would do. */
  private ledger(): Promise<Ledger> {
    return this.store.read().catch(() => ({ removed: {} }));
  }

  private async reserve(ruleSet: RuleSet, maxRemovals: number, losses: Loss[], warn: Warn): Promise<Ruling> {
    const name = titleOf(ruleSet);
    const { revision } = ruleSet;
    try {
      const { held, ledger, before } = await this.store.update((stored) =>
        reserved(stored, losses, { revision, maxRemovals, now: this.now() }),
      );
      const rule = `${name} may remove from ${counted(maxRemovals, "target")} in ten minutes`;
      const next = adviceOnHold(ruleSet);
      const count = `at least ${counted(ledger.tripped?.targets ?? 0, "more target")} would lose something`;
      const isWider = ledger.tripped?.scopes?.length !== before.tripped?.scopes?.length;
      const where = ledger.tripped?.scopes
        ? ` for ${held[0]?.source ?? `the namespace ${held[0]?.target.namespace}`}`
        : "";
      if (held[0] && (this.isNews(before, revision) || isWider))
        await warn(
          "RemovalsHeld",
          `${rule}, and ${count} (${held[0].example}). Removals are held${where}; ${next}`,
        );
      const [holding, reason] = [new Set(held), `held by the brake: ${rule}, and ${count}; ${next}`];
      return {
        answerFor: ({ loss }) => (loss && holding.has(loss) ? { is: "hold", reason } : GO),
        done: async (written) => {
          if (spent(ledger, lossesIn(written)) === ledger) return;
          // An approval that is left over expires. A paced one lasts while it is being used.
          const now = ruleSet.rollout && this.now();
          await this.store
            .update((stored) => ({ ledger: spent(stored, lossesIn(written), now) }))
            .catch(() => {});
        },
      };
    } catch (error) {
      const reason = `removals are held, since the brake cannot keep its count: ${messageOf(error)}`;
      if (this.isTimeToWarn()) await warn("RemovalsHeld", `${name}: ${reason}`);
      return { answerFor: () => ({ is: isTransient(error) ? "retry" : "hold", reason }) };
    }
  }

  /** A hold is announced when it begins, when the settings that caused it come back, and when its Event has expired. */
  private isNews(before: Ledger, revision: string): boolean {
    const since = Math.max(before.tripped?.at ?? 0, this.announcedAt);
    const returned = this.served.some((each) => each.revision !== revision && each.at > since);
    const news = !isTripped(before, revision) || returned || this.now() - since > EVENT_LIFE_MS;
    if (news) this.announcedAt = this.now();
    return news;
  }

  private isTimeToWarn(): boolean {
    if (this.now() - this.warnedAt < 60_000) return false;
    this.warnedAt = this.now();
    return true;
  }
}
