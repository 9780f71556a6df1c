/** Stand-ins for what makes a workload ready. A pod is ready unless its variable VALUE starts with `bad`. */

import { setTimeout as sleep } from "node:timers/promises";
import { listAndWatch } from "../../shared/kube/list-watch.js";
import { retrying } from "../../shared/kube/retry.js";

export const valueInPod = (spec) => spec.containers[0].env?.find(({ name }) => name === "VALUE")?.value;
export const valueIn = (workload) => valueInPod(workload.spec.template.spec);
const isBad = (spec) => valueInPod(spec)?.startsWith("bad") || spec.containers[0].image.endsWith(":broken");

export const settingValue = (value) => ({
  set: { spec: { containers: [{ name: "main", env: [{ name: "VALUE", value }] }] } },
});

/** Calls `seen` with each version of each object, and returns the function that stops. */
export function eachVersion(client, collection, seen) {
  const aborter = new AbortController();
  const last = new Map();
  const follower = {
    keys: () => last.keys(),
    seen(key, object) {
      seen(object ?? last.get(key), !object);
      if (object) last.set(key, object);
      else last.delete(key);
    },
    synced() {},
    failed() {},
  };
  void listAndWatch(client, collection, follower, { signal: aborter.signal, watchSeconds: 60 });
  return () => aborter.abort();
}

const setStatus = (client, object, status) =>
  retrying(() =>
    client.patch(object, object.metadata, { status }, { fieldManager: "stand-in", subresource: "status" }),
  ).catch(() => {});

/** For a cluster with the real controller manager. */
export function standInForKubelet(client, namespace, startMs = 0) {
  return eachVersion(client, { apiVersion: "v1", kind: "Pod", namespace }, async (pod, deleted) => {
    if (deleted || pod.status.conditions) return;
    await sleep(startMs);
    const ready = !isBad(pod.spec);
    const state = ready ? { running: {} } : { waiting: { reason: "ImagePullBackOff" } };
    void setStatus(client, pod, {
      phase: ready ? "Running" : "Pending",
      conditions: [
        { type: "Ready", status: ready ? "True" : "False", lastTransitionTime: new Date().toISOString() },
      ],
      containerStatuses: [{ name: "main", image: "main", imageID: "", restartCount: 0, ready, state }],
    });
  });
}

/** As the node's controller marks a pod whose node has stopped reporting. */
export const loseNodeOf = (client, pod) =>
  setStatus(client, pod, { conditions: [{ type: "Ready", status: "False" }] });

/** Gives each Deployment the status that its controller would, with no pods. A bad one keeps its old pod, and times out. */
export function standInForController(client, namespace, afterMs = 20) {
  return eachVersion(
    client,
    { apiVersion: "apps/v1", kind: "Deployment", namespace },
    async (workload, deleted) => {
      const { metadata, spec, status } = workload;
      if (deleted || status.observedGeneration === metadata.generation) return;
      await sleep(afterMs);
      const count = spec.replicas;
      await setStatus(client, workload, {
        observedGeneration: metadata.generation,
        replicas: count + Number(isBad(spec.template.spec)),
        updatedReplicas: count,
        readyReplicas: count,
        availableReplicas: count,
      });
    },
  );
}

/** Counts the Deployments whose template has changed and has not rolled out. It judges for itself, apart from the product. `isOurs` tells our change from an owner's deploy. */
export function watchUnproven(client, namespace, { isOurs = () => true } = {}) {
  const [templates, unproven] = [new Map(), new Set()];
  const seen = { most: 0, changes: [] };
  seen.stop = eachVersion(
    client,
    { apiVersion: "apps/v1", kind: "Deployment", namespace },
    ({ metadata, spec, status }, deleted) => {
      const [template, before] = [JSON.stringify(spec.template), templates.get(metadata.name)];
      templates.set(metadata.name, template);
      const isChanged = before && before !== template;
      if (isChanged && !isOurs(JSON.parse(before), spec.template)) unproven.delete(metadata.name);
      else if (isChanged) {
        unproven.add(metadata.name);
        seen.changes.push({ name: metadata.name, value: valueInPod(spec.template.spec) });
      }
      const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
      const isOut =
        status.observedGeneration === metadata.generation &&
        counts.every((count = 0) => count === spec.replicas);
      if (deleted || isOut || spec.paused) unproven.delete(metadata.name);
      seen.most = Math.max(seen.most, unproven.size);
    },
  );
  return seen;
}
