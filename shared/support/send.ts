import http, { type IncomingMessage, type RequestOptions } from "node:http";
import https from "node:https";
import { urlToHttpOptions } from "node:url";
import { MIB } from "./files.js";
import { tryParseJson } from "./json.js";
import { onceFor } from "./memo.js";

export type Outgoing = Pick<RequestOptions, "method" | "headers" | "agent" | "signal" | "path"> & {
  body?: string;
  /** The longest silence to bear, before the answer or within it. */
  idleMs: number;
};

/** Node copies a request's options several times over, so it gets no more than it needs. */
const partsOf = onceFor(urlToHttpOptions);

/** Resolves at the answer's headers. Redirects are not followed, so credentials go only where they were aimed. */
export function send(url: URL, outgoing: Outgoing): Promise<IncomingMessage> {
  const { protocol, hostname, port, auth, path: own } = partsOf(url);
  const { method, path = own, headers, agent, signal, body, idleMs } = outgoing;
  const options = { protocol, hostname, port, auth, method, path, headers, agent, signal, timeout: idleMs };
  return new Promise((resolve, reject) => {
    let answer: IncomingMessage | undefined;
    const request = (protocol === "https:" ? https : http).request(options);
    request.on("response", (response) => {
      answer = response;
      resolve(response);
    });
    request.on("timeout", () =>
      (answer ?? request).destroy(new Error(`silent for ${Math.ceil(idleMs / 1000)} s`)),
    );
    request.on("error", reject);
    // Node would send a DELETE's body with no framing, and the server would miss its preconditions.
    if (body !== undefined) request.setHeader("content-length", Buffer.byteLength(body));
    request.end(body);
  });
}

export class TooLargeError extends Error {}

/** The body as JSON, or as text if it is no JSON. Rejects if the connection breaks first, or the body is too long. */
export function bodyOf(response: IncomingMessage, mostBytes = 64 * MIB): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    response.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size <= mostBytes) chunks.push(chunk);
      else response.destroy(new TooLargeError(`its answer is over ${mostBytes / MIB} MiB`));
    });
    response.on("error", reject);
    response.on("end", () => {
      const text = Buffer.concat(chunks).toString();
      resolve(tryParseJson(text) ?? text);
    });
  });
}

export function isSuccess({ statusCode = 0 }: IncomingMessage): boolean {
  return statusCode >= 200 && statusCode < 300;
}

/** `Retry-After` in milliseconds, or 0. */
export function retryAfterOf({ headers }: IncomingMessage): number {
  const value = headers["retry-after"] ?? "";
  return Math.max(0, Number(value) * 1000 || Date.parse(value) - Date.now() || 0);
}
