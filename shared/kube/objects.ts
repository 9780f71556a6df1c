import type { ManagedFieldsEntry } from "../merge/ownership/ownership.js";
import { fieldOf } from "../support/json.js";

export type OwnerReference = {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
};

export type ObjectMeta = {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  managedFields?: ManagedFieldsEntry[];
};

export type KubeObject = { apiVersion: string; kind: string; metadata: ObjectMeta };

/** An object as the server returns it: a type's own fields, with full metadata. */
export type Live<T = unknown> = Omit<T, keyof KubeObject> & KubeObject;

export type Name = { namespace?: string; name: string };

/** Names one object. This is all that crosses the queue. */
export type Ref = { apiVersion: string; kind: string } & Name;

/** A kind of object, of type `T`. With `resource` and `namespaced` it needs no discovery request. */
export type Kind<T = unknown> = {
  apiVersion: string;
  kind: string;
  /** The plural in URLs and roles. */
  resource?: string;
  namespaced?: boolean;
  /** Never set: it only carries `T`. */
  readonly type?: T;
};

type Data = { data?: Record<string, string> };

export const NAMESPACE: Kind = {
  apiVersion: "v1",
  kind: "Namespace",
  resource: "namespaces",
  namespaced: false,
};
export const CONFIG_MAP: Kind<Data & { binaryData?: Record<string, string> }> = {
  apiVersion: "v1",
  kind: "ConfigMap",
  resource: "configmaps",
  namespaced: true,
};
export const SECRET: Kind<Data> = { apiVersion: "v1", kind: "Secret", resource: "secrets", namespaced: true };
export const GRAFT = {
  apiVersion: "kubegraft.dev/v1alpha1",
  kind: "Graft",
  resource: "grafts",
  namespaced: true,
} satisfies Kind;
export const EVENT: Kind<{ count?: number; reason?: string; message?: string }> = {
  apiVersion: "v1",
  kind: "Event",
  resource: "events",
  namespaced: true,
};

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

/** Versions of one kind are views of the same objects. */
export function sameKind(a: Kind, b: Kind): boolean {
  return a.kind === b.kind && groupOf(a.apiVersion) === groupOf(b.apiVersion);
}

export function refTo({ apiVersion, kind }: Kind, { namespace, name }: Name): Ref {
  return namespace ? { apiVersion, kind, namespace, name } : { apiVersion, kind, name };
}

/** `namespace/name`, or the bare name. The server lists objects in this key's order. */
export function keyOf({ namespace, name }: Name): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function nameFromKey(key: string): Name {
  const slash = key.indexOf("/");
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** Tells objects of any kinds apart. */
export function idOf(ref: Ref): string {
  return `${groupOf(ref.apiVersion)} ${ref.kind} ${keyOf(ref)}`;
}

export function describe(ref: Ref): string {
  return `${ref.kind} ${keyOf(ref)}`;
}

/** The object's controlling owner, if it is of the given kind. */
export function controllerOf(object: KubeObject, kind: Kind): OwnerReference | undefined {
  return object.metadata.ownerReferences?.find((owner) => owner.controller && sameKind(owner, kind));
}

export const PAUSED = "kubegraft.dev/paused";

/** A pause should hold however it is spelled. */
export function isPaused(object: { metadata: Pick<ObjectMeta, "annotations"> }): boolean {
  return /^(true|yes|on)$/i.test(object.metadata.annotations?.[PAUSED] ?? "");
}

/** It lists the Grafts that a team has taken off its object, each as `namespace/name`. */
export const EXCEPT = "kubegraft.dev/except";

export function optOutsOf({ metadata }: KubeObject): string[] {
  return metadata.annotations?.[EXCEPT]?.split(/[\s,]+/) ?? [];
}

/** An object that is being created under `generateName` has no name yet. Its prefix stands in, for messages and for matching. */
export function hasName({ metadata }: KubeObject): boolean {
  return Boolean(metadata.uid) || metadata.name !== fieldOf(metadata, "generateName");
}
