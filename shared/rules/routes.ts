/** From a source that changed to the targets that it decides. The bridge fills this from watches, and the engine from lists. */

import { type KubeObject, keyOf, NAMESPACE, type Name, type ObjectMeta, sameKind } from "../kube/objects.js";
import { selects } from "../kube/selectors.js";
import { InputError } from "../support/errors.js";
import { fieldOf, isRecord } from "../support/json.js";
import type { Rule, Source, Spread } from "./rule.js";
import { namedTargets, spreadsTargets } from "./scope.js";

/** The keys of some targets, or all that the rule has. */
export type Reach = string[] | "every";

export function feedsEveryTarget(source: Source): boolean {
  return !source.implies && !source.spreads && !source.nameOf && !isJoined(source);
}

/** Whether each target says which of the source's objects it depends on. */
export function isJoined(source: Source): boolean {
  return Boolean(source.of ?? source.namespaceOf);
}

/** Whether the source gives the namespaces that the rule's other sources spread into. */
export function isSpreadOver(rule: Rule, source: Source): boolean {
  return sameKind(source, NAMESPACE) && spreadsTargets(rule);
}

/** Whether its objects decide which targets should exist. */
export function decidesTargets(rule: Rule, source: Source): boolean {
  return Boolean(source.implies ?? source.spreads) || isSpreadOver(rule, source);
}

/** The object, unless the source's selector passes it over. */
export function selected<O extends KubeObject>({ selector }: Source, object: O | undefined): O | undefined {
  return object && (!selector || selects(selector, object.metadata.labels)) ? object : undefined;
}

/** What the source's `of` names. Anything else that it returns is an error, and never "no source". */
export function namedBy(source: Source, target: KubeObject): { names: Name[]; several: boolean } {
  const given: unknown = source.of?.(target);
  const names = [given].flat().flatMap((each) => {
    if (each === undefined || each === null) return [];
    const [namespace, name] = [
      fieldOf(each, "namespace") ?? source.namespace,
      fieldOf(each, "name") ?? undefined,
    ];
    if (isRecord(each) && Object.hasOwn(each, "name") && isTextOrUnset(namespace) && isTextOrUnset(name))
      return name === undefined ? [] : [{ namespace, name }];
    throw new InputError(
      `the "of" of the rule's ${source.kind} source must return { namespace?, name }, a list of those, or undefined`,
    );
  });
  return { names, several: Array.isArray(given) };
}

/** What the source's `namespaceOf` names. */
export function namespaceNamedBy(source: Source, target: KubeObject): string | undefined {
  const given: unknown = source.namespaceOf?.(target);
  if (isTextOrUnset(given)) return given;
  throw new InputError(
    `the "namespaceOf" of the rule's ${source.kind} source must return text, or undefined`,
  );
}

function isTextOrUnset(value: unknown): value is string | undefined {
  return value === undefined || typeof value === "string";
}

/** One rule's routes. It holds keys, and no objects. A source is named by its position in the rule. */
export class Routes {
  /** Targets by `<source's position> <source's key>`, which is called a join. */
  private readonly dependents = new Links();
  /** For each object that implies or spreads targets, by its join: those, and the joins of the sources that go `via` it. */
  private readonly implied = new Map<string, { targets: Set<string>; joins: string[]; spread?: Spread }>();
  /** The joins of those objects, by the joins of the sources that go via them. */
  private readonly relays = new Links();
  /** The namespaces that targets may be spread into. */
  private readonly namespaces = new Map<string, Pick<ObjectMeta, "name" | "labels">>();

  constructor(private readonly rule: Rule) {}

  /** The targets that are wanted whether or not they exist. */
  get promised(): string[] {
    return [
      ...namedTargets(this.rule).map(keyOf),
      ...[...this.implied.values()].flatMap(({ targets }) => [...targets]),
    ];
  }

  isSpreadTo(target: string): boolean {
    return [...this.implied.values()].some(({ spread, targets }) => spread && targets.has(target));
  }

