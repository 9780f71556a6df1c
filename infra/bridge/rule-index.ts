import type { Collection } from "../../shared/kube/client.js";
import { isPaused, type KubeObject, keyOf, nameFromKey } from "../../shared/kube/objects.js";
import { appliedTree } from "../../shared/merge/ownership.js";
import type { Rule, Source, Watch } from "../../shared/reconcile/rule.js";
import {
  collectionsOf,
  feedsEveryTarget,
  joinKeys,
  namedTargets,
  wholeTarget,
} from "../../shared/reconcile/scope.js";
import { digestOf, withoutSecretData } from "./digest.js";

/** One collection as one rule remembers it. `update` gives the keys of the targets to look at. */
export type Tracker = {
  collection: Collection;
  keys(): string[];
  update(key: string, object: KubeObject | undefined): string[];
};

type TargetEntry = { digest: number; joins: string[] };

/** What the bridge remembers for one rule: digests, and the keys that join sources to targets. No objects. */
export class RuleIndex {
  readonly trackers: Tracker[];
  private readonly targets = new Map<string, TargetEntry>();
  /** Targets by `<source's position> <source's key>`. Most sources have one, which needs no set. */
  private readonly dependents = new Map<string, string | Set<string>>();
  /** The target that each source object implies, by the same key. */
  private readonly implied = new Map<string, string>();
  private readonly target: Watch;

  constructor(
    readonly rule: Rule,
    private readonly manager: string,
  ) {
    this.target = withoutSecretData(wholeTarget(rule));
    this.trackers = [
      ...trackersOf(this.target, this.targets, (key, object) => this.updateTarget(key, object)),
      ...(rule.sources ?? []).flatMap((source, position) => this.trackSource(source, position)),
    ];
  }

  everyTarget(): string[] {
    return [...new Set([...this.targets.keys(), ...this.absentTargets()])];
  }

  /** Targets that are wanted whether or not they exist. */
  private absentTargets(): string[] {
    return [...namedTargets(this.rule).map(keyOf), ...this.implied.values()];
  }

  private updateTarget(key: string, object: KubeObject | undefined): string[] {
    const before = this.targets.get(key);
    const after = object && this.entryOf(object);
    if (before?.digest === after?.digest) return [];
    for (const join of before?.joins ?? []) this.unlink(join, key);
    for (const join of after?.joins ?? []) this.link(join, key);
    if (after) this.targets.set(key, after);
    else this.targets.delete(key);
    return after || this.mayCreate(key) ? [key] : [];
  }

  private mayCreate(key: string): boolean {
    const { creates = [], sources = [] } = this.rule;
    return creates.some((name) => keyOf(name) === key) || sources.some((source) => source.implies);
  }

  private entryOf(object: KubeObject): TargetEntry {
    const joins = (this.rule.sources ?? []).flatMap((source, position) =>
      joinKeys(source, object).map((key) => `${position} ${key}`),
    );
    // Ownership counts as well as values: a stale apply can claim a field without changing it.
    const owned = appliedTree(object, this.manager);
    const paths = (this.target.reads ?? []).filter((path) => path.length > 0);
    return { digest: digestOf(object, paths, joins, owned, isPaused(object)), joins };
  }

  private trackSource(source: Source, position: number): Tracker[] {
    const watch = withoutSecretData(source);
    const digests = new Map<string, number>();
    return trackersOf(watch, digests, (key, object) => {
      const digest = object && digestOf(object, watch.reads ?? []);
      if (digests.get(key) === digest) return [];
      if (digest === undefined) digests.delete(key);
      else digests.set(key, digest);
      if (feedsEveryTarget(source)) return this.everyTarget();

      const join = `${position} ${key}`;
      const name = object && source.implies?.(object);
      if (name) this.implied.set(join, keyOf(name));
      else this.implied.delete(join);
      const dependents = this.dependents.get(join) ?? [];
      return [
        ...(typeof dependents === "string" ? [dependents] : dependents),
        ...(name ? [keyOf(name)] : []),
      ];
    });
  }

  private link(join: string, target: string): void {
    const others = this.dependents.get(join);
    if (others === undefined) this.dependents.set(join, target);
    else this.dependents.set(join, (typeof others === "string" ? new Set([others]) : others).add(target));
  }

  private unlink(join: string, target: string): void {
    const linked = this.dependents.get(join);
    if (typeof linked === "object") linked.delete(target);
    if (typeof linked !== "object" || linked.size === 0) this.dependents.delete(join);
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
