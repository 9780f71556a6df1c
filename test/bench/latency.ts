import assert from "node:assert";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { post } from "../support/process.js";
import { registration, webhookFor, workerPod } from "../support/trust.js";
import {
  alternate,
  MANY_ROUNDS,
  median,
  ms,
  quantile,
  range,
  row,
  spreadOfRatios,
  timed,
  until,
} from "./rig.js";
import { TARGETS } from "./throughput.js";
import { nameOf, prepare, WORKLOADS } from "./workloads.js";

export const spread = (rounds) =>
  `p50 ${ms(median(rounds.map(median)))}, p99 ${ms(quantile(rounds.flat(), 0.99))}`;
export const medians = (rounds) => rounds.map(median);

/** From sending a source's edit to seeing the target's patch in a watch. Each edit is made and then undone. */
export async function loneChanges(cluster, name, indices) {
  const { touch, wrong } = WORKLOADS[name];
  const { apiVersion, kind } = wrong(0);
  let awaited;
  const stop = await cluster.observe({ apiVersion, kind }, (object) => awaited?.(object));
  const samples = [];
  for (const on of [true, false]) {
    for (const index of indices) {
      const isPatched = ({ metadata, spec }) =>
        metadata.name === nameOf(index) &&
        (spec.workloadConfig
          ? spec.workloadConfig.featureFlags.StatusByWorkerReadiness === !on
          : metadata.labels.cost?.endsWith(on ? "-b" : "-a"));
      const start = performance.now();
      const patched = new Promise((done) => {
        awaited = (object) => isPatched(object) && done(performance.now());
      });
      await cluster.apply(touch(index, on));
      samples.push((await patched) - start);
      // Alone means that the last change's echo is over too.
      await sleep(40);
    }
  }
  stop();
  return samples;
}

export async function latency(cluster) {
  for (const name of ["namespace-metadata", "workload-config"]) {
    await prepare(cluster, name, TARGETS);
    const measure = (start) => async () => {
      const running = await start();
      await loneChanges(cluster, name, range(20));
      const samples = await loneChanges(cluster, name, range(60, 20));
      await running.kill();
      return samples;
    };
    async function bare() {
      const { resourceVersion: version } = await cluster.client.page(
        { apiVersion: "v1", kind: "Namespace" },
        1,
      );
      const running = cluster.node(["test/bench/peers/bare.mjs"], {
        BARE_CONTROLLER: cluster.access({ name, version }),
      });
      await running.prints(/ready/);
      return running;
    }
    const [theirs, ours] = await alternate([measure(bare), measure(() => cluster.bridge())]);
    row(
      `one change, ${name}`,
      spread(ours),
      `a bare watch and apply ${spread(theirs)}`,
      spreadOfRatios(medians(ours), medians(theirs)),
    );
  }
}

/** What tls-inject answers for a worker pod, in base64. */
async function injectionPatch(cluster, namespace) {
  const server = await cluster.serving(["serve", "tls-inject"]);
  const request = { uid: "1", operation: "CREATE", namespace, object: workerPod(namespace) };
  const { body } = await post(server.url, {
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    request,
  });
  await server.kill();
  assert(body.response?.patch, `tls-inject made no patch: ${JSON.stringify(body)}`);
  return body.response.patch;
}

export async function webhook(cluster) {
  await prepare(cluster, "tls-config", TARGETS);
  const { caFile, keyFile } = cluster.plane;
  const paths = [
    "/api/v1/namespaces/kubegraft-system/configmaps/kubegraft",
    "/api/v1/namespaces/kubegraft-system/configmaps/kubegraft-transport-tls",
    `/api/v1/namespaces/${nameOf(1)}`,
  ];
  const patch = await injectionPatch(cluster, nameOf(1));
  const peers = [{}, { BARE_WORK: cluster.access({ paths, patch }) }].map((env) =>
    cluster.node(["test/bench/peers/idle-webhook.mjs", caFile, keyFile], env),
  );
  const ours = await cluster.serving(["serve", "tls-inject", "--tls-cert", caFile, "--tls-key", keyFile]);
  const urls = [
    ...(await Promise.all(peers.map(async (peer) => (await peer.prints(/https\S+/))[0]))),
    ours.url,
  ];
  const hooks = urls.map((url, index) => ({
    ...webhookFor(
      { url, caBundle: readFileSync(caFile, "base64") },
      { matchLabels: { "kubernetes.io/metadata.name": nameOf(index) } },
    ),
    name: `hook-${index}.example.com`,
  }));
  const registered = await cluster.apply(registration(...hooks));
  await until("the webhook", async () => (await cluster.create(workerPod(nameOf(2)))).spec.volumes);
  const contenders = urls.map((_, index) => async () => {
    const samples = [];
    for (const _ of range(100)) samples.push(await timed(() => cluster.create(workerPod(nameOf(index)))));
    return samples;
  });
  await alternate(contenders, 1);
  const [idle, bare, injected] = await alternate(contenders, MANY_ROUNDS);
  row(
    "create a worker pod",
    spread(injected),
    `an idle webhook ${spread(idle)}`,
    spreadOfRatios(medians(injected), medians(idle)),
    `the same three reads and patch, bare, ${spreadOfRatios(medians(bare), medians(idle))}`,
  );
  await cluster.delete(registered);
  await Promise.all([ours, ...peers].map((running) => running.kill()));
}
