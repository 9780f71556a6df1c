// The least that Node can do, with no code of the product: pooled requests, or a watch that answers with an apply.
import { readFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

export function connect({ server, token, caFile }) {
  const agent = new Agent({ keepAlive: true, ca: readFileSync(caFile) });
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/apply-patch+yaml" };
  async function send(method, path, body) {
    const response = await new Promise((resolve, reject) =>
      request(server + path, { method, headers, agent }, resolve)
        .on("error", reject)
        .end(body),
    );
    if (response.statusCode >= 300) throw new Error(`${path}: HTTP ${response.statusCode}`);
    return response;
  }
  return {
    async apply(path, object, manager) {
      const response = await send(
        "PATCH",
        `${path}?force=true&fieldManager=${manager}`,
        JSON.stringify(object),
      );
      await new Promise((resolve) => response.resume().on("end", resolve));
    },
    get: async (path) => json(await send("GET", path)),
    async watch(path, seen) {
      createInterface(await send("GET", `${path}&watch=true`)).on("line", (line) =>
        seen(JSON.parse(line).object),
      );
    },
  };
}

const CONTROLLERS = {
  "namespace-metadata": (api, since, manager) =>
    api.watch(`/api/v1/namespaces?${since}`, ({ metadata: { name, labels } }) => {
      const cost = `right-${labels.pick}`;
      const object = { apiVersion: "v1", kind: "Namespace", metadata: { name, labels: { cost } } };
      if (labels.cost !== cost) void api.apply(`/api/v1/namespaces/${name}`, object, manager);
    }),
  "workload-config": (api, since, manager) =>
    api.watch(
      `/api/v1/configmaps?fieldSelector=metadata.name=nvcf-workload-config&${since}`,
      ({ metadata, data }) => {
        const apiVersion = "nvca.nvcf.nvidia.io/v1alpha1";
        const workloadConfig = {
          featureFlags: { StatusByWorkerReadiness: data["config.yaml"].includes("true") },
        };
        const object = {
          apiVersion,
          kind: "MiniService",
          metadata: { name: metadata.namespace },
          spec: { workloadConfig },
        };
        void api.apply(`/apis/${apiVersion}/miniservices/${metadata.namespace}`, object, manager);
      },
    ),
};

if (process.env.BARE_CONTROLLER) {
  const { name, version, ...plane } = JSON.parse(process.env.BARE_CONTROLLER);
  await CONTROLLERS[name](connect(plane), `resourceVersion=${version}`, `kubegraft-${name}`);
  console.log("ready");
}
