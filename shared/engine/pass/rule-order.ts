/** The two ways through a function's rules: to named targets, or onward from what changed. */

import type { KubeClient } from "../../kube/client.js";
import { UnknownKindError } from "../../kube/errors.js";
import { keyOf, type Live, type Name, nameFromKey, type Ref, refTo, sameKind } from "../../kube/objects.js";
import { retrying } from "../../kube/retry.js";
import type { Rule, Watch } from "../../rules/rule.js";
import { collectionsOf, declares, plannedTarget } from "../../rules/scope.js";
import type { Job } from "../job.js";
import type { Reader } from "../read/reader.js";
import { everyTarget, type Targets, targetsAffectedBy } from "../read/targets.js";
import type { Cause, Result } from "../report/report.js";
import { resultFor, resultOfError, wholeKind } from "../report/report.js";
import type { InvokeOptions } from "../trigger.js";
import { type Batch, startBatch } from "./batch.js";

export function undeclared(ref: Ref): Result {
  return resultFor(ref, { code: "undeclared", reason: "no rule of this function declares it" });
}

/** A batch is in memory all at once, so it has no more than a page of large targets, or of large sources that they name. */
export function batchSizeOf(client: KubeClient, rule: Rule): number {
  const ofEach = [plannedTarget(rule), ...(rule.sources ?? []).filter(({ of }) => of)];
  return Math.min(
    1000,
    ...ofEach.flatMap(collectionsOf).map((collection) => client.sizes.pageSizeOf(collection)),
  );
}

/** In the server's order, each target once. */
function* inBatches({ client }: Job, rule: Rule, keys: string[], most = Infinity): Generator<Ref[]> {
  const left = [...new Set(keys)].sort().map((key) => refTo(rule.target, nameFromKey(key)));
  while (left.length > 0) yield left.splice(0, Math.min(most, batchSizeOf(client, rule)));
}

/** Reconciles the named targets and no others. */
export async function reconcileNamed(job: Job, refs: Ref[], early: Reader): Promise<Result[]> {
  const results = refs
    .filter((ref) => !job.ruleSet.rules.some(({ target }) => declares(target, ref)))
    .map(undeclared);
  const batches: Batch[] = [];
  for (const rule of job.ruleSet.rules) {
    const own = refs.filter((ref) => declares(rule.target, ref));
    for (const part of inBatches(job, rule, own.map(keyOf))) {
      // It may read what the last one wrote.
      const batch = startBatch(job, rule, part, batches.length > 0 ? job.newReader() : early);
      batches.push(batch);
      await batch.quiet;
    }
  }
  return [...results, ...(await Promise.all(batches.map((batch) => batch.results))).flat()];
}

/** `halt` says why the rest of a sweep must not be done. */
export type Oversight = Pick<InvokeOptions, "progress"> & { halt(): Promise<Cause | undefined> };

/** Between two of these, a sweep asks `halt` whether its settings or its Graft have changed. */
export const BATCH_SIZE = 500;

/** Takes the rules in order. Each one's targets count as changed for those after it. */
export async function followRules(
  job: Job,
  changed: Ref[] | "all",
  { progress, halt }: Oversight,
): Promise<Result[]> {
  const started: (Promise<Result[]> | Result[])[] = [];
  const targets: Ref[] = [];
  const unlisted: Result[] = [];
  let halted: Cause | undefined;
  for (const rule of job.ruleSet.rules) {
    const find = () => {
      const context = { ...job, reader: job.newReader() };
      return changed === "all"
        ? everyTarget(rule, context)
        : targetsAffectedBy([...changed, ...targets], rule, context);
    };
    const { keys, known } = await retrying(find, job.deadline).catch((error: unknown): Targets => {
      if (error instanceof UnknownKindError) job.unknownKinds.push(error.missing);
      if (!(rule.optional && error instanceof UnknownKindError))
        unlisted.push(resultOfError(wholeKind(rule.target), error));
      return { keys: [] };
    });
    const found = targets.length + new Set(keys).size;
    for (const part of inBatches(job, rule, keys, BATCH_SIZE)) {
      progress?.(targets.length, found);
      targets.push(...part);
      if (started.length > 0) halted ??= await halt();
      const cause = halted;
      if (cause) started.push(part.map((ref) => resultFor(ref, cause)));
      else {
        const batch = startBatch(job, rule, part, knowing(job.newReader(), rule, known));
        started.push(batch.results);
        await batch.quiet;
      }
    }
  }
  const results = (await Promise.all(started)).flat();
  return [...(await unknownSources(job)), ...unlisted, ...results];
}

/** Spares the reads that the list has answered. If an absent object has come since, its create fails and it is read afresh. */
function knowing(reader: Reader, rule: Rule, known: Targets["known"]): Reader {
  return {
    get: <T>(watch: Watch<T>, name: Name) =>
      watch === plannedTarget(rule) && known?.has(keyOf(name))
        ? // It was listed through this very watch, whose objects are of type `T`.
          Promise.resolve(known.get(keyOf(name)) as Live<T> | undefined)
        : reader.get(watch, name),
    list: (watch) => reader.list(watch),
  };
}

/** A misspelled kind is nobody's parent, so no target would ever read it and say so. */
async function unknownSources({ client, ruleSet, unknownKinds }: Job): Promise<Result[]> {
  const results: Result[] = [];
  for (const kind of ruleSet.rules.flatMap(({ sources = [] }) => sources)) {
    if (unknownKinds.some((said) => sameKind(said, kind))) continue;
    await client.discovery.resolve(kind).catch((error: unknown) => {
      if (!(error instanceof UnknownKindError)) return;
      unknownKinds.push(kind);
      results.push(resultOfError(wholeKind(kind), error));
    });
  }
  return results;
}
