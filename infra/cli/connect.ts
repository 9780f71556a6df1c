import { Engine } from "../../shared/invocation/engine.js";
import { KubeClient } from "../../shared/kube/client.js";
import { hasStatus, UnknownKindError } from "../../shared/kube/errors.js";
import { everyObject } from "../../shared/kube/listing.js";
import type { KubeObject } from "../../shared/kube/objects.js";
import { describe, GRAFT, keyOf } from "../../shared/kube/objects.js";
import { retrying } from "../../shared/kube/retry.js";
import { camelCase } from "../../shared/rules/definition.js";
import { requireValid, type Settings } from "../../shared/rulesets/settings.js";
import { readSettingsFile, SettingsSource } from "../../shared/rulesets/settings-source.js";
import { printable } from "../../shared/support/display.js";
import { InputError } from "../../shared/support/errors.js";
import { fieldOf } from "../../shared/support/json.js";
import { didYouMean } from "../../shared/support/suggest.js";
import { type AccessOptions, credentialsFor } from "../hosts/cluster-access.js";
import { settingsPlace, traceIfAsked } from "../hosts/environment.js";
import { type FunctionsOption, loadFunctions } from "./files/load-functions.js";
import { SettingsWithGrafts } from "./graft-settings.js";
import type { GraftOptions } from "./options.js";

export type ConnectOptions = AccessOptions &
  FunctionsOption &
  GraftOptions & {
    config?: string;
    /** The command is about Grafts, so it works where there are no settings, or where the caller may not read them. */
    forGrafts?: boolean;
    /** Only the Grafts of this namespace run, and no other function. */
    onlyIn?: string;
    asCaller?: boolean;
  };

export type Connection = Awaited<ReturnType<typeof connect>>;

export function clientFor(options: AccessOptions): KubeClient {
  return new KubeClient(credentialsFor(options));
}

/** Finds each mistake that needs no request first: in a settings file, then in the kubeconfig. */
export async function connect(options: ConnectOptions) {
  const { filename, sandbox } = options;
  const functions = await loadFunctions(options);
  const grafts = filename && (await (await import("./files/graft-files.js")).readGrafts(filename, options));
  const place = settingsPlace(options.config);
  if (sandbox && place.file) await readSettingsFile(place.file, functions, place);
  const settingsOn = (client: KubeClient, hasGrafts: boolean) =>
    hasGrafts || options.forGrafts || options.onlyIn
      ? Object.assign(new SettingsWithGrafts(client, functions, place), {
          alone: Boolean(grafts ?? options.onlyIn) && !options.config,
        })
      : new SettingsSource(client, functions, place);
  const inCluster = (client: KubeClient) => ({
    client,
    settings: settingsOn(client, Boolean(grafts)),
    admitted: [],
  });
  const { client, settings, admitted } = sandbox
    ? await (await import("./throwaway.js")).sandboxHolding(sandbox, {
        given: grafts?.map(({ object }) => object),
        settingsOn,
      })
    : inCluster(clientFor(options));
  if (settings.file) requireValid(await settings.load());
  await client.credentials.get();
  await traceIfAsked("kubegraft");
  const beside = new Set(sandbox ? [] : grafts?.flatMap(({ sourcesBeside }) => sourcesBeside.map(describe)));
  for (const source of beside)
    console.error(
      printable(
        `warning: -f takes only Grafts, so they read the cluster's ${source}, and not the one in the files`,
      ),
    );
  const given = grafts && (await Promise.all(grafts.map(({ object }) => withDeployedStatus(client, object))));
  if (given && options.prune) given.push(...(await prunedBy(client, given, options.namespace)));
  const engine = new Engine(client, settings, undefined, {
    given,
    namespace: options.onlyIn,
    cluster: options.cluster,
    asCaller: Boolean(sandbox) || options.asCaller,
  });
  return { client, settings, functions, engine, admitted };
}

/** What the Graft of that name has written, if there is one that the caller may read, so that an edit releases it. */
async function withDeployedStatus(client: KubeClient, object: KubeObject): Promise<KubeObject> {
  const deployed = await retrying(() => client.get(GRAFT, object.metadata)).catch((error: unknown) => {
    if (!(error instanceof UnknownKindError) && !hasStatus(error, 403)) throw error;
  });
  return deployed ? { ...object, ...{ status: fieldOf(deployed, "status") } } : object;
}

/** The deployed Grafts that the files lack, as if each had just been deleted. A `namespace` narrows that to it and to the files' namespaces. */
export async function prunedBy(
  client: KubeClient,
  given: readonly KubeObject[],
  namespace: string | undefined,
): Promise<KubeObject[]> {
  const kept = new Set(given.map(({ metadata }) => keyOf(metadata)));
  const places = namespace
    ? new Set([namespace, ...given.map(({ metadata }) => metadata.namespace)])
    : [undefined];
  const deployed = await Promise.all(
    [...places].map((place) => everyObject(client, { ...GRAFT, namespace: place })),
  );
  const deletionTimestamp = new Date().toISOString();
  return deployed
    .flat()
    .filter(({ metadata }) => !kept.has(keyOf(metadata)))
    .map((object) => ({ ...object, metadata: { ...object.metadata, deletionTimestamp } }));
}

/** An unreachable server or invalid settings is one error, not one for each function. `judge` says how valid they must be. */
export async function connectAndLoad(
  options: ConnectOptions,
  judge: (settings: Settings) => unknown = requireValid,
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
