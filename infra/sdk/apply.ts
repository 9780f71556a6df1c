import { KubeClient } from "../../shared/kube/client.js";
import { type ApiError, hasStatus } from "../../shared/kube/errors.js";
import { describe, type KubeObject, type Live, refTo } from "../../shared/kube/objects.js";
import { retrying } from "../../shared/kube/retry.js";
import { ownedValues } from "../../shared/merge/ownership/extract.js";
import { valueAt } from "../../shared/merge/paths.js";
import { hasInexactNumber, isRecord } from "../../shared/support/json.js";
import { credentialsFor } from "../hosts/cluster-access.js";

/** Which cluster. The default is found as the command finds it. */
export type ClusterOptions = { kubeconfig?: string; context?: string };

export type Identity = { apiVersion: string; kind: string; metadata: { name: string; namespace?: string } };

export type ApplyOptions = ClusterOptions & {
  fieldManager: string;
  /** Take fields from their other owners. Without it, such a field is a `ConflictError`. */
  force?: boolean;
};

/** Another manager owns a field, with another value. Nothing was written, and trying again cannot help. */
export class ConflictError extends Error {
  override readonly name = "ConflictError";

  constructor(
    object: string,
    readonly conflicts: readonly { field: string; manager: string }[],
    options?: { cause?: unknown },
  ) {
    const owned = conflicts.map(({ field, manager }) => `${field} is owned by ${manager}`).join("; ");
    super(`cannot apply ${object}: ${owned}. Leave it out, or pass force: true to take it`, options);
  }
}

const clients = new Map<string, KubeClient>();

function clientFor({ kubeconfig, context }: ClusterOptions): KubeClient {
  const key = JSON.stringify([
    kubeconfig,
    context,
    process.env.KUBECONFIG,
    process.env.KUBEGRAFT_GKE_ENDPOINT,
  ]);
  const client = clients.get(key) ?? new KubeClient(credentialsFor({ kubeconfig, context }));
  clients.set(key, client);
  return client;
}

/**
 * Server-side apply: creates the object or merges into it, and returns what is stored. The configuration is
 * all that this manager owns from now on, so a field that it applied before and leaves out now is released.
 */
export async function apply<T extends Identity & { status?: never }>(
  configuration: T,
  options: ApplyOptions,
): Promise<Live<T>> {
  const { fieldManager, force } = options;
  const object = describe(refTo(configuration, configuration.metadata));
  if (!fieldManager) throw new TypeError(`cannot apply ${object}: a fieldManager is required`);
  if (
    configuration.status !== undefined ||
    valueAt(configuration, ["metadata", "managedFields"]) !== undefined
  ) {
    throw new TypeError(
      `cannot apply ${object}: it has a status or managedFields; to apply a live object, extract it first`,
    );
  }
  if (hasInexactNumber(configuration))
    throw new TypeError(`cannot apply ${object}: it has a number over 2^53, which cannot be written exactly`);
  const send = () =>
    clientFor(options)
      .apply(configuration, configuration, { fieldManager, force, fullAnswer: true })
      .catch((cause: unknown) => {
        // The engine would read again and decide anew. The same body would only fail the same way.
        if (hasStatus(cause, 409) || hasStatus(cause, 404)) throw finalError(object, cause);
        throw cause;
      });
  // The server answers with the object of the kind that `T` describes.
  return (await retrying(send)).object as Live<T>;
}

function finalError(object: string, cause: ApiError): Error {
  const conflicts = (cause.details.causes ?? [])
    .filter(({ reason }) => reason === "FieldManagerConflict")
    .map(({ field = "", message = "" }) => ({
      field: field.replace(/^\./, ""),
      manager: /"(.*?)"/.exec(message)?.[1] ?? message,
    }));
  return conflicts.length > 0
    ? new ConflictError(object, conflicts, { cause })
    : new Error(cause.message, { cause });
}

/** The live object that a configuration names, or `undefined` if there is none. */
export async function get<T extends Identity>(
  { apiVersion, kind, metadata }: T,
  options: ClusterOptions = {},
): Promise<Live<T> | undefined> {
  return retrying(() => clientFor(options).get<T>({ apiVersion, kind }, metadata));
}

/** What `fieldManager` has applied to a live object, as a configuration to edit and apply again. */
export function extract<T extends Identity = Identity>(live: Live<T>, fieldManager: string): T {
  const {
    apiVersion,
    kind,
    metadata: { name, namespace },
  }: KubeObject = live;
  const { metadata, ...owned } = ownedValues(live, fieldManager);
  const identity = { name, ...(namespace && { namespace }) };
  // A part of a `T` that keeps its identity is a `T`, since every other field is optional.
  return { apiVersion, kind, metadata: { ...identity, ...(isRecord(metadata) && metadata) }, ...owned } as T;
}
