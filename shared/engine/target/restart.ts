/** Whether a write restarts pods, and what a rollout must know of one that does. */

import { isTransient, UnfinishedError } from "../../kube/errors.js";
import { observedGenerationOf, rollsPods, stopsPodsFirst, templateVersionOf } from "../../kube/health.js";
import type { KubeObject } from "../../kube/objects.js";
import {
  describe,
  EXCEPT,
  idOf,
  keyOf,
  NAMESPACE,
  optOutsOf,
  PAUSED,
  refTo,
  sameKind,
} from "../../kube/objects.js";
import { selects } from "../../kube/selectors.js";
import { podPathOf } from "../../kube/workloads.js";
import { hasTrace } from "../../merge/note/note.js";
import { interimManager } from "../../merge/ownership/ownership.js";
import { overlap, valueAt } from "../../merge/paths.js";
import type { Restart } from "../../permits/permit.js";
import type { Ask } from "../../permits/rollout/asks.js";
import { RANK } from "../../permits/rollout/ledger.js";
import { ownersVersionOf } from "../../permits/rollout/rollout.js";
import type { Pacing } from "../../rules/pacing.js";
import { healthUnder, isJudged, isPaced, pacingOf } from "../../rules/pacing.js";
import { restartsPods } from "../../rules/scope.js";
import type { RuleSet } from "../../rulesets/rule-set.js";
import { isGoingBack, titleOf } from "../../rulesets/rule-set.js";
import { shortHash } from "../../support/display.js";
import type { Job } from "../job.js";
import type { Reader } from "../read/reader.js";
import type { Result } from "../report/report.js";
import type { Write } from "./decide.js";
import type { Read } from "./effects.js";
import { DRY_RUN, requestOf, send } from "./requests.js";

/** The whole target, before and after the write. */
export type Restarting = { before: KubeObject; after: KubeObject };

export function changesTemplate({ outcome, prepared: { live, plan } }: Write): boolean {
  const template = podPathOf(live);
  return (
    outcome === "patched" &&
    Boolean(template?.length) &&
    plan.changes.some(({ path }) => overlap(path, template ?? []))
  );
}

/**
 * `undefined` for a write that no rollout would pace. Another webhook may change the pod template on any update,
 * so the server is asked about a write that leaves the template alone.
 */
export async function restartingBy(job: Job, write: Write, reader: Reader): Promise<Restarting | undefined> {
  const { prepared } = write;
  const { live, plan, planned, fullAnswer } = prepared;
  const pacing = job.ruleSet.rollout ?? pacingOf({});
  if (write.outcome !== "patched" || live.metadata.deletionTimestamp || !isPaced(pacing, live))
    return undefined;
  const whole = async () =>
    (!fullAnswer && (await reader.get({ apiVersion: live.apiVersion, kind: live.kind }, live.metadata))) ||
    live;
  if (changesTemplate(write) || (isJudged(pacing, live) && plan.changes.length > 0))
    return { before: await whole(), after: { ...live, ...planned.after } };
  const asksServer = job.preview
    ? job.preview.asksServer && !job.preview.hasPlanned(refTo(live, live.metadata))
    : job.isPaced;
  if (!asksServer || !rollsPods(live)) return undefined;
  // The write itself reports a refusal.
  const answer = await job
    .limit(() => send(job, prepared, requestOf(write), { ...DRY_RUN, fullAnswer: true }))
    .catch((error: unknown) => {
      if (isTransient(error)) throw error;
    });
  if (!answer || answer.object.metadata.generation === live.metadata.generation) return undefined;
  const before = await whole();
  if (templateVersionOf(before) === templateVersionOf(answer.object)) return undefined;
  if (before.metadata.resourceVersion !== answer.object.metadata.resourceVersion)
    throw new UnfinishedError("it changed during its dry run");
  return { before, after: answer.object };
}

/** Who has taken the target out of a Graft. A team's choice cannot halt the rollout, and is served during a halt. */
function causeOfLeaving(
  { instance, history, allowOptOut }: RuleSet,
  target: KubeObject,
  read: Read[],
): Ask["leaves"] {
  if (instance && allowOptOut !== false && optOutsOf(target).includes(keyOf(instance))) return "byTeam";
  // Under a spec that has finished, either the team's own objects have changed, or a source that all targets share.
  const isShared = ({ ref }: Read) =>
    idOf(ref) !== idOf(refTo(target, target.metadata)) &&
    !sameKind(ref, NAMESPACE) &&
    (ref.namespace !== target.metadata.namespace || ref.namespace === instance?.namespace);
  return history && history.finished === history.generation && !read.some(isShared) ? "byTeam" : "bySpec";
}

