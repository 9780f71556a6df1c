import { describe, idOf, type Ref, refTo } from "../../kube/objects.js";
import { marksOfFormerTools } from "../../merge/ownership/former-tools.js";
import { isApplyOf } from "../../merge/ownership/ownership.js";
import { hasAround } from "../../merge/path-index.js";
import { formatPath, samePath } from "../../merge/paths.js";
import type { Loss } from "../../permits/permit.js";
import { shortHash } from "../../support/display.js";
import type { Reader } from "../read/reader.js";
import { secrecyOf } from "../report/secrecy.js";
import type { Write } from "./decide.js";
import type { Prepared } from "./prepare.js";

/** What the target would lose by this write, if anything. */
export function lossIn(target: Ref, { outcome, prepared, orphaned, wish }: Write): Loss | undefined {
  const { planned, plan, live, intent, rule } = prepared;
  if (orphaned || wish.exception || (outcome !== "deleted" && !planned.loses)) return undefined;
  const removals = plan.changes.filter(({ to }) => to === undefined);
  const marks = intent.adopts ? marksOfFormerTools(live) : [];
  if (outcome !== "deleted" && removals.length > 0 && removals.every(({ path }) => hasAround(marks, path)))
    return undefined;
  const paths = plan.changes.map(({ path }) => formatPath(path));
  const written = live.metadata.managedFields?.find((entry) => isApplyOf(entry, intent.manager))?.time;
  const fingerprint = shortHash(JSON.stringify([idOf(target), live.metadata.uid, written, outcome, paths]));
  const gone = (plan.changes.find(({ to }) => to === undefined) ?? plan.changes[0])?.path ?? [];
  const field = secrecyOf(rule) === "none" ? formatPath(gone).slice(0, 200) : "a field";
  const example = `${describe(target)} would ${outcome === "deleted" ? "be deleted" : `lose ${field}`}`;
  return { target, fingerprint, example, source: wish.causes?.[0] };
}

/** The managers whose next apply will conflict, since they apply a value that the write takes and then owns. */
export function conflictsOf({ live, plan, planned, intent }: Prepared): string[] {
  const taken = plan.changes.filter(({ to, takenFrom }) => to !== undefined && takenFrom);
  const claims = taken.length > 0 ? planned.claims() : [];
  const losers = taken
    .filter(({ path }) => claims.some((claim) => samePath(claim, path)))
    .flatMap(({ takenFrom = [] }) => takenFrom);
  const applies = (manager: string) =>
    live.metadata.managedFields?.some((entry) => isApplyOf(entry, manager));
  return [...new Set(losers)].filter((manager) => applies(manager) && !intent.peerNamed?.(manager));
}

/** An object or a collection that was asked for. Only an object that exists has a `version`. */
export type Read = { ref: Ref; version?: string };

/** A reader that adds all that it is asked for, and all that it gives, to `read`. */
export function noting(reader: Reader, read: Read[]): Reader {
  return {
    async get(watch, name) {
      const object = await reader.get(watch, name);
      read.push({ ref: refTo(watch, name), version: object?.metadata.resourceVersion });
      return object;
    },
    async *list(watch) {
      read.push({ ref: refTo(watch, { name: "*", namespace: watch.namespace }) });
      for await (const object of reader.list(watch)) {
        read.push({ ref: refTo(watch, object.metadata), version: object.metadata.resourceVersion });
        yield object;
      }
    },
  };
}
