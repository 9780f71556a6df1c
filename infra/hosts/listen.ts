import { createServer, type RequestListener, type Server } from "node:http";
import { InputError, messageOf } from "../../shared/support/errors.js";

export type Listening = { url: string; close(): Promise<void> };

/** Longer than a proxy's or the API server's idle limit, so that they never reuse a socket that we are closing. */
const KEEP_ALIVE_MS = 120_000;

/** `close` lets requests in flight finish. */
export async function listen(
  handler: RequestListener,
  { host, port }: { host: string; port: number },
  secure?: Server,
): Promise<Listening> {
  const server = (secure ?? createServer()).on("request", handler);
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
      const sweeper = setInterval(() => server.closeIdleConnections(), 50);
      await new Promise((resolve) => server.close(resolve));
      clearInterval(sweeper);
    },
  };
}
