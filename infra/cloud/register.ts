import { http } from "@google-cloud/functions-framework";
import { ADMISSIONS, FUNCTIONS } from "../../functions/index.js";
import { functionHandler } from "../../shared/http/function-handler.js";
import { KubeClient } from "../../shared/kube/client.js";
import { camelCase } from "../../shared/reconcile/rule.js";
import { SettingsSource } from "../../shared/settings/source.js";
import { createLogger } from "../../shared/telemetry/log.js";
import { startTracing } from "../../shared/telemetry/tracing.js";
import { credentialsFor } from "./cluster-access.js";

/** A deployable folder's entry point. It knows every built-in function's settings, to judge the document whole. */
export async function register(name: string): Promise<void> {
  const definition = [...FUNCTIONS, ...ADMISSIONS].find((each) => each.name === name);
  if (!definition) throw new Error(`there is no function ${name}`);
  const client = new KubeClient(credentialsFor({}));
  const settings = new SettingsSource(client, FUNCTIONS);
  await startTracing(`kubegraft-${name}`);
  http(camelCase(name), functionHandler(definition, { client, settings }, createLogger()));
}
