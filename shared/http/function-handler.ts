import { Admitter } from "../admission/admitter.js";
import type { AdmissionDefinition } from "../admission/definition.js";
import type { KubeClient } from "../kube/client.js";
import { Engine } from "../reconcile/engine.js";
import type { FunctionDefinition } from "../reconcile/rule.js";
import type { SettingsSource } from "../settings/source.js";
import type { Logger } from "../telemetry/log.js";
import type { Handler } from "./handler.js";
import { reconcileHandler } from "./reconcile-handler.js";

/** The HTTP face of either sort of function. */
export function functionHandler(
  definition: FunctionDefinition | AdmissionDefinition,
  context: { client: KubeClient; settings: SettingsSource },
  log: Logger,
): Handler {
  if ("concerns" in definition) return new Admitter(definition, context, log).handler();
  return reconcileHandler(new Engine(context.client, context.settings, log), definition.name, log);
}
