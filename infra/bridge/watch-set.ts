import { Feed, type Subscription, type WatchContext } from "./feed.js";
import type { Tracker } from "./rule-index.js";

/** The watches that are running. Rules that declare the same collection share one. */
export class WatchSet {
  private readonly feeds = new Map<string, Feed>();
  /** Those that are to be swept once their lists are in. */
  private readonly due = new Set<Subscription>();

  constructor(private readonly context: WatchContext) {}

  /** Every watch is up, or waits for its CRD. */
  get ready(): boolean {
    return [...this.feeds.values()].every(({ state }) => state === "watching" || state === "waiting");
  }

  /** Lists only the collections that a new subscription needs, and sweeps only the new ones. */
  follow(subscriptions: readonly Subscription[]): void {
    const staying = new Set(subscriptions);
    const known = new Set([...this.feeds.values()].flatMap((feed) => feed.subscriptions));
    const joined = new Set<Feed>();
    for (const subscription of subscriptions.filter((each) => !known.has(each))) {
      for (const tracker of subscription.index.trackers)
        joined.add(this.feedOf(tracker).join(subscription, tracker));
    }
    for (const subscription of this.due) if (!staying.has(subscription)) this.due.delete(subscription);
    for (const [id, feed] of this.feeds) {
      feed.keepOnly(staying);
      if (feed.subscriptions.length === 0) this.feeds.delete(id);
    }
    for (const feed of joined) feed.start();
  }

  private feedOf({ collection }: Tracker): Feed {
    const { apiVersion, kind, namespace, name, metadataOnly } = collection;
    const id = [apiVersion, kind, namespace, name, metadataOnly].join(" ");
    const feed = this.feeds.get(id) ?? new Feed(collection, this.context, (behind) => this.sweep(behind));
    this.feeds.set(id, feed);
    return feed;
  }

  /** A list may hide any change, so its rules are swept: once, when the last of a rule's first lists is in. */
  private sweep(behind: Subscription[]): void {
    for (const subscription of behind) this.due.add(subscription);
    const starting = [...this.feeds.values()].filter(({ state }) => state === "starting");
    for (const subscription of this.due) {
      if (starting.some((feed) => feed.subscriptions.includes(subscription))) continue;
      this.due.delete(subscription);
      subscription.sweep();
    }
  }
}
