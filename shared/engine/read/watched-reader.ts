import type { KubeClient } from "../../kube/client.js";
import { hasStatus } from "../../kube/errors.js";
import { type Follower, listAndWatch } from "../../kube/list-watch.js";
import { type KubeObject, keyOf, type Live, type Name } from "../../kube/objects.js";
import type { Watch } from "../../rules/rule.js";
import { collectionsOf, viewOf } from "../../rules/scope.js";
import { messageOf } from "../../support/errors.js";
import type { Logger } from "../../support/log.js";
import { onceFor } from "../../support/memo.js";
import type { Reader } from "./reader.js";

/** The watches cannot say. Read it live. */
export class NotWatchedError extends Error {}

/** How long a dead watch can go unnoticed. */
const WATCH_SECONDS = 30;
/** A role that refuses a watch is asked again after this long. */
const REFUSED_MS = 60_000;

/** Reads from watches, which may be a moment behind. So it never says that an object is absent. */
export class WatchedReader implements Reader {
  private readonly copies = new Map<string, Copy>();

  constructor(private readonly context: { client: KubeClient; log: Logger }) {}

  /** These and no others. Each has one name, or none. */
  follow(watches: readonly Watch[]): void {
    const wanted = new Map(watches.map((watch) => [idOf(watch), watch]));
    for (const [id, copy] of this.copies) if (!wanted.has(id) && this.copies.delete(id)) copy.stop();
    for (const [id, watch] of wanted)
      if (!this.copies.has(id)) this.copies.set(id, new Copy(watch, this.context));
  }

  async get<T>(watch: Watch<T>, name: Name): Promise<Live<T>> {
    const copy = this.copies.get(idOf(watch));
    const object = copy?.isFresh ? copy.objects.get(keyOf(name)) : undefined;
    if (!object) throw new NotWatchedError();
    // It came through a watch like this one, whose objects are of type `T`.
    return object as Live<T>;
  }

  /** The same list for as long as nothing changes. `undefined` while the watch cannot say. */
  all(watch: Watch): readonly KubeObject[] | undefined {
    const copy = this.copies.get(idOf(watch));
    if (!copy?.isFresh) return undefined;
    copy.all ??= [...copy.objects.values()];
    return copy.all;
  }

  list(): never {
    throw new NotWatchedError();
  }
}

const idOf = onceFor((watch: Watch) => JSON.stringify(collectionsOf(watch)));

class Copy implements Follower {
  objects = new Map<string, KubeObject>();
  all?: KubeObject[];
  isFresh = false;
  private aborter = new AbortController();
  private retry?: NodeJS.Timeout;
  private said = false;

  constructor(
    private readonly watch: Watch,
    private readonly context: { client: KubeClient; log: Logger },
  ) {
    this.start();
  }

  stop(): void {
    this.aborter.abort();
    clearTimeout(this.retry);
  }

  keys(): Iterable<string> {
    return this.objects.keys();
  }

  seen(key: string, object: KubeObject | undefined): void {
    this.all = undefined;
    if (!object) return void this.objects.delete(key);
    const { name, namespace, uid, labels } = object.metadata;
    const slim = viewOf(this.watch).metadataOnly && this.watch.reads?.every(([, part]) => part === "labels");
    this.objects.set(key, slim ? { ...object, metadata: { name, namespace, uid, labels } } : object);
  }

  synced(): void {
    this.isFresh = true;
  }

  failed(error: unknown): void {
    this.isFresh = false;
    if (!hasStatus(error, 403)) return;
    if (!this.said)
      this.context.log.info({}, `reading ${this.watch.kind} objects for each request: ${messageOf(error)}`);
    this.said = true;
    this.stop();
    this.retry = setTimeout(() => this.start(), REFUSED_MS).unref();
  }

  private start(): void {
    this.aborter = new AbortController();
    const options = { signal: this.aborter.signal, watchSeconds: WATCH_SECONDS, current: true };
    for (const collection of collectionsOf(this.watch).slice(0, 1))
      void listAndWatch(this.context.client, collection, this, options);
  }
}
