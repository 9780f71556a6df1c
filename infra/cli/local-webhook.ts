/** Serves an admission function from this process, for a sandbox. */

import { readFileSync } from "node:fs";
import { PROBE_NAME } from "../../shared/admission/graft-admitter.js";
import { jsonHandler } from "../../shared/events/handler.js";
import { readReview, reviewAnswer } from "../../shared/events/review.js";
import type { KubeClient } from "../../shared/kube/client.js";
import type { Admission, Admittance } from "../../shared/rules/admission.js";
import { WEBHOOK_CONFIGURATION } from "../../shared/rulesets/admission-obstacles.js";
import { silent } from "../../shared/support/log.js";
import { listen } from "../hosts/listen.js";
import { reloadingTlsServer } from "../hosts/tls-server.js";
import type { ControlPlane } from "../sandbox/control-plane.js";
import { waitFor } from "../sandbox/waiting.js";

const PROBE = {
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { namespace: "default", name: PROBE_NAME },
};

/** Returns once the server calls it. `admit` gets every creation and update outside the `spared` namespaces. */
export async function serveWebhook(
  { client, plane }: { client: KubeClient; plane: ControlPlane },
  name: string,
  admit: (admission: Admission | undefined) => Promise<Admittance>,
  spared: string[] = [],
): Promise<{ close(): Promise<void> }> {
  let wasCalled = false;
  const server = await listen(
    jsonHandler(name, silent, async (body) => {
      const { uid, admission } = readReview(body);
      const isProbe = admission?.object.kind === PROBE.kind && admission.object.metadata.name === PROBE_NAME;
      wasCalled = true;
      return { status: 200, body: reviewAnswer(uid, isProbe ? { patch: [] } : await admit(admission)) };
    }),
    { host: "127.0.0.1", port: 0 },
    reloadingTlsServer(plane.caFile, plane.keyFile, silent),
  );
  const webhook = {
    name: `${name}.kubegraft.dev`,
    clientConfig: { url: server.url, caBundle: readFileSync(plane.caFile, "base64") },
    rules: [{ operations: ["CREATE", "UPDATE"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"] }],
    namespaceSelector: {
      matchExpressions: [
        { key: "kubernetes.io/metadata.name", operator: "NotIn", values: ["kube-system", ...spared] },
      ],
    },
    failurePolicy: "Ignore",
    sideEffects: "NoneOnDryRun",
    reinvocationPolicy: "IfNeeded",
    admissionReviewVersions: ["v1"],
  };
  const { apiVersion, kind } = WEBHOOK_CONFIGURATION;
  const configuration = { apiVersion, kind, metadata: { name: `kubegraft-${name}` }, webhooks: [webhook] };
  const { object } = await client.apply(WEBHOOK_CONFIGURATION, configuration, { fieldManager: "sandbox" });
  // The API server takes a moment to pick up a new webhook.
  await waitFor("the webhook to be called", async () => {
    await client.apply(PROBE, PROBE, { fieldManager: "sandbox", dryRun: "All" });
    return wasCalled;
  });
  return { close: () => client.delete(WEBHOOK_CONFIGURATION, object).then(server.close) };
}
