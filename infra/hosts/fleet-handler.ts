import { LRUCache } from "lru-cache";
import { BusyError, queryOf, type Request, type Serve } from "../../shared/events/handler.js";
import { sourcesIn } from "../../shared/events/payload.js";
import type { Credentials } from "../../shared/kube/access/credentials.js";
import { KubeClient } from "../../shared/kube/client.js";
import { ConnectionError } from "../../shared/kube/errors.js";
import { quoted } from "../../shared/support/display.js";
import { InputError, messageOf } from "../../shared/support/errors.js";
import { credentialsFor } from "./cluster-access.js";
import type { Fleet } from "./fleet.js";

/** A cluster beyond these costs a new connection and a parse of its settings. */
const MOST_OPEN = 16;

/** A request that waits holds one of the platform's few slots, which other clusters need. */
const MOST_SILENT_MS = 3000;

export type Place = { client: KubeClient; cluster?: string };

/** A cluster's credentials are first loaded for an event, which must come again if that fails. */
function retried(credentials: Credentials): Credentials {
  return {
    get: () =>
      credentials.get().catch((cause: unknown) => {
        throw new ConnectionError(messageOf(cause), { cause });
      }),
    refused: (access) => credentials.refused(access),
    close: () => credentials.close?.(),
  };
}

/** Gives each request to the cluster that it names. One that is not in use costs nothing. */
export function serveFleet(fleet: Fleet, open: (place: Place) => Serve): Serve {
  const opened = new LRUCache<string, { client: KubeClient; serve: Serve }>({
    max: MOST_OPEN,
    memoMethod(cluster) {
      const client = new KubeClient(retried(credentialsFor({ fleet, cluster })));
      return { client, serve: open({ client, cluster }) };
    },
    dispose: ({ client }) => client.credentials.close?.(),
  });
  return (body, request) => {
    const cluster = clusterNamedIn(body, request);
    const { client, serve } = opened.memo(cluster);
    if (client.transport.silentMs > MOST_SILENT_MS)
      throw new BusyError(`the API server of the cluster ${cluster} is not answering`);
    return serve(body, request);
  };
}

export function clusterNamedIn(body: unknown, request: Request): string {
  const { "ce-source": source, "ce-type": type } = request.headers;
  const event = source === undefined ? body : { specversion: "1.0", source, type, data: body };
  return theOneOf(
    [...queryOf(request).getAll("cluster"), ...sourcesIn(event)],
    "add ?cluster=NAME to the URL",
  );
}

export function theOneOf(names: string[], advice: string): string {
  const [name, other] = new Set(names);
  if (name === undefined) throw new InputError(`no cluster is named: ${advice}`);
  if (other !== undefined)
    throw new InputError(`two clusters are named: ${quoted(name)} and ${quoted(other)}`);
  return name;
}
