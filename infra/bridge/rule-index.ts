import type { Collection } from "../../shared/kube/client.js";
import { isPaused, type KubeObject, keyOf, nameFromKey } from "../../shared/kube/objects.js";
import type { Rule, Source, Watch } from "../../shared/rules/rule.js";
import {
  collectionsOf,
  feedsEveryTarget,
  joinKeys,
  namedTargets,
  wholeTarget,
} from "../../shared/rules/scope.js";
import { type Claim, Claims } from "./claims.js";
import { digestOf, withoutSecretData } from "./digest.js";
import type { FightBreaker } from "./fights.js";

/** One collection as one rule remembers it. `update` gives the keys of the targets to look at. */
export type Tracker = {
  collection: Collection;
  keys(): string[];
  update(key: string, object: KubeObject | undefined): string[];
};

/** `inputs` digests what the rule reads of the target, and `digest` that and all that it may write. */
type TargetEntry = { digest: number; inputs: number; joins: string[]; claim: Claim };

/** What the bridge remembers for one rule: digests, and the keys that join sources to targets. No objects. */
export class RuleIndex {
  readonly trackers: Tracker[];
  private readonly targets = new Map<string, TargetEntry>();
  /** Targets by `<source's position> <source's key>`. Most sources have one, which needs no set. */
  private readonly dependents = new Map<string, string | Set<string>>();
  /** The target that each source object implies, by the same key. */
  private readonly implied = new Map<string, string>();
  private readonly expiries = new Map<string, number>();
  private readonly target: Watch;
  private readonly claims: Claims;

  constructor(
    readonly rule: Rule,
    manager: string,
    private readonly gone: (key: string) => void,
    private readonly fights?: FightBreaker,
  ) {
    this.claims = new Claims(manager, rule.retires ?? []);
    this.target = withoutSecretData(wholeTarget(rule));
    this.trackers = [
      ...trackersOf(this.target, this.targets, (key, object) => this.updateTarget(key, object)),
      ...(rule.sources ?? []).flatMap((source, position) => this.trackSource(source, position)),
    ];
  }

  /** In milliseconds since the epoch, or infinite. */
  get earliestExpiry(): number {
    return [...this.expiries.values()].reduce((a, b) => Math.min(a, b), Infinity);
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
    const expiry = object && this.rule.expires?.(object);
    if (expiry) this.expiries.set(key, expiry.getTime());
    else this.expiries.delete(key);

    if (!after && !this.mayCreate(key)) {
      this.gone(key);
      return [];
    }
    if (before && after && before.inputs !== after.inputs) return this.fedAnew([key]);
    return (this.fights?.admit(key, before && this.claims.lost(before.claim, object)) ?? true) ? [key] : [];
  }

  private fedAnew(targets: string[]): string[] {
    for (const key of targets) this.fights?.excuse(key);
    return targets;
  }

  private mayCreate(key: string): boolean {
    const { creates = [], sources = [] } = this.rule;
    return creates.some((name) => keyOf(name) === key) || sources.some((source) => source.implies);
  }

  private entryOf(object: KubeObject): TargetEntry {
    const joins = (this.rule.sources ?? []).flatMap((source, position) =>
      joinKeys(source, object).map((key) => `${position} ${key}`),
    );
    const inputs = digestOf(object, this.rule.target.reads ?? [], joins, isPaused(object));
    // Ownership counts as well as values: a stale apply can claim a field without changing it.
    const claim = this.claims.of(object);
    return { digest: digestOf(object, this.target.reads ?? [], inputs, claim.owned), inputs, joins, claim };
  }

  private trackSource(source: Source, position: number): Tracker[] {
    const watch = withoutSecretData(source);
    const digests = new Map<string, number>();
    return trackersOf(watch, digests, (key, object) => {
      const digest = object && digestOf(object, watch.reads ?? []);
      if (digests.get(key) === digest) return [];
      if (digest === undefined) digests.delete(key);
      else digests.set(key, digest);
      if (feedsEveryTarget(source)) return this.fedAnew(this.everyTarget());

      const join = `${position} ${key}`;
      const name = object && source.implies?.(object);
      if (name) this.implied.set(join, keyOf(name));
      else this.implied.delete(join);
      const dependents = this.dependents.get(join) ?? [];
      const fed = typeof dependents === "string" ? [dependents] : [...dependents];
      return this.fedAnew(name ? [...fed, keyOf(name)] : fed);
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
