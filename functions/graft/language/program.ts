/** A Graft's spec with its expressions compiled, and all that is wrong with it found, with no cluster. */

import * as z from "zod/mini";
import { withBudget } from "../../../shared/cel/budget.js";
import { rollsPods } from "../../../shared/kube/health.js";
import { apiVersion, kindName } from "../../../shared/kube/names.js";
import { type Kind, SECRET, sameKind } from "../../../shared/kube/objects.js";
import type { LabelSelector } from "../../../shared/kube/selectors.js";
import { podPathOf, WORKLOADS } from "../../../shared/kube/workloads.js";
import type { Path } from "../../../shared/merge/paths.js";
import { unlessOff } from "../../../shared/rules/terms.js";
import { SpecError } from "../../../shared/support/errors.js";
import { checked } from "../../../shared/support/issues.js";
import { type Fields, fieldOf, isRecord } from "../../../shared/support/json.js";
import { type Changes, checkedTemplate, type Reading, readChanges } from "./changes.js";
import type { ExceptionProgram } from "./exceptions.js";
import { readExceptions } from "./exceptions.js";
import { type Expectation, expectationOf, type Place, TEXT } from "./fit.js";
import { checkNaming, pathsReadWith } from "./reads.js";
import { readPart, readSpec, type Spec, selectorSchema } from "./spec.js";
import { readTemplate, type Template } from "./template.js";
import { checkedName, checkReach, checkText } from "./template-check.js";
import { type Hole, literalIn, type Text, TextReader } from "./text.js";

type GivenSource = NonNullable<Spec["sources"]>[string];

/** `names` is absent for one that is chosen by its `selector`, or by the one that `selectorTemplate` gives. */
export type SourceProgram = Pick<GivenSource, "optional"> & {
  key: string;
  kind: Kind;
  isList: boolean;
  names?: Text[];
  namespace?: Text;
  selector?: LabelSelector;
  selectorTemplate?: Template;
  place: Place;
};

/** `fields` lacks the object's identity. */
export type CreationProgram = Omit<NonNullable<Spec["create"]>[number], "template" | "forEach"> & {
  kind: Kind;
  name: Text;
  namespace?: Text;
  forEach?: Hole;
  /** Of a binding, if it is written out. */
  roleRef?: { kind: string; name: string };
  fields: Template;
  place: Place;
};

export type Program = {
  spec: Spec;
  /** The kinds that it matches. */
  kinds: Kind[];
  when?: Hole;
  healthy?: Hole;
  exceptions: ExceptionProgram[];
  variables: Map<string, Hole>;
  changes: Changes;
  /** Their paths start at the pod. */
  podChanges?: Changes;
  sources: SourceProgram[];
  creations: CreationProgram[];
  holes: Hole[];
  /** What is allowed, and may be a mistake. */
  doubts: SpecError[];
  /** Each starts with its variable. */
  reads: Path[];
  whenReadsSources: boolean;
  /** A Secret is among its sources or kinds. */
  secret: boolean;
  /** What it changes in a matched object, or whether it does, depends on a Secret's data. */
  changesBySecret: boolean;
};

type Expected = (kind: Kind) => Expectation | undefined;

/** Throws a `SpecError`. `expected` may know more of each kind than we do. */
export function readProgram(given: unknown, expected: Expected = expectationOf): Program {
  return withBudget(STEPS, () => programOf(readSpec(given), expected));
}

const literalRoleRef = z.object({
  kind: z.enum(["Role", "ClusterRole"]),
  name: z.string().check(z.refine((name) => !name.includes("${"))),
});

/** For compiling the patterns that are written out. */
const STEPS = 100_000;

