import { Agent } from "node:https";
import { type Access, type Credentials, KubeconfigCredentials, POOL } from "../../shared/kube/credentials.js";
import { ConnectionError } from "../../shared/kube/errors.js";
import type { ClusterOptions } from "../../shared/kube/kubeconfig.js";
import { isDnsSubdomain } from "../../shared/kube/metadata-keys.js";
import { InputError, messageOf } from "../../shared/support/errors.js";
import { kubeconfigPaths } from "./environment.js";
import { googleTokens, type TokenSource } from "./tokens.js";

/** A server and a token, with no kubeconfig. A GKE DNS endpoint has a publicly trusted certificate, so it needs no CA. */
export function endpointCredentials(server: URL, tokens: TokenSource, agent = new Agent(POOL)): Credentials {
  return {
    async get(): Promise<Access> {
      const token = await tokens.get().catch((cause: unknown) => {
        throw new ConnectionError(messageOf(cause), { cause });
      });
      return {
        cluster: server.hostname,
        namespace: "default",
        server,
        agent,
        headers: { authorization: `Bearer ${token}` },
      };
    },
    refused: () => tokens.refused?.(),
  };
}

/** `KUBEGRAFT_GKE_ENDPOINT` with the workload's Google identity, unless a flag picks a kubeconfig or a context. */
export function credentialsFor(options: ClusterOptions, tokens = googleTokens()): Credentials {
  const endpoint = process.env.KUBEGRAFT_GKE_ENDPOINT;
  if (!endpoint || options.kubeconfig || options.context)
    return new KubeconfigCredentials(options, kubeconfigPaths);
  const host = endpoint.replace(/^https:\/\/|\/$/g, "");
  // The token is good for all of the identity's Google access, so it goes to no other host.
  if (!isDnsSubdomain(host) || !host.endsWith(".gke.goog")) {
    throw new InputError(
      `KUBEGRAFT_GKE_ENDPOINT must be a cluster's DNS endpoint, which ends in .gke.goog, not "${endpoint}"`,
    );
  }
  return endpointCredentials(new URL(`https://${host}`), tokens);
}
