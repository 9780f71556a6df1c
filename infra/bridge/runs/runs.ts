/** Every rule set that the bridge follows. Sections share their watches, and so do the Grafts of one namespace. */

import type { Account } from "../../../shared/kube/client.js";
import type { Ref } from "../../../shared/kube/objects.js";
import type { Facts } from "../../../shared/lifecycle/phase.js";
import { isGraft } from "../../../shared/rulesets/grafts.js";
import type { RuleSet } from "../../../shared/rulesets/rule-set.js";
import { withinWatchLimit } from "../../../shared/rulesets/watch-limit.js";
import { WatchSet } from "../watch/watch-set.js";
import type { RunContext } from "./rule-set-run.js";
import { RuleSetRun } from "./rule-set-run.js";

type Tenant = { context: RunContext; watches: WatchSet; runs: Set<RuleSetRun>; due?: () => void };

/** Rule sets that arrive together start their shared watches once. */
const GATHER_MS = 10;

export class Runs {
  /** By namespace. The sections have the empty one. */
  private readonly tenants = new Map<string, Tenant>();

  constructor(private readonly context: RunContext) {}

  get all(): RuleSetRun[] {
    return [...this.tenants.values()].flatMap(({ runs }) => [...runs]);
  }

  /** Whether the sections' watches are up. A tenant's own trouble is not the bridge's. */
  get ready(): boolean {
    const own = this.tenants.get("");
    return !own || (!own.due && own.watches.ready);
  }

  /** Whether a list that the run waits for is still to come. */
  isListing({ instance, subscriptions }: RuleSetRun): boolean {
    const tenant = this.tenants.get(instance?.namespace ?? "");
    return Boolean(tenant?.due) || subscriptions.some((each) => tenant?.watches.isListing(each));
  }

  /** Whether the run has rules, and all their watches are up. */
  isWatching({ instance, subscriptions }: RuleSetRun): boolean {
    const tenant = this.tenants.get(instance?.namespace ?? "");
    return subscriptions.length > 0 && subscriptions.every((each) => tenant?.watches.isWatching(each));
  }

  /** A Graft's watches and Events act as its `account`. */
  open(name: string, instance?: Ref, account?: Account): RuleSetRun {
    const namespace = account?.namespace ?? "";
    const tenant = this.tenants.get(namespace) ?? this.newTenant(account);
    const host = {
      resubscribed: () => this.rewatch(namespace, tenant),
      isListing: () => this.isListing(run),
    };
    const run: RuleSetRun = new RuleSetRun(name, tenant.context, host, instance);
    this.tenants.set(namespace, tenant);
    tenant.runs.add(run);
    return run;
  }

  /** Resolves once its deliveries in flight are done. */
  close(run: RuleSetRun): Promise<void> {
    this.tenants.get(run.instance?.namespace ?? "")?.runs.delete(run);
    run.follow(undefined);
    return run.outbox.queue.stop();
  }

  private newTenant(account: Account | undefined): Tenant {
    const client = account ? this.context.client.as(account) : this.context.client;
    const context = { ...this.context, client, events: this.context.events.through(client) };
    return { context, watches: new WatchSet(context), runs: new Set() };
  }

  private rewatch(namespace: string, tenant: Tenant): void {
    tenant.due ??= this.context.clock.after(GATHER_MS, () => {
      tenant.due = undefined;
      const runs = [...tenant.runs];
      const grafts = runs.flatMap(({ ruleSet }) => (ruleSet && isGraft(ruleSet) ? ruleSet : []));
      const admitted = new Set<RuleSet | undefined>(withinWatchLimit(grafts));
      const isWithinLimit = ({ instance, ruleSet }: RuleSetRun) =>
        !instance || !ruleSet || admitted.has(ruleSet);
      tenant.watches.follow(runs.filter(isWithinLimit).flatMap(({ subscriptions }) => subscriptions));
      // The function finds the same, and says it in the status.
      for (const run of runs) if (!isWithinLimit(run)) run.outbox.requestSweep();
      if (runs.length === 0) this.tenants.delete(namespace);
    });
  }
}

/** Turns one function's section of the settings into runs. A new revision of the section gets a new provider. */
export interface Provider {
  readonly section: RuleSet;
  /** It knows which rule sets there are. */
  readonly ready: boolean;
  settingsAre?(state: Facts["settings"]): void;
  stop(): void;
}
