/** `explain`: what each function and Graft has to do with one object. It reads as the caller, and writes nothing. */

import pLimit from "p-limit";
import type { Change } from "../../../shared/engine/report/report.js";
import { shownValue } from "../../../shared/engine/report/shown.js";
import type { Engine } from "../../../shared/invocation/engine.js";
import { hasStatus } from "../../../shared/kube/errors.js";
import { everyObject, titleOfObject } from "../../../shared/kube/listing.js";
import type { KubeObject } from "../../../shared/kube/objects.js";
import {
  describe,
  EXCEPT,
  GRAFT,
  keyOf,
  NAMESPACE,
  type Ref,
  sameKind,
} from "../../../shared/kube/objects.js";
import { managersOn } from "../../../shared/merge/note/note.js";
import { parsePath } from "../../../shared/merge/parse-path.js";
import { formatPath, type Path } from "../../../shared/merge/paths.js";
import { touches } from "../../../shared/merge/patterns.js";
import { declares, writesOf } from "../../../shared/rules/scope.js";
import { managerOf, nameOfGraftWriting, runsGrafts } from "../../../shared/rulesets/grafts.js";
import { titleOf } from "../../../shared/rulesets/rule-set.js";
import type { Settings } from "../../../shared/rulesets/settings.js";
import { printable } from "../../../shared/support/display.js";
import { InputError, SpecError } from "../../../shared/support/errors.js";
import { type ConnectOptions, connectAndLoad } from "../connect.js";
import type { OutputOptions } from "../options.js";
import { lineOf, printJson } from "../output/render.js";
import { holdingsOf, schemaForNotes, titleOfManager } from "../owners/holdings.js";
import { resolveObject } from "../subject.js";
import { standingUnder } from "./standing.js";
import type { Standing } from "./states.js";

type Explanation = {
  by: string;
  manager: string;
  state: Standing["state"] | "invalid" | "unknown";
  reason?: string;
  holds: {
    path: string;
    value?: unknown;
    removed?: boolean;
    displaced?: unknown;
    displacedFrom?: string[];
  }[];
  changes: Change[];
};

const LEFT_ALONE =
  "it leaves this field alone: the value is right, it wants none, or it has only a default and another manager has set one";

