/** What one parent gives, by the targets' keys. It is `unsure` if it cannot say, for want of a source or for an error. */
type Expansion = {
  made: Map<string, Made[]>;
  unsure?: { missing: string } | SpecError;
  exception?: Exception;
};

/** What a Graft creates of one kind, for the matched objects of one area. Each of those is called a parent. */

import {
  type KubeObject,
  keyOf,
  NAMESPACE,
  type Name,
  nameFromKey,
  sameKind,
} from "../../../shared/kube/objects.js";
import type { Exception, Reads, Source, Watch } from "../../../shared/rules/rule.js";
import { inScope } from "../../../shared/rules/scope.js";
import { SpecError } from "../../../shared/support/errors.js";
import { type Area, type Graft, isOurMaking, mayMatch, roughlyWithoutOurs } from "../graft.js";
import { isNamespaced } from "../kinds.js";
import type { CreationProgram } from "../language/program.js";
import { evaluating, Matcher } from "../matcher.js";
import { inverseOf } from "../naming.js";
import { type Claim, claimBy, type Made, madeBy, nameOfCreated, notedParentOf } from "./claims.js";

export class Maker {
  /** The templates have `forEach`. Their names may depend on sources, so only a look at every parent finds them. */
  readonly hasItems: boolean;
  /** The targets of a batch share their reads, and so what each parent gives under `forEach`. */
  private readonly expansions = new WeakMap<KubeObject, Promise<Expansion>>();
  private readonly parents: Source;
  /** Where a target's name does not tell its parent, all that may be are read. */
  private readonly candidates?: Source;
  private readonly matcher: Matcher;
  private readonly named = new WeakMap<KubeObject, Name[]>();
  private readonly ways: (((target: Name) => Name[]) | undefined)[];

  constructor(
    private readonly graft: Graft,
    private readonly area: Area,
    private readonly programs: CreationProgram[],
    private readonly target: Watch,
  ) {
    const { home: _, ...watch } = area;
    this.ways = programs.map((program) => this.wayBackFor(program));
    this.hasItems = programs.some(({ forEach }) => forEach);
    const of = (child: KubeObject) =>
      [
        ...this.ways.flatMap((way) => way?.(child.metadata) ?? []),
        notedParentOf(child, graft.manager, area) ?? [],
      ].flat();
    this.parents = this.hasItems
      ? { ...watch, selector: (!graft.reflexive && graft.spec.match.selector) || {} }
      : { ...watch, of, implies: (parent) => this.impliedBy(parent) };
    this.matcher = new Matcher(graft, area, this.parents);
    if (this.hasItems || this.ways.every(Boolean)) return;
    const isBeside =
      isNamespaced(area) && isNamespaced(target) && programs.every(({ namespace }) => !namespace);
    const namespaceOf = isBeside ? (child: KubeObject) => child.metadata.namespace : undefined;
    // They are watched as parents already. With a selector, one list serves a whole batch.
    this.candidates = { ...watch, selector: {}, immutable: true, namespaceOf };
  }

  get sources(): Source[] {
    return [this.parents, ...(this.candidates ? [this.candidates] : []), ...this.matcher.sources];
  }

  async discover(read: Reads): Promise<Name[]> {
    const keys: string[][] = [];
    for (const parent of await read.all(this.parents))
      keys.push([...(await this.expand(parent, read)).made.keys()]);
    return keys.flat().map(nameFromKey);
  }

