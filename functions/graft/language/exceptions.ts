/** The entries of `except`, with their dates read. */

import type { Kind } from "../../../shared/kube/objects.js";
import { sameKind } from "../../../shared/kube/objects.js";
import { ARGO_ROLLOUT, podPathOf } from "../../../shared/kube/workloads.js";
import { SpecError } from "../../../shared/support/errors.js";
import { readMoment } from "../../../shared/support/moment.js";
import type { Place } from "./fit.js";
import type { Spec } from "./spec.js";

export type ExceptionProgram = Omit<NonNullable<Spec["except"]>[number], "until"> & {
  until?: number;
  place: Place;
};

/** Throws a `SpecError`. */
export function readExceptions({ except = [] }: Spec, kinds: readonly Kind[]): ExceptionProgram[] {
  return except.map(({ until: typed, ...entry }, index) => {
    const place = ["spec", "except", index];
    const until = typed === undefined ? undefined : readMoment(typed);
    if (typeof until === "object") throw new SpecError([...place, "until"], until.problem);
    // In a custom resource the list of containers is atomic, and is written whole.
    const other = entry.containers && kinds.find((kind) => !podPathOf(kind) || sameKind(kind, ARGO_ROLLOUT));
    if (other)
      throw new SpecError(
        [...place, "containers"],
        `is for Kubernetes' own workloads, and a ${other.kind} is none`,
        "key",
      );
    return { ...entry, until, place };
  });
}
