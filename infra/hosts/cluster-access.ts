import { Agent } from "node:https";
import {
  type Access,
  type Credentials,
  drain,
  KubeconfigCredentials,
  POOL,
} from "../../shared/kube/access/credentials.js";
import type { ClusterOptions } from "../../shared/kube/access/kubeconfig.js";
import { ConnectionError } from "../../shared/kube/errors.js";
import { InputError, messageOf } from "../../shared/support/errors.js";
import { kubeconfigPaths } from "./environment.js";
import { type Fleet, GKE_ENDPOINT, gkeServer, type Member, memberNamed, parseFleet } from "./fleet.js";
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
    close: () => drain(agent),
  };
}

export type AccessOptions = ClusterOptions & { fleet?: Fleet; cluster?: string; sandbox?: unknown };

/** The clusters that the options leave. A flag that picks a kubeconfig, a context or a sandbox sets `KUBEGRAFT_CLUSTERS` aside. */
export function fleetFor({ fleet, cluster, kubeconfig, context, sandbox }: AccessOptions): Fleet | undefined {
  const listed = kubeconfig || context || sandbox ? undefined : process.env.KUBEGRAFT_CLUSTERS;
  const all = fleet ?? (listed ? parseFleet(listed, "KUBEGRAFT_CLUSTERS") : undefined);
  if (cluster === undefined) return all;
  if (!all) throw new InputError("--cluster needs a list: pass --clusters FILE, or set KUBEGRAFT_CLUSTERS");
  return new Map([[cluster, memberNamed(all, cluster)]]);
}

/** One identity serves every cluster. */
const GOOGLE = googleTokens();

/** The fleet's cluster, else the kubeconfig or context that a flag picks, else `KUBEGRAFT_GKE_ENDPOINT`, else kubectl's. */
export function credentialsFor(options: AccessOptions, tokens = GOOGLE): Credentials {
  const fleet = fleetFor(options);
  if (fleet && options.cluster === undefined)
    throw new InputError(
      "this works on one cluster, and a list of them is set: pick one with --cluster NAME",
    );
  const {
    kubeconfig,
    context,
    gkeEndpoint = process.env.KUBEGRAFT_GKE_ENDPOINT,
  }: Member = fleet?.get(options.cluster ?? "") ?? options;
  if (!gkeEndpoint || kubeconfig || context)
    return new KubeconfigCredentials({ kubeconfig, context }, kubeconfigPaths, process.env);
  const server = gkeServer(gkeEndpoint);
  if (!server) throw new InputError(`KUBEGRAFT_GKE_ENDPOINT ${GKE_ENDPOINT}, not "${gkeEndpoint}"`);
  return endpointCredentials(server, tokens);
}
