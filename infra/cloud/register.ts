import { http } from "@google-cloud/functions-framework";
import { FUNCTIONS } from "../../functions/index.js";
import { reconcileHandler } from "../../shared/http/reconcile-handler.js";
import { KubeClient } from "../../shared/kube/client.js";
import { KubeconfigCredentials } from "../../shared/kube/credentials.js";
import { Engine } from "../../shared/reconcile/engine.js";
import { camelCase } from "../../shared/reconcile/rule.js";
import { SettingsSource } from "../../shared/settings/source.js";
import { createLogger } from "../../shared/telemetry/log.js";

/** A deployable folder's entry point. It knows every built-in function's settings, to judge the document whole. */
export function register(name: string): void {
  const log = createLogger();
  const client = new KubeClient(new KubeconfigCredentials({}));
  const engine = new Engine(client, new SettingsSource(client, FUNCTIONS), log);
  http(camelCase(name), reconcileHandler(engine, name, log));
}
