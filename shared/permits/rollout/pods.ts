/** The pods of a workload in a rollout: whether a new one would be admitted, why they are not ready, and which are stuck. */

import type { KubeClient } from "../../kube/client.js";
import { ApiError, isTransient } from "../../kube/errors.js";
import { conditionOf, firstUpdatedOrdinalOf, healthOf, isObserved } from "../../kube/health.js";
import { everyObject } from "../../kube/listing.js";
import type { KubeObject } from "../../kube/objects.js";
import { sameKind } from "../../kube/objects.js";
import { labelSelector, selectorText } from "../../kube/selectors.js";
import { WORKLOADS } from "../../kube/workloads.js";
import { TEMPLATE } from "../../merge/note/rollbacks.js";
import { valueAt, valuesAt } from "../../merge/paths.js";
import { messageOf } from "../../support/errors.js";
import type { Fields } from "../../support/json.js";
import { fieldOf, isRecord } from "../../support/json.js";
import type { Flight } from "./ledger.js";

/**
 * The gravest first. A `failing` pod cannot pull its image, keeps crashing or cannot be created. An `unready` one has a
 * container that is not ready. A `lost` one is on a node that has stopped reporting.
 */
const TROUBLES = ["failing", "unready", "unscheduled", "lost", "unknown"] as const;

/** The `message` gives only Kubernetes' own reasons, since a container's last words may hold a secret. */
export type PodTrouble = { is: (typeof TROUBLES)[number]; message: string; since?: number };

const FAILING =
  /^(ErrImage\w+|ImagePullBackOff|InvalidImageName|CrashLoopBackOff|(Create|Run)Container\w*Error)$/;

async function podsOf(client: KubeClient, workload: KubeObject): Promise<KubeObject[]> {
  const selector = labelSelector.safeParse(valueAt(workload, ["spec", "selector"])).data;
  if (!selector) return [];
  const { namespace, name, uid } = workload.metadata;
  const pods = await everyObject(client, {
    ...WORKLOADS.Pod,
    namespace,
    labelSelector: selectorText(selector),
  });
  // Another workload's pods may have the same labels.
  return pods.filter(({ metadata: { ownerReferences = [], labels } }) =>
    ownerReferences.some(
      (owner) => owner.uid === uid || owner.name === `${name}-${labels?.["pod-template-hash"]}`,
    ),
  );
}

const isUnready = (pod: KubeObject) =>
  !pod.metadata.deletionTimestamp && conditionOf(pod, "Ready")?.status !== "True";
const createdAt = ({ metadata }: KubeObject) => Date.parse(metadata.creationTimestamp ?? "");

/** The gravest trouble of the pods that were made since the flight's write, from the oldest pod that has it. Never rejects. */
export async function troubleWithPods(
  client: KubeClient,
  workload: KubeObject,
  flight: Flight,
): Promise<PodTrouble | undefined> {
  const refusal = conditionOf(workload, "ReplicaFailure");
  if (refusal?.status === "True" && !String(refusal.message).includes("exceeded quota"))
    return { is: "failing", message: "its pods cannot be created; see the Events of its newest ReplicaSet" };
  try {
    const pods = await podsOf(client, workload);
    const { wanted = 0 } = healthOf(workload);
    // Only a Deployment's status says that a pod was refused.
    if (
      workload.kind !== "Deployment" &&
      wanted === flight.replicas &&
      !flight.blame &&
      pods.length < wanted &&
      !pods.some(isUnready)
    )
      return { is: "failing", message: "its pods cannot be created; see its Events" };
    const troubles = pods.filter(isUnready).map(troubleOf);
    // A creation time has whole seconds.
    const news = troubles.filter(({ is, since = 0 }) => is === "lost" || since > flight.at - 1000);
    const gravity = ({ is }: PodTrouble) => TROUBLES.indexOf(is);
    return news.sort((a, b) => gravity(a) - gravity(b) || (a.since ?? 0) - (b.since ?? 0))[0];
  } catch (error) {
    return { is: "unknown", message: `its pods cannot be read: ${messageOf(error)}` };
  }
}

