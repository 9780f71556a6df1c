/** One trigger through one rule set, whether that is a section of the settings or a Graft. */

import type { LimitFunction } from "p-limit";
import pLimit from "p-limit";
import type { Ref } from "../../kube/objects.js";
import { idOf, refTo, sameKind } from "../../kube/objects.js";
import { retrying } from "../../kube/retry.js";
import { bothPermits } from "../../permits/both.js";
import type { Loss } from "../../permits/permit.js";
import type { HashKey } from "../../rules/rule.js";
import { declares, watchesOf } from "../../rules/scope.js";
import { hashKeyRef } from "../../rulesets/companions.js";
import type { RuleSet } from "../../rulesets/rule-set.js";
import { titleOf } from "../../rulesets/rule-set.js";
import type { Job, Sent } from "../job.js";
import { loadHashKey } from "../read/hash-key.js";
import { LiveReader } from "../read/live-reader.js";
import { Preview } from "../read/preview.js";
import type { Reader } from "../read/reader.js";
import type { Report, Result } from "../report/report.js";
import type { InvokeOptions, Trigger } from "../trigger.js";
import type { Paced } from "./paced.js";
import { afterReview, rolloutFor } from "./paced.js";
import { followRules, reconcileNamed, undeclared } from "./rule-order.js";

/** The API server gains no throughput from more. */
export const requestLimit = () => pLimit(32);

export type Pass = Pick<Job, "ruleSet" | "successors" | "isGone"> &
  Paced & {
    /** Reads that have begun already. */
    early?: { reader: Reader; limit: LimitFunction };
  };

/** `held` is what the brake would hold of a preview's losses, had they come as one batch. */
export type Passed = Pick<Report, "results" | "dryRun" | "removals"> & { sent: Sent; held: Loss[] };

export function previewFor(ruleSet: RuleSet | undefined, { preview }: InvokeOptions): Preview | undefined {
  return preview ?? (ruleSet?.mode === "observe" ? new Preview() : undefined);
}

export async function passThrough(pass: Pass, trigger: Trigger, options: InvokeOptions): Promise<Passed> {
  const { ruleSet, state, origin, early, successors } = pass;
  const { client } = state.context;
  const [preview, limit] = [previewFor(ruleSet, options), early?.limit ?? requestLimit()];
  const previewed = (reader: Reader) => preview?.over(reader) ?? reader;
  const newReader = () => previewed(new LiveReader(client, limit));
  let hashKey: Promise<HashKey> | undefined;
  const job: Job = {
    isGone: pass.isGone,
    hashKey: () =>
      (hashKey ??= retrying(() =>
        loadHashKey(client, hashKeyRef(origin.ref), { isDryRun: Boolean(preview) }),
      )),
    client,
    ruleSet,
    limit,
    newReader,
    preview,
    successors,
    deadline: options.deadline ?? Infinity,
    writing: options.writing,
    restarts: new Map(),
    generations: new Map(),
    losses: preview?.lossesOf(titleOf(ruleSet)) ?? [],
    sent: new Map(),
    unknownKinds: [],
    warnOfRejection: (result, uid) => state.warnOfRejection(origin, result, uid),
    warnOfLeftovers: (result) => state.warnOfLeftovers(origin, result),
    tell: (notice) => state.tell(notice),
  };
  const rollout = options.unpaced ? undefined : rolloutFor(job, pass);
  const brake = options.approved
    ? undefined
    : state.brake.permitFor(ruleSet, (...said) => state.warn(origin, ...said));
  job.permit = bothPermits(brake, rollout);
  job.isPaced = rollout !== undefined;

  const refs = await withTrueScope(trigger.refs ?? [], job);
  const found =
    trigger.type === "targets"
      ? await reconcileNamed(job, refs, early ? previewed(early.reader) : newReader())
      : await follow(pass, job, trigger.type === "sweep" ? [origin.ref] : refs, options);
  const isSweep =
    trigger.type === "sweep" ||
    (trigger.type === "changed" && refs.some((ref) => idOf(ref) === idOf(origin.ref)));
  const results = await afterReview(job, pass, rollout, { results: found, isSweep });
  const held = await state.brake.wouldHold(ruleSet, job.losses);
  const removals = job.losses.length > 0 && { removals: { targets: job.losses.length, held: held.length } };
  return { ...(preview && { dryRun: true }), results, ...removals, held, sent: job.sent };
}

async function follow(
  { origin, halt }: Pass,
  job: Job,
  changed: Ref[],
  { progress }: InvokeOptions,
): Promise<Result[]> {
  // Every target depends on the object that the rule set is written in.
  const others = changed.filter((ref) => idOf(ref) !== idOf(origin.ref));
  const oversight = { progress, halt: async () => (job.preview ? undefined : halt()) };
  const results = await followRules(job, others.length < changed.length ? "all" : changed, oversight);
  return [...others.filter((ref) => !isDeclared(job.ruleSet, ref)).map(undeclared), ...results];
}

export function isDeclared({ rules }: RuleSet, ref: Ref): boolean {
  return watchesOf(rules).some((watch) => declares(watch, ref));
}

/** Drops the namespace that a sender gave to a cluster-scoped object. */
function withTrueScope(refs: Ref[], { client, ruleSet }: Job): Promise<Ref[]> {
  const watches = watchesOf(ruleSet.rules);
  return Promise.all(
    refs.map(async (ref) => {
      const watch = ref.namespace && watches.find((candidate) => sameKind(candidate, ref));
      // If discovery fails here, it fails again at the read, which reports it.
      const served = watch ? await client.discovery.resolve(watch).catch(() => undefined) : undefined;
      return served?.namespaced === false ? refTo(ref, { name: ref.name }) : ref;
    }),
  );
}
