/** Pods that get the bundle by `tlsConfig.pods`, and a kubelet's part in running them. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { configMap, unique } from "./objects.js";
import { scratchFolder } from "./scratch.js";

export const POLICY_FLAGS = [
  "--feature-gates=MutatingAdmissionPolicy=true",
  "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
];

/** It passes `restricted` Pod Security. */
export const container = (name, more = {}) => ({
  name,
  image: "example.com/app:1",
  securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
  ...more,
});

export const podIn = (namespace, labels, spec = {}) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { namespace, name: unique("pod"), labels },
  spec: {
    securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
    containers: [container("app")],
    ...spec,
  },
});

export const hasTrust = ({ spec }) => spec.volumes?.some(({ name }) => name === "kubegraft-trust") ?? false;

/** Lays the first container's volume out in a folder. Returns its variables, with that folder for the mount's path. */
export async function environmentOf(cluster, { metadata, spec }) {
  const [{ env, volumeMounts }] = spec.containers;
  const [{ name, mountPath }] = volumeMounts;
  const source = spec.volumes.find((volume) => volume.name === name).configMap;
  const { data, binaryData = {} } = await cluster.get(configMap(metadata.namespace, source.name));
  const folder = scratchFolder();
  for (const [key, text] of Object.entries(data))
    writeFileSync(join(folder, key), text.replaceAll(mountPath, folder));
  for (const [key, base64] of Object.entries(binaryData)) writeFileSync(join(folder, key), base64, "base64");
  return Object.fromEntries(
    env.map((variable) => [variable.name, variable.value.replaceAll(mountPath, folder)]),
  );
}
