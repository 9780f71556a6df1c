/**
 * One write through the Grafts that admit it. Each is planned as the reconciler would plan it, on what the others have left.
 * A patch that the server refuses would fail the owner's write, so the server is asked first.
 */

import pLimit from "p-limit";
import { LiveReader } from "../engine/read/live-reader.js";
import type { Reader } from "../engine/read/reader.js";
import { DeadlineError } from "../engine/report/report.js";
import { secrecyOf } from "../engine/report/secrecy.js";
import { byDeadline } from "../engine/target/deadline.js";
import { decide } from "../engine/target/decide.js";
import type { Prepared } from "../engine/target/prepare.js";
import type { ApiError } from "../kube/errors.js";
import { ANNOTATIONS, FINALIZERS, LABELS } from "../kube/metadata-keys.js";
import { type KubeObject, keyOf, sameKind } from "../kube/objects.js";
import { fixedPathsOf, podPathOf, WORKLOADS } from "../kube/workloads.js";
import { type Edit, operationsFor, type PatchOperation, withEdits } from "../merge/json-patch.js";
import { hasTrace, readNote } from "../merge/note/note.js";
import { ownershipEdit } from "../merge/ownership/hand-back.js";
import { entriesWithin } from "../merge/path-index.js";
import { isNamedByValue, overlap, type Path, samePath, valueAt } from "../merge/paths.js";
import { touches } from "../merge/patterns.js";
import type { FieldChange } from "../merge/plan/draft.js";
import type { Leaf } from "../merge/schema/leaves.js";
import type { Schema } from "../merge/schema/schema.js";
import type { Admission, AdmittedChange, LeftOut } from "../rules/admission.js";
import { coveringOwned } from "../rules/coverage.js";
import { OWNER_REFERENCES } from "../rules/parents.js";
import { InputError, messageOf, SpecError } from "../support/errors.js";
import { sameValue } from "../support/json.js";
import { isWorse, refusalOf } from "./dry-run.js";
import { editsAdoptingLaterEdits, editsForgettingUndeclared, editsKeepingNotes } from "./kept-notes.js";
import { editsKeepingOwners } from "./kept-owners.js";
import {
  editsGivingWay,
  editsKeeping,
  editsKeepingAlikeNotes,
  editsKeepingDerived,
  editsReleasing,
  leavesAlone,
  type Update,
} from "./kept-values.js";
import type { Participant } from "./participants.js";

/** An answer that we could give. `by` are the Grafts that have changed the object. */
type Proposal = { object: KubeObject; edits: Edit[]; results: AdmittedChange[]; by: Participant[] };

/** One Graft may change what an earlier one reads, so that one is planned again. The last round must change nothing. */
const MOST_ROUNDS = 5;

/** Each Graft gets an equal share of the time that is left, and at least this. */
const LEAST_SHARE_MS = 250;

/** Planning leaves this much of the time for the dry runs. */
const DRY_RUNS_MS = 1000;

/** All annotations together may have 256 KiB. */
const NEARLY_FULL = 250_000;

export class AdmissionPass {
  private readonly readers = new Map<Participant, Reader>();
  private readonly leftOut = new Map<Participant, LeftOut>();
  /** What each Graft wanted when it was last planned. */
  private readonly wanted = new Map<Participant, Leaf[]>();
  private readonly writers: string[];
  private readonly limit = pLimit(32);
  private keepsTemplate = false;

  constructor(
    private readonly admission: Admission,
    private readonly participants: Participant[],
    private readonly context: { schema: Schema; deadline: number },
  ) {
    // A command such as `detach` acts as its caller, and means to change our values and notes. The Grafts still apply to its write.
    const oldObject = admission.fieldManager?.startsWith("kubegraft-") ? undefined : admission.oldObject;
    this.writers = participants
      .map(({ manager }) => manager)
      .filter((each) => oldObject && hasTrace(oldObject, each));
  }

