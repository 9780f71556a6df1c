import { isPubSubDelivery, readPayload } from "../events/payload.js";
import type { Engine, Trigger } from "../reconcile/engine.js";
import { Preview } from "../reconcile/preview.js";
import type { Logger } from "../telemetry/log.js";
import { messageOf } from "../text/errors.js";
import { type Handler, jsonHandler } from "./handler.js";

/** With the 15 s that a last request may take, this fits a platform timeout of 60 s. */
const DEADLINE_MS = 40_000;

/** Serves one function. 503 asks the queue to deliver again; everything else settles the event. */
export function reconcileHandler(engine: Engine, name: string, log: Logger): Handler {
  return jsonHandler(log, async (body, request) => {
    let payload: Trigger;
    try {
      payload = readPayload(body);
    } catch (error) {
      if (!isPubSubDelivery(body)) throw error;
      // Redelivery cannot mend it, and would slow the whole subscription.
      log.error({ function: name }, `dropped an unreadable Pub/Sub message: ${messageOf(error)}`);
      return { status: 200, body: { function: name, results: [], error: messageOf(error) } };
    }
    const dryRun = /[?&]dryRun(?!=false)\b/.test(request.url ?? "");
    const report = await engine.invoke(
      name,
      { traceparent: request.headers.traceparent?.toString(), ...payload },
      {
        deadline: Date.now() + DEADLINE_MS,
        preview: dryRun ? new Preview() : undefined,
      },
    );
    return { status: report.results.some(({ outcome }) => outcome === "failed") ? 503 : 200, body: report };
  });
}
