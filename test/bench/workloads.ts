/** For each function: one target in each namespace, and how to make it wrong. Sources are distinct wherever they can be. */
import { makeCa } from "../support/certificates.js";
import {
  deployment,
  FLAG,
  flagsMap,
  miniService,
  namespace,
  nvcaSpec,
  podCliqueSet,
  podGang,
} from "../support/objects.js";
import { caSecret, copyIn, SOURCE, trustSource } from "../support/trust.js";
import { range } from "./rig.js";

export const CAS = [await makeCa("first"), await makeCa("second")];
export const nameOf = (index) => `ns-${String(index).padStart(5, "0")}`;
export const tenant = (index, pick = "a") => namespace(nameOf(index), { labels: { bench: "yes", pick } });
const flagsOf = (name, value) => flagsMap(name, `# for ${name}\nfeatureFlags:\n  ${FLAG}: ${value}\n`);
const selector = { matchLabels: { bench: "yes" } };
const identity = ({ apiVersion, kind, metadata: { namespace: place, name } }, metadata) => ({
  apiVersion,
  kind,
  metadata: { namespace: place, name, ...metadata },
});

export const labelling = (cost = "right") => ({
  namespaceMetadata: {
    rules: ["a", "b"].map((pick) => ({
      selector: { matchLabels: { pick } },
      labels: { cost: `${cost}-${pick}` },
    })),
  },
});

/** `wrong` is the function's own apply with another value. `touch` is an honest change that reaches one target. */
export const WORKLOADS = {
  "namespace-metadata": {
    settings: labelling(),
    create: async () => {},
    wrong: (index) => namespace(nameOf(index), { labels: { cost: "wrong" } }),
    touch: (index, on) => tenant(index, on ? "b" : "a"),
  },
  "workload-config": {
    settings: { workloadConfig: {} },
    create: (cluster, names) =>
      cluster.applyAll(names.flatMap((name) => [flagsOf(name, true), miniService(name, nvcaSpec(name))])),
    wrong: (index) => miniService(nameOf(index), { workloadConfig: { featureFlags: { [FLAG]: false } } }),
    touch: (index, on) => flagsOf(nameOf(index), !on),
  },
  "podgang-annotations": {
    settings: { podgangAnnotations: {} },
    async create(cluster, names) {
      const sets = await cluster.applyAll(
        names.map((name) => podCliqueSet(name, "set", { annotations: { queue: "right" } })),
      );
      await cluster.applyAll(sets.map((set) => podGang(set, "gang")));
    },
    wrong: (index) =>
      identity(podGang(podCliqueSet(nameOf(index), "set"), "gang"), { annotations: { queue: "wrong" } }),
    touch: (index, on) =>
      podCliqueSet(nameOf(index), "set", { annotations: { queue: on ? "other" : "right" } }),
  },
  "tls-config": {
    settings: { tlsConfig: { source: SOURCE, namespaceSelector: selector, inject: true } },
    create: (cluster) => cluster.applyAll([caSecret(CAS[0].pem), trustSource()]),
    wrong: (index) => ({
      ...copyIn(nameOf(index)),
      data: { "nvcf-ca-bundle.pem": CAS[1].pem, fingerprint: `sha256:${"0".repeat(64)}` },
    }),
    touch: (index, on) => (on ? namespace(nameOf(index), { labels: { pick: "a" } }) : tenant(index)),
  },
  propagate: {
    settings: {
      propagate: {
        rules: [
          {
            from: { apiVersion: "v1", kind: "Namespace" },
            to: { apiVersion: "apps/v1", kind: "Deployment" },
            labels: ["pick"],
          },
        ],
      },
    },
    create: (cluster, names) => cluster.applyAll(names.map((name) => deployment(name, "web"))),
    wrong: (index) => identity(deployment(nameOf(index), "web"), { labels: { pick: "wrong" } }),
    touch: (index, on) => tenant(index, on ? "b" : "a"),
  },
};

export const addTenants = (cluster, count, from) =>
  cluster.applyAll(range(count, from).map((index) => tenant(index)));

/** Creates a function's objects if they are not there yet, turns it on alone, and settles it. */
export async function prepare(cluster, name, count) {
  const { create, settings } = WORKLOADS[name];
  cluster.prepared ??= new Set();
  if (!cluster.prepared.has(name)) await create(cluster, range(count).map(nameOf));
  cluster.prepared.add(name);
  await cluster.configure(settings);
  const { code, stdout } = await cluster.node(["dist/cli.js", "run", "--once"]).exited;
  if (code !== 0) throw new Error(stdout.slice(-2000));
  return WORKLOADS[name];
}