  /** Throws a `SpecError`. `orphaned` says that what it was created for is gone. */
  async claimsOn(
    child: KubeObject,
    read: Reads,
  ): Promise<{ claims: Claim[]; orphaned: boolean; exception?: Exception }> {
    const [near, far = []] = await Promise.all([
      read.all(this.parents),
      this.candidates && read.all(this.candidates),
    ]);
    const noted = notedParentOf(child, this.graft.manager, this.area);
    const isNoted = ({ metadata }: KubeObject) => noted !== undefined && keyOf(metadata) === keyOf(noted);
    const namesIt = (parent: KubeObject) =>
      this.impliedBy(parent).some((name) => keyOf(name) === keyOf(child.metadata));
    // Working out a name may be costly. Each parent's names are then remembered.
    for (const parent of far) if (!this.named.has(parent)) await read.inTurn(() => this.impliedBy(parent));
    const parents = [...near, ...far].filter((parent) => this.hasItems || isNoted(parent) || namesIt(parent));
    const claims: Claim[] = [];
    let exception: Exception | undefined;
    for (const parent of new Map(parents.map((each) => [keyOf(each.metadata), each])).values()) {
      if (read.isNew && parent.metadata.deletionTimestamp) continue;
      const { made, unsure, ...expansion } = await this.expand(parent, read);
      exception ??= !this.hasItems || isNoted(parent) ? expansion.exception : undefined;
      if (unsure && (!this.hasItems || isNoted(parent))) {
        if (unsure instanceof SpecError) throw unsure;
        claims.push(unsure);
      }
      for (const { program, match } of made.get(keyOf(child.metadata)) ?? [])
        claims.push(await evaluating(read, () => claimBy(program, parent, match)));
    }
    const hasParent = near.some((parent) => isNoted(parent) && !parent.metadata.deletionTimestamp);
    // Under `forEach` one parent may have thousands of objects, so the brake counts them even when that parent is gone.
    return { claims, exception, orphaned: noted !== undefined && !hasParent && !this.hasItems };
  }

  private expand(parent: KubeObject, read: Reads): Promise<Expansion> {
    const expansion =
      this.expansions.get(parent) ??
      this.expansionOf(parent, read).catch((error: unknown) => {
        if (error instanceof SpecError) return { made: new Map(), unsure: error };
        throw error;
      });
    if (this.hasItems) this.expansions.set(parent, expansion);
    return expansion;
  }

  private async expansionOf(parent: KubeObject, read: Reads): Promise<Expansion> {
    const made: Expansion["made"] = new Map();
    const match = await this.matcher.match(parent, read);
    if (!match || match.missing !== undefined) return { made, unsure: match };
    if ("exception" in match) return { made, exception: match.exception };
    for (const program of this.programs) {
      for (const each of await madeBy(this.graft, program, match, read)) {
        const key = keyOf(each.name);
        const isParent = this.hasItems && sameKind(parent, this.target) && key === keyOf(parent.metadata);
        if (inScope(this.target, each.name) && !isParent) made.set(key, [...(made.get(key) ?? []), each]);
      }
    }
    return { made };
  }

  /** A name that cannot be worked out is reported for the parent itself. */
  private impliedBy(live: KubeObject): Name[] {
    const names =
      this.named.get(live) ??
      this.programs.flatMap((program) => {
        try {
          const parent = roughlyWithoutOurs(this.graft, live);
          const name =
            mayMatch(this.graft, parent) &&
            !isOurMaking(this.graft, live) &&
            nameOfCreated(this.graft, program, parent);
          return name && inScope(this.target, name) ? [name] : [];
        } catch {
          return [];
        }
      });
    this.named.set(live, names);
    return names;
  }

  /** From a target's name to the parents that could have given it, where the template allows that. */
  private wayBackFor({ name, namespace }: CreationProgram): ((target: Name) => Name[]) | undefined {
    const { area } = this;
    const atHome = isNamespaced(this.target) && !namespace ? (given?: string) => given : undefined;
    const byName = inverseOf(name, "name");
    const byNamespace = inverseOf(namespace, "name") ?? (sameKind(area, NAMESPACE) ? atHome : undefined);
    const home = area.namespace ? () => area.namespace : (atHome ?? inverseOf(namespace, "namespace"));
    if (!(byName ?? byNamespace ?? area.name) || (isNamespaced(area) && !home)) return undefined;
    return (target) => {
      const names = byName
        ? [byName(target.name)]
        : byNamespace
          ? [byNamespace(target.namespace)]
          : (area.name ?? []);
      const place = isNamespaced(area) ? home?.(target.namespace) : undefined;
      return names.flatMap((each) =>
        each && (place || !isNamespaced(area)) ? [{ namespace: place, name: each }] : [],
      );
    };
  }
}