function troubleOf(pod: KubeObject): PodTrouble {
  const trouble = (is: PodTrouble["is"], what: string) => ({
    is,
    message: `pod ${pod.metadata.name} ${what}`,
    since: createdAt(pod),
  });
  if (conditionOf(pod, "PodScheduled")?.status === "False")
    return trouble("unscheduled", "cannot be scheduled");
  const containers = ["initContainerStatuses", "containerStatuses"]
    .flatMap((list) => valuesAt(pod, ["status", list, "*"]))
    .filter(isRecord);
  const reasonOf = (container: Fields) => valueAt(container, ["state", "waiting", "reason"]);
  const unready = containers.filter(({ ready }) => !ready);
  const failing = unready.find(
    (each) => FAILING.test(String(reasonOf(each))) || Number(each.restartCount) > 1,
  );
  const container = failing ?? unready[0];
  // The node's controller marks a pod as not ready, and leaves the kubelet's word on its containers.
  const isLost =
    valueAt(pod, ["status", "phase"]) === "Failed" ||
    conditionOf(pod, "DisruptionTarget")?.status === "True" ||
    (containers.length > 0 && !container && !valueAt(pod, ["spec", "readinessGates"]));
  if (isLost) return trouble("lost", "was evicted, or has lost its node");
  if (!container) return trouble("unready", "is not ready");
  const ended =
    valueAt(container, ["state", "terminated"]) ?? valueAt(container, ["lastState", "terminated"]);
  const facts = [
    reasonOf(container),
    ended && `last exit code ${fieldOf(ended, "exitCode")}, ${fieldOf(ended, "reason")}`,
  ].filter(Boolean);
  const details = facts.length > 0 ? ` (${facts.join(", ")})` : "";
  return trouble(failing ? "failing" : "unready", `has the container ${container.name} not ready${details}`);
}

/**
 * A StatefulSet's controller waits for a broken pod to turn ready before it replaces that pod, even when the template
 * has been fixed. So this deletes the pods that are not ready and are of an earlier revision.
 */
export async function replaceStuckPods(client: KubeClient, workload: KubeObject): Promise<void> {
  const revision = valueAt(workload, ["status", "updateRevision"]);
  if (!sameKind(workload, WORKLOADS.StatefulSet) || !isObserved(workload) || !revision) return;
  for (const pod of (await podsOf(client, workload)).filter(isUnready)) {
    const { name, labels } = pod.metadata;
    const isUpdatable = Number(name.split("-").at(-1)) >= firstUpdatedOrdinalOf(workload);
    if (isUpdatable && labels?.["controller-revision-hash"] !== revision)
      await client.delete(WORKLOADS.Pod, pod);
  }
}

/**
 * A workload can be older than a policy that now refuses its pods, and no undo would bring those back.
 * So this sends a Pod of the template as a dry run, and throws if the server refuses it for anything but a quota.
 */
export async function requireAdmittedPod(client: KubeClient, workload: KubeObject): Promise<void> {
  const {
    apiVersion,
    kind,
    metadata: { name, namespace, uid = "" },
  } = workload;
  const { metadata, spec } = Object(valueAt(workload, TEMPLATE));
  const claims = valuesAt(workload, ["spec", "volumeClaimTemplates", "*", "metadata", "name"]).filter(
    Boolean,
  );
  const volumes = [
    ...valuesAt(spec, ["volumes", "*"]).filter(
      (volume) => volume && !claims.includes(fieldOf(volume, "name")),
    ),
    ...claims.map((claim) => ({ name: claim, persistentVolumeClaim: { claimName: `${claim}-${name}-0` } })),
  ];
  // A webhook or a policy may treat a pod by its controller.
  const isOfReplicaSet = kind === "Deployment";
  const owner = { apiVersion, kind: isOfReplicaSet ? "ReplicaSet" : kind, name, uid, controller: true };
  const labels = { ...metadata?.labels, ...(isOfReplicaSet && { "pod-template-hash": "dry-run" }) };
  const identity = {
    namespace,
    // A generated name would make the server's refusal read differently each time.
    name: `${name.slice(0, 240)}-dry-run`,
    generateName: `${name}-`,
    labels,
    ownerReferences: [owner],
  };
  const pod = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { ...metadata, ...identity },
    spec: { ...spec, volumes },
  };
  await client.tryOut(pod, { fieldManager: "kubegraft-rollout" }).catch((error: unknown) => {
    if (!(error instanceof ApiError) || isTransient(error)) throw error;
    if (error.isRefusedByRbac || error.says("exceeded quota")) return;
    throw error.advising("so the workload is not restarted, since it stops a pod before it has the new one");
  });
}
