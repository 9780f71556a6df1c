/** The random edits, and the ledger of what they did. The model reads only the ledger and the cluster. */
import {
  configYaml,
  controlledBy,
  deployment,
  flagsMap,
  miniService,
  namespace,
  podCliqueSet,
  podGang,
  secret,
  settingsMap,
} from "../support/objects.js";
import { idOf } from "./api.js";
import { Grafts, infoOf } from "./grafts.js";

export const TAMPERER = "tamperer";
export const TEAMS = ["ml", "web", "none"];
export const FLAGS = ["A", "B"];
export const copyOf = (name) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { namespace: name, name: "nvcf-transport-trust-bundle" },
});

const nested = (path, value) => path.reduceRight((inner, key) => ({ [key]: inner }), value);

/** The model knows only what each rule wants now, so nothing may be held, paced or brought back. */
const AT_ONCE = { maxRemovals: "unlimited", rollout: false, onRelease: "remove" };

/** The controllers make no pods for it, so the soak's many edits stay cheap. */
function pausedDeployment(place, name) {
  const manifest = deployment(place, name);
  return { ...manifest, spec: { ...manifest.spec, paused: true } };
}

export class World {
  /** By object id: the foreign fields that must be there, as `{path, value}` by joined path. */
  foreign = new Map();
  tenants = [];
  version = 0;

  constructor(api, cas) {
    this.api = api;
    this.grafts = new Grafts(api);
    this.cas = cas;
    this.trusted = cas.slice(0, 1);
  }

  async create(count) {
    await this.saveSettings("0");
    await this.api.apply(secret("default", "ca", { pem: this.trusted[0].pem }), "owner");
    await this.api.apply(
      configYaml(
        "default",
        "source",
        "workload: {transportTLS: {trustBundle: {secretKeyRef: {name: ca, key: pem}}}}",
      ),
      "owner",
    );
    for (let index = 0; index < count; index++) {
      const tenant = { name: `tenant-${index}`, team: TEAMS[index % 3], annotations: {} };
      await this.api.apply(namespace(tenant.name, { labels: { team: tenant.team } }), "owner");
      tenant.set = await this.api.apply(podCliqueSet(tenant.name, "set"), "owner");
      tenant.workload = await this.api.apply(pausedDeployment(tenant.name, "web"), "owner");
      tenant.grafted = await this.api.apply(pausedDeployment(tenant.name, "grafted"), "owner");
      await Promise.all([this.createService(tenant), this.createGang(tenant), this.syncLists(tenant)]);
      this.tenants.push(tenant);
    }
    await this.grafts.create();
  }

  saveSettings(cost) {
    this.cost = cost;
    const rules = TEAMS.slice(0, 2).map((team) => ({
      selector: { matchLabels: { team } },
      labels: { "our-cost": `${team}-${cost}`, [`our-${team}`]: "yes" },
      removeAnnotations: ["retired"],
    }));
    const restart = [{ kind: "Deployment", namespace: "tenant-0", name: "web" }];
    const tlsConfig = {
      source: "default/source",
      namespaceSelector: { matchLabels: { team: "ml" } },
      restart,
    };
    const link = {
      from: { apiVersion: "v1", kind: "Namespace" },
      to: { apiVersion: "apps/v1", kind: "Deployment" },
      labels: ["our-cost"],
    };
    return this.api.apply(
      settingsMap({
        propagate: { rules: [link], ...AT_ONCE },
        namespaceMetadata: { rules, ...AT_ONCE },
        workloadConfig: { flags: FLAGS, ...AT_ONCE },
        podgangAnnotations: AT_ONCE,
        tlsConfig: { ...tlsConfig, ...AT_ONCE },
        graft: {},
        lists: { value: `v${cost}`, ...AT_ONCE },
      }),
      "owner",
    );
  }

  async createService(tenant) {
    tenant.service = await this.api.apply(
      miniService(tenant.name, { namespace: tenant.name, chart: "theirs" }),
      "owner",
    );
    this.remember(tenant.service, ["spec", "namespace"], tenant.name);
    this.remember(tenant.service, ["spec", "chart"], "theirs");
  }

  async createGang(tenant) {
    tenant.gang = await this.api.apply(podGang(tenant.set, "gang"), "owner");
    this.remember(tenant.gang, ["metadata", "ownerReferences"], controlledBy(tenant.set));
  }

  /**
   * The owner's manifest, with another pod. It is forced and always states its atomic list, since it may meet one
   * that we have yet to hand back: docs/reference/fields.md says what an unforced apply, or one that drops the list, gets then.
   */
  syncLists(tenant, pod = { containers: [{ name: "a", env: [] }], tolerations: [] }) {
    tenant.pod = pod;
    const manifest = pausedDeployment(tenant.name, "lists");
    const containers = pod.containers.map((container) => ({ ...container, image: "example.com/main:1" }));
    manifest.spec.template.spec = {
      containers,
      tolerations: pod.tolerations,
    };
    return this.api.apply(manifest, "owner");
  }