function programOf(spec: Spec, expected: Expected): Program {
  const kinds = kindsIn(spec);
  const more = [...(spec.variables ? ["variables"] : []), ...(kinds.some(podPathOf) ? ["pod"] : [])];
  const reader = new TextReader([
    "object",
    "namespaceObject",
    "sources",
    ...more,
    ...(spec.at === "admission" ? ["request"] : []),
  ]);
  const doubts: SpecError[] = [];
  const readingFor = (some: readonly Kind[], from = reader): Reading => ({
    reader: from,
    doubts,
    expected: some.flatMap((kind) => [expectationOf(kind), { ...expected(kind), of: kind.kind }]),
  });

  // The bridge works out these names, from the matched object alone.
  const naming = reader.over("object", ...more);
  const sources = Object.entries(spec.sources ?? {}).map(([key, source]) => readSource(key, source, naming));
  const plain = (spec.create ?? []).map(({ template, forEach }, index) =>
    forEach === undefined ? readIdentity(template, index, naming) : undefined,
  );
  const namingHoles = [...reader.holes];

  const variables = readVariables(spec, reader);
  const creations = (spec.create ?? []).map(({ template, forEach, ...options }, index) => {
    const own = forEach === undefined ? reader : reader.withItem();
    const { fields, ...identity } = plain[index] ?? readIdentity(template, index, own);
    const content = checkedTemplate(fields, identity.place, readingFor([identity.kind], own));
    checkReach(content);
    const list =
      forEach === undefined
        ? undefined
        : reader.bare(forEach, ["spec", "create", index, "forEach"], "a list");
    return {
      ...options,
      ...identity,
      forEach: list,
      fields: content,
      roleRef: literalRoleRef.safeParse(template.roleRef).data,
    };
  });
  const changes = readChanges(spec, ["spec"], readingFor(kinds));
  const podChanges = spec.pod && readChanges(spec.pod, ["spec", "pod"], readingFor([WORKLOADS.Pod]));
  const { when: condition } = spec.match;
  const when =
    condition === undefined ? undefined : reader.bare(condition, ["spec", "match", "when"], "true or false");

  const readsOf = pathsReadWith({ sources, variables });
  for (const hole of namingHoles) checkNaming(hole, readsOf(hole), kinds);
  checkFitsTogether(spec, kinds);
  // It is no input of the rules, so it has a reader of its own.
  const health = unlessOff(spec.rollout)?.healthy;
  const healthy =
    health === undefined
      ? undefined
      : new TextReader(["object"]).bare(health, ["spec", "rollout", "healthy"], "true or false");
  return {
    spec,
    kinds,
    when,
    healthy,
    exceptions: readExceptions(spec, kinds),
    variables,
    changes,
    podChanges,
    sources,
    creations,
    doubts,
    holes: reader.holes,
    reads: reader.holes.flatMap(readsOf).map(({ path }) => path),
    changesBySecret: reader.holes
      .filter(({ place }) => place[1] !== "create" && place[1] !== "variables")
      .some((hole) => readsOf(hole).some(({ path }) => isSecretData(path, sources))),
    whenReadsSources: when ? readsOf(when).some(({ path }) => path[0] === "sources") : false,
    secret: [...kinds, ...[...sources, ...creations].map(({ kind }) => kind)].some((kind) =>
      sameKind(kind, SECRET),
    ),
  };
}

/** All of a Secret counts as its data but its identity, its type and its labels. An annotation may repeat the data. */
function isSecretData([variable, key, ...path]: readonly string[], sources: SourceProgram[]): boolean {
  const isOfSecret = sources.some(
    (source) => sameKind(source.kind, SECRET) && (key ?? source.key) === source.key,
  );
  return (
    variable === "sources" &&
    isOfSecret &&
    !/^(type|metadata,(name|namespace|uid|labels))(,|$)/.test(path.join())
  );
}

function kindsIn({ match: { kinds, workloads } }: Spec): Kind[] {
  if (!kinds === !workloads) throw new SpecError(["spec", "match"], "needs either kinds or workloads", "key");
  return (
    kinds ?? Object.values(WORKLOADS).filter(({ kind }) => workloads === "all" || workloads?.includes(kind))
  );
}

function checkFitsTogether(spec: Spec, kinds: Kind[]): void {
  const podless = spec.pod && kinds.find((kind) => !podPathOf(kind));
  if (podless)
    throw new SpecError(
      ["spec", "pod"],
      `is for workloads, and kubegraft does not know where a ${podless.kind} keeps a pod; give the whole path under spec`,
      "key",
    );
  if (unlessOff(spec.rollout)?.healthy !== undefined && kinds.every(rollsPods))
    throw new SpecError(
      ["spec", "rollout", "healthy"],
      "is for other kinds; a Deployment, a StatefulSet or a DaemonSet is judged as kubectl rollout status does",
      "key",
    );
  if (spec.at === "admission" && spec.rollout)
    throw new SpecError(
      ["spec", "rollout"],
      "paces the reconciler, which at: admission turns off; use at: both",
      "key",
    );
  if (spec.at === "admission" && spec.create)
    throw new SpecError(
      ["spec", "create"],
      "needs the reconciler, which at: admission turns off; use at: both",
      "key",
    );
}

