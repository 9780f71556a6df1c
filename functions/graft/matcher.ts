/** For the objects of one area: whether each matches, and what its expressions then see. */

import { withBudget } from "../../shared/cel/budget.js";
import { LABELS } from "../../shared/kube/metadata-keys.js";
import {
  describe,
  type KubeObject,
  keyOf,
  NAMESPACE,
  type Name,
  refTo,
  sameKind,
} from "../../shared/kube/objects.js";
import { type LabelSelector, selects } from "../../shared/kube/selectors.js";
import type { Path } from "../../shared/merge/paths.js";
import type { Exception, Reads, Source } from "../../shared/rules/rule.js";
import { SpecError } from "../../shared/support/errors.js";
import type { Excepted } from "./exceptions.js";
import { exceptionFor } from "./exceptions.js";
import {
  type Area,
  type Graft,
  isOurMaking,
  mayMatch,
  namespacePathsOf,
  objectPathsOf,
  pathsUnder,
  readsOf,
  roughlyWithoutOurs,
  watchable,
} from "./graft.js";
import { isNamespaced } from "./kinds.js";
import type { SourceProgram } from "./language/program.js";
import { readPart, selectorSchema } from "./language/spec.js";
import { renderFields } from "./language/template.js";
import { holds, literalIn, type Scope } from "./language/text.js";
import { homeOf, nameFor, namesFor } from "./naming.js";
import { asTypedVariable, asVariable, scopeFor } from "./variables.js";

export type Matched = {
  /** As it would be without the Graft. */
  object: KubeObject;
  scope: Scope;
  /** What the expressions read of this object, whether as `object` or as a source. */
  pathsReadOf(other: KubeObject): Path[];
  missing?: undefined;
  /** An exception that leaves out only some of its containers. */
  excepted?: Excepted;
};

/** With `missing`, the object may match, and a source is not there. With `exception`, it matches and is left out. */
export type Match = Matched | { missing: string } | { exception: Exception; missing?: undefined };

/** For all the expressions of one target. That is some tens of milliseconds. */
const STEPS = 400_000;

export function evaluating<T>(read: Reads, work: () => T): Promise<T> {
  return read.inTurn(() => withBudget(STEPS, work));
}

export class Matcher {
  private readonly named: [SourceProgram, Source][];
  private readonly namespace?: Source;

  /** With `via`, the matched objects are not the targets, but those of that source. */
  constructor(
    private readonly graft: Graft,
    readonly area: Area,
    via?: Source,
  ) {
    this.named = graft.sources.map((source) => [source, { ...this.declare(source), via }]);
    const paths = namespacePathsOf(graft);
    if (paths.length === 0 || !isNamespaced(area)) return;
    const of = (object: KubeObject) => ({ name: object.metadata.namespace });
    this.namespace = { ...NAMESPACE, name: area.home, reads: readsOf(paths), of, via };
  }

  get sources(): Source[] {
    return [...this.named.map(([, source]) => source), ...(this.namespace ? [this.namespace] : [])];
  }

  /** `undefined` if it does not match. Throws a `SpecError`. */
  async match(live: KubeObject, read: Reads): Promise<Match | undefined> {
    const { graft } = this;
    const object = await this.withoutOurs(live, read);
    if (isOurMaking(graft, live) || !mayMatch(graft, object)) return undefined;
    let namespace = sameKind(object, NAMESPACE) ? object : undefined;
    if (this.namespace) {
      const [found] = await read.all(this.namespace, object);
      if (!found) return { missing: `the Namespace ${object.metadata.namespace} does not exist` };
      namespace = await this.withoutOurs(found, read);
      if (!selects(graft.spec.match.namespaces?.selector ?? {}, namespace.metadata.labels)) return undefined;
    }
    const scope = scopeFor(graft, object, {
      object: await asTypedVariable(object, objectPathsOf(graft, object), graft),
      namespaceObject: namespace && asVariable(namespace),
      request: read.request,
      sources: {},
    });
    const excepted = exceptionFor(graft, object, namespace);
    const isWhole = excepted && !excepted.containers;
    // An exception must also work for an object on which an expression fails, or whose source is missing.
    const isChosen = async () =>
      !graft.when ||
      evaluating(read, () => holds(graft.when, scope)).catch((error: unknown) => {
        if (!isWhole || !(error instanceof SpecError)) throw error;
        return true;
      });
    if (!graft.whenReadsSources && !(await isChosen())) return undefined;
    if (isWhole && !graft.whenReadsSources) return excepted;
    const loaded = await Promise.all(this.named.map((each) => this.load(each, object, read)));
    const missing = loaded.find((each) => each.missing)?.missing;
    if (missing) return isWhole ? excepted : { missing };
    scope.variables.sources = Object.fromEntries(loaded.map(({ key, value }) => [key, value]));
    if (graft.whenReadsSources && !(await isChosen())) return undefined;
    if (isWhole) return excepted;
    const pathsReadOf = ({ metadata: { uid } }: KubeObject) => [
      ...(live.metadata.uid === uid ? (this.area.reads ?? []) : []),
      ...loaded.flatMap(({ key, uids }) => (uids.includes(uid) ? pathsUnder(graft, "sources", key) : [])),
    ];
    return { object, scope, pathsReadOf, excepted };
  }

