import { createServer } from "node:http";
import { connect } from "node:net";
import { onTestFinished } from "vitest";
import { listen } from "../../infra/hosts/listen.js";

/** A proxy that takes every host name for loopback. */
export async function connectProxy() {
  const tunnels = createServer().on("connect", (request, socket) => {
    const upstream = connect(Number(request.url.split(":")[1]), "127.0.0.1", () =>
      socket.write("HTTP/1.1 200 OK\r\n\r\n"),
    );
    for (const [from, to] of [
      [socket, upstream],
      [upstream, socket],
    ])
      from.on("error", () => to.destroy()).pipe(to);
  });
  const { url } = await listen(() => {}, { host: "127.0.0.1", port: 0 }, tunnels);
  onTestFinished(() => void tunnels.close());
  return url.replace("https:", "http:");
}
