/** Read, want, compare: everything about one target up to the write. */

import { FINALIZERS } from "../kube/metadata-keys.js";
import { isPaused, type KubeObject, PAUSED, type Ref } from "../kube/objects.js";
import { holdsNothing } from "../merge/emptiness.js";
import { readNote } from "../merge/note.js";
import { appliedTree, subtreeAt } from "../merge/ownership.js";
import { type Fields, isFields, startsWith } from "../merge/paths.js";
import { writes } from "../merge/plan.js";
import type { Schema } from "../merge/schema.js";
import type { Rule, Want, Wish } from "../rules/rule.js";
import { impliesTargets, isExpected, mustExist } from "../rules/scope.js";
import { checkWant } from "../rules/want-check.js";
import { InputError } from "../support/errors.js";
import { inTime } from "./deadline.js";
import type { Job } from "./job.js";
import { type Prepared, prepare } from "./prepare.js";
import { blankObject } from "./preview.js";
import type { Reader } from "./reader.js";
import { readsFor } from "./reads.js";
import { changesNothing } from "./write.js";

export type Write = { outcome: "created" | "patched" | "deleted"; prepared: Prepared };
export type Decision =
  | Write
  | { outcome: "unchanged"; prepared: Prepared }
  | { outcome: "skipped"; reason: string; warnings?: readonly string[] };

const GONE = { outcome: "skipped", reason: "it does not exist" } as const;
const MISSING = "the settings name it, so check its spelling, or create it";
const TERMINATING: Decision = { outcome: "skipped", reason: "it is terminating" };

/** Throws an `InputError` where a person must act. `heard` gets each part of what is wanted, before it is judged. */
export async function decide(
  job: Job,
  rule: Rule,
  { ref, found }: { ref: Ref; found?: KubeObject },
  reader: Reader,
  heard: (part: unknown) => void,
): Promise<Decision> {
  const { mode, fieldManager: manager, onConflict, onRelease } = job.section;
  const releasing = mode === "release";
  if (!found && (releasing || !(mustExist(rule, ref) || impliesTargets(rule)))) {
    return !releasing && isExpected(rule, ref) ? { ...GONE, warnings: [MISSING] } : GONE;
  }
  const live = found ?? blankObject(ref);
  const terminating = Boolean(live.metadata.deletionTimestamp);
  // Of all our fields, only a finalizer matters to an object that is on its way out.
  if (terminating && !hasOurFinalizer(live, manager)) return TERMINATING;
  if (isPaused(live)) return { outcome: "skipped", reason: `it is paused by the annotation ${PAUSED}` };

  const read = readsFor(rule.sources ?? [], live, reader);
  const want: Want = await inTime(read, (timed) =>
    releasing ? (rule.release?.(live, timed) ?? { fields: {} }) : rule.want(live, timed),
  );
  for (const part of Object.values(isFields(want) ? want : {})) heard(part);
  checkWant(want);
  if ("keep" in want && want.keep !== undefined)
    return { outcome: "skipped", reason: want.keep, warnings: want.warnings };
  if ("reject" in want && want.reject !== undefined) throw new InputError(want.reject);

  const {
    fields = {},
    add,
    defaults,
    retire,
    warnings = [],
  }: Partial<Wish & { fields: Fields; reject: string }> = want;
  const prepared = await prepare(job, rule, live, {
    fields,
    add,
    defaults,
    retire,
    manager,
    onConflict,
    onRelease,
  });
  const { plan } = prepared;
  if (warnings.length > 0) plan.warnings = [...warnings, ...plan.warnings];

  if (!found) return writes(plan) || mustExist(rule, ref) ? { prepared, outcome: "created" } : GONE;
  if (!writes(plan)) return terminating ? TERMINATING : { outcome: "unchanged", prepared };
  if (prepared.planned.doubtful && (await changesNothing(job, prepared)))
    return { outcome: "unchanged", prepared };
  const deletes =
    rule.deleteWhenEmpty &&
    !terminating &&
    !prepared.planned.unfinished &&
    (await leavesNothing(job, prepared));
  return { prepared, outcome: deletes ? "deleted" : "patched" };
}

async function leavesNothing({ client }: Job, { live, planned, intent, rule }: Prepared): Promise<boolean> {
  const verdict = (schema?: Schema) => holdsNothing(live, planned.after, intent.manager, schema);
  return verdict() ?? verdict(await client.schemas.of(rule.target)) ?? false;
}

function hasOurFinalizer(live: KubeObject, manager: string): boolean {
  const noted = readNote(live, manager).added.some(({ path }) => startsWith(path, FINALIZERS));
  return noted || subtreeAt(appliedTree(live, manager), FINALIZERS) !== undefined;
}
