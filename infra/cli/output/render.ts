import { stringify } from "yaml";
import {
  type Change,
  isTroubled,
  isWrite,
  needsAttention,
  OUTCOMES,
  type Report,
} from "../../../shared/engine/report/report.js";
import { describe } from "../../../shared/kube/objects.js";
import type { Admittance } from "../../../shared/rules/admission.js";
import {
  approvalOf,
  type RuleSet,
  removalLimitOf,
  restartsUnpaced,
  titleOf,
} from "../../../shared/rulesets/rule-set.js";
import type { Settings } from "../../../shared/rulesets/settings.js";
import { counted, printable } from "../../../shared/support/display.js";
import { coloursFor } from "../../hosts/logger.js";
import type { OutputOptions } from "../options.js";
import { countedKind, type Group, groupsOf, namesOfGroup } from "./changes.js";

const { bold, dim, green, red, yellow } = coloursFor(process.stdout);

export function printJson(value: unknown): void {
  console.log(JSON.stringify(value, null, 2).split("\n").map(printable).join("\n"));
}

/** With `brief`, targets that need no word are only counted. With `grouped`, identical changes are printed once. */
type Layout = { brief: boolean; grouped?: boolean; allTargets?: boolean };

export function printReport(report: Report, layout: Layout): void {
  console.log(reportLines(report, layout).join("\n"));
}

export function reportLines(
  { function: name, cluster, instance, dryRun, results }: Report,
  { brief, grouped, allTargets = false }: Layout,
): string[] {
  const counts = OUTCOMES.map((outcome) => ({
    outcome,
    count: results.filter((each) => each.outcome === outcome).length,
  }));
  const summary = counts.filter(({ count }) => count > 0).map(({ outcome, count }) => `${count} ${outcome}`);
  const lines = [
    `${bold(printable(`${cluster ? `${cluster}: ` : ""}${instance ? `${name} ${instance}` : name}`))}${dryRun ? " (dry run)" : ""}: ${summary.join(", ") || "no targets"}`,
  ];
  const shown = results
    .filter((result) => !brief || result.outcome !== "unchanged" || result.warnings.length > 0)
    .map((result) => (instance ? { ...result, instance: undefined } : result));
  const groups = grouped ? groupsOf(shown) : shown.map((result) => ({ result, targets: [result.target] }));
  return lines.concat(groups.flatMap((group) => linesOf(group, allTargets)));
}

function linesOf(group: Group, allTargets: boolean): string[] {
  const { result, targets } = group;
  const { instance, target, outcome, changes, warnings, conflicts, exception } = result;
  const reason = exception
    ? `excepted${exception.until ? ` until ${exception.until}` : ""}: ${exception.reason}`
    : result.reason;
  const paint = needsAttention(result) ? red : isWrite(result) ? bold : dim;
  const subject = targets.length > 1 ? countedKind(targets.length, target.kind) : describe(target);
  return [
    `  ${paint(`${printable(subject)} ${outcome}`)}${instance ? printable(` by ${instance}`) : ""}${reason ? `: ${printable(reason)}` : ""}`,
    ...(targets.length > 1 ? [`    ${dim(printable(namesOfGroup(group, allTargets)))}`] : []),
    ...changes.map((change) => `    ${lineOf(change)}`),
    ...(conflicts
      ? [
          `    ${yellow(printable(`the next apply by ${conflicts.join(", ")} will conflict, unless it is forced`))}`,
        ]
      : []),
    ...warnings.map((warning) => `    ${yellow(`warning: ${printable(warning)}`)}`),
  ];
}

export function lineOf({ path, from, to, takenFrom }: Change): string {
  const [old, next] = [JSON.stringify(from), JSON.stringify(to)];
  const taken = takenFrom ? dim(printable(` (taken from ${takenFrom.join(", ")})`)) : "";
  if (from === undefined) return green(printable(`+ ${path}: ${next}`)) + taken;
  if (to === undefined) return red(printable(`- ${path}: ${old}`)) + taken;
  return yellow(printable(`~ ${path}: ${old} -> ${next}`)) + taken;
}

/** What a dry run would take away, and what the brake would say to that. */
export function printRemovals({ removals }: Report, section: RuleSet): void {
  const { targets = 0, held = 0 } = removals ?? {};
  const limit = removalLimitOf(section);
  const verdict =
    held > 0
      ? `the brake would hold ${held === targets ? "them" : held} (maxRemovals: ${limit}), until: ${approvalOf(section)}`
      : limit !== undefined
        ? `that would not be held (maxRemovals: ${limit})`
        : `that would not be held, ${section.mode === "release" ? "as a release never is" : "since maxRemovals is unlimited"}`;
  const line = `${counted(targets, "target")} would lose something${targets > 0 ? `; ${verdict}` : ""}`;
  console.log(`  ${targets > 0 ? yellow(line) : dim(line)}`);
}

/** What a section says that is valid, and probably a mistake. */
export function printDoubts({ sections }: Settings): void {
  for (const { warnings } of sections.values())
    for (const warning of warnings) console.error(`warning: ${printable(warning)}`);
}

export function exitCodeOf(reports: Report[]): number {
  return reports.some(({ results }) => results.some(isTroubled)) ? 1 : 0;
}

export function printAdmission(name: string, admission: Admittance): void {
  if ("deny" in admission) console.log(`${bold(name)}: ${red("denied")}: ${printable(admission.deny)}`);
  else {
    console.log(
      `${bold(name)}: admitted ${admission.patch.length > 0 ? "with a patch" : "unchanged"}${admission.reason ? `: ${admission.reason}` : ""}`,
    );
    for (const { path, value } of admission.patch) console.log(`  ${lineOf({ path, to: value })}`);
  }
  for (const warning of admission.warnings ?? [])
    console.log(`  ${yellow(`warning: ${printable(warning)}`)}`);
}

/** Its report reads like any dry run's, so the cause is said apart. */
export function noteObserving(section: RuleSet | undefined): void {
  if (section?.mode === "observe")
    console.error(`${titleOf(section)} is in mode: observe, so it writes nothing.`);
}

/** A preview works under a pause, so its report does not show it. */
export function notePaused({ paused }: Settings): void {
  if (paused) console.error("The settings are paused. This is what lifting that would do.");
}

export function noteUnpaced(ruleSet: RuleSet | undefined): void {
  if (ruleSet && restartsUnpaced(ruleSet))
    console.error(
      printable(
        `warning: ${titleOf(ruleSet)} restarts pods and has rollout: false, so a change reaches every workload at once`,
      ),
    );
}

/** kubectl reads YAML 1.1, in which a name such as `on` needs quotes. */
export function yamlOf(objects: object[]): string {
  return objects
    .map((object) => stringify(object, { version: "1.1", aliasDuplicateObjects: false, lineWidth: 0 }))
    .join("---\n");
}

/** For `kubectl apply -f -`. */
export function printObjects(items: object[], { output }: OutputOptions): void {
  if (output === "json") printJson({ apiVersion: "v1", kind: "List", items });
  else console.log(yamlOf(items).trimEnd());
}
