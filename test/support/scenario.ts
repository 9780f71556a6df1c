import { expect } from "vitest";
import { withValue } from "../../shared/merge/paths.js";
import { fingerprintOf, makeCa } from "./certificates.js";
import {
  deployment,
  FLAG,
  flagged,
  miniService,
  namespace,
  nvcaSpec,
  podCliqueSet,
  podGang,
  unique,
} from "./objects.js";
import { caSecret, copyIn, SOURCE, trustSource } from "./trust.js";

/** Settings that use all that the built-in functions can do. */
export const FULL_SETTINGS = {
  namespaceMetadata: {
    rules: [
      { name: "made", create: true },
      { selector: { matchLabels: { team: "ml" } }, labels: { cost: "1" }, removeLabels: ["old"] },
    ],
  },
  propagate: {
    rules: [
      {
        from: { apiVersion: "v1", kind: "Namespace" },
        to: { apiVersion: "apps/v1", kind: "Deployment" },
        labels: ["cost"],
      },
    ],
  },
  workloadConfig: {},
  podgangAnnotations: {},
  tlsConfig: {
    source: SOURCE,
    secretNames: ["transport-ca"],
    namespaceSelector: { matchLabels: { team: "ml" } },
    restart: [{ kind: "Deployment", namespace: "default", name: "agent" }],
    inject: true,
  },
};

/** Makes a change for each function under `FULL_SETTINGS`. `state` reads its targets, and should come to `done`. */
export async function workForEveryFunction(cluster) {
  const ca = await makeCa("ca");
  const name = await cluster.namespace({ labels: { team: "ml", old: "x" } });
  const set = await cluster.apply(podCliqueSet(name, "set", { annotations: { queue: "a" } }));
  const [gang, service, agent, web] = await cluster.applyAll([
    podGang(set, "gang"),
    miniService(unique("ms"), nvcaSpec(name)),
    // No controller runs here, so a workload with pods would never finish its rollout.
    withValue(deployment("default", "agent"), ["spec", "replicas"], 0),
    deployment(name, "web"),
  ]);
  await cluster.applyAll([flagged(name, true), caSecret(ca.pem), trustSource()]);
  const state = async () => ({
    made: (await cluster.get(namespace("made"))) !== undefined,
    labels: await cluster.labels(namespace(name)),
    propagated: (await cluster.labels(web)).cost,
    spec: (await cluster.get(service)).spec,
    annotations: await cluster.annotations(gang),
    fingerprint: (await cluster.get(copyIn(name)))?.data.fingerprint,
    rolled: (await cluster.get(agent)).metadata.generation > agent.metadata.generation,
  });
  const done = {
    made: true,
    labels: { team: "ml", cost: "1" },
    propagated: "1",
    spec: { ...nvcaSpec(name), workloadConfig: { featureFlags: { [FLAG]: true } } },
    annotations: { queue: "a" },
    fingerprint: fingerprintOf(ca),
    rolled: true,
  };
  const undone = { made: true, labels: { old: "x" }, spec: nvcaSpec(name), annotations: {}, rolled: true };
  return { name, state, done, undone };
}

/** Waits for whatever is running to carry a change for each function, and then its undoing. */
export async function everyFunctionWorks(cluster) {
  const { name, state, done, undone } = await workForEveryFunction(cluster);
  await expect.poll(state, { interval: 200 }).toEqual(done);
  await cluster.applyAll([namespace(name), podCliqueSet(name, "set")]);
  await cluster.delete(flagged(name, true));
  await expect.poll(state, { interval: 200 }).toEqual(undone);
}

/** Also all that changes the roles and that version 1 cannot read. */
export const NEWEST_SETTINGS = {
  ...FULL_SETTINGS,
  namespaceMetadata: { ...FULL_SETTINGS.namespaceMetadata, maxRemovals: 10 },
  workloadConfig: { maxRemovals: 0, mode: "observe" },
  podgangAnnotations: { maxRemovals: "unlimited" },
  tlsConfig: { ...FULL_SETTINGS.tlsConfig, maxRemovals: 5, mode: "release" },
  propagate: {
    rules: [
      {
        from: { apiVersion: "apps/v1", kind: "Deployment" },
        to: [
          { apiVersion: "v1", kind: "Pod" },
          { apiVersion: "apps/v1", kind: "ReplicaSet" },
        ],
        namespaceSelector: {},
        labels: ["cost"],
      },
    ],
  },
};

export const inMode = (mode) =>
  Object.fromEntries(Object.entries(FULL_SETTINGS).map(([key, section]) => [key, { ...section, mode }]));
