import { hash } from "node:crypto";
import type { Collection } from "../../../shared/kube/client.js";
import {
  EXCEPT,
  isPaused,
  type KubeObject,
  nameFromKey,
  SECRET,
  sameKind,
} from "../../../shared/kube/objects.js";
import { hasTrace, notePath } from "../../../shared/merge/note/note.js";
import { TEMPLATE } from "../../../shared/merge/note/rollbacks.js";
import { isInterrupted } from "../../../shared/merge/ownership/hand-back.js";
import { isApplyOf, leavesOf, subtreeAt, UNTRACKED } from "../../../shared/merge/ownership/ownership.js";
import { isMetadata, valueAt, valuesAt, withValue } from "../../../shared/merge/paths.js";
import { Routes, selected } from "../../../shared/rules/routes.js";
import type { Rule, Source, Watch } from "../../../shared/rules/rule.js";
import {
  collectionsOf,
  impliesTargets,
  mustExist,
  plannedTarget,
  writesOf,
} from "../../../shared/rules/scope.js";
import { type Holding, holdingOf, revertIn } from "./holdings.js";
import type { LoopCause, LoopLimit } from "./loop-limit.js";

/** One collection as one rule remembers it. `update` gives the keys of the targets to look at. */
export type Tracker = {
  collection: Collection;
  keys(): string[];
  /** With `quietly`, a sweep follows, so the change need not be judged. */
  update(key: string, object: KubeObject | undefined, quietly: boolean): string[];
};

export type IndexListener = {
  /** Every version of a target, even one that changes only its status. */
  seen(key: string, object: KubeObject | undefined): void;
  /** A target has come, gone, or been paused or resumed. */
  recounted(key: string, isGone: boolean): void;
  due(key: string, at: Date | undefined): void;
  /** A target is to be looked at, unless this version is the echo of a write that needs no second look. */
  mayEcho(key: string, version: string): void;
  /** A source changed, whether or not it feeds a target that is known yet. */
  stirred(): void;
  /** Only a sweep can find the targets that a change concerns. */
  needsSweep(): void;
};

/** Digests of one target, and what the rule holds there. */
type TargetEntry = {
  /** Of what the rule reads. */
  inputs: number;
  /** Of that, and of all that the rule may write. */
  content: number;
  /** Of our entry, our note and the values that we own. */
  ours: number;
  template?: number;
  /** The `content` of the last few versions, and of those that came before our last write. */
  recent?: number[];
  replaced?: number[];
  /** Our patch waits for its hand-back. */
  isPatching: boolean;
  isPaused: boolean;
  joins: string[];
  holding: Holding;
};

const UNDONE: LoopCause = {
  is: "rival",
  fields: ["what we changed in a list or a map of theirs"],
  rival: "its owner",
};

/** What the bridge remembers for one rule: digests, and the keys that join sources to targets. No objects. */
export class RuleIndex {
  readonly trackers: Tracker[];
  private readonly targets = new Map<string, TargetEntry>();
  private readonly routes: Routes;
  private readonly expiries = new Map<string, number>();
  /** What is compared of a target: what the rule reads, and what it writes. */
  private readonly tracked: Watch;
  private readonly read: Watch;

  constructor(
    readonly rule: Rule,
    private readonly manager: string,
    private readonly listener: IndexListener,
    /** None where nothing is written, and so nothing can loop. */
    private readonly loops?: LoopLimit,
    /** The rule restarts pods, and no rollout paces that. */
    private readonly isUnpaced = false,
  ) {
    this.routes = new Routes(rule);
    const { reads } = rule.target;
    this.read = withoutSecretData(rule.target);
    this.tracked = withoutSecretData({ ...rule.target, reads: reads && [...reads, ...writesOf(rule)] });
    this.trackers = [
      ...trackersOf(withoutSecretData(plannedTarget(rule)), this.targets, (...change) =>
        this.updateTarget(...change),
      ),
      ...(rule.sources ?? []).flatMap((source, position) =>
        source.immutable ? [] : this.trackSource(source, position),
      ),
    ];
  }

