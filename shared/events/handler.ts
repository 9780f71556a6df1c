import { randomUUID } from "node:crypto";
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http";
import { FairPool } from "../support/budget/fair-pool.js";
import { InputError, messageOf } from "../support/errors.js";
import { MIB, readBytes } from "../support/files.js";
import type { Logger } from "../support/log.js";
import { flushTracesBeforeAnswering } from "../support/tracing/tracing.js";
import { isPubSubDelivery, MAX_BODY_BYTES, parseJson } from "./payload.js";

/** functions-framework has read the body into `rawBody` already. A plain Node server has not. */
export type Request = IncomingMessage & {
  rawBody?: Buffer;
  /** The `signal` aborts when the caller has gone. */
  arrival?: { arrivedAt: number; signal: AbortSignal };
};

/** A parsed body takes many times its bytes. A large one stays in its socket until it has room here. */
const BODIES = new FairPool(12 * MIB);
const LIGHT_BYTES = 32 * 1024;
export type Handler = (request: Request, response: ServerResponse) => Promise<void>;
export type Answer = { status: number; body: unknown };
export type Serve = (body: unknown, request: Request) => Promise<Answer>;

/** The sender should try again later. */
export class BusyError extends Error {}

export const queryOf = ({ url }: Request) => new URLSearchParams(url?.replace(/^[^?]*/, ""));

/** A function's JSON endpoint, which never throws. An `InputError` is the sender's fault, and gets 400 with its cause. */
export function jsonHandler(name: string, log: Logger, serve: Serve): Handler {
  async function respond(request: Request): Promise<Answer> {
    if (request.method !== "POST") return { status: 405, body: { error: "send the payload with POST" } };
    let body: unknown;
    try {
      const bytes = request.rawBody ?? (await readBytes(request, "the request's body", MAX_BODY_BYTES));
      body = parseJson(bytes, "the request's body");
      return await serve(body, request);
    } catch (cause) {
      const error = messageOf(cause);
      if (cause instanceof InputError && !(cause instanceof MisroutedError) && isPubSubDelivery(body)) {
        // Redelivery cannot fix it, and would slow the whole subscription.
        log.error({ function: name }, `dropped an unreadable Pub/Sub message: ${error}`);
        return { status: 200, body: { function: name, results: [], error } };
      }
      log.error({}, `cannot serve a request: ${error}`);
      return {
        status: cause instanceof InputError ? 400 : cause instanceof BusyError ? 503 : 500,
        body: { error },
      };
    }
  }

  return async (request, response) => {
    const caller = new AbortController();
    request.arrival = { arrivedAt: Date.now(), signal: caller.signal };
    response.on("close", () => response.writableEnded || caller.abort(new Error("its caller has gone")));
    const bytes = Number(request.headers["content-length"] ?? 0);
    const giveBack = bytes > LIGHT_BYTES && !request.rawBody ? await BODIES.borrow("", bytes) : undefined;
    if (caller.signal.aborted) return giveBack?.();
    const answer = await respond(request).finally(giveBack);
    await flushTracesBeforeAnswering();
    // Discarding the rest of a refused body lets the sender finish and read the answer.
    request.resume();
    const { text, headers } = replyTo(request, name, answer);
    response.writeHead(answer.status, { ...headers, "content-length": Buffer.byteLength(text) });
    if (text.length < 4000) return void response.end(text);
    // If the next request comes while a large answer still counts as unsent, Node 20 drops the connection with HPE_PAUSED.
    const whole = Buffer.from(text);
    response.write(whole.subarray(0, -1), () => response.end(whole.subarray(-1)));
  };
}

/** The address is wrong and the message is good, so a queue must keep it. */
export class MisroutedError extends InputError {}

/**
 * A broker takes a success for a failure unless it is empty or a CloudEvent. One that asks for a reply would publish it,
 * so it gets none. Any other sender of a binary CloudEvent gets its report, as one.
 */
function replyTo(
  { headers }: Request,
  name: string,
  { status, body }: Answer,
): { text: string; headers: OutgoingHttpHeaders } {
  if (status === 200 && /\breply\b/.test(String(headers.prefer))) return { text: "", headers: {} };
  const asEvent = status === 200 &&
    headers["ce-specversion"] && {
      "ce-specversion": "1.0",
      "ce-type": "dev.kubegraft.report.v1",
      "ce-source": name,
      "ce-id": randomUUID(),
    };
  return { text: `${JSON.stringify(body)}\n`, headers: { "content-type": "application/json", ...asEvent } };
}
