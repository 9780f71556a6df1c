import { afterAll, beforeAll, beforeEach } from "vitest";
import { graftAdmit } from "../../functions/graft-admit/index.js";
import { FUNCTIONS } from "../../functions/index.js";
import { serveWebhook } from "../../infra/cli/local-webhook.js";
import { admitterFor } from "../../shared/admission/rule-admitter.js";
import { podPathOf } from "../../shared/kube/workloads.js";
import { valueAt } from "../../shared/merge/paths.js";
import { SettingsSource } from "../../shared/rulesets/settings-source.js";
import { clientFor } from "./cluster.js";
import { graftOf, useGraftCluster, v1 } from "./grafts.js";
import { deployment } from "./objects.js";

/** A cluster whose API server calls `graft-admit` in this process. `cluster.answer` may stand in for it during one test. */
export function useAdmittingCluster({ kinds = [], ...options } = {}) {
  const cluster = useGraftCluster(options);
  cluster.reviews = [];
  let webhook;
  beforeAll(async () => {
    await cluster.configure({ graft: { admission: { kinds: [v1("ConfigMap"), ...kinds] } } });
    const client = clientFor(cluster.plane.kubeconfig);
    cluster.admitter = admitterFor(graftAdmit, { client, settings: new SettingsSource(client, FUNCTIONS) });
    const admit = (admission) => {
      cluster.reviews.push(admission);
      return (cluster.answer ?? ((write) => cluster.admitter.admit(write)))(admission);
    };
    webhook = await serveWebhook(cluster, graftAdmit.name, admit, ["kubegraft-system"]);
  });
  afterAll(() => webhook?.close());
  beforeEach(() => {
    cluster.answer = undefined;
  });
  return cluster;
}

/** Another's webhook, which pins each image of a workload that has its name as a label. Webhooks are called in the order of their names. */
export async function servePinning(cluster, name) {
  const pin = async ({ object } = {}) => {
    const path = object?.metadata.labels?.[name] && podPathOf(object);
    const containers = (path && valueAt(object, [...path, "spec", "containers"])) || [];
    const patch = containers.flatMap(({ image }, index) =>
      image?.includes("@")
        ? []
        : {
            op: "add",
            path: `/${[...path, "spec", "containers", index, "image"].join("/")}`,
            value: image + DIGEST,
          },
    );
    return { patch };
  };
  return serveWebhook(cluster, name, pin, ["kubegraft-system"]);
}

export const DIGEST = `@sha256:${"0".repeat(64)}`;

export const MIRROR = {
  each: [
    {
      in: ["spec.containers", "spec.initContainers"],
      when: "image(item.image).registry() == 'docker.io'",
      set: { image: "${image(item.image).withRegistry('mirror.test')}" },
    },
  ],
};

export const tolerating = (key) => ({ add: { spec: { tolerations: [{ key, operator: "Exists" }] } } });

/** A Graft over the workloads of its own namespace. */
export const onWorkloads = (namespace, pod, spec = {}, name = undefined) =>
  graftOf(namespace, { at: "both", match: { workloads: "all" }, pod, ...spec }, name);

export function deploymentWith(namespace, name, pod, metadata = {}) {
  const manifest = deployment(namespace, name, metadata);
  manifest.spec.template.spec = { containers: [{ name: "main", image: "web:1" }], ...pod };
  return manifest;
}

export const podSpecOf = (workload) => workload.spec.template.spec;
