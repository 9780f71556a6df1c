/** The rule for one footprint. An object there may be one that the Graft matches, one that it creates, or neither any more. */

import { type KubeObject, SECRET, sameKind } from "../../shared/kube/objects.js";
import { fixedPathsOf } from "../../shared/kube/workloads.js";
import { overlaid } from "../../shared/merge/combine.js";
import { hasTrace } from "../../shared/merge/note/note.js";
import type { Path } from "../../shared/merge/paths.js";
import type { Footprint } from "../../shared/rules/definition.js";
import type { Reads, Rule, Want, Watch } from "../../shared/rules/rule.js";
import { inScope, watchesOverlap } from "../../shared/rules/scope.js";
import { type Fields, sameValue } from "../../shared/support/json.js";
import { footprintOf, mayName, surelyMade } from "./create/claims.js";
import { Maker } from "./create/maker.js";
import { ignoredOptOut } from "./exceptions.js";
import { type Area, type Graft, mayMatch, pathsUnder, readsOf } from "./graft.js";
import { listsIn } from "./language/changes.js";
import type { CreationProgram } from "./language/program.js";
import { pathsTo } from "./language/program.js";
import { Matcher } from "./matcher.js";
import { wishFor } from "./wish.js";

type Releasing = Pick<Graft, "manager" | "served" | "secret" | "creations" | "sparesFixed">;

function watchOf({ served }: Releasing, { apiVersion, kind, namespace, names }: Footprint): Watch {
  return { ...served({ apiVersion, kind }), namespace, name: names, reads: [] };
}

function creationsOf({ creations }: Releasing, footprint: Footprint): CreationProgram[] {
  return creations.filter(({ kind }) => sameKind(kind, footprint));
}

/** Wants nothing, and so takes back all that the Graft has written there. */
export function releasingRule(
  graft: Releasing,
  footprint: Footprint,
): Rule & { want(target: KubeObject): Fields } {
  const creations = creationsOf(graft, footprint);
  const want = (object: KubeObject) => ({
    fields: {},
    unmatched: true,
    // Its note says `keep` too, unless that was added when it was no longer wanted.
    spared: creations.some((program) => program.keep && surelyMade(program, object, graft.manager)),
  });
  return {
    target: watchOf(graft, footprint),
    covers: footprint.paths,
    covered: footprint.released,
    secretive: graft.secret,
    fixed: graft.sparesFixed ? fixedPathsOf(footprint) : undefined,
    deleteCreated: footprint.creates && (creations.length === 0 || creations.some(({ keep }) => !keep)),
    concerns: (object) => hasTrace(object, graft.manager),
    want,
    release: want,
  };
}

/** `matched` are the areas whose objects are themselves targets, and `areas` are all. */
export function ruleFor(graft: Graft, footprint: Footprint, areas: { all: Area[]; matched: Area[] }): Rule {
  const releasing = releasingRule(graft, footprint);
  const { target } = releasing;
  const matchers = areas.matched
    .filter((area) => watchesOverlap(area, target))
    .map((area) => new Matcher(graft, area));
  const creations = creationsOf(graft, footprint);
  const partsIn = (area: Area) =>
    creations
      .map((program) => ({ program, watch: watchOf(graft, footprintOf(graft, program, area)) }))
      .filter(({ watch }) => watchesOverlap(watch, target));
  const parts = new Map(areas.all.map((area) => [area, partsIn(area)]));
  const makers = [false, true].flatMap((hasItems) =>
    [...parts].flatMap(([area, here]) => {
      const programs = here
        .map(({ program }) => program)
        .filter(({ forEach }) => Boolean(forEach) === hasItems);
      return programs.length > 0 ? [new Maker(graft, area, programs, target)] : [];
    }),
  );
  const multiMakers = makers.filter(({ hasItems }) => hasItems);
  const discover = async (read: Reads) =>
    (await Promise.all(multiMakers.map((each) => each.discover(read)))).flat();

  async function want(live: KubeObject, read: Reads): Promise<Want> {
    const matcher = read.isNew ? undefined : matchers.find(({ area }) => inScope(area, live.metadata));
    const [match, ...made] = await Promise.all([
      matcher?.match(live, read),
      ...makers.map((maker) => maker.claimsOn(live, read)),
    ]);
    const all = made.flatMap(({ claims }) => claims);
    const missing = [match, ...all].find((each) => each?.missing)?.missing;
    if (missing)
      return { keep: missing, warnings: ["it is left as it is; create the source, or make it optional"] };

    const [claim, ...others] = all.filter((each) => each.missing === undefined);
    const rival = others.find(({ fields }) => !sameValue(fields, claim?.fields));
    if (rival)
      return { reject: `${claim?.parent} and ${rival.parent} would each create it, with different fields` };
    const matched = match && "scope" in match ? match : undefined;
    if (!matched && !claim) {
      const exception =
        match && "exception" in match ? match.exception : made.find((each) => each.exception)?.exception;
      return {
        ...releasing.want(live),
        fields: {},
        exception,
        orphaned: made.some(({ orphaned }) => orphaned),
      };
    }
    const own = matched && (await wishFor(graft, matched, read));
    // A Secret's old value cannot be noted, so a key is refused only if this very Secret was read.
    const rereads = sameKind(live, SECRET)
      ? [matched, ...all].flatMap((each) =>
          each && each.missing === undefined ? each.pathsReadOf(live) : [],
        )
      : undefined;
    // An object may be both adopted and matched.
    const fields = overlaid(claim?.fields ?? {}, own?.fields ?? {});
    return { ...own, fields, rereads, creation: claim?.creation, warnings: ignoredOptOut(graft, live) };
  }

  const reads = matchers.flatMap(({ area }): readonly Path[] => area.reads ?? []);
  return {
    ...releasing,
    target: { ...target, reads: readsOf(reads) },
    sources: [...matchers, ...makers].flatMap(({ sources }) => sources),
    retires:
      matchers.length > 0
        ? pathsTo(graft, target, (changes) => [...changes.remove, ...listsIn(changes)])
        : [],
    discover: multiMakers.length > 0 ? discover : undefined,
    rereads: graft.reflexive
      ? [
          ...reads,
          ...graft.sources.flatMap(({ kind, key }) =>
            sameKind(kind, target) ? pathsUnder(graft, "sources", key) : [],
          ),
        ]
      : undefined,
    binds: creations.flatMap(({ roleRef }) => roleRef ?? []),
    createsWithin: creations.length > 0 ? [...parts.values()].flat().map(({ watch }) => watch) : undefined,
    concerns: (object) =>
      hasTrace(object, graft.manager) ||
      (matchers.length > 0 && mayMatch(graft, object)) ||
      (makers.length > 0 && creations.some((program) => mayName(program, object.metadata))),
    want,
  };
}
