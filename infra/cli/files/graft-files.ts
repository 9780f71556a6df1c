/** `-f`: Grafts from files, judged with no cluster. */

import { graft } from "../../../functions/graft/index.js";
import { isNamespaced } from "../../../functions/graft/kinds.js";
import { doubtsAbout } from "../../../functions/graft/language/doubts.js";
import { type Program, readProgram } from "../../../functions/graft/language/program.js";
import { isDnsLabel, isDnsSubdomain } from "../../../shared/kube/metadata-keys.js";
import {
  GRAFT,
  groupOf,
  type Kind,
  type KubeObject,
  keyOf,
  type Ref,
  refTo,
  sameKind,
} from "../../../shared/kube/objects.js";
import { valueAt } from "../../../shared/merge/paths.js";
import { declares } from "../../../shared/rules/scope.js";
import { type GraftRuleSet, ruleSetOf } from "../../../shared/rulesets/grafts.js";
import { printable } from "../../../shared/support/display.js";
import { InputError, SpecError } from "../../../shared/support/errors.js";
import { fileLabel } from "../../../shared/support/files.js";
import { didYouMean, isSlip } from "../../../shared/support/suggest.js";
import { errorIn } from "../../../shared/support/yaml/excerpt.js";
import { settingsPlace } from "../../hosts/environment.js";
import type { GraftOptions } from "../options.js";
import { builtInFields, doubtAbout } from "./built-in-fields.js";
import { type Manifest, readManifests } from "./manifests.js";

/** `sourcesBeside` are the objects in the files that the Graft may read as a source. */
export type GraftFile = { object: KubeObject; where: string; section: GraftRuleSet; sourcesBeside: Ref[] };

const TOP_KEYS = ["apiVersion", "kind", "metadata", "spec", "status"];

/** Other objects in the files are passed over, though a CRD among them gives its kind's plural and scope. */
export async function readGrafts(
  paths: readonly string[],
  { namespace, prune }: GraftOptions = {},
): Promise<GraftFile[]> {
  const faults: InputError[] = [];
  const manifests = await readManifests(paths, (fault) => faults.push(fault));
  const grafts = new Map<string, GraftFile>();
  for (const manifest of manifests.filter(isMeantAsGraft)) {
    try {
      const file = await readGraft(manifest, manifests, namespace);
      const twin = grafts.get(keyOf(file.object.metadata));
      if (twin) throw new SpecError(["metadata", "name"], `is that of another Graft, in ${twin.where}`);
      grafts.set(keyOf(file.object.metadata), file);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      faults.push(error instanceof SpecError ? errorIn(manifest, error) : error);
    }
  }
  if (faults[0]) throw allOf(faults[0], faults.slice(1));
  if (grafts.size === 0 && !prune)
    throw new InputError(`there is no Graft in ${paths.map(fileLabel).join(", ")}`);
  return [...grafts.values()];
}

async function readGraft(
  manifest: Manifest,
  all: Manifest[],
  namespace: string | undefined,
): Promise<GraftFile> {
  if (manifest.isGenerated)
    throw new SpecError(["metadata", "name"], "is required, since a Graft's roles and fields go by its name");
  const object = asDeployed(manifest.object, namespace);
  const program = readProgram(manifest.object.spec, builtInFields);
  checkKinds(program);
  for (const warning of new Set(
    doubtsAbout(program, builtInFields).map((doubt) => errorIn(manifest, doubt).message),
  ))
    console.error(`warning: ${printable(warning)}`);
  const served = async (kind: Kind) => ({ ...kind, namespaced: isNamespaced(kind), ...definedIn(all, kind) });
  const section = await ruleSetOf({ definition: graft, mode: "enforce" }, object, {
    served,
    now: Date.now,
    home: settingsPlace().ref.namespace ?? "",
  });
  const sources = section.rules
    .flatMap((rule) => rule.sources ?? [])
    .filter((source) => program.sources.some(({ kind }) => sameKind(kind, source)));
  const sourcesBeside = all
    .map((each) => refTo(each.object, each.object.metadata))
    .filter((ref) => sources.some((source) => declares(source, ref)));
  return { object, where: manifest.where, section, sourcesBeside };
}

/** The first fault, with the others in the lines under it. */
function allOf(first: InputError, others: InputError[]): InputError {
  const lines = others.flatMap(({ message, excerpt = [] }) => [`kubegraft: ${message}`, ...excerpt]);
  first.excerpt = [...(first.excerpt ?? []), ...lines];
  return first;
}

function checkKinds({ spec, sources, creations }: Program): void {
  const matched = (spec.match.kinds ?? []).map((kind, index) => ({
    kind,
    place: ["spec", "match", "kinds", index],
  }));
  for (const { kind, place } of [...matched, ...sources, ...creations]) {
    const problem = doubtAbout(kind);
    if (problem) throw new SpecError([...place, "kind"], problem);
  }
}

/** A slip in the kind or the group must not make a Graft pass unread. */
function isMeantAsGraft({ object: { apiVersion, kind } }: Manifest): boolean {
  return kind === GRAFT.kind || isSlip(groupOf(apiVersion), [groupOf(GRAFT.apiVersion)]);
}

/** Without what a cluster gave it. One with no namespace is taken to be in the `usual` one, or else beside the settings. */
function asDeployed(given: Manifest["object"], usual: string | undefined): KubeObject {
  const unknown = Object.keys(given).find((key) => !TOP_KEYS.includes(key));
  if (unknown)
    throw new SpecError(
      [unknown],
      `is an unknown key${didYouMean(unknown, TOP_KEYS) || "; does it belong in spec?"}`,
      "key",
    );
  for (const key of ["apiVersion", "kind"] as const)
    if (given[key] !== GRAFT[key]) throw new SpecError([key], `must be ${GRAFT[key]}`);
  const { name, annotations } = given.metadata;
  const namespace = given.metadata.namespace || usual || settingsPlace().ref.namespace || "default";
  if (!isDnsSubdomain(name))
    throw new SpecError(["metadata", "name"], "must be lower-case letters, digits, - or .");
  if (!isDnsLabel(namespace)) throw new SpecError(["metadata", "namespace"], "is not a valid namespace name");
  const { status: _, ...object } = given;
  return { ...object, metadata: { namespace, name, annotations } };
}

function definedIn(manifests: Manifest[], kind: Kind): Partial<Kind> {
  for (const { object } of manifests.filter(({ object }) => object.kind === "CustomResourceDefinition")) {
    const spec = (...path: string[]) => String(valueAt(object, ["spec", ...path]));
    if (sameKind(kind, { apiVersion: `${spec("group")}/`, kind: spec("names", "kind") }))
      return { resource: spec("names", "plural"), namespaced: spec("scope") === "Namespaced" };
  }
  return {};
}
