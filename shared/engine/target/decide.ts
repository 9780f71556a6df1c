/** Asks a rule what it wants of one object, and plans that. It writes nothing. */

import { FINALIZERS } from "../../kube/metadata-keys.js";
import { isPaused, type KubeObject, PAUSED } from "../../kube/objects.js";
import { podPathOf } from "../../kube/workloads.js";
import { hasTrace, readNote } from "../../merge/note/note.js";
import { TEMPLATE } from "../../merge/note/rollbacks.js";
import { appliedTree, subtreeAt } from "../../merge/ownership/ownership.js";
import { hasAround } from "../../merge/path-index.js";
import { overlap, startsWith, valueAt } from "../../merge/paths.js";
import { type FieldChange, HeldError } from "../../merge/plan/draft.js";
import { holdsNothing } from "../../merge/plan/emptiness.js";
import type { Intent } from "../../merge/plan/intent.js";
import { writes } from "../../merge/plan/plan.js";
import type { Schema } from "../../merge/schema/schema.js";
import type { Exception, Reads, Rule, Want, Wish } from "../../rules/rule.js";
import { impliesTargets, isExpected, mustExist, spreadsTargets } from "../../rules/scope.js";
import { checkWant } from "../../rules/want-check.js";
import { peerNamedFor, ranksUnder } from "../../rulesets/grafts.js";
import type { RuleSet } from "../../rulesets/rule-set.js";
import { inTurn } from "../../support/budget/turns.js";
import { InputError } from "../../support/errors.js";
import { type Fields, fieldOf, isRecord, sameValue } from "../../support/json.js";
import type { Reader } from "../read/reader.js";
import { readsFor } from "../read/source-reads.js";
import type { Cause, Code } from "../report/report.js";
import { courseFor } from "./creation.js";
import { inTime } from "./deadline.js";
import type { Deciding, Subject } from "./prepare.js";
import { type Prepared, prepare, preparedAgain, withoutOurs } from "./prepare.js";

export type Write = {
  outcome: "created" | "patched" | "deleted";
  prepared: Prepared;
  /** The brake does not count it. */
  orphaned?: boolean;
  wish: Pick<Wish, "causes" | "notBefore" | "event" | "exception">;
  /** A Graft wants nothing more of the target, so what cannot be taken back is left there. */
  isFinalRelease: boolean;
  /** Whether the write's last answer needs no other write, with the sources as they were read. */
  isSettledBy(answer: KubeObject): Promise<boolean>;
};
export type Decision =
  | Write
  | { outcome: "unchanged"; prepared?: Prepared; wish?: Write["wish"] }
  | ({ outcome: "skipped"; warnings?: readonly string[]; exception?: Exception } & Cause);

export function isWriting(decision: Decision): decision is Write {
  return decision.outcome !== "unchanged" && decision.outcome !== "skipped";
}

const skipped = (code: Code, reason: string) => ({ outcome: "skipped", code, reason }) as const;
const ABSENT = skipped("absent", "it does not exist");
const MISSING = {
  ...ABSENT,
  code: "missing",
  warnings: ["the settings name it, so check its spelling, or create it"],
} as const;
const TERMINATING = skipped("terminating", "it is terminating");
const UNMATCHED = skipped("unmatched", "it does not match");
const RETAINED = skipped("retained", "it is no longer wanted, and is never deleted");
const FIXED = skipped("immutable", "it exists already, and takes this change only when it is created");
const CONTROLLED = skipped(
  "protected",
  "its controller would answer a change to its pod template with a new ReplicaSet",
);
const PROTECTED = skipped(
  "protected",
  "its pod template is changed only by a rule that names its namespace in full",
);
const TARGET_PAUSED = skipped("paused", `it is paused by the annotation ${PAUSED}`);