/** `read` is what deciding has read. */
export function restartIn(
  ruleSet: RuleSet,
  pacing: Pacing,
  write: Write,
  { before }: Restarting,
  read: Read[],
): Restart {
  const target = refTo(before, before.metadata);
  const { intent } = write.prepared;
  const { uid, labels, managedFields = [] } = before.metadata;
  const part = (changesTemplate(write) && !isJudged(pacing, before) && podPathOf(before)) || [];
  const wanted = [intent.fields, intent.add, intent.addFirst, intent.defaults].map((each) =>
    valueAt(each ?? {}, part),
  );
  const retired = intent.retire?.filter((path) => overlap(path, part)) ?? [];
  // Versions count up across a cluster. This only chooses which source a message names.
  const [source] = read
    .filter(({ ref, version }) => version && idOf(ref) !== idOf(target))
    .sort((a, b) => Number(b.version) - Number(a.version));
  const {
    version,
    generation,
    restarts,
    isObserved,
    isComplete,
    isSound,
    wanted: replicas,
  } = healthUnder(pacing, before);
  const leaves =
    write.isFinalRelease && !isGoingBack(ruleSet) ? causeOfLeaving(ruleSet, before, read) : undefined;
  const isWell = isObserved && isComplete;
  const rank = !isWell || !restarts ? RANK.broken : stopsPodsFirst(before) ? RANK.stopsPods : RANK.usual;
  const blame = isWell ? undefined : isSound ? "containers" : "none";
  const ask: Ask = {
    target,
    uid,
    version,
    generation,
    replicas,
    owners: ownersVersionOf(before, intent.manager),
    want: shortHash(JSON.stringify([uid, wanted, retired])),
    causes: write.wish.causes && [...write.wish.causes],
    source: source && describe(source.ref),
    rank: pacing.first && selects(pacing.first, labels) ? RANK.canary : rank,
    blame: leaves === "byTeam" ? "none" : blame,
    needsNoPlace: !restarts || undefined,
    stopsPods: stopsPodsFirst(before) || undefined,
    isBusy: restarts && !isWell && observedGenerationOf(before) !== undefined,
    isFirst: !hasTrace(before, intent.manager) || undefined,
    leaves,
  };
  const managers = managedFields.map(({ manager = "" }) => manager);
  const isPeer = (manager: string) =>
    manager.startsWith("kubegraft-") &&
    manager !== intent.manager &&
    manager !== interimManager(intent.manager);
  // A write that waits for its hand-back shows only under its interim name.
  const peers = managers.filter(isPeer).flatMap((manager) => {
    const plain = manager.slice(0, -interimManager("").length);
    return interimManager(plain) === manager ? [manager, plain] : manager;
  });
  return { ask, peers };
}

/** Whether the write deletes a created object that a workload may use until its own turn comes. */
export function mustAwaitRollout({ history, rules }: RuleSet, { outcome, orphaned }: Write): boolean {
  return outcome === "deleted" && !orphaned && history !== undefined && rules.some(restartsPods);
}

const MOST_FIELDS = 5;

/** Tells the workload's team, who may have no right to read the rule, why its pods restart. */
export function restartEventOf(ruleSet: RuleSet, { changes }: Result): { reason: string; message: string } {
  const { instance, history, allowOptOut } = ruleSet;
  const generation = history
    ? `, generation ${history.generation}${isGoingBack(ruleSet) ? " (going back)" : ""},`
    : "";
  const paths = changes.slice(0, MOST_FIELDS).map(({ path }) => path.slice(0, 100));
  const more = changes.length > MOST_FIELDS ? ` and ${changes.length - MOST_FIELDS} more` : "";
  const optOut = instance ? `${EXCEPT}: ${keyOf(instance)}` : `${PAUSED}: "true"`;
  const advice =
    allowOptOut === false
      ? "It allows no opt-out; ask its owner for an exception."
      : `To opt out, annotate this object with ${optOut}`;
  return {
    reason: "Restarted",
    message: `kubegraft's ${titleOf(ruleSet)}${generation} restarts the pods, since it changed ${paths.join(", ")}${more}. ${advice}`,
  };
}