export async function explain(
  subject: string,
  options: ConnectOptions & OutputOptions & { field?: string },
): Promise<void> {
  const field = parsePath(options.field ?? "metadata");
  if (typeof field === "number")
    throw new InputError(
      `--field cannot be read at character ${field + 1}; write it as reports do, such as spec.template.spec.containers[name=web].image`,
    );
  const { engine, client, loaded } = await connectAndLoad(
    { ...options, forGrafts: true, asCaller: true },
    () => {},
  );
  const { kind, ref } = await resolveObject(subject, { ...options, client });
  const object = await client.get(kind, ref);
  if (!object) throw new Error(`${describe(ref)} does not exist`);

  const isAsked = (path: Path | number) => !options.field || typeof path === "number" || touches(path, field);
  const schema = await schemaForNotes(client, object);
  const holdsOf = (manager: string) =>
    holdingsOf(object, manager, schema)
      .filter(({ path }) => isAsked(path))
      .map(({ path, value, displaced, isRemoved }) => {
        const shown = (each: unknown) => (each === undefined ? undefined : shownValue(ref, path, each));
        return {
          path: formatPath(path),
          value: shown(value),
          removed: isRemoved,
          displaced: shown(displaced?.value),
          displacedFrom: displaced?.from,
        };
      });
  const namespace = ref.namespace
    ? await client.get(NAMESPACE, { name: ref.namespace }).catch(() => undefined)
    : sameKind(kind, NAMESPACE)
      ? object
      : undefined;

  const ruleSets = await ruleSetsFor(engine, loaded, ref);
  const known = await pLimit(8).map(ruleSets, async ({ by, manager, ruleSet }): Promise<Explanation | []> => {
    const standing =
      ruleSet instanceof SpecError
        ? ({ state: "invalid", reason: ruleSet.message, changes: [] } as const)
        : await standingUnder(engine, ruleSet, object, namespace);
    const holds = holdsOf(manager);
    const mayWrite =
      !(ruleSet instanceof SpecError) &&
      ruleSet.rules.some(
        (rule) => declares(rule.target, ref) && writesOf(rule).some((pattern) => touches(field, pattern)),
      );
    const isUnheld = options.field && holds.length === 0;
    if (isUnheld && !mayWrite && ["right", "overridden"].includes(standing.state)) return [];
    const isLeftAlone = isUnheld && standing.state === "right";
    return {
      by,
      manager,
      ...standing,
      ...(isLeftAlone && { reason: [standing.reason, LEFT_ALONE].filter(Boolean).join("; ") }),
      holds,
      changes: standing.changes.filter(({ path }) => isAsked(parsePath(path))),
    };
  });
  const managers = [
    ...managersOn(object),
    ...(object.metadata.managedFields ?? []).map(({ manager = "" }) => manager),
  ];
  const unknown = [...new Set(managers)]
    .filter(
      (manager) => manager.startsWith("kubegraft-") && !ruleSets.some((each) => each.manager === manager),
    )
    .map(
      (manager): Explanation => ({
        by: titleOfManager(manager),
        manager,
        state: "unknown",
        reason: `it is off, gone, or not yours to read${adviceOnOptOut(manager)}`,
        holds: holdsOf(manager),
        changes: [],
      }),
    );
  const bears = ({ holds, changes }: Explanation) => holds.length + changes.length > 0;
  const explanations = [...known.flat(), ...unknown.filter(bears)].sort(
    (a, b) => Number(bears(b)) - Number(bears(a)),
  );

  if (options.output === "json") return printJson({ target: ref, paused: loaded.paused, explanations });
  const notes = [
    ...(explanations.length === 0 ? ["  No function or Graft has to do with it."] : []),
    ...(loaded.paused ? ["The settings are paused, so nothing is written."] : []),
  ];
  console.log([printable(describe(ref)), ...explanations.flatMap(linesOf), ...notes].join("\n"));
}

function adviceOnOptOut(manager: string): string {
  const graft = nameOfGraftWriting(manager);
  return graft ? `; to opt out, annotate the object with ${EXCEPT}=${keyOf(graft)}` : "";
}

/** A tenant who may not list every Graft gets those of the object's namespace, or none. */
async function ruleSetsFor({ grafts, client }: Engine, { sections }: Settings, { namespace }: Ref) {
  const lists = [...sections.values()].map(async (section) => {
    if (!runsGrafts(section))
      return [{ by: titleOf(section), manager: section.fieldManager, ruleSet: section }];
    const orElse = (fallback: () => Promise<KubeObject[]>) => (error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      return fallback();
    };
    const objects = await everyObject(client, GRAFT)
      .catch(orElse(() => everyObject(client, { ...GRAFT, namespace })))
      .catch(orElse(async () => []));
    return Promise.all(
      objects.map(async (each) => ({
        by: titleOfObject(each),
        manager: managerOf(each),
        ruleSet: await grafts.compile(section, each),
      })),
    );
  });
  return (await Promise.all(lists)).flat();
}

function linesOf({ by, state, reason, holds, changes }: Explanation): string[] {
  const held = holds.map(({ path, value, removed, displaced, displacedFrom = [] }) => {
    const old = `${JSON.stringify(displaced)}${displacedFrom.length > 0 ? ` from ${displacedFrom.join(", ")}` : ""}`;
    if (removed) return `removed ${path}, which was ${old}`;
    return `set ${path}: ${JSON.stringify(value)}${displaced === undefined ? "" : `, in place of ${old}`}`;
  });
  return [
    printable(`  ${by}: ${state === "unmatched" ? "does not match" : state}${reason ? `: ${reason}` : ""}`),
    ...held.map((line) => printable(`    ${line}`)),
    ...changes.map((change) => `    next: ${lineOf(change)}`),
  ];
}