  private async withoutOurs(object: KubeObject, read: Reads): Promise<KubeObject> {
    return this.graft.reflexive ? read.withoutOurs(object) : object;
  }

  private async load([program, source]: [SourceProgram, Source], object: KubeObject, read: Reads) {
    const { key, kind, isList, optional } = program;
    const { names } = await read.inTurn(() => this.placeOf(program, object));
    const selector = program.selectorTemplate
      ? await evaluating(read, () => this.selectorOf(program, object))
      : {};
    const live = (await read.all(source, object)).filter(
      (each) => selects(selector, each.metadata.labels) && !isOurMaking(this.graft, each),
    );
    const reads = pathsUnder(this.graft, "sources", key);
    const found = await Promise.all(
      live.map(async (each) => asTypedVariable(await this.withoutOurs(each, read), reads, this.graft)),
    );
    const absent = names?.find((name) => !live.some(({ metadata }) => keyOf(metadata) === keyOf(name)));
    const what = absent
      ? `${describe(refTo(kind, absent))} does not exist`
      : !isList && !live[0] && "it has no name";
    return {
      key,
      uids: live.map(({ metadata }) => metadata.uid),
      value: isList ? found : found[0],
      missing: !optional && what && `the source ${key} is missing: ${what}`,
    };
  }

  /** Throws a `SpecError`. */
  private selectorOf({ selectorTemplate, place }: SourceProgram, object: KubeObject): LabelSelector {
    const fields = selectorTemplate && renderFields(selectorTemplate, {}, scopeFor(this.graft, object));
    return readPart(selectorSchema, fields?.selector, [...place, "selector"]);
  }

  /** Throws a `SpecError`. */
  private placeOf(
    { kind, names, namespace: text }: SourceProgram,
    object: KubeObject,
  ): { namespace?: string; names?: Name[] } {
    const scope = scopeFor(this.graft, object);
    const namespaced = isNamespaced(this.graft.served(kind));
    const namespace = !namespaced ? undefined : text ? nameFor(text, scope) : homeOf(object);
    if (namespaced && !namespace) return { names: [] };
    return {
      namespace,
      names: names && namesFor(names, scope).map((name) => ({ namespace, name })),
    };
  }

  private declare(program: SourceProgram): Source {
    const { graft, area } = this;
    const kind = graft.served(program.kind);
    const namespace = !isNamespaced(kind)
      ? undefined
      : program.namespace
        ? literalIn(program.namespace)
        : area.home;
    const name = watchable(program.names?.map(literalIn));
    const source = {
      ...kind,
      namespace,
      name,
      // A selector that differs for each object is applied here, to one list that they all share.
      selector: program.selectorTemplate ? {} : program.selector,
      reads: readsOf([
        ...pathsUnder(graft, "sources", program.key),
        ...(program.selectorTemplate ? [LABELS] : []),
      ]),
    };
    if ((namespace || !isNamespaced(kind)) && (name || !program.names)) return source;
    // An error here is said when the target is looked at.
    const placed = (live: KubeObject) => {
      try {
        const object = roughlyWithoutOurs(graft, live);
        return mayMatch(graft, object) ? this.placeOf(program, object) : {};
      } catch {
        return {};
      }
    };
    if (program.names) return { ...source, of: (object) => placed(object).names ?? [] };
    return { ...source, namespaceOf: (object) => placed(object).namespace };
  }
}
