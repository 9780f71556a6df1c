import type { PatchOperation } from "../merge/json-patch.js";
import { quoted } from "../support/display.js";
import { InputError } from "../support/errors.js";
import type { Fields } from "../support/json.js";
import { TooLargeError } from "../support/send.js";
import type { Credentials } from "./access/credentials.js";
import { apiRoot, Discovery } from "./discovery.js";
import { hasStatus, UnknownKindError } from "./errors.js";
import { isDnsLabel } from "./metadata-keys.js";
import { isPathSegment } from "./names.js";
import { ObjectSizes, PAGE_BYTES } from "./object-sizes.js";
import {
  describe,
  groupOf,
  hasName,
  type Kind,
  type KubeObject,
  type Live,
  NAMESPACE,
  type Name,
  refTo,
  SECRET,
  sameKind,
} from "./objects.js";
import { Schemas } from "./openapi.js";
import { type ApiCall, Transport } from "./transport.js";

/** A kind, and whether its objects' metadata is enough. */
export type View<T = unknown> = Kind<T> & { metadataOnly?: boolean };

/** The objects of a kind, narrowed by namespace, by name or by labels. */
export type Collection<T = unknown> = View<T> & Partial<Name> & { labelSelector?: string };

export type Page<T = unknown> = { items: Live<T>[]; resourceVersion: string; next?: string };
export type WatchEvent = { type: string; object: KubeObject & { code?: number } };

/** The answer holds metadata only unless `fullAnswer` is set. */
export type WriteOptions = { fieldManager: string; fullAnswer?: boolean; dryRun?: "All" };

/** A service account. */
export type Account = Required<Name>;

/** A `resourceVersion` for an apply that may only create. A create ignores the version, and an update fails on this one. */
export const ONLY_IF_ABSENT = "1";

/** Small pages keep peak memory low, at little cost in time. */
const PAGE_SIZE = 250;

/** What a page counts for in the process's budget, unless its objects are known to be large. */
const USUAL_PAGE_BYTES = PAGE_BYTES / 16;

/** Version 0 means any too, but the server then ignores the page size. */
const ANY_VERSION = { resourceVersion: "1", resourceVersionMatch: "NotOlderThan" };

export class KubeClient {
  readonly transport: Transport;
  readonly discovery: Discovery;
  readonly schemas: Schemas;
  /** Each tenant has its own, so that one tenant's large objects do not shrink another's pages. */
  readonly sizes: ObjectSizes;
  private readonly sizesByTenant = new Map<string, ObjectSizes>();

  constructor(
    readonly credentials: Credentials,
    private readonly acting?: { as: Account; for: KubeClient },
  ) {
    this.transport = acting?.for.transport ?? new Transport(credentials);
    this.discovery = acting?.for.discovery ?? new Discovery(this.transport);
    this.schemas = acting?.for.schemas ?? new Schemas(this.transport);
    this.sizes = acting?.for.sizesByTenant.get(this.tenant) ?? new ObjectSizes();
    acting?.for.sizesByTenant.set(this.tenant, this.sizes);
  }

  /** A client that impersonates the account in every request about objects, but for reading the account's own Namespace. */
  as(account: Account): KubeClient {
    return new KubeClient(this.credentials, { as: account, for: this });
  }

  /** Whose share of the event loop its work takes: the account's namespace, or else kubegraft's own. */
  get tenant(): string {
    return this.acting?.as.namespace ?? "";
  }

  /** The API server's time. Every time that we store is this one. */
  readonly now = (): number => this.transport.clock.now();