  /** The keys under which the sources appear of a target, or of an object of `via`. */
  joinsOf(object: KubeObject, via?: Source): string[] {
    return (this.rule.sources ?? []).flatMap((source, position) => {
      if (source.via !== via) return [];
      const namespace = namespaceNamedBy(source, object);
      const keys = namedBy(source, object).names.flatMap((name) => spellingsOf(source, name));
      return [...keys, ...(namespace ? [`${namespace}/`] : [])].map((key) => `${position} ${key}`);
    });
  }

  rejoin(target: string, before: readonly string[], after: readonly string[]): void {
    this.dependents.move(target, before, after);
  }

  /** The targets to look at now that this object of a source is as given, or gone. */
  route(position: number, name: Name, object: KubeObject | undefined): Reach {
    const source = this.rule.sources?.[position];
    if (!source) return [];
    if (feedsEveryTarget(source) || this.rule.discover) return "every";
    const join = `${position} ${keyOf(name)}`;
    const implied =
      source.implies || source.spreads ? this.imply(join, source, selected(source, object)) : [];
    const fed = [join, `${position} ${name.namespace}/`].flatMap((each) => [
      ...this.dependents.of(each),
      ...this.relays.of(each).flatMap((relay) => [...(this.implied.get(relay)?.targets ?? [])]),
    ]);
    const spread =
      !source.spreads && isSpreadOver(this.rule, source) ? this.spreadInto(name.name, object) : [];
    return [...fed, ...implied, ...spread];
  }

  /** Returns what the object implies now, and what it did before. */
  private imply(join: string, source: Source, object: KubeObject | undefined): string[] {
    const before = this.implied.get(join);
    const spread = object && source.spreads?.(object);
    const names = spread
      ? [...this.namespaces.values()]
          .filter(spread.into)
          .map(({ name }) => ({ namespace: name, name: spread.name }))
      : [(object && source.implies?.(object)) ?? []].flat();
    const targets = new Set(names.map(keyOf));
    const joins = object && targets.size > 0 ? this.joinsOf(object, source) : [];
    this.relays.move(join, before?.joins ?? [], joins);
    if (targets.size > 0 || spread) this.implied.set(join, { targets, joins, spread });
    else this.implied.delete(join);
    return [...new Set([...targets, ...(before?.targets ?? [])])];
  }

  /** Returns the targets that are spread into the namespace now, and those that were before. */
  private spreadInto(name: string, object: KubeObject | undefined): string[] {
    const namespace = object &&
      !object.metadata.deletionTimestamp && { name, labels: object.metadata.labels };
    if (namespace) this.namespaces.set(name, namespace);
    else this.namespaces.delete(name);
    return [...this.implied.values()].flatMap(({ spread, targets }) => {
      if (!spread) return [];
      const target = keyOf({ namespace: name, name: spread.name });
      const wasReached = targets.delete(target);
      if (namespace && spread.into(namespace)) targets.add(target);
      return wasReached || targets.has(target) ? target : [];
    });
  }
}

/** A kind of unknown scope may turn out to have no namespace. */
function spellingsOf({ namespaced }: Source, name: Name): string[] {
  if (namespaced === false || !name.namespace) return [name.name];
  return namespaced ? [keyOf(name)] : [keyOf(name), name.name];
}

/** The values that each key leads to. Most keys have one, which needs no set. */
export class Links {
  private readonly linked = new Map<string, string | Set<string>>();

  of(key: string): string[] {
    const values = this.linked.get(key) ?? [];
    return typeof values === "string" ? [values] : [...values];
  }

  /** Takes the value from under some keys, and puts it under others. */
  move(value: string, before: readonly string[], after: readonly string[]): void {
    for (const key of before) {
      const values = this.linked.get(key);
      if (typeof values === "object") values.delete(value);
      if (values === value || (typeof values === "object" && values.size === 0)) this.linked.delete(key);
    }
    for (const key of after) {
      const others = this.linked.get(key) ?? value;
      this.linked.set(
        key,
        others === value ? value : (typeof others === "string" ? new Set([others]) : others).add(value),
      );
    }
  }
}
