/** The two ways through a function's rules: to named targets, or onward from what changed. */
import { UnknownKindError } from "../kube/errors.js";
import { keyOf, type Name, type Ref, refTo } from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import type { Rule } from "../rules/rule.js";
import { declares } from "../rules/scope.js";
import { messageOf } from "../support/errors.js";
import { type Job, reconcileBatch } from "./batch.js";
import { Reader } from "./reader.js";
import { type Outcome, type Result, resultOfError, untouched } from "./report.js";
import { everyTarget, targetsAffectedBy } from "./targets.js";

export function notOurs(ref: Ref): Result {
  return untouched(ref, "skipped", "no rule of this function declares it");
}

function refsOf(rule: Rule, names: Name[]): Ref[] {
  const unique = new Map(names.map((name) => [keyOf(name), name]));
  return [...unique].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, name]) => refTo(rule.target, name));
}

/** Reconciles the named targets and no others. */
export async function reconcileNamed(job: Job, refs: Ref[], early: Reader): Promise<Result[]> {
  const results = refs
    .filter((ref) => !job.section.rules.some(({ target }) => declares(target, ref)))
    .map(notOurs);
  let reader = early;
  for (const rule of job.section.rules) {
    const own = refs.filter((ref) => declares(rule.target, ref));
    if (own.length === 0) continue;
    results.push(...(await reconcileBatch(job, rule, refsOf(rule, own), reader)));
    // The next rule may read what this one wrote.
    reader = new Reader(job);
  }
  return results;
}

/** Why the rest of a sweep is not done. */
export type Halt = { outcome: Outcome; reason: string };
export type Oversight = { progress?(done: number, found: number): void; halt(): Promise<Halt | undefined> };

const BATCH_SIZE = 500;

/** Takes the rules in order. Each one's targets count as changed for those after it. */
export async function followRules(
  job: Job,
  changed: Ref[] | "all",
  { progress, halt }: Oversight,
): Promise<Result[]> {
  const results: Result[] = [];
  let halted: Halt | undefined;
  for (const rule of job.section.rules) {
    const find = () =>
      changed === "all"
        ? everyTarget(rule, new Reader(job))
        : targetsAffectedBy([...changed, ...results.map(({ target }) => target)], rule, new Reader(job));
    const names = await retrying(find, job.deadline).catch((error: unknown) => {
      results.push(resultOfError(refTo(rule.target, { name: "*" }), error));
      return [];
    });
    const refs = refsOf(rule, names);
    const found = results.length + refs.length;
    for (let start = 0; start < refs.length; start += BATCH_SIZE) {
      progress?.(results.length, found);
      if (results.length > 0) halted ??= await halt();
      const batch = refs.slice(start, start + BATCH_SIZE);
      if (!halted) results.push(...(await reconcileBatch(job, rule, batch, new Reader(job))));
      else for (const ref of batch) results.push(untouched(ref, halted.outcome, halted.reason));
    }
  }
  return [...(await unknownSources(job, results)), ...results];
}

/** A misspelled kind is nobody's parent, so no target would ever read it and say so. */
async function unknownSources({ client, section }: Job, results: Result[]): Promise<Result[]> {
  const unknown: Result[] = [];
  for (const source of section.rules.flatMap(({ sources = [] }) => sources)) {
    await client.discovery.resolve(source).catch((error: unknown) => {
      const said = [...unknown, ...results].some(({ reason }) => reason === messageOf(error));
      if (error instanceof UnknownKindError && !said)
        unknown.push(resultOfError(refTo(source, { name: "*" }), error));
    });
  }
  return unknown;
}
