import type { LimitFunction } from "p-limit";
import type { KubeClient } from "../kube/client.js";
import { ApiError, isPassing } from "../kube/errors.js";
import { type KubeObject, keyOf, type Live, type Name, refTo } from "../kube/objects.js";
import { scan, WORTH_SCANNING } from "../kube/scan.js";
import type { Read, Source, Watch } from "../rules/rule.js";
import { collectionsOf, inScope, viewOf } from "../rules/scope.js";
import { InputError } from "../support/errors.js";
import type { Preview } from "./preview.js";

export type ReaderContext = { client: KubeClient; limit: LimitFunction; preview?: Preview };

type Gathered = { names: Name[]; scanned: Promise<Map<string, KubeObject | undefined>> };

/**
 * Live reads for one attempt at one batch. Each object is read once, and objects that are asked for
 * together are read by the page. A retry gets a new reader.
 */
export class Reader {
  private readonly reads = new Map<string, Promise<KubeObject | undefined>>();
  private readonly gathering = new Map<string, Gathered>();

  constructor(private readonly context: ReaderContext) {}

  get<T>(watch: Watch<T>, name: Name): Promise<Live<T> | undefined> {
    const scope = `${watch.apiVersion} ${watch.kind} ${watch.namespace} ${watch.name} ${viewOf(watch).metadataOnly}`;
    const id = `${scope} ${keyOf(name)}`;
    const read =
      this.reads.get(id) ?? this.fetch(watch, name, this.gathering.get(scope) ?? this.gather(watch, scope));
    this.reads.set(id, read);
    // It was read through this very watch, whose objects are of type `T`.
    return read as Promise<Live<T> | undefined>;
  }

  async *list(watch: Watch): AsyncGenerator<KubeObject> {
    const { client, preview } = this.context;
    for (const collection of collectionsOf(watch)) {
      for await (const { items } of client.pages(collection)) {
        for (const item of items) {
          const object = preview ? preview.over(refTo(watch, item.metadata), item) : item;
          if (object) yield object;
        }
      }
    }
    yield* preview?.created(watch) ?? [];
  }

  private async fetch(watch: Watch, name: Name, gathered: Gathered): Promise<KubeObject | undefined> {
    const { client, limit, preview } = this.context;
    gathered.names.push(name);
    const scanned = await gathered.scanned;
    const key = keyOf(name);
    const live = scanned.has(key) ? scanned.get(key) : await limit(() => client.get(viewOf(watch), name));
    return preview ? preview.over(refTo(watch, name), live) : live;
  }

  /** Collects the names that are asked for in this turn of the event loop. */
  private gather(watch: Watch, scope: string): Gathered {
    const names: Name[] = [];
    const scanned = new Promise(setImmediate).then(() => {
      this.gathering.delete(scope);
      const [collection, another] = collectionsOf(watch);
      const worthIt = collection && !another && names.length >= WORTH_SCANNING;
      if (!worthIt) return new Map();
      // Single reads may work where a list is refused, as under a narrow role.
      return scan(this.context.client, collection, names).catch((error: unknown) => {
        if (error instanceof ApiError && !isPassing(error)) return new Map();
        throw error;
      });
    });
    this.gathering.set(scope, { names, scanned });
    return { names, scanned };
  }
}

/** Reading only what is declared is what keeps the watches and the generated roles complete. */
export function scopedRead(sources: readonly Source[], target: KubeObject, reader: Reader): Read {
  return async (watch, given) => {
    const source = sources.find((declared: Watch) => declared === watch);
    if (!source) throw new InputError(`the rule reads a ${watch.kind} that is not among its sources`);
    const name = given ?? (source.of ? source.of(target) : onlyName(source));
    return name && inScope(source, name) ? reader.get(watch, name) : undefined;
  };
}

function onlyName({ kind, namespace, name }: Source) {
  if (typeof name === "string") return { namespace, name };
  throw new InputError(
    `the rule reads a ${kind} without saying which: pass a name, or give the source an "of"`,
  );
}
