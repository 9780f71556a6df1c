import { admitterFor } from "../admission/rule-admitter.js";
import { Preview } from "../engine/read/preview.js";
import { Engine } from "../invocation/engine.js";
import type { KubeClient } from "../kube/client.js";
import type { AdmissionDefinition, LeftOut } from "../rules/admission.js";
import type { FunctionDefinition } from "../rules/definition.js";
import type { SettingsSource } from "../rulesets/settings-source.js";
import { quoted } from "../support/display.js";
import { type Logger, withFields } from "../support/log.js";
import { MisroutedError, queryOf, type Serve } from "./handler.js";
import { readPayload } from "./payload.js";
import { readReview, reviewAnswer } from "./review.js";

/** With `failed`, the write was let through, and some rule was not applied to it. */
export type ReviewOutcome = "patched" | "unchanged" | "denied" | "failed";

export type Hosting = { mayWatch?: boolean; reviewed?(outcome: ReviewOutcome, leftOut: LeftOut[]): void };

/** Either sort of function, for one cluster. A host that stops a process between requests must not let it watch. */
export function serveFunction(
  definition: FunctionDefinition | AdmissionDefinition,
  { cluster, ...context }: { client: KubeClient; settings: SettingsSource; cluster?: string },
  anyLog: Logger,
  { mayWatch, reviewed }: Hosting = {},
): Serve {
  const log = withFields(anyLog, { cluster });
  if (!("concerns" in definition))
    return serveReconciler(new Engine(context.client, context.settings, log, { cluster }), definition.name);
  const admitter = admitterFor(definition, context, log);
  if (mayWatch) void admitter.watch();
  return async (body, { arrival }) => {
    const { uid, admission } = readReview(body);
    const verdict = await admitter.admit(admission && { ...admission, ...arrival });
    reviewed?.(
      "deny" in verdict
        ? "denied"
        : verdict.hasFailed
          ? "failed"
          : verdict.patch.length > 0
            ? "patched"
            : "unchanged",
      ("patch" in verdict && verdict.leftOut) || [],
    );
    return { status: 200, body: reviewAnswer(uid, verdict) };
  };
}

/** Leaves a last request 20 s within a platform timeout of 60 s. */
const DEADLINE_MS = 40_000;

/** Serves one function. 503 asks the queue to deliver again; everything else settles the event. */
export function serveReconciler(engine: Engine, name: string): Serve {
  return async (body, request) => {
    const query = queryOf(request);
    const meant = query.get("function") ?? name;
    if (meant !== name) throw new MisroutedError(`this is the function ${name}, not ${quoted(meant)}`);
    // Any spelling counts, since a slip here would write.
    const dryRun = [...query].some(([key, value]) => /^dry[-_]?run$/i.test(key) && value !== "false");
    const report = await engine.invoke(
      name,
      { traceparent: request.headers.traceparent?.toString(), ...readPayload(body) },
      { deadline: Date.now() + DEADLINE_MS, preview: dryRun ? new Preview() : undefined },
    );
    return { status: report.results.some(({ outcome }) => outcome === "failed") ? 503 : 200, body: report };
  };
}
