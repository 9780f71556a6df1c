/** The answer to one write. A patch that the server refuses would fail the owner's write, so the server is asked first. */

import type { ApiError } from "../kube/errors.js";
import { ANNOTATIONS, FINALIZERS, LABELS } from "../kube/metadata-keys.js";
import type { KubeObject } from "../kube/objects.js";
import { fixedPathsOf, podPathOf } from "../kube/workloads.js";
import { type Edit, operationsFor, type PatchOperation } from "../merge/json-patch.js";
import { hasTrace, readNote } from "../merge/note/note.js";
import { ownershipEdit } from "../merge/ownership/hand-back.js";
import { type Path, samePath, valueAt } from "../merge/paths.js";
import type { Schema } from "../merge/schema/schema.js";
import type { Admission, AdmittedChange, LeftOut } from "../rules/admission.js";
import { OWNER_REFERENCES } from "../rules/parents.js";
import { messageOf } from "../support/errors.js";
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
import { Planner } from "./planner.js";
import { edited, type Proposal } from "./proposal.js";

/** Planning leaves this much of the time for the dry runs. */
const DRY_RUNS_MS = 1000;

/** All annotations together may have 256 KiB. */
const NEARLY_FULL = 250_000;

export class AdmissionPass {
  private readonly leftOut = new Map<Participant, LeftOut>();
  private readonly writers: string[];
  private readonly planner: Planner;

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
    this.planner = new Planner(admission, this.leftOut, context.deadline - DRY_RUNS_MS);
  }

  async answer(): Promise<{ patch: PatchOperation[]; results: AdmittedChange[]; leftOut: LeftOut[] }> {
    const start = this.start();
    const checked = await this.checked(await this.planner.plan(start, this.participants), start);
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
    start = { ...start, keepsTemplate: template.length > 0 && leavesAlone(this.updateTo(start), template) };
    const paths = start.keepsTemplate ? [template] : fixedPathsOf(object);
    if (paths) start = edited(start, editsKeeping(this.updateTo(start), paths));
    const keeping = writers.filter(
      (manager) =>
        readNote(oldObject, manager).left ||
        participants.some((each) => each.manager === manager && each.keepsStored),
    );
    start = edited(start, editsKeeping(this.updateTo(start, keeping), contentPathsOf(object, oldObject)));
    return edited(start, editsForgettingUndeclared(admission, start.object, writers));
  }

  private updateTo({ object }: Proposal, managers = this.writers): Update {
    return { object, stored: this.admission.oldObject ?? object, managers, schema: this.context.schema };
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
    if ([planned, kept].every((each) => sameValue(each.object, object)) && !this.mayClashWithStored(start))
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
        const next = await this.planner.plan(accepted, [participant]);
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
  private mayClashWithStored({ keepsTemplate }: Proposal): boolean {
    const { object, oldObject = object } = this.admission;
    const isSame = (path: Path) => sameValue(valueAt(object, path), valueAt(oldObject, path));
    const changesContent = !keepsTemplate && !contentPathsOf(object, oldObject).every(isSame);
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
