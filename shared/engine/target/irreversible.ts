/**
 * A release of which the server refuses a part. A field that cannot change back, such as a Pod's toleration, stays with no
 * owner. A field that a policy protects stays ours, since a person can change the policy.
 */

import { ApiError, hasStatus, isTransient } from "../../kube/errors.js";
import { formatPath, type Path, pathKey } from "../../merge/paths.js";
import type { Job } from "../job.js";
import { type Prepared, preparedAgain } from "./prepare.js";
import { DRY_RUN, requestOf, send } from "./requests.js";

/** Each costs a dry run, or a few. */
const MOST_PARTS = 16;

/** Whether the server refused this very change, by its own validation or by an admission policy. */
export function isRefusal(error: unknown): error is ApiError {
  return error instanceof ApiError && !isTransient(error) && !error.isRoleFault;
}

/** Whether the server's own validation refused it. An admission policy names no field. */
function isInvalidChange(error: unknown): boolean {
  return hasStatus(error, 422) && (error.details.causes?.some(({ field }) => field) ?? false);
}

/**
 * The plan for as much of the release as the server takes, found by dry runs. It comes with a warning for each part that
 * stays for good, or with the `denial` of a policy.
 */
export async function releasablePart(
  job: Job,
  complete: Prepared,
  refusal: ApiError,
): Promise<{ prepared: Prepared; warnings: string[]; denial?: ApiError }> {
  const { live, plan } = complete;
  const isForGood = isInvalidChange(refusal);
  const planLeaving = (paths: Path[]) => preparedAgain(job, complete, live, { paths, isForGood });
  async function isTaken(staying: Path[]): Promise<boolean> {
    const prepared = await planLeaving(staying);
    try {
      await send(job, prepared, requestOf({ outcome: "patched", prepared }), DRY_RUN);
      return true;
    } catch (error) {
      if (isForGood ? isInvalidChange(error) : isRefusal(error)) return false;
      throw error;
    }
  }

  const parts = fewParts(plan.changes.map(({ path }) => path));
  let staying = parts;
  // One part may be free to go only after another, as a volume after its mount.
  for (let before = Infinity; staying.length < before; ) {
    before = staying.length;
    for (const part of staying) {
      const others = staying.filter((other) => other !== part);
      if (await isTaken(others)) staying = others;
    }
  }
  if (!isForGood && staying.length === parts.length) throw refusal;
  const prepared = await planLeaving(staying);
  const names = staying.map((path) => formatPath(path));
  if (!isForGood)
    return { prepared, warnings: [], denial: refusal.advising(`all is released but ${names.join(", ")}`) };
  return {
    prepared,
    warnings: names.map((name) => `${name} stays as it is, since the server does not let it change back`),
  };
}

function fewParts(paths: Path[]): Path[] {
  const parts = [...new Map(paths.map((path) => [pathKey(path), path])).values()];
  const depth = parts.reduce((deepest, { length }) => Math.max(deepest, length), 0);
  return parts.length <= MOST_PARTS || depth <= 1
    ? parts
    : fewParts(parts.map((path) => path.slice(0, depth - 1)));
}
