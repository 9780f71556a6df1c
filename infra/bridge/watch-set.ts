import type { Collection, KubeClient } from "../../shared/kube/client.js";
import { hasStatus, UnknownKindError } from "../../shared/kube/errors.js";
import { type Follower, listAndWatch } from "../../shared/kube/list-watch.js";
import { type KubeObject, keyOf, type Ref, refTo } from "../../shared/kube/objects.js";
import { messageOf } from "../../shared/support/errors.js";
import type { Logger } from "../../shared/support/log.js";
import type { RuleIndex, Tracker } from "./rule-index.js";
import type { Signals } from "./signals.js";

/** One rule, and where its targets go. */
export type Subscription = {
  index: RuleIndex;
  changed(targets: string[], cause: Ref): void;
  sweep(routine?: boolean): void;
};

export type WatchContext = { client: KubeClient; log: Logger; signals: Signals; watchSeconds?: number };

type Member = { subscription: Subscription; tracker: Tracker; unseen: Set<string> };

/** The watches for one version of the settings. Rules that declare the same collection share one. */
export class WatchSet {
  private readonly feeds = new Map<string, Feed>();
  private readonly aborter = new AbortController();

  constructor(subscriptions: Subscription[], context: WatchContext) {
    const { client, watchSeconds } = context;
    for (const subscription of subscriptions) {
      for (const tracker of subscription.index.trackers) {
        const { apiVersion, kind, namespace, name, metadataOnly } = tracker.collection;
        const id = [apiVersion, kind, namespace, name, metadataOnly].join(" ");
        const feed =
          this.feeds.get(id) ?? new Feed(tracker.collection, context, (listed) => this.sweep(listed));
        feed.members.push({ subscription, tracker, unseen: new Set() });
        this.feeds.set(id, feed);
      }
    }
    for (const feed of this.feeds.values()) {
      const signal = AbortSignal.any([this.aborter.signal]);
      void listAndWatch(client, feed.collection, feed, { signal, watchSeconds });
    }
  }

  /** Every watch is up, or waits for its CRD. */
  get ready(): boolean {
    return [...this.feeds.values()].every(({ state }) => state === "watching" || state === "waiting");
  }

  stop(): void {
    this.aborter.abort();
  }

  /** A list may hide any change, so its rules are swept: once, when the last of a rule's first lists is in. */
  private sweep(listed: Feed): void {
    const starting = [...this.feeds.values()].filter(({ state }) => state === "starting");
    for (const subscription of new Set(listed.members.map((member) => member.subscription))) {
      if (!starting.some(({ members }) => members.some((member) => member.subscription === subscription))) {
        subscription.sweep();
      }
    }
  }
}

class Feed implements Follower {
  readonly members: Member[] = [];
  state: "starting" | "watching" | "waiting" | "failing" = "starting";
  private lastProblem = "";

  constructor(
    readonly collection: Collection,
    private readonly context: WatchContext,
    private readonly settled: (feed: Feed) => void,
  ) {}

  listing(): void {
    for (const member of this.members) member.unseen = new Set(member.tracker.keys());
  }

  found(object: KubeObject): void {
    const key = keyOf(object.metadata);
    for (const member of this.members) {
      member.unseen.delete(key);
      this.update(member, key, object);
    }
  }

  listed(): void {
    this.forgetUnseen();
    this.resumed();
    this.settled(this);
  }

  changed(object: KubeObject, deleted: boolean): void {
    for (const member of this.members) {
      const targets = this.update(member, keyOf(object.metadata), deleted ? undefined : object);
      if (targets.length > 0) member.subscription.changed(targets, refTo(object, object.metadata));
    }
  }

  resumed(): void {
    if (this.lastProblem) this.context.log.info({}, `watching ${this.collection.kind} objects`);
    this.lastProblem = "";
    this.state = "watching";
  }

  failed(error: unknown): void {
    if (this.state !== "waiting") this.context.signals.emit("watchRestarted", this.collection.kind);
    if (hasStatus(error, 410)) return;
    const first = this.state === "starting";
    const absent = error instanceof UnknownKindError;
    this.state = absent ? "waiting" : "failing";
    if (absent) {
      this.listing();
      this.forgetUnseen();
    }
    const problem = `${absent ? "waiting for a CRD" : `retrying the ${this.collection.kind} watch`}: ${messageOf(error)}`;
    if (problem !== this.lastProblem) this.context.log.warn({}, problem);
    this.lastProblem = problem;
    // The rule's other watches need not wait for this one.
    if (first) this.settled(this);
  }

  private forgetUnseen(): void {
    for (const member of this.members) {
      for (const key of member.unseen) this.update(member, key, undefined);
      member.unseen.clear();
    }
  }

  /** A rule's `of` or `implies` that throws for one object must not stop the watch for the rest. */
  private update({ tracker }: Member, key: string, object: KubeObject | undefined): string[] {
    try {
      return tracker.update(key, object);
    } catch (error) {
      this.context.log.error({}, `a rule cannot place ${this.collection.kind} ${key}: ${messageOf(error)}`);
      return [];
    }
  }
}
