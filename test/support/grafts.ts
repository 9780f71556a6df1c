/** Grafts for tests, with the roles that `kubegraft rbac -f` prints for them. */
import { afterEach, expect } from "vitest";
import { graftCrd } from "../../functions/graft/crd.js";
import { readGrafts } from "../../infra/cli/files/graft-files.js";
import { accountManifests } from "../../infra/cli/roles.js";
import { GRAFT } from "../../shared/kube/objects.js";
import { grantsOfAccount } from "../../shared/rulesets/grants.js";
import { useCluster } from "./cluster.js";
import { unique } from "./objects.js";
import { scratchFile } from "./scratch.js";
import { builtInCrds } from "./upstream.js";

export const v1 = (kind) => ({ apiVersion: "v1", kind });
export const DEPLOYMENT = { apiVersion: "apps/v1", kind: "Deployment" };
export const labelled = (labels) => ({ metadata: { labels } });

export const graftOf = (namespace, spec, name = unique("graft")) => ({
  apiVersion: GRAFT.apiVersion,
  kind: GRAFT.kind,
  metadata: { namespace, name },
  spec,
});

/** A Graft over the ConfigMaps of its own namespace. */
export const onConfigMaps = (namespace, { match, ...spec }) =>
  graftOf(namespace, { match: { kinds: [v1("ConfigMap")], ...match }, ...spec });

export const edited = (graft, spec) => ({ ...graft, spec: { ...graft.spec, ...spec } });

/** A cluster with the CRD. Each test's Grafts are dropped after it, with nothing released. */
export function useGraftCluster({ crds = [], ...options } = {}) {
  const cluster = useCluster({ ...options, crds: () => [...builtInCrds(), graftCrd(), ...crds] });

  /** Returns once the server has taken the roles in. */
  cluster.grant = async (graft) => {
    const [{ section }] = await readGrafts([scratchFile("graft.json", graft)]);
    const grants = grantsOfAccount(section);
    await cluster.applyAll(accountManifests([{ ...section, grants }]));
    const user = `system:serviceaccount:${section.account.namespace}:graft`;
    const last = new Map(
      grants.filter(({ names }) => names?.length !== 0).map((grant) => [grant.namespace, grant]),
    );
    for (const { group, resource, namespace, names, verbs } of last.values())
      await expect
        .poll(() => cluster.allows(user, { group, resource, namespace, name: names?.[0], verb: verbs[0] }))
        .toBe(true);
  };
  cluster.allows = async (user, resourceAttributes) => {
    const body = { spec: { user, resourceAttributes } };
    return (await cluster.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", { body })).status
      .allowed;
  };
  cluster.install = async (graft) => {
    await cluster.grant(graft);
    await cluster.apply(graft);
    return graft;
  };
  /** The Ready condition, if it is about the Graft as it is now. */
  cluster.condition = async (graft) => {
    const { metadata, status } = (await cluster.get(graft)) ?? {};
    return status?.conditions?.find(({ observedGeneration }) => observedGeneration === metadata.generation);
  };
  cluster.reason = async (graft) => (await cluster.condition(graft))?.reason;
  cluster.reaches = (graft, reason) => expect.poll(() => cluster.reason(graft)).toBe(reason);
  /** No controller runs here, so only a Graft that names a rollout is paced. */
  cluster.sweepGraft = async (graft, options) =>
    (
      await cluster.engine.sweep("graft", {
        instance: graft.metadata,
        unpaced: !graft.spec?.rollout,
        ...options,
      })
    ).results;

  /** Installs and sweeps it. A second sweep must send no write at all, to the Graft either. */
  cluster.settled = async (graft) => {
    const results = await cluster.sweepGraft(await cluster.install(graft));
    expect(await cluster.condition(graft)).toMatchObject({ reason: "Settled", status: "True" });
    const sent = cluster.proxy.writes.length;
    await cluster.sweepGraft(graft);
    expect(cluster.proxy.writes.slice(sent)).toEqual([]);
    return results;
  };
  /** Deletes it, and one sweep must let it go. */
  cluster.deleted = async (graft) => {
    await cluster.delete(graft);
    const results = await cluster.sweepGraft(graft);
    expect(await cluster.get(graft)).toBeUndefined();
    return results;
  };

  afterEach(async () => {
    for (const graft of await cluster.list(GRAFT)) {
      await cluster.delete(graft).catch(() => {});
      await cluster.patch(graft, { metadata: { finalizers: null } }).catch(() => {});
    }
  });
  return cluster;
}