function readVariables({ variables = [] }: Spec, reader: TextReader): Map<string, Hole> {
  const holes = new Map<string, Hole>();
  for (const [index, { name, expression }] of variables.entries()) {
    if (holes.has(name))
      throw new SpecError(["spec", "variables", index, "name"], "is that of an earlier variable");
    holes.set(name, reader.bare(expression, ["spec", "variables", index, "expression"]));
  }
  return holes;
}

function readName(given: string, place: Place, reader: TextReader, expected = TEXT): Text {
  const text = reader.text(given, place);
  checkText(text, expected);
  const literal = literalIn(text);
  if (literal !== undefined && checkedName(text, literal).includes("*"))
    throw new SpecError(place, "must be a whole name, since * stands for nothing here");
  return text;
}

function readSource(key: string, given: GivenSource, reader: TextReader): SourceProgram {
  const { name, names, selector, namespace, optional, ...kind } = given;
  const place = ["spec", "sources", key];
  const [way, another] = Object.entries({ name, names, selector }).flatMap(([each, value]) =>
    value === undefined ? [] : each,
  );
  if (!way) throw new SpecError(place, "needs one of name, names and selector", "key");
  if (another)
    throw new SpecError(
      place,
      `has both ${way} and ${another}; keep one, and narrow the list with filter() where you use it`,
      "key",
    );
  const before = reader.holes.length;
  const template = selector === undefined ? undefined : readTemplate({ selector }, place, reader);
  const isComputed = reader.holes.length > before;
  const texts =
    typeof names === "string"
      ? [readName(names, [...place, "names"], reader, { types: ["a list"], item: TEXT })]
      : names?.map((each, index) => readName(each, [...place, "names", index], reader));
  return {
    key,
    kind,
    place,
    selector:
      template && !isComputed ? readPart(selectorSchema, selector, [...place, "selector"]) : undefined,
    selectorTemplate: isComputed ? template : undefined,
    optional,
    isList: name === undefined,
    names: name === undefined ? texts : [readName(name, [...place, "name"], reader)],
    namespace: namespace === undefined ? undefined : readName(namespace, [...place, "namespace"], reader),
  };
}

function readIdentity(template: Fields, index: number, reader: TextReader) {
  const place = ["spec", "create", index, "template"];
  const { apiVersion: version, kind, metadata, ...content } = template;
  const { name, namespace, ...rest } = isRecord(metadata) ? metadata : {};
  const literal = (key: string, schema: typeof kindName) => {
    const result = checked(schema, fieldOf(template, key));
    if (result.ok) return result.data;
    throw new SpecError([...place, key], result.problem);
  };
  const named = (key: string, value: unknown) => {
    if (typeof value === "string") return readName(value, [...place, "metadata", key], reader);
    throw new SpecError([...place, "metadata", key], value === undefined ? "is required" : "must be text");
  };
  return {
    place,
    kind: { apiVersion: literal("apiVersion", apiVersion), kind: literal("kind", kindName) },
    name: named("name", name),
    namespace: namespace === undefined || namespace === null ? undefined : named("namespace", namespace),
    fields: Object.keys(rest).length > 0 ? { metadata: rest, ...content } : content,
  };
}

/** The Graft's changes to an object of this kind, each with the path at which its own paths start. */
export function changesTo({ changes, podChanges }: Program, kind: Kind): { root: Path; changes: Changes }[] {
  const pod = podPathOf(kind);
  return [{ root: [], changes }, ...(podChanges && pod ? [{ root: pod, changes: podChanges }] : [])];
}

/** The paths that `pathsOf` gives for each of those changes, from the top of the object. */
export function pathsTo(program: Program, kind: Kind, pathsOf: (changes: Changes) => Path[]): Path[] {
  return changesTo(program, kind).flatMap(({ root, changes }) =>
    pathsOf(changes).map((path) => [...root, ...path]),
  );
}
