/** kubectl's names for a kind: `Deployment`, `deployments`, `deploy`, `deployments.apps`, `deployments.v1.apps`. */
import { InputError } from "../support/errors.js";
import { didYouMean } from "../support/suggest.js";
import { resourcesOf } from "./discovery.js";
import { groupOf, type Kind } from "./objects.js";
import type { Transport } from "./transport.js";

type Named = Kind & { shortNames?: string[] };

export function findKind<K extends Named>(typed: string, kinds: readonly K[]): K | undefined {
  const [name, ...rest] = typed.toLowerCase().split(".");
  const suffix = rest.join(".");
  const inGroup = kinds.filter(({ apiVersion }) => {
    const group = groupOf(apiVersion);
    const versioned = group ? `${apiVersion.slice(group.length + 1)}.${group}` : apiVersion;
    return suffix === "" || suffix === versioned || `${group}.`.startsWith(`${suffix}.`);
  });
  return (
    inGroup.find(({ kind, resource }) => name === kind.toLowerCase() || name === resource) ??
    inGroup.find(({ shortNames = [] }) => shortNames.some((short) => short === name))
  );
}

/** Asks the cluster. Core kinds come first and preferred versions before others, as in kubectl. */
export async function discoverKind(transport: Transport, typed: string): Promise<Kind> {
  const core = await kindsIn(transport, "v1");
  const early = findKind(typed, core);
  if (early) return early;
  const kinds = await kindsOfGroups(transport);
  const found = findKind(typed, kinds);
  if (found) return found;
  const known = [...core, ...kinds].map(({ resource }) => resource);
  throw new InputError(`the cluster has no kind called "${typed}"${didYouMean(typed, known)}`);
}

export async function allKinds(transport: Transport) {
  return [...(await kindsIn(transport, "v1")), ...(await kindsOfGroups(transport))];
}

async function kindsOfGroups(transport: Transport) {
  type Version = { groupVersion: string };
  type Groups = { groups: { preferredVersion: Version; versions: Version[] }[] };
  const { groups } = (await transport.call<Groups>({ doing: "discover the API groups", path: "/apis" })).body;
  const versions = [
    ...groups.map((group) => group.preferredVersion),
    ...groups.flatMap((group) => group.versions),
  ];
  const unique = [...new Set(versions.map(({ groupVersion }) => groupVersion))];
  // One aggregated API that is down must not hide the rest.
  return (await Promise.all(unique.map((version) => kindsIn(transport, version).catch(() => [])))).flat();
}

async function kindsIn(transport: Transport, apiVersion: string) {
  const resources = await resourcesOf(transport, apiVersion);
  return resources.map(({ kind, name, namespaced, shortNames }) => ({
    apiVersion,
    kind,
    resource: name,
    namespaced,
    shortNames,
  }));
}
