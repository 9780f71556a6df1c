import { setTimeout as sleep } from "node:timers/promises";
import { graftCrd } from "../../functions/graft/crd.js";
import { installCrd } from "../../infra/sandbox/sandbox.js";
import { GRAFT } from "../../shared/kube/objects.js";
import { deployment } from "../support/objects.js";
import { CLI } from "../support/spawn.js";
import {
  alternate,
  converged,
  median,
  ms,
  range,
  row,
  spreadOfRatios,
  startCluster,
  timed,
  until,
} from "./rig.js";
import { applyBarely, rate, resting, TARGETS } from "./throughput.js";
import { nameOf, prepare } from "./workloads.js";

const HOME = "kubegraft-system";
const DEPLOYMENT = { apiVersion: "apps/v1", kind: "Deployment" };
const graftOf = (name, spec) => ({
  apiVersion: GRAFT.apiVersion,
  kind: GRAFT.kind,
  metadata: { namespace: HOME, name },
  // No controller runs here, so a rollout would never end.
  spec: { rollout: false, ...spec },
});
const expression = (text) => `\${${text}}`;
const everywhere = (kind) => ({ kinds: [kind], namespaces: { names: ["ns-*"] } });

async function allowGrafts(cluster) {
  const apiGroup = "rbac.authorization.k8s.io";
  await installCrd(cluster.client, graftCrd());
  await cluster.apply({
    apiVersion: `${apiGroup}/v1`,
    kind: "ClusterRoleBinding",
    metadata: { name: "graft" },
    roleRef: { apiGroup, kind: "ClusterRole", name: "cluster-admin" },
    subjects: [{ kind: "ServiceAccount", namespace: HOME, name: "graft" }],
  });
}

const onDeployments = (fields) => ({
  spec: (key) => ({ match: everywhere(DEPLOYMENT), set: fields(key) }),
  bare(key, namespace) {
    const { metadata, ...rest } = fields(key);
    return { ...DEPLOYMENT, ...rest, metadata: { namespace, name: "web", ...metadata } };
  },
});
const secretOf = (name, namespace) => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name, namespace },
  data: { key: btoa("value") },
});

/** Each round writes under a new key, on both sides. */
const JOBS = {
  "a label": onDeployments((key) => ({ metadata: { labels: { [key]: "yes" } } })),
  "a variable in another's container": onDeployments((name) => ({
    spec: { template: { spec: { containers: [{ name: "main", env: [{ name, value: "yes" }] }] } } },
  })),
  "a new Secret": {
    spec: (key) => ({
      match: everywhere({ apiVersion: "v1", kind: "Namespace" }),
      create: [{ template: secretOf(key) }],
    }),
    bare: secretOf,
  },
};

async function drop(cluster, graft) {
  await cluster.delete(graft);
  await cluster.patch(graft, { metadata: { finalizers: null } });
}

/** A Graft that has settled, and how to make its one target wrong. */
export async function oneGraft(cluster) {
  await allowGrafts(cluster);
  const set = { metadata: { labels: { cold: expression("object.metadata.name") } } };
  const graft = await cluster.apply(
    graftOf("cold", { match: { kinds: [DEPLOYMENT], namespaces: { names: [nameOf(0)] } }, set }),
  );
  await cluster.configure({ graft: {} });
  await cluster.node([CLI, "run", "--once"]).exited;
  const wrong = () => ({
    ...DEPLOYMENT,
    metadata: { namespace: nameOf(0), name: "web", labels: { cold: "wrong" } },
  });
  const { manager } = (await cluster.get(wrong())).metadata.managedFields.find(
    ({ fieldsV1 }) => fieldsV1["f:metadata"]?.["f:labels"]?.["f:cold"],
  );
  return { wrong, manager, instance: `${HOME}/cold`, undo: () => drop(cluster, graft) };
}

export async function convergeGrafts(cluster) {
  await allowGrafts(cluster);
  await prepare(cluster, "propagate", TARGETS);
  const bridge = await resting(cluster);
  for (const [index, [title, job]] of Object.entries(JOBS).entries()) {
    const [bare, ours] = await alternate([
      (round) =>
        applyBarely(
          cluster,
          range(TARGETS).map((each) => job.bare(`bare${round}`, nameOf(each))),
          `bare${index}`,
        ),
      async (round) => {
        const graft = await cluster.apply(graftOf(`job${index}-${round}`, job.spec(`ours${round}`)));
        const took = await timed(() =>
          cluster.configure({ graft: {} }).then(() => converged(bridge, TARGETS)),
        );
        await cluster.configure({});
        await bridge.prints(/no function is on/);
        await drop(cluster, graft);
        return took;
      },
    ]);
    row(`converge, a Graft: ${title}`, rate(ours), `bare applies ${rate(bare)}`, spreadOfRatios(bare, ours));
  }
  await bridge.kill();
}

/** Every Graft watches the same Deployments, and selects one of them. */
export async function manyGrafts() {
  const MANY = 200;
  const web = (index, pick) => deployment(HOME, `web-${index}`, { labels: { app: `app-${index}`, pick } });
  const contenders = [];
  const stops = [];
  for (const count of [1, MANY]) {
    const cluster = await startCluster();
    await allowGrafts(cluster);
    await cluster.applyAll(range(MANY).map((index) => web(index, "first")));
    const set = { metadata: { labels: { picked: expression("object.metadata.labels.pick") } } };
    await cluster.applyAll(
      range(count).map((index) =>
        graftOf(`g${index}`, {
          match: { kinds: [DEPLOYMENT], selector: { matchLabels: { app: `app-${index}` } } },
          set,
        }),
      ),
    );
    await cluster.configure({ graft: {} });
    const bridge = await cluster.bridge();
    await until("the Grafts", async () =>
      (await cluster.list(GRAFT)).every(({ status }) => status?.conditions?.[0]?.status === "True"),
    );
    await bridge.idle();
    let seen;
    const stop = await cluster.observe(DEPLOYMENT, (object) => seen?.(object));
    stops.push(stop, bridge.kill, () => cluster.plane.stop());
    contenders.push(async (round) => {
      const samples = [];
      for (const turn of range(20)) {
        const pick = `${round}-${turn}`;
        const patched = new Promise((done) => {
          seen = ({ metadata }) => metadata.labels?.picked === pick && done();
        });
        samples.push(await timed(() => cluster.apply(web(0, pick)).then(() => patched)));
        await sleep(40);
        await bridge.idle();
      }
      return median(samples);
    });
  }
  const [one, many] = await alternate(contenders);
  row(
    `one lone change, ${MANY} Grafts`,
    ms(median(many)),
    `with one ${ms(median(one))}`,
    spreadOfRatios(many, one),
  );
  for (const stop of stops) await stop();
}
