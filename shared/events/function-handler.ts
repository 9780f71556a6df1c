import { Admitter } from "../engine/admitter.js";
import { Engine } from "../engine/engine.js";
import type { KubeClient } from "../kube/client.js";
import type { AdmissionDefinition } from "../rules/admission.js";
import type { FunctionDefinition } from "../rules/rule.js";
import type { SettingsSource } from "../rules/settings-source.js";
import type { Logger } from "../support/log.js";
import { type Handler, jsonHandler } from "./handler.js";
import { reconcileHandler } from "./reconcile-handler.js";
import { readReview, reviewAnswer } from "./review.js";

/** The HTTP face of either sort of function. A host that stops a process between requests must not let it watch. */
export function functionHandler(
  definition: FunctionDefinition | AdmissionDefinition,
  context: { client: KubeClient; settings: SettingsSource },
  log: Logger,
  { mayWatch = false } = {},
): Handler {
  if (!("concerns" in definition))
    return reconcileHandler(new Engine(context.client, context.settings, log), definition.name, log);
  const admitter = new Admitter(definition, context, log);
  if (mayWatch) void admitter.watch();
  return admissionHandler(admitter, log);
}

function admissionHandler(admitter: Admitter, log: Logger): Handler {
  return jsonHandler(log, async (body) => {
    const { uid, pod } = readReview(body);
    return { status: 200, body: reviewAnswer(uid, await admitter.admit(pod)) };
  });
}