/** Throws an `InputError` where a person must act. `heard` gets each part of what is wanted, before it is judged. */
export async function decide(
  context: Deciding & { reader: Reader; heard?(part: unknown): void },
  rule: Rule,
  subject: Subject,
): Promise<Decision> {
  const { mode, fieldManager: manager, onConflict, onRelease, instance, admission } = context.ruleSet;
  const { object } = subject;
  const [isNew, releasing] = [subject.is === "new", mode === "release"];
  if (isNew && (releasing || !(mustExist(rule, object.metadata) || impliesTargets(rule))))
    return !releasing && isExpected(rule, object.metadata) ? MISSING : ABSENT;
  // An object that is in the way of a spread target concerns the rule, whatever its metadata says.
  if (!isNew && !spreadsTargets(rule) && rule.concerns?.(object) === false) return UNMATCHED;
  const terminating = Boolean(object.metadata.deletionTimestamp);
  // Of all our fields, only a finalizer matters to an object that is on its way out.
  if (terminating && !hasOurFinalizer(object, manager)) return TERMINATING;
  // A rule that chooses among objects is still asked whether this is one of its own.
  const paused = isPaused(object) && context.ruleSet.allowOptOut !== false;
  if (paused && (!rule.concerns || hasTrace(object, manager))) return TARGET_PAUSED;

  const want = await wantOf(context, rule, subject);
  for (const part of Object.values(isRecord(want) ? want : {})) context.heard?.(part);
  checkWant(want);
  if (paused) return fieldOf(want, "unmatched") && !fieldOf(want, "exception") ? UNMATCHED : TARGET_PAUSED;
  if ("keep" in want && want.keep !== undefined)
    return { ...skipped("kept", want.keep), warnings: want.warnings };
  if ("reject" in want && want.reject !== undefined) throw new InputError(want.reject);

  const wish: Partial<Wish & { fields: Fields; reject: string }> = want;
  const hasNothingToRelease = () =>
    admission?.only || !hasTrace(object, manager) || readNote(object, manager).left;
  const { exception } = wish;
  const leftOut = exception && { ...skipped("excepted", exception.reason), exception };
  if (wish.unmatched && hasNothingToRelease()) return leftOut ?? (isNew ? ABSENT : UNMATCHED);
  const course = courseFor(context.ruleSet, rule, subject, wish);
  if (course.is === "retain") return leftOut ?? RETAINED;
  if (course.is === "finished") return { outcome: "unchanged" };
  const intent = {
    fields: course.fields ?? wish.fields ?? {},
    add: wish.add,
    addFirst: wish.addFirst,
    defaults: wish.defaults,
    retire: wish.retire,
    manager,
    onConflict,
    onRelease: wish.onRelease ?? onRelease,
    adopts: wish.adopts ?? wish.creation?.adopt,
    remember: wish.rereads ?? rule.rereads,
    created: course.created,
    peerNamed: peerNamedFor(context.ruleSet),
    lends: admission !== undefined,
  };
  const fixed = isNew || subject.request?.operation === "CREATE" ? undefined : rule.fixed;
  // A last release leaves what is fixed as it is, and takes back the rest.
  const staying = wish.unmatched && fixed ? { paths: fixed, isForGood: true } : undefined;
  const prepared = await amongPeers(context, (rankOf) =>
    prepare(context, rule, subject, { ...intent, rankOf }, staying),
  );
  const { plan } = prepared;
  const isRelease = releasing || wish.unmatched;
  if (!isRelease && !wish.creation && isProtected(context.ruleSet, prepared)) return PROTECTED;
  if (!isRelease && changesControlledTemplate(prepared)) return CONTROLLED;
  // What the owner's own update changes, such as a Pod's image, can still change.
  const { stored = object } = subject;
  const isFixed = ({ path }: FieldChange) =>
    hasAround(fixed ?? [], path) && sameValue(valueAt(stored, path), valueAt(object, path));
  if (plan.changes.some(isFixed)) return FIXED;
  plan.warnings = [...(wish.warnings ?? []), ...plan.warnings];

  async function isSettledBy(answer: KubeObject): Promise<boolean> {
    const stored = prepared.fullAnswer ? answer : { ...object, metadata: answer.metadata };
    return (
      sameValue(await wantOf(context, rule, { is: "stored", object: stored }), want) &&
      !writes((await preparedAgain(context, prepared, stored)).plan)
    );
  }
  const isFinalRelease = Boolean(wish.unmatched && instance);
  const writing = (outcome: Write["outcome"]): Write => ({
    outcome,
    prepared,
    isFinalRelease,
    isSettledBy,
    wish,
  });
  if (isNew) return writes(plan) || mustExist(rule, object.metadata) ? writing("created") : ABSENT;
  if (course.is === "delete" && !terminating) return { ...writing("deleted"), orphaned: wish.orphaned };
  if (!writes(plan))
    return terminating
      ? TERMINATING
      : wish.unmatched
        ? (leftOut ?? UNMATCHED)
        : { outcome: "unchanged", prepared, wish };
  const mayDelete = rule.deleteWhenEmpty && !terminating && !prepared.planned.unfinished;
  return writing(mayDelete && (await leavesNothing(context, prepared)) ? "deleted" : "patched");
}

