/** A function whose rule each test supplies. */
import { expect } from "vitest";
import * as z from "zod/mini";
import { Preview } from "../../shared/engine/read/preview.js";
import { unique } from "./objects.js";

export const US = "kubegraft-trial";
const rulesById = new Map();

export const trial = {
  name: "trial",
  settings: z.object({ id: z.string() }),
  rules: ({ id }) => rulesById.get(id),
};

/** Turns on a rule for the object's kind. It wants `wish`, which may be a function, until `sweep` is given another. It is not paced, and restores only if asked to. */
export async function govern(cluster, object, { wish, ...rule }, section = {}) {
  const id = unique("rule");
  let wanted = wish;
  const want = (...args) => (typeof wanted === "function" ? wanted(...args) : wanted);
  rulesById.set(id, [{ target: { apiVersion: object.apiVersion, kind: object.kind }, want, ...rule }]);
  const configure = (more) =>
    cluster.configure({ trial: { id, rollout: false, onRelease: "remove", ...section, ...more } });
  await configure();

  const governed = {
    configure,
    /** Reconciles the object, and returns its result. */
    once(next = wanted, options = {}) {
      wanted = next;
      return cluster.reconcile("trial", object, options);
    },
    /** As `once`, and it must succeed and settle: a preview and another sweep find nothing, and send no write. */
    async sweep(next) {
      const result = await governed.once(next);
      expect(result.reason).toBeUndefined();
      const sent = cluster.proxy.writes.length;
      for (const options of [{ preview: new Preview() }, {}]) {
        const { outcome, changes } = await governed.once(wanted, options);
        expect({ outcome, changes }, "it settles").toEqual({
          outcome: result.outcome === "deleted" ? "skipped" : "unchanged",
          changes: [],
        });
      }
      expect(cluster.proxy.writes.slice(sent), "it settles").toEqual([]);
      return result;
    },
    async release() {
      await configure({ mode: "release" });
      return governed.sweep();
    },
  };
  return governed;
}

/** Server-side apply with no force, as Argo CD's `ServerSideApply` or `kubectl apply --server-side` would send it. */
export async function applyGently(cluster, object, fieldManager = "argo") {
  return (await cluster.client.apply(object, object, { fieldManager, fullAnswer: true })).object;
}

/** All of an object but its identity, its status and what the server keeps for itself. */
export function contentOf({ apiVersion: _version, kind: _kind, status: _status, metadata, ...content }) {
  const { labels, annotations, finalizers, ownerReferences } = metadata;
  return JSON.parse(
    JSON.stringify({ metadata: { labels, annotations, finalizers, ownerReferences }, ...content }),
  );
}

export const ownershipOf = ({ metadata: { managedFields = [] } }) =>
  Object.fromEntries(
    managedFields.map(({ manager, operation, fieldsV1 }) => [`${manager} ${operation}`, fieldsV1]),
  );
