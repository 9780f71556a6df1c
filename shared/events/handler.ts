import type { IncomingMessage, ServerResponse } from "node:http";
import { InputError, messageOf } from "../support/errors.js";
import { readBytes } from "../support/files.js";
import type { Logger } from "../support/log.js";
import { flushTracesBeforeAnswering } from "../support/tracing.js";
import { MAX_BODY_BYTES, parseJson } from "./payload.js";

/** functions-framework has read the body into `rawBody` already. A plain Node server has not. */
export type Request = IncomingMessage & { rawBody?: Buffer };
export type Handler = (request: Request, response: ServerResponse) => Promise<void>;
export type Answer = { status: number; body: unknown };

/** A JSON endpoint that never throws. An `InputError` is the sender's fault, and gets 400 with its cause. */
export function jsonHandler(
  log: Logger,
  answer: (body: unknown, request: Request) => Promise<Answer>,
): Handler {
  async function respond(request: Request): Promise<Answer> {
    if (request.method !== "POST") return { status: 405, body: { error: "send the payload with POST" } };
    try {
      const bytes = request.rawBody ?? (await readBytes(request, "the request's body", MAX_BODY_BYTES));
      return await answer(parseJson(bytes, "the request's body"), request);
    } catch (error) {
      log.error({}, `cannot serve a request: ${messageOf(error)}`);
      return { status: error instanceof InputError ? 400 : 500, body: { error: messageOf(error) } };
    }
  }

  return async (request, response) => {
    const { status, body } = await respond(request);
    await flushTracesBeforeAnswering();
    // Discarding the rest of a refused body lets the sender finish and read the answer.
    request.resume();
    const text = `${JSON.stringify(body)}\n`;
    response.writeHead(status, {
      "content-type": "application/json",
      "content-length": Buffer.byteLength(text),
    });
    response.end(text);
  };
}
