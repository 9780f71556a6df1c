import type { Engine } from "../engine/engine.js";
import { Preview } from "../engine/preview.js";
import type { Trigger } from "../engine/trigger.js";
import { quoted } from "../support/display.js";
import { InputError, messageOf } from "../support/errors.js";
import type { Logger } from "../support/log.js";
import { type Handler, jsonHandler } from "./handler.js";
import { isPubSubDelivery, readPayload } from "./payload.js";

/** Leaves a last request 20 s within a platform timeout of 60 s. */
const DEADLINE_MS = 40_000;

/** Serves one function. 503 asks the queue to deliver again; everything else settles the event. */
export function reconcileHandler(engine: Engine, name: string, log: Logger): Handler {
  return jsonHandler(log, async (body, request) => {
    const query = new URLSearchParams(request.url?.split("?")[1]);
    const meant = query.get("function") ?? name;
    if (meant !== name) throw new InputError(`this is the function ${name}, not ${quoted(meant)}`);
    // Any spelling counts, since a slip here would write.
    const dryRun = [...query].some(([key, value]) => /^dry[-_]?run$/i.test(key) && value !== "false");
    let payload: Trigger;
    try {
      payload = readPayload(body);
    } catch (error) {
      if (!isPubSubDelivery(body)) throw error;
      // Redelivery cannot mend it, and would slow the whole subscription.
      log.error({ function: name }, `dropped an unreadable Pub/Sub message: ${messageOf(error)}`);
      return { status: 200, body: { function: name, results: [], error: messageOf(error) } };
    }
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