  remember(object, path, value) {
    const fields = this.foreign.get(idOf(object)) ?? new Map();
    this.foreign.set(idOf(object), fields.set(path.join(" "), { path, value }));
  }

  async delete(object) {
    await this.api.delete(object);
    this.foreign.delete(idOf(object));
  }

  /** The maps that we and others both write to. */
  sharedMaps({ name, service, gang, workload, grafted }) {
    return [
      service && [service, ["spec", "workloadConfig", "featureFlags"], "A"],
      gang && [gang, ["metadata", "annotations"], "our-a"],
      [namespace(name), ["metadata", "labels"], "our-cost"],
      [workload, ["metadata", "labels"], "our-cost"],
      [grafted, ["metadata", "labels"], "our-graft"],
      [copyOf(name), ["data"], "fingerprint"],
    ].filter(Boolean);
  }

  /** One edit to something that only this caller is editing. */
  tenantEdit(tenant, random) {
    const { api } = this;
    const { name } = tenant;
    const some = (keys, value) =>
      Object.fromEntries(keys.filter(() => random.chance(0.6)).map((key) => [key, value()]));
    const [object, map, ours] = random.pick(this.sharedMaps(tenant));
    const saveFlags = () => {
      tenant.flags = some(FLAGS, () => random.chance(0.5));
      return api.apply(flagsMap(name, { featureFlags: tenant.flags }), "owner");
    };
    return random.weighted([
      [
        30,
        async () => {
          const [key, value] = [
            `theirs-${random.below(12)}`,
            random.chance(0.4) ? undefined : `v${++this.version}`,
          ];
          // A copy may be absent, and then there is nothing to write to.
          if (await api.patch(object, nested([...map, key], value ?? null), `foreign-${random.below(3)}`))
            this.remember(object, [...map, key], value);
        },
      ],
      [5, () => api.patch(object, nested([...map, ours], random.pick(["tampered", null])), TAMPERER)],
      [
        2,
        () =>
          api.patch(namespace(name), nested(["metadata", "annotations", "retired"], "tampered"), TAMPERER),
      ],
      [
        15,
        () => {
          tenant.team = random.pick(TEAMS);
          return api.apply(namespace(name, { labels: { team: tenant.team } }), "owner");
        },
      ],
      [
        20,
        () => {
          const someOf = (...names) => names.filter(() => random.chance(0.5));
          const containers = [random.pick(["a", "b"]), ...someOf("c")].map((container) => ({
            name: container,
            env: someOf("X", "Y").map((variable) => ({ name: variable, value: "theirs" })),
          }));
          const tolerations = someOf("x", "y").map((key) => ({ key, value: "theirs" }));
          return this.syncLists(tenant, { containers, tolerations });
        },
      ],
      [12, saveFlags],
      [2, () => api.apply(flagsMap(name, "featureFlags: [broken"), "owner").then(saveFlags)],
      [
        8,
        () => {
          tenant.flags = undefined;
          return random.chance(0.5)
            ? api.delete(flagsMap(name, ""))
            : api.apply(flagsMap(name, "# empty"), "owner");
        },
      ],
      [
        18,
        () => {
          tenant.annotations = some(["our-a", "our-b", "our-c"], () => `v${++this.version}`);
          return api.apply(
            podCliqueSet(name, "set", {
              annotations: { ...tenant.annotations, "argocd.argoproj.io/tracking-id": name },
            }),
            "owner",
          );
        },
      ],
      [3, () => this.toggle(tenant, "service", () => this.createService(tenant), random)],
      [3, () => this.toggle(tenant, "gang", () => this.createGang(tenant), random)],
      [2, () => this.delete(copyOf(name))],
      [2, () => this.delete(infoOf(name))],
    ])();
  }

  async toggle(tenant, part, create, random) {
    const existing = tenant[part];
    if (existing) await this.delete(existing);
    tenant[part] = undefined;
    if (!existing || random.chance(0.6)) await create();
  }

  /** An edit that reaches many tenants. Half pass through an invalid state first. */
  async globalEdit(random) {
    const broken = random.chance(0.5);
    if (random.chance(0.5)) {
      if (broken) await this.api.apply(settingsMap("namespaceMetadata: ["), "owner");
      return this.saveSettings(`${++this.version}`);
    }
    if (broken) await this.api.apply(secret("default", "ca", { pem: this.cas[0].key }), "owner");
    this.trusted = [...new Set([random.pick(this.cas), random.pick(this.cas)])];
    return this.api.apply(
      secret("default", "ca", { pem: this.trusted.map(({ pem }) => pem).join("") }),
      "owner",
    );
  }
}
