import { KubeClient } from "../../shared/kube/client.js";
import type { ClusterOptions } from "../../shared/kube/kubeconfig.js";
import { retrying } from "../../shared/kube/retry.js";
import { camelCase } from "../../shared/rules/rule.js";
import { type Settings, whole } from "../../shared/rules/settings.js";
import { SettingsSource } from "../../shared/rules/settings-source.js";
import { InputError } from "../../shared/support/errors.js";
import { didYouMean } from "../../shared/support/suggest.js";
import { credentialsFor } from "../hosts/cluster-access.js";
import { settingsPlace, traceIfAsked } from "../hosts/environment.js";
import { type FunctionsOption, loadFunctions } from "./load-functions.js";

export type ConnectOptions = ClusterOptions & FunctionsOption & { config?: string };

export type Connection = Awaited<ReturnType<typeof connect>>;

export function clientFor(options: ClusterOptions): KubeClient {
  return new KubeClient(credentialsFor(options));
}

/** Finds each mistake that needs no request first: in a settings file, then in the kubeconfig. */
export async function connect(options: ConnectOptions) {
  const client = clientFor(options);
  const functions = await loadFunctions(options);
  const settings = new SettingsSource(client, functions, settingsPlace(options.config));
  if (settings.file) whole(await settings.load());
  await client.credentials.get();
  await traceIfAsked("kubegraft");
  return { client, settings, functions };
}

/** An unreachable server or invalid settings is one error, not one for each function. `judge` says how valid they must be. */
export async function connectAndLoad(
  options: ConnectOptions,
  judge: (settings: Settings) => unknown = whole,
) {
  const connection = await connect(options);
  const { client, settings } = connection;
  const loaded = await retrying(async () => {
    if (settings.file) await client.transport.call({ doing: "read the server's version", path: "/version" });
    return settings.load();
  });
  judge(loaded);
  return { ...connection, loaded };
}

export function functionNamed<F extends { name: string }>(typed: string, functions: readonly F[]): F {
  const found = functions.find(({ name }) => name === typed || camelCase(name) === typed);
  if (found) return found;
  const names = functions.map(({ name }) => name);
  throw new InputError(
    `there is no function "${typed}"${didYouMean(typed, names) || "."} The functions are ${names.join(", ")}`,
  );
}
