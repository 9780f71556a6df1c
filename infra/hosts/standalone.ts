import { type Hosting, serveFunction } from "../../shared/events/function-handler.js";
import { type Handler, jsonHandler } from "../../shared/events/handler.js";
import { KubeClient } from "../../shared/kube/client.js";
import type { AdmissionDefinition } from "../../shared/rules/admission.js";
import type { FunctionDefinition } from "../../shared/rules/definition.js";
import { SettingsSource } from "../../shared/rulesets/settings-source.js";
import type { Logger } from "../../shared/support/log.js";
import { type AccessOptions, credentialsFor, fleetFor } from "./cluster-access.js";
import { settingsPlace, traceIfAsked } from "./environment.js";
import { type Place, serveFleet } from "./fleet-handler.js";
import { createLogger } from "./logger.js";

/** One function, for one cluster or a fleet. `known` are the functions whose sections it must be able to read. */
export function standaloneHandler(
  definition: FunctionDefinition | AdmissionDefinition,
  known: readonly FunctionDefinition[],
  options: AccessOptions & { config?: string } = {},
  { log = createLogger({ mayJoinLines: false }), mayWatch, reviewed }: Hosting & { log?: Logger } = {},
): Handler {
  const [fleet, place] = [fleetFor(options), settingsPlace(options.config)];
  const open = ({ client, cluster }: Place) =>
    serveFunction(definition, { client, cluster, settings: new SettingsSource(client, known, place) }, log, {
      mayWatch: mayWatch && !fleet,
      reviewed,
    });
  const serve = fleet ? serveFleet(fleet, open) : open({ client: new KubeClient(credentialsFor(options)) });
  const handler = jsonHandler(definition.name, log, serve);
  const tracing = traceIfAsked(`kubegraft-${definition.name}`);
  return (request, response) => tracing.then(() => handler(request, response));
}
