import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { buffer } from "node:stream/consumers";

/** To a target: Events, access reviews, the status and the ledgers of the brake and of former targets are none. */
export const isWrite = ({ method, path }) =>
  method !== "GET" && !/\/events|accessreviews|\/configmaps\/kubegraft-(status|brake-|targets-)/.test(path);
export const isWatch = (request) => request.query.watch === "true";
export const isDryRun = (request) => request.query.dryRun === "All";
export const isApply = (request) => request.contentType === "application/apply-patch+yaml";

/** A loopback proxy in front of the real API server. It records every request, and can delay, fail or cut any. */
export class FaultProxy {
  requests = [];
  rules = [];
  watches = new Set();
  sockets = new Set();
  /** Requests that have no answer yet. A watch is answered when it opens. */
  inFlight = 0;
  mostInFlight = 0;

  static async start(plane) {
    const proxy = new FaultProxy();
    proxy.upstream = plane.server;
    proxy.protocol = plane.caFile ? https : http;
    proxy.agent = new proxy.protocol.Agent({
      keepAlive: true,
      ca: plane.caFile && readFileSync(plane.caFile),
    });
    // No credential goes to a server that has no TLS, so the proxy has the certificate of the one behind it.
    const tls = plane.caFile ? { cert: readFileSync(plane.caFile), key: readFileSync(plane.keyFile) } : {};
    proxy.server = proxy.protocol.createServer(tls, (request, response) =>
      proxy.handle(request, response).catch(() => response.destroy()),
    );
    proxy.server.keepAliveTimeout = 120_000;
    proxy.server.on("connection", (socket) => {
      proxy.sockets.add(socket);
      socket.on("close", () => proxy.sockets.delete(socket));
    });
    await once(proxy.server.listen(0, "127.0.0.1"), "listening");
    proxy.url = `${plane.caFile ? "https" : "http"}://127.0.0.1:${proxy.server.address().port}`;
    /** For a kubeconfig. */
    proxy.cluster = { server: proxy.url, "certificate-authority": plane.caFile };
    return proxy;
  }

  get writes() {
    return this.requests.filter(isWrite);
  }

  /** `act` gets `forward`, `respond`, `cut` and `forwardAndLose`. Returns the rule, whose `left` counts down. */
  intercept(matches, act, times = 1) {
    const rule = { matches, act, left: times };
    this.rules.push(rule);
    return rule;
  }

  /** Runs `race` between the product's read and its next write. */
  beforeWrite(race, matches = isWrite) {
    return this.intercept(matches, async ({ forward }) => {
      await race();
      await forward();
    });
  }

  fail(matches, status, times = 1, headers = {}) {
    return this.intercept(matches, ({ respond }) => respond(status, { message: "injected" }, headers), times);
  }

  /** The open watches stay open, and never say another word. */
  silenceWatches() {
    for (const { answer, response } of this.watches) {
      answer.unpipe(response);
      answer.removeAllListeners("error").on("error", () => {});
    }
  }

  cutWatches() {
    for (const { response } of this.watches) response.destroy();
  }

  reset() {
    this.requests = [];
    this.rules = [];
    this.mostInFlight = 0;
  }

  async stop() {
    this.server.closeAllConnections();
    this.agent.destroy();
    await new Promise((resolve) => this.server.close(resolve));
  }

  async handle(incoming, response) {
    const url = new URL(incoming.url, this.upstream);
    const raw = await buffer(incoming);
    const request = {
      method: incoming.method,
      path: url.pathname,
      query: Object.fromEntries(url.searchParams),
      headers: incoming.headers,
      contentType: incoming.headers["content-type"],
      body: raw.length > 0 ? JSON.parse(raw.toString()) : undefined,
      at: Date.now(),
    };
    this.requests.push(request);
    this.mostInFlight = Math.max(this.mostInFlight, ++this.inFlight);
    let isAnswered = false;
    const answered = () => {
      if (!isAnswered) this.inFlight--;
      isAnswered = true;
    };
    response.on("close", answered);

    const send = async () => {
      const { host: _, ...headers } = incoming.headers;
      const outgoing = this.protocol.request(url, { method: incoming.method, headers, agent: this.agent });
      outgoing.on("error", () => response.destroy());
      const [answer] = await once(outgoing.end(raw), "response");
      request.status = answer.statusCode;
      answered();
      return answer;
    };
    const controls = {
      request,
      cut: () => response.destroy(),
      respond: (status, body, headers) => response.writeHead(status, headers).end(JSON.stringify(body)),
      forwardAndLose: async () => {
        await buffer(await send());
        response.destroy();
      },
      forward: async () => {
        const answer = await send();
        const watch = { answer, response, request };
        if (isWatch(request)) this.watches.add(watch);
        const release = () => {
          this.watches.delete(watch);
          answer.destroy();
        };
        if (response.destroyed) return release();
        response.on("close", release);
        answer.on("error", () => response.destroy());
        response.writeHead(answer.statusCode, answer.headers).flushHeaders();
        answer.pipe(response);
      },
    };
    const rule = this.rules.find((each) => each.left > 0 && each.matches(request));
    if (!rule) return controls.forward();
    rule.left--;
    return rule.act(controls);
  }
}
