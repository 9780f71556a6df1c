import { readFileSync } from "node:fs";
import { rootCertificates } from "node:tls";
import { CONFIG_MAP } from "../../../shared/kube/objects.js";
import { parseBundle } from "../../../shared/trust/bundle.js";
import { waitFor } from "../../sandbox/waiting.js";
import { configMap, type Scene, type Stage } from "./scene.js";

const namespaceSelector = { matchLabels: { team: "ml" } };
const copy = { apiVersion: "v1", kind: "ConfigMap", namespace: "ml", name: "nvcf-transport-trust-bundle" };

/** Any two certificates serve, so the demo borrows the sandbox's own and a public root. */
const oldCa = ({ plane }: Stage) => readFileSync(plane.caFile, "utf8");
const bothCas = (stage: Stage) => `${oldCa(stage)}${rootCertificates[0]}\n`;

function saveCa({ apply }: Stage, pem: string) {
  const metadata = { namespace: "kubegraft-system", name: "transport-ca" };
  return apply("cert-manager", { apiVersion: "v1", kind: "Secret", metadata, stringData: { "ca.crt": pem } });
}

export const tlsConfigScene: Scene = {
  title: "tls-config",
  story: "A second CA is added to the Secret, as the first step of a rotation. This is one namespace's copy.",
  target: copy,
  async setUp(stage) {
    const source =
      "workload: {transportTLS: {trustBundle: {secretKeyRef: {name: transport-ca, key: ca.crt}}}}";
    await saveCa(stage, oldCa(stage));
    await stage.apply("helm", configMap("kubegraft-system", "tls-source", source));
    await stage.configure({
      tlsConfig: { source: "kubegraft-system/tls-source", namespaceSelector },
    });
    await waitFor("the first copy", () => stage.client.get(CONFIG_MAP, copy));
    const { apiVersion, kind, ...metadata } = copy;
    await stage.apply("ml-team", {
      apiVersion,
      kind,
      metadata,
      data: { note: "ask the platform team before editing" },
    });
  },
  change: (stage) => saveCa(stage, bothCas(stage)),
  expected(stage) {
    const { pem, fingerprint } = parseBundle(bothCas(stage), "the demo's CAs");
    return { 'data["nvcf-ca-bundle.pem"]': pem, "data.fingerprint": fingerprint };
  },
};
