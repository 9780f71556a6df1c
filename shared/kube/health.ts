/** How far a workload has rolled out, as `kubectl rollout status` judges it. */

import { valueAt, valuesAt } from "../merge/paths.js";
import { shortHash } from "../support/display.js";
import type { Fields } from "../support/json.js";
import { isRecord } from "../support/json.js";
import type { Kind, KubeObject } from "./objects.js";
import { sameKind } from "./objects.js";
import { podPathOf, WORKLOADS } from "./workloads.js";

export type Health = {
  /** Changes when the pod template does. For a kind that has no pods, it changes with every write. */
  version: string;
  generation: number;
  /** False if a new template restarts no pod now: it is paused, has no replicas, or updates only on delete. */
  restarts: boolean;
  /** Its controller has seen its latest spec. */
  isObserved: boolean;
  /** All of its pods are of one revision, and available. */
  isComplete: boolean;
  /** All of its pods are of one revision, and some are available. So its template is known to work. */
  isSound: boolean;
  /** Falls when the workload turns unavailable. */
  availability: number;
  /** How many pods it asks for. */
  wanted?: number;
  /** At least this many pods of its latest revision are available. */
  updatedAndAvailable: number;
  /** When it passed its own progress deadline. */
  stalledAt?: number;
  /** For people. */
  progress: string;
};

/** The kinds whose controllers replace their pods when the template changes. */
export function rollsPods(kind: Kind): boolean {
  return [WORKLOADS.Deployment, WORKLOADS.StatefulSet, WORKLOADS.DaemonSet].some((each) =>
    sameKind(each, kind),
  );
}

/** An Argo Rollout gives its `observedGeneration` as text. */
function numberAt(object: KubeObject, ...path: string[]): number | undefined {
  const value = valueAt(object, path);
  return /^\d+$/.test(String(value)) ? Number(value) : undefined;
}

export const observedGenerationOf = (object: KubeObject) => numberAt(object, "status", "observedGeneration");

export function isObserved(object: KubeObject): boolean {
  return (observedGenerationOf(object) ?? 0) >= (object.metadata.generation ?? 0);
}

export function templateVersionOf(workload: KubeObject): string {
  return shortHash(JSON.stringify(valueAt(workload, podPathOf(workload) ?? []) ?? null));
}

/** Whether its controller stops an old pod before it starts the new one, or may stop all the old ones before a new one runs. */
export function stopsPodsFirst(workload: KubeObject): boolean {
  const strategy = valueAt(workload, [
    "spec",
    workload.kind === "Deployment" ? "strategy" : "updateStrategy",
  ]);
  const surge = valueAt(strategy, ["rollingUpdate", "maxSurge"]) ?? 0;
  const spare = String(valueAt(strategy, ["rollingUpdate", "maxUnavailable"]) ?? 0);
  const all = spare.endsWith("%") ? 100 : numberAt(workload, "spec", "replicas") || Infinity;
  return (
    rollsPods(workload) && (Number.parseInt(String(surge), 10) === 0 || Number.parseInt(spare, 10) >= all)
  );
}

/** The object must be a CronJob, or of a kind that `rollsPods`. */
export function healthOf(workload: KubeObject): Health {
  const read = { Deployment: ofDeployment, StatefulSet: ofStatefulSet }[workload.kind] ?? ofDaemonSet;
  const { wanted, total, updated, available, ...own } = read(
    workload,
    (key) => numberAt(workload, "status", key) ?? 0,
  );
  const isStill =
    !rollsPods(workload) ||
    valueAt(workload, ["spec", "paused"]) === true ||
    valueAt(workload, ["spec", "updateStrategy", "type"]) === "OnDelete";
  return {
    version: templateVersionOf(workload),
    generation: workload.metadata.generation ?? 0,
    // A DaemonSet that its controller has never seen does not say how many pods it wants.
    restarts: !isStill && (wanted ?? Infinity) > (partitionOf(workload) ?? 0),
    isObserved: isObserved(workload),
    isSound: isObserved(workload) && available > 0 && (own.isComplete || total <= updated),
    availability: available,
    wanted,
    updatedAndAvailable: Math.max(0, available - (total - updated)),
    progress: `${updated} of ${wanted ?? "its"} pods are updated, and ${available} are available`,
    ...own,
  };
}

type Count = (key: string) => number;
type Counted = Pick<Health, "isComplete" | "stalledAt" | "wanted"> &
  Partial<Pick<Health, "availability">> & { total: number; updated: number; available: number };

export function conditionOf(object: KubeObject, type: string): Fields | undefined {
  return valuesAt(object, ["status", "conditions", "*"])
    .filter(isRecord)
    .find((each) => each.type === type);
}

function ofDeployment(workload: KubeObject, count: Count): Counted {
  const progressing = conditionOf(workload, "Progressing");
  const isStalled = progressing?.reason === "ProgressDeadlineExceeded";
  const isUp = conditionOf(workload, "Available")?.status;
  const wanted = numberAt(workload, "spec", "replicas") ?? 1;
  const total = count("replicas");
  const updated = count("updatedReplicas");
  const available = count("availableReplicas");
  return {
    wanted,
    total,
    updated,
    available,
    isComplete: !isStalled && updated >= wanted && total <= updated && available >= updated,
    // The condition allows for `maxUnavailable`, so one evicted pod does not count.
    availability: isUp === undefined ? available : Number(isUp === "True" && available > 0),
    stalledAt: isStalled ? Date.parse(String(progressing.lastUpdateTime)) || Infinity : undefined,
  };
}

/** A StatefulSet does not update this many of its first pods. */
function partitionOf(statefulSet: KubeObject): number | undefined {
  return numberAt(statefulSet, "spec", "updateStrategy", "rollingUpdate", "partition");
}

export function firstUpdatedOrdinalOf(statefulSet: KubeObject): number {
  return (numberAt(statefulSet, "spec", "ordinals", "start") ?? 0) + (partitionOf(statefulSet) ?? 0);
}

function ofStatefulSet(workload: KubeObject, count: Count): Counted {
  const wanted = numberAt(workload, "spec", "replicas") ?? 1;
  const partition = partitionOf(workload);
  const updated = count("updatedReplicas");
  const available = count("readyReplicas");
  const revision = (which: string) => valueAt(workload, ["status", `${which}Revision`]);
  const isUpdated =
    partition === undefined ? revision("update") === revision("current") : updated >= wanted - partition;
  return {
    wanted,
    total: count("replicas"),
    updated,
    available,
    isComplete: available >= wanted && isUpdated,
  };
}

function ofDaemonSet(_workload: KubeObject, count: Count): Counted {
  const wanted = count("observedGeneration") > 0 ? count("desiredNumberScheduled") : undefined;
  const updated = count("updatedNumberScheduled");
  const available = count("numberAvailable");
  const isComplete = Math.min(updated, available) >= (wanted ?? Infinity);
  return { wanted, total: count("currentNumberScheduled"), updated, available, isComplete };
}

/** For a kind that has no pods of its own. `isHealthy` is what the user's expression says of the object. */
export function healthAsJudged(object: KubeObject, isHealthy: boolean): Health {
  return {
    version: object.metadata.resourceVersion ?? "",
    generation: 0,
    restarts: true,
    isObserved: observedGenerationOf(object) === undefined || isObserved(object),
    isComplete: isHealthy,
    isSound: isHealthy,
    availability: Number(isHealthy),
    updatedAndAvailable: 0,
    progress: `rollout.healthy is ${isHealthy}`,
  };
}
