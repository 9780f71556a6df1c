import { didYouMean, isSlip } from "../support/suggest.js";
import { hasStatus, UnknownKindError } from "./errors.js";
import { groupOf, type Kind } from "./objects.js";
import type { Transport } from "./transport.js";

export type ApiResource = {
  name: string;
  kind: string;
  namespaced: boolean;
  singularName?: string;
  shortNames?: string[];
};
export type Served = { resource: string; namespaced: boolean };

export function apiRoot(apiVersion: string): string {
  return `/${groupOf(apiVersion) ? "apis" : "api"}/${apiVersion}`;
}

/** What one group version serves, subresources aside. Empty if it does not exist. */
export async function resourcesOf(transport: Transport, apiVersion: string): Promise<ApiResource[]> {
  try {
    const call = { doing: `discover ${apiVersion}`, path: apiRoot(apiVersion) };
    const { body } = await transport.call<{ resources?: ApiResource[] }>(call);
    return (body.resources ?? []).filter(({ name }) => !name.includes("/"));
  } catch (error) {
    if (hasStatus(error, 404)) return [];
    throw error;
  }
}

/** Finds each kind's plural and scope once. A kind that was not found is asked for again. */
export class Discovery {
  private readonly found = new Map<string, Promise<Served>>();

  constructor(private readonly transport: Transport) {}

  async resolve(kind: Kind): Promise<Served> {
    const { resource, namespaced } = kind;
    if (resource !== undefined && namespaced !== undefined) return { resource, namespaced };
    const key = `${kind.apiVersion} ${kind.kind}`;
    let served = this.found.get(key);
    if (!served) {
      served = this.ask(kind);
      this.found.set(key, served);
      served.catch(() => this.found.delete(key));
    }
    return served;
  }

  private async ask(kind: Kind): Promise<Served> {
    const resources = await resourcesOf(this.transport, kind.apiVersion);
    const match = resources.find((resource) => resource.kind === kind.kind);
    if (match) return { resource: match.name, namespaced: match.namespaced };
    const kinds = resources.map((resource) => resource.kind);
    throw new UnknownKindError(kind, isSlip(kind.kind, kinds) ? didYouMean(kind.kind, kinds) : "");
  }
}