  /** `undefined` means that the object is absent. An absent kind throws. */
  async get<T>(view: View<T>, name: Name): Promise<Live<T> | undefined> {
    try {
      const expectedBytes = this.sizes.usualBytesOf(view);
      const { body, bytes } = await this.callOn<Live<T>>("read", view, name, {
        accept: acceptFor(view),
        expectedBytes,
      });
      this.sizes.saw(view, bytes);
      return identified(body, view);
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  page<T>(collection: Collection<T>, limit: number, next?: string): Promise<Page<T>> {
    return this.list(collection, { limit, continue: next });
  }

  /** A first page from the server's cache, which costs it far less and may be a little behind. */
  cachedPage<T>(collection: Collection<T>, limit: number): Promise<Page<T>> {
    return this.list(collection, { limit, ...ANY_VERSION }).catch((error: unknown) => {
      // A cache that is still filling refuses a list by name.
      if (!collection.name || !hasStatus(error, 429)) throw error;
      return this.page(collection, limit);
    });
  }

  async *pages<T>(collection: Collection<T>, { mayLag = false } = {}): AsyncGenerator<Page<T>> {
    let page = await (mayLag ? this.cachedPage(collection, PAGE_SIZE) : this.page(collection, PAGE_SIZE));
    yield page;
    while (page.next) {
      page = await this.page(collection, PAGE_SIZE, page.next);
      yield page;
    }
  }

  /** One watch request. The server ends it after `seconds`; silence past that is a dead connection. */
  async *watch(
    collection: Collection,
    {
      resourceVersion,
      seconds,
      ...control
    }: { resourceVersion: string; seconds: number } & Pick<ApiCall, "signal" | "opened">,
  ): AsyncGenerator<WatchEvent> {
    const query = { watch: true, allowWatchBookmarks: true, resourceVersion, timeoutSeconds: seconds };
    const call = await this.callForAll("watch", collection, query);
    const idleMs = seconds * 1100 + 1000;
    try {
      for await (const line of this.transport.lines({
        ...call,
        accept: acceptFor(collection),
        idleMs,
        ...control,
      })) {
        const event: WatchEvent = JSON.parse(line);
        if (event.type !== "ERROR") identified(event.object, collection);
        if (event.type === "ADDED" || event.type === "MODIFIED") this.sizes.saw(collection, line.length);
        yield event;
      }
    } catch (error) {
      rethrow(error, collection);
    }
  }

  /** Server-side apply. */
  async apply(
    kind: Kind,
    object: KubeObject,
    { fullAnswer, fieldManager, dryRun, force }: WriteOptions & { force?: boolean },
  ): Promise<{ created: boolean; object: KubeObject }> {
    const { status, body } = await this.callOn<KubeObject>("apply", kind, object.metadata, {
      method: "PATCH",
      contentType: "application/apply-patch+yaml",
      accept: acceptFor({ metadataOnly: !fullAnswer }),
      // An apply refuses unknown fields anyway. This spares the server a second parse, for keys that repeat.
      query: { dryRun, fieldManager, force, fieldValidation: "Ignore" },
      body: object,
    });
    return { created: status === 201, object: identified(body, kind) };
  }

  /** A merge patch for a map, and a JSON Patch for a list. */
  async patch(
    kind: Kind,
    name: Name,
    patch: Fields | PatchOperation[],
    { fullAnswer, fieldManager, dryRun, subresource }: WriteOptions & { subresource?: "status" },
  ): Promise<KubeObject> {
    const isJsonPatch = Array.isArray(patch);
    const { body } = await this.callOn<KubeObject>("patch", kind, name, {
      method: "PATCH",
      contentType: `application/${isJsonPatch ? "json" : "merge"}-patch+json`,
      accept: acceptFor({ metadataOnly: !fullAnswer }),
      // Otherwise a misspelled field would be dropped in silence, where an apply refuses it.
      query: { dryRun, fieldManager, fieldValidation: isJsonPatch ? "Strict" : undefined },
      body: patch,
      subresource,
    });
    return identified(body, kind);
  }

  /** Sends the whole object as a dry run: as a create, or in place of the `stored` one. The second needs only the right to patch. */
  async tryOut(
    object: KubeObject,
    { stored, fieldManager, signal }: { stored?: KubeObject; fieldManager: string; signal?: AbortSignal },
  ): Promise<KubeObject> {
    const { name, namespace } = object.metadata;
    const metadata = {
      ...object.metadata,
      ...(stored
        ? { resourceVersion: stored.metadata.resourceVersion }
        : !hasName(object) && { name: undefined }),
    };
    const value = { ...object, metadata };
    const path = await this.pathTo(object, namespace);
    const { body } = await this.transport.call<KubeObject>({
      doing: `try ${describe(refTo(object, object.metadata))}`,
      method: stored ? "PATCH" : "POST",
      path: stored ? `${path}/${encodeURIComponent(name)}` : path,
      contentType: stored && "application/json-patch+json",
      accept: acceptFor({ metadataOnly: true }),
      query: { dryRun: "All", fieldManager, fieldValidation: "Ignore" },
      body: stored ? [{ op: "replace", path: "", value }] : value,
      as: this.userFor(object, undefined),
      signal,
    });
    return body;
  }

  /** Deletes this very version of this very object, or fails with 409. */
  async delete(
    kind: Kind,
    { metadata }: KubeObject,
    { dryRun }: Pick<WriteOptions, "dryRun"> = {},
  ): Promise<void> {
    const preconditions = { uid: metadata.uid, resourceVersion: metadata.resourceVersion };
    // These two would otherwise leave their pods behind.
    const propagationPolicy = /^(Job|ReplicationController)$/.test(kind.kind) ? "Background" : undefined;
    await this.callOn("delete", kind, metadata, {
      method: "DELETE",
      body: { preconditions, propagationPolicy, dryRun: dryRun && [dryRun] },
    });
  }

  /** Asks the server whether this client has the right. */
  async may(verb: string, kind: Kind, { namespace, name }: Partial<Name>): Promise<boolean> {
    const { resource } = await this.discovery.resolve(kind);
    const { body } = await this.transport.call<{ status?: { allowed?: boolean } }>({
      doing: `ask for the right to ${verb} ${kind.kind} objects`,
      method: "POST",
      path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
      as: this.userFor(kind, undefined),
      body: {
        spec: { resourceAttributes: { verb, group: groupOf(kind.apiVersion), resource, namespace, name } },
      },
    });
    return body.status?.allowed === true;
  }

  /** The page may have fewer objects than the limit. */
  private async list<T>(
    collection: Collection<T>,
    query: ApiCall["query"] & { limit: number },
  ): Promise<Page<T>> {
    for (;;) {
      const limit = Math.min(query.limit, this.sizes.pageSizeOf(collection));
      try {
        const page = await this.listOnce(collection, { ...query, limit }, limit > 1 ? PAGE_BYTES : undefined);
        // Past the large objects, pages grow again.
        if (limit < query.limit && page.bytes < PAGE_BYTES / 4) this.sizes.setPageSize(collection, limit * 2);
        return page;
      } catch (error) {
        if (!(error instanceof TooLargeError)) throw error;
        this.sizes.setPageSize(collection, Math.ceil(limit / 8));
      }
    }
  }

  private async listOnce<T>(collection: Collection<T>, query: ApiCall["query"], mostBytes?: number) {
    type List = { items: Live<T>[] | null; metadata: { resourceVersion: string; continue?: string } };
    const call = await this.callForAll("list", collection, query);
    const expectedBytes =
      mostBytes && (this.sizes.pageSizeOf(collection) < Infinity ? PAGE_BYTES : USUAL_PAGE_BYTES);
    const { body, bytes } = await this.transport
      .call<List>({ ...call, mostBytes, expectedBytes, accept: acceptFor(collection, "List") })
      .catch((error: unknown) => rethrow(error, collection));
    this.sizes.saw(collection, bytes, body.items?.length ?? 0);
    return {
      items: (body.items ?? []).map((item) => identified(item, collection)),
      resourceVersion: body.metadata.resourceVersion,
      next: body.metadata.continue || undefined,
      bytes,
    };
  }

  private async callOn<T>(
    verb: string,
    kind: Kind,
    name: Name,
    {
      subresource,
      method,
      accept,
      contentType,
      query,
      body,
      expectedBytes,
    }: Partial<ApiCall> & { subresource?: string },
  ) {
    if (!isPathSegment(name.name))
      throw new InputError(`${quoted(name.name)} is not a valid ${kind.kind} name`);
    const object = describe(refTo(kind, name));
    if (!name.namespace && (await this.discovery.resolve(kind)).namespaced) {
      throw new InputError(`${object} needs a namespace`);
    }
    const path = `${await this.pathTo(kind, name.namespace)}/${encodeURIComponent(name.name)}${subresource ? `/${subresource}` : ""}`;
    const as = this.userFor(kind, method ? undefined : name.name);
    const aboutSecret = sameKind(kind, SECRET);
    return this.transport
      .call<T>({
        doing: `${verb} ${object}`,
        method,
        path,
        query,
        accept,
        contentType,
        body,
        as,
        aboutSecret,
        expectedBytes,
      })
      .catch((error: unknown) => rethrow(error, kind));
  }

  private async callForAll(verb: string, collection: Collection, query: ApiCall["query"]): Promise<ApiCall> {
    const fieldSelector = collection.name && `metadata.name=${collection.name.replace(/[\\,=]/g, "\\$&")}`;
    const labelSelector = collection.labelSelector || undefined;
    const path = await this.pathTo(collection, collection.namespace);
    return {
      doing: `${verb} ${collection.kind} objects`,
      path,
      as: this.userFor(collection, collection.name),
      query: { ...query, fieldSelector, labelSelector },
    };
  }

  /** Whom to impersonate. `read` is the name of the one object that the request only reads. */
  private userFor(kind: Kind, read: string | undefined): string | undefined {
    const account = this.acting?.as;
    if (!account || (sameKind(kind, NAMESPACE) && read === account.namespace)) return undefined;
    return `system:serviceaccount:${account.namespace}:${account.name}`;
  }

  private async pathTo(kind: Kind, namespace: string | undefined): Promise<string> {
    const { resource, namespaced } = await this.discovery.resolve(kind);
    if (!namespaced || !namespace) return `${apiRoot(kind.apiVersion)}/${resource}`;
    if (!isDnsLabel(namespace)) throw new InputError(`${quoted(namespace)} is not a valid namespace name`);
    return `${apiRoot(kind.apiVersion)}/namespaces/${namespace}/${resource}`;
  }
}

function acceptFor({ metadataOnly }: Pick<View, "metadataOnly">, suffix = ""): string | undefined {
  if (!metadataOnly) return undefined;
  return `application/json;as=PartialObjectMetadata${suffix};g=meta.k8s.io;v=v1,application/json`;
}

/** List items and metadata-only answers do not say what they are. */
function identified<T extends KubeObject>(object: T, { apiVersion, kind }: Kind): T {
  return Object.assign(object, { apiVersion, kind });
}

/** A 404 that names no object is about the resource itself. */
function rethrow(error: unknown, kind: Kind): never {
  throw hasStatus(error, 404) && !error.details.name ? new UnknownKindError(kind) : error;
}