  /** In milliseconds since the epoch, or infinite. */
  get earliestExpiry(): number {
    return [...this.expiries.values()].reduce((a, b) => Math.min(a, b), Infinity);
  }

  get size(): number {
    return this.targets.size;
  }

  everyTarget(): string[] {
    return [...new Set([...this.targets.keys(), ...this.routes.promised])];
  }

  private updateTarget(key: string, seen: KubeObject | undefined, quietly: boolean): string[] {
    const object = seen && this.rule.concerns?.(seen) !== false ? seen : undefined;
    // The loop limit judges the version first, so that the listener can heed it.
    const keys = this.keysAfterChange(key, { seen, object }, quietly);
    this.listener.seen(key, object);
    return keys;
  }

  /** `object` is what was `seen`, if that concerns the rule. */
  private keysAfterChange(
    key: string,
    { seen, object }: Record<"seen" | "object", KubeObject | undefined>,
    quietly: boolean,
  ): string[] {
    const before = this.targets.get(key);
    const after = object && this.entryOf(object);
    // An object that was in the way of a spread target has gone.
    if (!seen && !before && this.routes.isSpreadTo(key)) return [key];
    if (before?.content === after?.content && before?.ours === after?.ours) return [];
    this.routes.rejoin(key, before?.joins ?? [], after?.joins ?? []);
    if (after) this.targets.set(key, after);
    else this.targets.delete(key);
    const expiry = object && this.rule.expires?.(object);
    if (expiry) this.expiries.set(key, expiry.getTime());
    else this.expiries.delete(key);
    if (this.rule.due) this.listener.due(key, object && this.rule.due(object));

    const isGone = !after && !this.mayCreate(key);
    if (isGone || (!quietly && before?.isPaused !== after?.isPaused)) this.listener.recounted(key, isGone);
    if (isGone) return [];
    if (quietly || !this.loops) return [key];
    if (!this.mayLook(this.loops, key, object, before, after)) return [];
    // A write that changes what the rule reads may change what it wants.
    const readsAnew = before ? before.inputs !== after?.inputs : this.rule.target.reads?.length !== 0;
    if (readsAnew || !object?.metadata.resourceVersion) return [key];
    this.listener.mayEcho(key, object.metadata.resourceVersion);
    return [];
  }

  /** Tells the loop limit what sort of change this is, as far as the two versions show. */
  private mayLook(
    loops: LoopLimit,
    key: string,
    object?: KubeObject,
    before?: TargetEntry,
    after?: TargetEntry,
  ): boolean {
    if (!object || !after)
      return loops.look(key, { is: "rival", fields: ["the whole object"], rival: "whoever deletes it" });
    if (!before) return hasTrace(object, this.manager) ? loops.wrote(key) : loops.input(key, "target");
    after.recent = [...(before.recent ?? []).slice(-7), before.content];
    after.replaced = before.replaced;
    const revert =
      !after.isPatching && revertIn(object, before.holding, this.manager, this.rule.retires ?? []);
    if (revert) return loops.look(key, { is: "rival", ...revert });
    if (this.isOurWrite(object, before, after)) {
      if (!before.isPatching) after.replaced = after.recent;
      return loops.wrote(key, before.template !== after.template);
    }
    // If the rule reads what has come back, only the very version that we replaced counts. Any other is an input.
    const undone = after.inputs === before.inputs ? before.replaced : before.replaced?.slice(-1);
    if (after.content !== before.content && undone?.includes(after.content)) return loops.look(key, UNDONE);
    return after.inputs === before.inputs ? loops.look(key) : loops.input(key, "target");
  }

  private isOurWrite(object: KubeObject, before: TargetEntry, after: TargetEntry): boolean {
    // A hand-back changes no value.
    if (before.isPatching) return after.content === before.content;
    if (after.isPatching) return true;
    // What we own in another's list item goes when that item does.
    const hasLost = leavesOf(before.holding.owned).some((path) => !subtreeAt(after.holding.owned, path));
    if (after.ours !== before.ours) return !hasLost;
    // A webhook may undo our change and make one of its own, so that only the time shows our write.
    const timeOf = ({ time = "" }) => time;
    // The server makes the `UNTRACKED` entry at our first apply, with that apply's time. It stands for no writer.
    const entries = (object.metadata.managedFields ?? []).filter(({ manager }) => manager !== UNTRACKED);
    const ours = entries.find((entry) => isApplyOf(entry, this.manager));
    return ours !== undefined && entries.every((entry) => entry === ours || timeOf(entry) < timeOf(ours));
  }

