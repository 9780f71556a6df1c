import { readFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { listen } from "../../infra/hosts/listen.js";
import { reloadingTlsServer } from "../../infra/hosts/tls-server.js";
import { silent } from "../../shared/support/log.js";
import { unique } from "./objects.js";

/** Mutating webhooks on updates of the namespace `name`, for one test. Each of `answers` gives a JSON Patch for the object. */
export async function admitting(cluster, name, ...answers) {
  const { caFile, keyFile } = cluster.plane;
  const server = await listen(
    async (request, response) => {
      const { request: asked, ...review } = await json(request);
      const patch = btoa(JSON.stringify(await answers[Number(request.url[1])](asked.object)));
      response.setHeader("content-type", "application/json");
      response.end(
        JSON.stringify({
          ...review,
          response: { uid: asked.uid, allowed: true, patchType: "JSONPatch", patch },
        }),
      );
    },
    { host: "127.0.0.1", port: 0 },
    reloadingTlsServer(caFile, keyFile, silent),
  );
  const registered = await cluster.apply({
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "MutatingWebhookConfiguration",
    metadata: { name: unique("webhook") },
    webhooks: answers.map((_, index) => ({
      name: `hook-${index}.example.com`,
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
      failurePolicy: "Ignore",
      clientConfig: { url: `${server.url}/${index}`, caBundle: readFileSync(caFile, "base64") },
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": name } },
      rules: [{ operations: ["UPDATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["namespaces"] }],
    })),
  });
  onTestFinished(async () => {
    await cluster.delete(registered);
    await server.close();
  });
}
