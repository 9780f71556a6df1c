/** From a Graft to ordinary rules. */

import { graftSettings } from "../../shared/admission/settings.js";
import { rollsPods } from "../../shared/kube/health.js";
import { ANNOTATIONS, LABELS } from "../../shared/kube/metadata-keys.js";
import { type Kind, type KubeObject, NAMESPACE, sameKind } from "../../shared/kube/objects.js";
import { WORKLOADS } from "../../shared/kube/workloads.js";
import { overlap, startsWith, valueAt } from "../../shared/merge/paths.js";
import { pathAsStored } from "../../shared/merge/schema/string-data.js";
import type { Compiled, Footprint, GraftContext, Terms } from "../../shared/rules/definition.js";
import { fewPaths, following, merged } from "../../shared/rules/footprints.js";
import { namedInFull } from "../../shared/rules/namespace-choice.js";
import { isPaced } from "../../shared/rules/pacing.js";
import type { Watch } from "../../shared/rules/rule.js";
import { collectionsWatchedBy, MOST_WATCHES } from "../../shared/rules/scope.js";
import { protectedNamespaces, USUAL_TERMS } from "../../shared/rules/terms.js";
import { isReleased } from "../../shared/rulesets/grafts.js";
import { SpecError } from "../../shared/support/errors.js";
import { fieldOf } from "../../shared/support/json.js";
import { onceFor } from "../../shared/support/memo.js";
import { footprintOf } from "./create/claims.js";
import { type Area, areasOf, type Graft, namespacePathsOf, pathsUnder, readsOf } from "./graft.js";
import { isNamespaced } from "./kinds.js";
import { reachIn, untilItem } from "./language/changes.js";
import { type Program, pathsTo, readProgram } from "./language/program.js";
import { TERMS } from "./language/spec.js";
import { literalIn } from "./language/text.js";
import { mismatchOf } from "./mismatch.js";
import { inverseOf } from "./naming.js";
import { releasingRule, ruleFor } from "./rule.js";
import { admitting, atOf, pacingIn } from "./terms.js";

export async function compile(object: KubeObject, context: GraftContext): Promise<Compiled> {
  const [spec, leaving] = [fieldOf(object, "spec"), Boolean(object.metadata.deletionTimestamp)];

  const { inTurn = async (work) => work() } = context;
  const program = await inTurn(() => (leaving ? programIfValid(spec) : readProgram(spec)));
  const named = program
    ? [...program.kinds, ...[...program.sources, ...program.creations].map(({ kind }) => kind)]
    : [];
  const recorded = context.recorded && (await stillServed(context.recorded, context));
  const served = await servedAmong([...named, ...(recorded ?? [])], context);
  const secret = Boolean(program?.secret || recorded?.some((each) => each.secret));
  const changed = [
    ...(program?.kinds.filter((kind) => pathsTo(program, kind, reachIn).length > 0) ?? []),
    ...(recorded?.filter(({ creates }) => !creates) ?? []),
  ];
  const pacing = pacingIn(spec, program);
  const terms = {
    ...termsIn(spec, context.mode),
    // A rollout costs requests, which a Graft that can restart nothing is spared.
    rollout:
      pacing && [...named, ...(recorded ?? [])].some((kind) => isPaced(pacing, kind)) ? pacing : undefined,
    priorityNamespaces: graftSettings.safeParse(context.settings).data?.priorityNamespaces ?? [context.home],
    protectedNamespaces: protectedNamespaces(context.home, namedInFull(program?.spec.match.namespaces)),
  };
  const at = atOf(spec, changed, context);
  const sparesFixed = at !== "reconcile" || valueAt(spec, ["match", "workloads"]) !== undefined;
  const base = {
    namespace: object.metadata.namespace ?? "",
    manager: context.fieldManager,
    served,
    secret,
    sparesFixed,
  };
  const releasing = (footprints: Footprint[]): Compiled => {
    const rules = merged(footprints).map((each) =>
      releasingRule({ ...base, creations: program?.creations ?? [] }, each),
    );
    return { ...terms, footprints: [], rules, admission: at === "both" ? { rules, only: false } : undefined };
  };
  if (!program || leaving) return releasing(recorded ?? []);

  const placed = {
    ...program,
    ...base,
    name: object.metadata.name,
    schemaOf: context.schemaOf,
    now: context.now,
  };
  const all = areasOf(placed);
  checkNamespaces(placed, all);
  const onMatched = all.map(({ apiVersion, kind, namespace, name }) => ({
    apiVersion,
    kind,
    namespace,
    names: name,
    paths: fewPaths(pathsTo(program, { apiVersion, kind }, reachIn)),
  }));
  const changesMatched = onMatched.some(({ paths }) => paths.length > 0);
  const wanted = [
    ...(changesMatched ? onMatched : []),
    ...all.flatMap((area) => program.creations.map((each) => footprintOf(placed, each, area))),
  ].map((each) => ({ ...each, secret: program.secret }));
  const footprints = merged(wanted.map((each) => (recorded ? following(each, recorded) : withAllKeys(each))));
  const reach = [...footprints, ...(recorded ?? [])];
  // One that has released all needs no rights any more.
  if (terms.mode === "release") return releasing(isReleased(object) ? [] : reach);

  const graft = { ...placed, reflexive: isReflexive(placed, all, reach) };
  const matched = changesMatched || !program.creations.every(hasSafeName) ? all : [];
  // A Deployment keeps its old pods serving, so a rollout should meet those first.
  const order = (kind: Kind) => Number(!sameKind(kind, WORKLOADS.Deployment)) + Number(!rollsPods(kind));
  const rules = merged([...(matched.length > 0 ? onMatched : []), ...reach])
    .sort((a, b) => order(a) - order(b))
    .map((each) => ruleFor(graft, each, { all, matched }));
  if (collectionsWatchedBy(rules).size > MOST_WATCHES)
    throw new SpecError(
      ["spec"],
      `needs over ${MOST_WATCHES} watches; name fewer namespaces or sources, or use a pattern, which takes one watch`,
      "key",
    );
  return {
    ...terms,
    footprints,
    rules,
    expiries: program.exceptions.flatMap(({ until, reason }) =>
      until === undefined ? [] : { until, reason },
    ),
    mismatch: (target, facts) => mismatchOf(graft, target, facts),
    ...(at !== "reconcile" && admitting(program, rules, context)),
  };
}

