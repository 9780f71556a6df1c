/** Plans each Graft for one write as the reconciler would, on what the other Grafts have left. */

import pLimit from "p-limit";
import { LiveReader } from "../engine/read/live-reader.js";
import type { Reader } from "../engine/read/reader.js";
import { DeadlineError } from "../engine/report/report.js";
import { secrecyOf } from "../engine/report/secrecy.js";
import { byDeadline } from "../engine/target/deadline.js";
import { decide } from "../engine/target/decide.js";
import type { Prepared } from "../engine/target/prepare.js";
import { type KubeObject, keyOf, sameKind } from "../kube/objects.js";
import { podPathOf, WORKLOADS } from "../kube/workloads.js";
import type { Edit } from "../merge/json-patch.js";
import { entriesWithin } from "../merge/path-index.js";
import { isNamedByValue, overlap, type Path, valueAt } from "../merge/paths.js";
import { touches } from "../merge/patterns.js";
import type { FieldChange } from "../merge/plan/draft.js";
import type { Leaf } from "../merge/schema/leaves.js";
import type { Admission, LeftOut } from "../rules/admission.js";
import { coveringOwned } from "../rules/coverage.js";
import { InputError, messageOf, SpecError } from "../support/errors.js";
import type { Participant } from "./participants.js";
import { edited, type Proposal } from "./proposal.js";

/** One Graft may change what an earlier one reads, so that one is planned again. The last round must change nothing. */
const MOST_ROUNDS = 5;

/** Each Graft gets an equal share of the time that is left, and at least this. */
const LEAST_SHARE_MS = 250;

export class Planner {
  private readonly readers = new Map<Participant, Reader>();
  /** What each Graft wanted when it was last planned. */
  private readonly wanted = new Map<Participant, Leaf[]>();
  private readonly limit = pLimit(32);

  /** The planner adds a Graft that fails to `leftOut`. It plans no Graft that `leftOut` lists. */
  constructor(
    private readonly admission: Admission,
    private readonly leftOut: Map<Participant, LeftOut>,
    private readonly deadline: number,
  ) {}

  async plan(start: Proposal, participants: Participant[]): Promise<Proposal> {
    let proposal = start;
    let lastChangedIn = 0;
    const due = new Set(participants);
    for (let round = 0; round < MOST_ROUNDS; round++) {
      for (const participant of participants) {
        if (!due.delete(participant) || this.leftOut.has(participant)) continue;
        this.admission.signal?.throwIfAborted();
        const prepared = await this.ask(participant, proposal, due.size + 1);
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
      return this.plan(start, participants);
    if (last && lastChangedIn === MOST_ROUNDS - 1) {
      const detail = "it and another Graft keep changing what the other has written";
      this.leftOut.set(last, { graft: last.ref, cause: "failed", detail });
      return this.plan(start, participants);
    }
    return edited(proposal, editsFollowingPriorityClass(this.admission, proposal.object));
  }

  /** The Graft's plan, if it has one for this write. */
  private async ask(
    participant: Participant,
    { object, keepsTemplate }: Proposal,
    left: number,
  ): Promise<Prepared | undefined> {
    const { ref, manager, client, acting } = participant;
    if (!acting || !client) return undefined;
    const { operation, userInfo, oldObject: stored } = this.admission;
    const { deadline } = this;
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
      return keepsTemplate && moves ? undefined : decision.prepared;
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

/** The server has filled in a new Pod's priority before it calls us. It refuses one that does not fit the class, and fills in one that is missing. */
function editsFollowingPriorityClass({ object, oldObject }: Admission, result: KubeObject): Edit[] {
  const path = ["spec", "priorityClassName"];
  if (oldObject || !sameKind(object, WORKLOADS.Pod) || valueAt(object, path) === valueAt(result, path))
    return [];
  return [{ path: ["spec", "priority"] }, { path: ["spec", "preemptionPolicy"] }];
}
