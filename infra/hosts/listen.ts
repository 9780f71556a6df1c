import { createServer, type IncomingMessage, type RequestListener, type Server } from "node:http";
import type { Socket } from "node:net";
import { InputError, messageOf } from "../../shared/support/errors.js";

export type Listening = { url: string; close(): Promise<void> };

/** Longer than a proxy's or the API server's idle limit, so that they never reuse a socket that we are closing. */
const KEEP_ALIVE_MS = 120_000;

/** How long work in flight may take once we are told to stop. Kubernetes' usual grace period is 30 s. */
export const DRAIN_MS = 25_000;

/** How long a request that is still arriving may take to arrive, once we are told to stop. */
const ARRIVAL_MS = 1000;

/** `close` lets the requests that have arrived finish. */
export async function listen(
  handler: RequestListener,
  { host, port }: { host: string; port: number },
  secure?: Server,
): Promise<Listening> {
  const server = (secure ?? createServer()).on("request", handler);
  const [sockets, requests] = [new Set<Socket>(), new Set<IncomingMessage>()];
  server.on("connection", (socket: Socket) => sockets.add(socket.on("close", () => sockets.delete(socket))));
  server.on("request", (request, response) => {
    requests.add(request);
    response.on("close", () => requests.delete(request));
  });
  server.keepAliveTimeout = KEEP_ALIVE_MS;
  await new Promise<void>((resolve, reject) =>
    server.once("error", reject).listen(port, host, resolve),
  ).catch((cause: unknown) => {
    throw new InputError(`cannot listen on ${host}:${port}: ${messageOf(cause)}`, { cause });
  });
  const address = server.address();
  const bound = typeof address === "object" && address ? address.port : port;
  return {
    url: `${secure ? "https" : "http"}://${host.includes(":") ? `[${host}]` : host}:${bound}`,
    async close() {
      const since = Date.now();
      const sweeper = setInterval(() => {
        server.closeIdleConnections();
        const working = [...requests].some(({ complete }) => complete);
        if (Date.now() - since > (working ? DRAIN_MS : ARRIVAL_MS))
          for (const socket of sockets) socket.destroy();
      }, 50);
      await new Promise((resolve) => server.close(resolve));
      clearInterval(sweeper);
    },
  };
}
