/** What a Graft may say that is valid, and does nothing or does something other than it seems to. `check` warns of each. */

import { readsAsHost } from "../../../shared/cel/images.js";
import type { Kind } from "../../../shared/kube/objects.js";
import { fixedPathsOf, WORKLOADS } from "../../../shared/kube/workloads.js";
import { hasAround } from "../../../shared/merge/path-index.js";
import { formatPath } from "../../../shared/merge/paths.js";
import { quoted } from "../../../shared/support/display.js";
import { SpecError } from "../../../shared/support/errors.js";
import { didYouMean } from "../../../shared/support/suggest.js";
import { reachIn } from "./changes.js";
import { type Expectation, expectationAt } from "./fit.js";
import { type Program, pathsTo } from "./program.js";
import type { Template } from "./template.js";
import { aloneIn, type Hole } from "./text.js";

/** The lists of a pod whose items have keys, and those keys. */
const KEYS_OF_LISTS = new Map([
  ...["containers", "initContainers", "env", "volumes", "imagePullSecrets"].map(
    (list) => [list, "name"] as const,
  ),
  ["volumeMounts", "mountPath"],
  ["volumeDevices", "devicePath"],
  ["hostAliases", "ip"],
  ["topologySpreadConstraints", "topologyKey"],
]);

export function doubtsAbout(
  program: Program,
  expected: (kind: Kind) => Expectation | undefined,
): SpecError[] {
  const all = [program.changes, program.podChanges ?? []]
    .flat()
    .flatMap((changes) => [changes, ...changes.each]);
  return [
    ...program.doubts,
    ...program.holes.flatMap((hole) => aboutReads(hole, program.kinds, expected)),
    ...program.holes.flatMap(aboutLiterals),
    ...all.flatMap(({ parts }) =>
      Object.entries(parts).flatMap(([part, template]) => aboutTemplate(part, template)),
    ),
    ...aboutFixedFields(program),
    ...program.exceptions
      .filter(({ until = Infinity }) => until <= Date.now())
      .map(
        ({ place }) => new SpecError([...place, "until"], "has passed, so this exception no longer applies"),
      ),
  ];
}

function aboutReads(
  { expression, place, offset }: Hole,
  kinds: Kind[],
  expected: (kind: Kind) => Expectation | undefined,
) {
  return expression
    .reads(() => false)
    .flatMap(({ path: [variable, ...path], at }) => {
      if (variable === "request" && path[0] && !/^(operation|userInfo)$/.test(path[0])) {
        const problem = `request has only operation and userInfo, and no ${path[0]}; the namespace and the name are in object.metadata`;
        return new SpecError(place, problem, offset + at);
      }
      if (variable !== "object" && variable !== "pod") return [];
      if (path[0] === "metadata" && /^(resourceVersion|generation|managedFields)$/.test(path[1] ?? "")) {
        const problem = `metadata.${path[1]} never exists here, since it moves with each write; to follow a change, hash the fields that matter with sha256()`;
        return new SpecError(place, problem, offset + at);
      }
      const among = variable === "pod" ? [WORKLOADS.Pod] : kinds;
      const lacks = among.map((kind) => firstUnknown(path, expected(kind)));
      if (!lacks.every(Boolean)) return [];
      return new SpecError(
        place,
        `a ${among.map(({ kind }) => kind).join(" or a ")} has no ${lacks[0]}`,
        offset + at,
      );
    });
}

