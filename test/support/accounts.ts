import { kubeconfigFor } from "./objects.js";
import { scratchFile } from "./scratch.js";

export async function tokenOf(cluster, account) {
  const path = `/api/v1/namespaces/kubegraft-system/serviceaccounts/${account}/token`;
  return (await cluster.call("POST", path, { body: { spec: {} } })).status.token;
}

/** A kubeconfig that holds only this service account's rights. */
export async function kubeconfigOf(cluster, account) {
  return scratchFile(
    "kubeconfig",
    kubeconfigFor(cluster.proxy.cluster, { token: await tokenOf(cluster, account) }),
  );
}

export const directTo = ({ plane }) => ({ server: plane.server, "certificate-authority": plane.caFile });
