import { functionHandler } from "../../shared/events/function-handler.js";
import type { Handler } from "../../shared/events/handler.js";
import { KubeClient } from "../../shared/kube/client.js";
import type { ClusterOptions } from "../../shared/kube/kubeconfig.js";
import type { AdmissionDefinition } from "../../shared/rules/admission.js";
import type { FunctionDefinition } from "../../shared/rules/rule.js";
import { SettingsSource } from "../../shared/rules/settings-source.js";
import { credentialsFor } from "./cluster-access.js";
import { settingsPlace, traceIfAsked } from "./environment.js";
import { createLogger } from "./logger.js";

/** One function in a host that is not ours. It is told of the others, to judge the settings whole. */
export function standaloneHandler(
  definition: FunctionDefinition | AdmissionDefinition,
  known: readonly FunctionDefinition[],
  options: ClusterOptions & { config?: string } = {},
): Handler {
  const client = new KubeClient(credentialsFor(options));
  const settings = new SettingsSource(client, known, settingsPlace(options.config));
  const handler = functionHandler(definition, { client, settings }, createLogger());
  const tracing = traceIfAsked(`kubegraft-${definition.name}`);
  return (request, response) => tracing.then(() => handler(request, response));
}