  async answer(): Promise<{ patch: PatchOperation[]; results: AdmittedChange[]; leftOut: LeftOut[] }> {
    const start = this.start();
    const checked = await this.checked(await this.planned(start, this.participants), start);
    const owned = edited(checked, editsKeepingOwners(this.updateTo(checked), this.admission.object));
    const { object, edits, results } = edited(owned, editsKeepingAlikeNotes(this.updateTo(owned)));
    const patch = sameValue(object, this.admission.object)
      ? []
      : operationsFor(this.admission.object, withLastOwnership(edits));
    return { patch, results, leftOut: [...this.leftOut.values()] };
  }

  /** The write, with what stays as it is stored whatever the Grafts want now. */
  private start(): Proposal {
    const { admission, writers, participants } = this;
    const { object, oldObject } = admission;
    const managers = participants.map(({ manager }) => manager);
    let start = edited({ object, edits: [], results: [], by: [] }, [
      ...editsKeepingNotes(admission, writers),
      ...editsAdoptingLaterEdits(admission, managers, this.context.schema),
    ]);
    if (!oldObject) return start;
    start = edited(start, editsGivingWay(this.updateTo(start)));
    // One deploy is one revision, so a template that its owner has not changed stays as it is.
    const template = podPathOf(object) ?? [];
    this.keepsTemplate = template.length > 0 && leavesAlone(this.updateTo(start), template);
    const paths = this.keepsTemplate ? [template] : fixedPathsOf(object);
    if (paths) start = edited(start, editsKeeping(this.updateTo(start), paths));
    const left = writers.filter((manager) => readNote(oldObject, manager).left);
    start = edited(start, editsKeeping(this.updateTo(start, left), contentPathsOf(object, oldObject)));
    return edited(start, editsForgettingUndeclared(admission, start.object, writers));
  }

  private updateTo({ object }: Proposal, managers = this.writers): Update {
    return { object, stored: this.admission.oldObject ?? object, managers, schema: this.context.schema };
  }

  private async planned(start: Proposal, participants: Participant[]): Promise<Proposal> {
    let proposal = start;
    let lastChangedIn = 0;
    const due = new Set(participants);
    for (let round = 0; round < MOST_ROUNDS; round++) {
      for (const participant of participants) {
        if (!due.delete(participant) || this.leftOut.has(participant)) continue;
        this.admission.signal?.throwIfAborted();
        const prepared = await this.ask(participant, proposal.object, due.size + 1);
        if (!prepared) continue;
        lastChangedIn = round;
        const { changes, warnings, patch } = prepared.plan;
        const result = {
          instance: keyOf(participant.ref),
          changes,
          warnings,
          isSecret: secrecyOf(prepared.rule) !== "none",
        };
        proposal = {
          ...edited(proposal, patch?.edits ?? []),
          results: [...proposal.results, result],
          by: [...new Set([...proposal.by, participant])],
        };
        if (prepared.planned.unfinished) due.add(participant);
        for (const other of participants)
          if (
            other !== participant &&
            !due.has(other) &&
            dependsOn(other, this.wanted.get(other) ?? [], changes)
          )
            due.add(other);
      }
    }
    const last = proposal.by.at(-1);
    // A Graft that fails in a later round must not stay half applied.
    if (proposal.by.some((each) => this.leftOut.has(each) && !start.by.includes(each)))
      return this.planned(start, participants);
    if (last && lastChangedIn === MOST_ROUNDS - 1) {
      const detail = "it and another Graft keep changing what the other has written";
      this.leftOut.set(last, { graft: last.ref, cause: "failed", detail });
      return this.planned(start, participants);
    }
    return edited(proposal, editsFollowingPriorityClass(this.admission, proposal.object));
  }

