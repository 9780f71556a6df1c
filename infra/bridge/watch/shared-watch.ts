/** One list-and-watch, and the rules that it feeds. */

import type { Collection, KubeClient } from "../../../shared/kube/client.js";
import { hasStatus, UnknownKindError } from "../../../shared/kube/errors.js";
import { type Follower, listAndWatch } from "../../../shared/kube/list-watch.js";
import type { KubeObject } from "../../../shared/kube/objects.js";
import { messageOf } from "../../../shared/support/errors.js";
import type { Logger } from "../../../shared/support/log.js";
import type { Signals } from "../signals.js";
import type { RuleIndex, Tracker } from "./rule-index.js";

/** One rule, and where its targets go. */
export type Subscription = {
  index: RuleIndex;
  changed(targets: string[]): void;
  sweep(): void;
};

export type WatchContext = { client: KubeClient; log: Logger; signals: Signals; watchSeconds?: number };

/** One that is `behind` has not seen every change, and is swept after the next list. */
type Member = { subscription: Subscription; tracker: Tracker; behind: boolean };

export class SharedWatch implements Follower {
  state: "starting" | "watching" | "waiting" | "failing" = "starting";
  private members: Member[] = [];
  private lastProblem = "";
  private aborter?: AbortController;

  constructor(
    readonly collection: Collection,
    private readonly context: WatchContext,
    private readonly settled: (behind: Subscription[]) => void,
  ) {}

  get subscriptions(): Subscription[] {
    return this.members.map(({ subscription }) => subscription);
  }

  join(subscription: Subscription, tracker: Tracker): this {
    this.members.push({ subscription, tracker, behind: true });
    return this;
  }

  keepOnly(subscriptions: ReadonlySet<Subscription>): void {
    this.members = this.members.filter(({ subscription }) => subscriptions.has(subscription));
    if (this.members.length === 0) this.aborter?.abort();
  }

  /** Lists for the members that have joined. Those that were there hear only of what differs. */
  start(): void {
    const { client, watchSeconds } = this.context;
    const current = this.members.some(({ behind }) => !behind);
    this.aborter?.abort();
    this.aborter = new AbortController();
    this.state = "starting";
    void listAndWatch(client, this.collection, this, { signal: this.aborter.signal, watchSeconds, current });
  }

  keys(): string[] {
    return this.members.flatMap(({ tracker }) => tracker.keys());
  }

  seen(key: string, object: KubeObject | undefined, isListed: boolean): void {
    for (const member of this.members) {
      member.behind ||= isListed && this.state !== "starting";
      const targets = this.update(member, key, object);
      if (!member.behind && targets.length > 0) member.subscription.changed(targets);
    }
  }

  synced(afterList: boolean): void {
    if (this.lastProblem) this.context.log.info({}, `watching ${this.collection.kind} objects`);
    const behind = this.members.filter((member) => afterList && (member.behind || this.state !== "starting"));
    this.lastProblem = "";
    this.state = "watching";
    for (const member of behind) member.behind = false;
    if (afterList) this.settled(behind.map(({ subscription }) => subscription));
  }

  failed(error: unknown): void {
    if (this.state !== "waiting") this.context.signals.emit("watchRestarted", this.collection.kind);
    if (hasStatus(error, 410)) return;
    const first = this.state === "starting";
    const absent = error instanceof UnknownKindError;
    this.state = absent ? "waiting" : "failing";
    const problem = `${absent ? "waiting for a CRD" : `retrying the ${this.collection.kind} watch`}: ${messageOf(error)}`;
    const isExpected = absent && this.subscriptions.every(({ index }) => index.rule.optional);
    if (problem !== this.lastProblem) this.context.log[isExpected ? "debug" : "warn"]({}, problem);
    this.lastProblem = problem;
    // The rule's other watches need not wait for this one.
    if (first) this.settled(this.subscriptions);
  }

  /** A rule's `implies` that throws for one object must not stop the watch for the rest. */
  private update({ tracker, behind }: Member, key: string, object: KubeObject | undefined): string[] {
    try {
      return tracker.update(key, object, behind);
    } catch (error) {
      this.context.log.error({}, `a rule cannot place ${this.collection.kind} ${key}: ${messageOf(error)}`);
      return [];
    }
  }
}