/** Plans again whenever the peer that holds a field turns out to be gone. */
async function amongPeers(
  { ruleSet, isGone }: Deciding,
  plan: (rankOf: Intent["rankOf"]) => Promise<Prepared>,
): Promise<Prepared> {
  for (const gone: string[] = []; ; ) {
    try {
      return await plan(ranksUnder(ruleSet, gone));
    } catch (error) {
      if (!(error instanceof HeldError) || gone.includes(error.manager) || !(await isGone?.(error.manager)))
        throw error;
      gone.push(error.manager);
    }
  }
}

function isProtected({ protectedNamespaces, instance }: RuleSet, { live, plan, rule }: Prepared): boolean {
  const { namespace = "" } = live.metadata;
  const template = podPathOf(live);
  // A Graft's watch has its own namespace even when it names none.
  const isNamed = !instance && (rule.target.namespace === namespace || isExpected(rule, live.metadata));
  if (!template?.length || isNamed || !protectedNamespaces.includes(namespace)) return false;
  return plan.changes.some(({ path }) => overlap(path, template));
}

function changesControlledTemplate({ live, plan }: Prepared): boolean {
  const isControlled =
    live.kind === "ReplicaSet" &&
    live.metadata.ownerReferences?.some(
      ({ controller, kind }) => controller && /^(Deployment|Rollout)$/.test(kind),
    );
  return Boolean(isControlled) && plan.changes.some(({ path }) => overlap(path, TEMPLATE));
}

function wantOf(context: Deciding & { reader: Reader }, rule: Rule, subject: Subject): Want | Promise<Want> {
  const { object } = subject;
  return inTime(readsAbout(context, rule, subject), (read) =>
    context.ruleSet.mode === "release"
      ? (rule.release?.(object, read) ?? { fields: {} })
      : rule.want(object, read),
  );
}

export function readsAbout(
  context: Deciding & { reader: Reader },
  rule: Rule,
  { is, object, request }: Subject,
): Reads {
  const { client, reader } = context;
  return Object.assign(readsFor(rule.sources ?? [], object, reader, client.tenant), {
    isNew: is === "new",
    request,
    withoutOurs: (other: KubeObject) => withoutOurs(context, other),
    inTurn: <T>(work: () => T) => inTurn(client.tenant, work),
    hashKey: context.hashKey ?? (() => Promise.reject(new Error("there is no key for hashes here"))),
  });
}

async function leavesNothing(
  { client }: Deciding,
  { live, planned, intent, rule }: Prepared,
): Promise<boolean> {
  const isEmpty = (schema?: Schema) => holdsNothing(live, planned.after, intent.manager, schema);
  return isEmpty() ?? isEmpty(await client.schemas.of(rule.target)) ?? false;
}

function hasOurFinalizer(live: KubeObject, manager: string): boolean {
  const noted = readNote(live, manager).added.some(({ path }) => startsWith(path, FINALIZERS));
  return noted || subtreeAt(appliedTree(live, manager), FINALIZERS) !== undefined;
}