  /** The Graft's plan, if it has one for this write. */
  private async ask(
    participant: Participant,
    object: KubeObject,
    left: number,
  ): Promise<Prepared | undefined> {
    const { ref, manager, client, acting } = participant;
    if (!acting || !client) return undefined;
    const { operation, userInfo, oldObject: stored } = this.admission;
    const deadline = this.context.deadline - DRY_RUNS_MS;
    const share = Math.max(LEAST_SHARE_MS, (deadline - Date.now()) / Math.min(left + 1, 4));
    const reader = this.readers.get(participant) ?? new LiveReader(client, this.limit);
    this.readers.set(participant, reader);
    try {
      if (Date.now() >= deadline) throw new DeadlineError("it ran out of time");
      const rule = coveringOwned(acting.rule, object, manager);
      const subject = { is: "admitted", object, stored, request: { operation, userInfo } } as const;
      const deciding = decide({ client, ruleSet: acting.ruleSet, reader }, rule, subject);
      const decision = await byDeadline(Math.min(deadline, Date.now() + share), deciding);
      if (decision.outcome === "skipped" && decision.code === "kept") throw new InputError(decision.reason);
      if (decision.outcome !== "skipped")
        this.wanted.set(participant, decision.prepared?.planned.leaves ?? []);
      if (decision.outcome !== "patched") return undefined;
      const template = podPathOf(object) ?? [];
      // Only the reconciler moves a workload whose owner has not.
      const moves = decision.prepared.plan.changes.some(({ path }) => overlap(path, template));
      return this.keepsTemplate && moves ? undefined : decision.prepared;
    } catch (error) {
      const detail =
        error instanceof SpecError || secrecyOf(acting.rule) === "none" ? messageOf(error) : "it failed";
      this.leftOut.set(participant, {
        graft: ref,
        cause: error instanceof DeadlineError ? "timeout" : "failed",
        detail,
      });
      return undefined;
    }
  }

  /** As much of the plan as the server takes. */
  private async checked(planned: Proposal, start: Proposal): Promise<Proposal> {
    const { admission, context } = this;
    const { object, oldObject } = admission;
    const asker =
      planned.by[0] ?? this.participants.find((each) => each.client && this.writers.includes(each.manager));
    const client = asker?.client;
    if (oldObject && storesNothingNew(planned.object, oldObject)) return planned;
    const kept = oldObject
      ? edited(start, editsKeeping(this.updateTo(start), contentPathsOf(object, oldObject)))
      : start;
    if (!client) return kept;
    if ([planned, kept].every((each) => sameValue(each.object, object)) && !this.mayClashWithStored())
      return planned;

    const tryOut = (proposal: Proposal) =>
      refusalOf(client, proposal.object, { ...admission, deadline: context.deadline });
    let accepted = kept;
    try {
      const refusal = await tryOut(planned);
      if (!refusal) return planned;
      const base = await this.bestWithout(kept, tryOut);
      // The server refuses the write without our change too, so the cause is not ours.
      if (!isWorse(refusal, base.refusal)) return planned;
      accepted = base.proposal;
      for (const participant of this.participants) {
        const next = await this.planned(accepted, [participant]);
        const verdict = next.results.length > accepted.results.length ? await tryOut(next) : base.refusal;
        if (!verdict || !isWorse(verdict, base.refusal)) accepted = next;
        else
          this.leftOut.set(participant, { graft: participant.ref, cause: "refused", detail: verdict.said });
      }
    } catch (error) {
      admission.signal?.throwIfAborted();
      const detail = `the dry run got no answer: ${messageOf(error)}`;
      for (const each of planned.by)
        if (!accepted.by.includes(each) && !this.leftOut.has(each))
          this.leftOut.set(each, { graft: each.ref, cause: "timeout", detail });
    }
    return accepted;
  }

  /** Whether the owner's own change may be invalid beside a value of ours that is stored already. */
  private mayClashWithStored(): boolean {
    const { object, oldObject = object } = this.admission;
    const isSame = (path: Path) => sameValue(valueAt(object, path), valueAt(oldObject, path));
    const changesContent = !this.keepsTemplate && !contentPathsOf(object, oldObject).every(isSame);
    return changesContent || JSON.stringify(object.metadata.annotations ?? {}).length > NEARLY_FULL;
  }