/** Each pattern finds text in an expression, and the function says what is wrong with its first group. */
const LITERALS: [RegExp, (text: string) => string | false][] = [
  [
    /withRegistry\(\s*["']([^"'/]*)[^"']*["']\s*\)/g,
    (host) =>
      !readsAsHost(host) &&
      `${quoted(host)} is no registry, since a runtime takes it for a user of Docker Hub; give a host with a dot or a port`,
  ],
  [
    /regex\.replace\(.*?,\s*r?["'][^"']*?\$\{?(\d)[^"']*["']\s*[,)]/gs,
    (group) => `$${group} is only those characters in a replacement; write \\\\${group} for the group`,
  ],
  [
    /request\.operation\s*(?:[=!]=|in\s*\[[^\]]*?)\s*["']((?!(?:CREATE|UPDATE)["'])\w+)["']/g,
    (operation) => `request.operation is CREATE or UPDATE, and never ${operation}`,
  ],
];

function aboutLiterals({ source, place, offset }: Hole): SpecError[] {
  return LITERALS.flatMap(([pattern, problemWithText]) =>
    [...source.matchAll(pattern)].flatMap(({ 1: text = "", index }) => {
      const problem = problemWithText(text);
      return problem ? new SpecError(place, problem, offset + index) : [];
    }),
  );
}

function firstUnknown(path: string[], expected: Expectation | undefined): string | undefined {
  for (const [depth, key] of path.entries()) {
    const known = expectationAt(expected, path.slice(0, depth))?.keys;
    if (known && !known.includes(key)) return formatPath(path.slice(0, depth + 1)) + didYouMean(key, known);
  }
  return undefined;
}

function aboutTemplate(part: string, template: Template): SpecError[] {
  const { place } = template;
  const inside =
    template.is === "list"
      ? template.items
      : template.is === "map"
        ? template.entries.map(([, each]) => each)
        : [];
  const problem = problemWith(part, String(place.at(-1)), template);
  return [
    ...(problem ? [new SpecError(place, problem, "key")] : []),
    ...inside.flatMap((each) => aboutTemplate(part, each)),
  ];
}

function problemWith(part: string, field: string, template: Template): string | undefined {
  const key = KEYS_OF_LISTS.get(field) ?? (field === "ports" ? "port" : undefined);
  const source = template.is === "text" ? (aloneIn(template.text)?.source ?? "") : "";
  const isAdded = part.startsWith("add");
  const texts =
    template.is === "literal" ? [template.value] : template.is === "text" ? template.text.parts : [];
  if (texts.some((text) => typeof text === "string" && /\{\{.*\}\}/.test(text)))
    return "has {{ … }}, which stays as those characters; an expression starts with a dollar sign and one brace";
  if (key && part === "set" && source.includes(".filter("))
    return "is a list whose items merge by key, so an item that the filter leaves out stays; use each with when and drop: true";
  if (key && /["']name["']\s*:\s*["']\*["']/.test(source))
    return 'gets name: "*" from an expression, where it is only that character; use each';
  if (key && key !== "name" && template.is === "list" && template.items.some(hasStar))
    return `has items that are named by their ${key}, so "*" does not stand for each of them; use each`;
  if (isAdded && field === "nodeSelectorTerms")
    return "lets a pod run on a node that fits any one term, so another term loosens the team's rule; use each to add matchExpressions to their terms";
  if (isAdded && field === "options" && template.place.at(-2) === "dnsConfig")
    return "joins the team's options, so an option that they set too is then there twice; use each to set theirs, and add yours only when they have none";
  if (part === "defaults" && field === "nodeSelector")
    return "is one value, so a workload with any other key there gets none of these; use add to join theirs";
  return undefined;
}

function hasStar(item: Template): boolean {
  return item.is === "map" && item.entries.some(([, value]) => value.is === "literal" && value.value === "*");
}

function aboutFixedFields(program: Program): SpecError[] {
  const { spec, kinds } = program;
  const fixed = kinds.filter((kind) =>
    pathsTo(program, kind, reachIn).some((path) => hasAround(fixedPathsOf(kind) ?? [], path)),
  );
  if (fixed.length === 0 || spec.at !== "reconcile") return [];
  const names = fixed.map(({ kind }) => kind).join(" or a ");
  return [
    new SpecError(
      ["spec", "match"],
      `has a ${names}, which takes most changes to its pod only when it is created; leave out at: reconcile`,
      "key",
    ),
  ];
}