/** Read one by one, so that a Graft that is invalid elsewhere still keeps them when it is deleted. */
function termsIn(spec: unknown, overall: Terms["mode"]) {
  const own = TERMS.mode.safeParse(fieldOf(spec, "mode")).data ?? USUAL_TERMS.mode;
  return {
    mode: own === "observe" || overall === "enforce" ? own : overall,
    allowOptOut: fieldOf(spec, "allowOptOut") !== false,
    onConflict: TERMS.onConflict.safeParse(fieldOf(spec, "onConflict")).data ?? USUAL_TERMS.onConflict,
    onRelease: TERMS.onRelease.safeParse(fieldOf(spec, "onRelease")).data ?? USUAL_TERMS.onRelease,
    maxRemovals: TERMS.maxRemovals.safeParse(fieldOf(spec, "maxRemovals")).data ?? USUAL_TERMS.maxRemovals,
  };
}

function programIfValid(spec: unknown): Program | undefined {
  try {
    return readProgram(spec);
  } catch (error) {
    if (error instanceof SpecError) return undefined;
    throw error;
  }
}

/** Each in a version that is served. A kind that is served in none has no objects left to release. */
async function stillServed(recorded: readonly Footprint[], { served }: GraftContext): Promise<Footprint[]> {
  const servedAs = onceFor((first: Footprint) => served(first, { inAnyVersion: true }));
  const kinds = await Promise.all(
    recorded.map((each) => servedAs(recorded.find((other) => sameKind(other, each)) ?? each)),
  );
  return recorded.flatMap((each, index) =>
    kinds[index] ? { ...each, apiVersion: kinds[index].apiVersion } : [],
  );
}

/** One that is not served gets no scope, so that nothing is ever read under the plural that a Graft gives. */
async function servedAmong(kinds: readonly Kind[], context: GraftContext): Promise<Graft["served"]> {
  const idOf = ({ apiVersion, kind }: Kind) => `${apiVersion} ${kind}`;
  const known = new Map<string, Kind>();
  for (const { apiVersion, kind, resource } of kinds) {
    const given = { apiVersion, kind, resource };
    if (!known.has(idOf(given))) known.set(idOf(given), (await context.served(given)) ?? given);
  }
  return (kind) => known.get(idOf(kind)) ?? kind;
}

function checkNamespaces({ sources, creations, served }: Omit<Graft, "reflexive">, areas: Area[]): void {
  const homeless = areas.find((area) => !isNamespaced(area) && !sameKind(area, NAMESPACE));
  const lost = [...sources, ...creations].find(
    ({ kind, namespace }) => !namespace && isNamespaced(served(kind)),
  );
  if (homeless && lost)
    throw new SpecError(lost.place, `needs a namespace, since a ${homeless.kind} has none to give it`, "key");
}

/** With no record of what an earlier form of the Graft wrote, any label or annotation may be one. */
function withAllKeys(footprint: Footprint): Footprint {
  return {
    ...footprint,
    paths: footprint.paths.map((path) => [LABELS, ANNOTATIONS].find((map) => startsWith(path, map)) ?? path),
  };
}

/** Whether working out the name of what is created cannot fail. */
function hasSafeName({ name, namespace, forEach }: Program["creations"][number]): boolean {
  const isPlain = literalIn(name) !== undefined || inverseOf(name, "name") !== undefined;
  return isPlain && !forEach && (!namespace || literalIn(namespace) !== undefined);
}

function isReflexive(graft: Omit<Graft, "reflexive">, areas: Area[], reach: Footprint[]): boolean {
  const watches: Watch[] = [
    ...areas,
    { ...NAMESPACE, reads: readsOf(namespacePathsOf(graft)) },
    ...graft.sources.map(({ kind, key }) => ({ ...kind, reads: readsOf(pathsUnder(graft, "sources", key)) })),
  ];
  return reach.some((footprint) => {
    const written = footprint.paths.map((path) => untilItem(pathAsStored(footprint, path)));
    const read = watches.filter((watch) => sameKind(watch, footprint)).flatMap(({ reads = [[]] }) => reads);
    return written.some((path) => read.some((other) => overlap(path, other)));
  });
}