  /** The write with no new value of ours. It keeps our stored values, but for those that the server refuses beside the owner's change. */
  private async bestWithout(kept: Proposal, tryOut: (proposal: Proposal) => Promise<ApiError | undefined>) {
    const { writers } = this;
    let best = { proposal: kept, refusal: await tryOut(kept) };
    const fixed = fixedPathsOf(kept.object);
    const released = [...writers.map((each) => [each]), ...(writers.length > 1 ? [writers] : [])];
    const remedies = [
      ...(fixed && writers.length > 0 ? [() => editsKeepingDerived(this.updateTo(kept), fixed)] : []),
      ...released.map((managers) => () => editsReleasing(this.updateTo(kept, managers))),
    ];
    for (const remedy of remedies) {
      if (!best.refusal) break;
      const proposal = edited(kept, remedy());
      const refusal = await tryOut(proposal);
      if (isWorse(best.refusal, refusal) && !isWorse(refusal, best.refusal)) best = { proposal, refusal };
    }
    return best;
  }
}

function edited(proposal: Proposal, edits: readonly Edit[]): Proposal {
  if (edits.length === 0) return proposal;
  // No edit changes an object's identity.
  const object = withEdits(proposal.object, edits) as KubeObject;
  return { ...proposal, object, edits: [...proposal.edits, ...edits] };
}

/** A value that is only added beside a Graft's own cannot change its plan. A new item can, since `name: "*"` may reach it. */
function dependsOn({ acting }: Participant, wanted: Leaf[], changes: FieldChange[]): boolean {
  if (!acting) return false;
  const { target, retires = [], covers } = acting.rule;
  return changes.some(({ path, from }) => {
    const isTouched = (pattern: Path) => touches(path, pattern);
    if ((target.reads?.some(isTouched) ?? true) || retires.some(isTouched)) return true;
    if (!covers.some(isTouched)) return false;
    if (from !== undefined) return true;
    if (typeof path.at(-1) === "string" || isNamedByValue(path.at(-1))) return false;
    const items = entriesWithin(wanted, path.slice(0, -1)).filter((leaf) => leaf.path.length === path.length);
    return items.length === 0 || items.some(({ isFrame }) => isFrame);
  });
}

/** Each plan replaces `managedFields` whole, so only the last of those edits is sent. */
function withLastOwnership(edits: Edit[]): Edit[] {
  const isOwnership = ({ path }: Edit) => samePath(path, ownershipEdit([]).path);
  const last = edits.findLast(isOwnership);
  return edits.filter((edit) => edit === last || !isOwnership(edit));
}

/** All but the metadata and the status. */
function contentPathsOf(object: KubeObject, stored: KubeObject): Path[] {
  return Object.keys({ ...object, ...stored }).flatMap((key) =>
    key === "metadata" || key === "status" ? [] : [[key]],
  );
}

function storesNothingNew(object: KubeObject, stored: KubeObject): boolean {
  const paths = [...contentPathsOf(object, stored), LABELS, ANNOTATIONS, FINALIZERS, OWNER_REFERENCES];
  return paths.every((path) => sameValue(valueAt(object, path), valueAt(stored, path)));
}

/** The server has filled in a new Pod's priority before it calls us. It refuses one that does not fit the class, and fills in one that is missing. */
function editsFollowingPriorityClass({ object, oldObject }: Admission, result: KubeObject): Edit[] {
  const path = ["spec", "priorityClassName"];
  if (oldObject || !sameKind(object, WORKLOADS.Pod) || valueAt(object, path) === valueAt(result, path))
    return [];
  return [{ path: ["spec", "priority"] }, { path: ["spec", "preemptionPolicy"] }];
}