  private mayCreate(key: string): boolean {
    return mustExist(this.rule, nameFromKey(key)) || impliesTargets(this.rule);
  }

  private entryOf(object: KubeObject): TargetEntry {
    const joins = this.joinsOf(object);
    const { manager } = this;
    const holding = holdingOf(object, manager, this.rule.retires ?? []);
    const inputs = digestOf(object, this.read, joins, isPaused(object));
    const isPatching = isInterrupted(object, manager);
    // Ownership counts as well as values: a stale apply can claim a field without changing it.
    const values = leavesOf(holding.owned).map((path) => valueAt(object, path));
    return {
      inputs,
      content: digestOf(
        { ...object, ...withValue(object, notePath(manager), undefined) },
        this.tracked,
        this.read.reads && inputs,
      ),
      ours: numberFor([holding, values, valueAt(object, notePath(manager)), isPatching]),
      template: this.isUnpaced ? numberFor(valueAt(object, TEMPLATE) ?? null) : undefined,
      isPatching,
      isPaused: isPaused(object),
      joins,
      holding,
    };
  }

  /** A target whose `of` throws is still delivered, so that its result says why. */
  private joinsOf(object: KubeObject): string[] {
    try {
      return this.routes.joinsOf(object);
    } catch {
      return [];
    }
  }

  private trackSource(source: Source, position: number): Tracker[] {
    const watch = withoutSecretData(source);
    const digests = new Map<string, number>();
    return trackersOf(watch, digests, (key, object, quietly) => {
      const seen = selected(source, object);
      const digest = seen && digestOf(seen, watch);
      if (digests.get(key) === digest) return [];
      if (digest === undefined) digests.delete(key);
      else digests.set(key, digest);
      const reach = this.routes.route(position, nameFromKey(key), seen);
      if (quietly) return [];
      this.listener.stirred();
      if (this.rule.discover) this.listener.needsSweep();
      const fed = this.rule.discover ? [] : reach === "every" ? this.everyTarget() : reach;
      return fed.filter((target) => this.loops?.input(target) ?? true);
    });
  }
}

function trackersOf(watch: Watch, known: Map<string, unknown>, update: Tracker["update"]): Tracker[] {
  return collectionsOf(watch).map((collection) => ({
    collection,
    keys: () =>
      [...known.keys()].filter((key) => !collection.name || nameFromKey(key).name === collection.name),
    update,
  }));
}

/** A 48-bit number that changes when the object's identity, what the watch reads of it, or `extra` does. */
export function digestOf(object: KubeObject, { reads }: Pick<Watch, "reads">, ...extra: unknown[]): number {
  const { uid, deletionTimestamp, annotations } = object.metadata;
  const read = reads ? reads.map((path) => valuesAt(object, path)) : withoutStatus(object);
  return numberFor([uid, deletionTimestamp, annotations?.[EXCEPT], extra, read]);
}

export function numberFor(content: unknown): number {
  return Number.parseInt(hash("sha256", JSON.stringify(content)).slice(0, 12), 16);
}

/** Also without the metadata that moves whenever the status does. */
function withoutStatus(object: KubeObject) {
  const moving = { resourceVersion: undefined, generation: undefined, managedFields: undefined };
  return { ...object, status: undefined, metadata: { ...object.metadata, ...moving } };
}

const VERSION = ["metadata", "resourceVersion"];

/** The bridge never fetches a Secret's data. Any new version stands for a change to it. */
export function withoutSecretData<W extends Watch>(watch: W): W {
  if (!sameKind(watch, SECRET)) return watch;
  return { ...watch, reads: watch.reads?.map((path) => (isMetadata(path) ? path : VERSION)) ?? [VERSION] };
}
