/** The soak's Graft, which is edited, broken, deleted and made again while everything else goes on. */
import { setTimeout as sleep } from "node:timers/promises";

const metadata = { namespace: "kubegraft-system", name: "soak" };
const IDENTITY = { apiVersion: "kubegraft.dev/v1alpha1", kind: "Graft", metadata };

export const infoOf = (namespace) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { namespace, name: "grafted-info" },
});

export class Grafts {
  /** `undefined` while there is no Graft. */
  wanted;
  version = 0;

  constructor(api) {
    this.api = api;
  }

  async create() {
    const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "cluster-admin" };
    const subjects = [{ kind: "ServiceAccount", namespace: metadata.namespace, name: "graft" }];
    const binding = {
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRoleBinding",
      metadata: { name: "soak" },
    };
    await this.api.apply({ ...binding, roleRef, subjects }, "owner");
    await this.save({ team: "ml", labels: true, creates: true });
  }

  save(wanted, value = "${namespaceObject.metadata.labels.team}") {
    this.wanted = { ...wanted, version: ++this.version };
    const text = `${value}-${this.version}`;
    const template = {
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name: "${object.metadata.name}-info" },
      data: { text },
    };
    const spec = {
      match: {
        kinds: [{ apiVersion: "apps/v1", kind: "Deployment" }],
        names: ["grafted"],
        namespaces: { selector: { matchLabels: { team: wanted.team } } },
      },
      ...(wanted.labels && { set: { metadata: { labels: { "our-graft": text } } } }),
      ...(wanted.creates && { create: [{ template }] }),
      maxRemovals: "unlimited",
    };
    return this.api.apply({ ...IDENTITY, spec }, "owner");
  }

  async edit(random) {
    const next = {
      team: random.pick(["ml", "web"]),
      labels: random.chance(0.7),
      creates: random.chance(0.7),
    };
    if (this.wanted && random.chance(0.3)) await this.save(next, "${broken +}");
    if (!this.wanted || random.chance(0.6)) return this.save(next);
    this.wanted = undefined;
    await this.api.delete(IDENTITY);
    for (let tries = 0; await this.api.get(IDENTITY); tries++) {
      if (tries > 1200) throw new Error("the Graft's finalizer is never taken off");
      await sleep(100);
    }
  }
}
