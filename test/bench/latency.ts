import { readFileSync } from "node:fs";
import { request } from "node:http";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "../../infra/sandbox/waiting.js";
import { frameworkArgs } from "../support/framework.js";
import { refOf } from "../support/objects.js";
import { registration, webhookFor, workerPod } from "../support/trust.js";
import { alternate, median, quantile, ROUNDS, range, ratioOf, row, timed, times, until } from "./rig.js";
import { TARGETS } from "./throughput.js";
import { nameOf, prepare, WORKLOADS } from "./workloads.js";

const ms = (value) => `${value.toFixed(1)} ms`;
const spread = (rounds) => `p50 ${ms(median(rounds.map(median)))}, p99 ${ms(quantile(rounds.flat(), 0.99))}`;
const medians = (rounds) => rounds.map(median);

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
      const { server, token, caFile } = cluster.plane;
      const { resourceVersion: version } = await cluster.client.page(
        { apiVersion: "v1", kind: "Namespace" },
        1,
      );
      const running = cluster.node(["test/bench/peers/bare.mjs"], {
        BARE_CONTROLLER: JSON.stringify({ name, version, server, token, caFile }),
      });
      await running.prints(/ready/);
      return running;
    }
    const [theirs, ours] = await alternate([measure(bare), measure(() => cluster.bridge())]);
    row(
      `one change, ${name}`,
      spread(ours),
      `a bare watch and apply ${spread(theirs)}`,
      times(ratioOf(medians(ours), medians(theirs))),
    );
  }
}

async function firstAnswer(cluster, name, body, folder) {
  const port = await freePort();
  const ask = () =>
    new Promise((done) =>
      request(
        { host: "127.0.0.1", port, method: "POST", headers: { "content-type": "application/json" } },
        done,
      )
        .on("error", () => done())
        .end(body),
    );
  let running;
  let answer;
  const took = await timed(async () => {
    running = cluster.node(frameworkArgs(name, port, { folder }));
    while (!running.stdout.includes("Serving") && !running.ended) await sleep(1);
    answer = await text(await ask());
  });
  await running.kill();
  if (name !== "empty" && !/"outcome":"unchanged"|"patchType"/.test(answer))
    throw new Error(`${name} answered ${answer}`);
  return took;
}

export async function coldStart(cluster, names) {
  for (const name of [...names, "tls-inject"]) {
    const { wrong } = await prepare(cluster, name === "tls-inject" ? "tls-config" : name, TARGETS);
    const review = readFileSync("test/payloads/tls-inject.review.json", "utf8").replace(
      '"ml"',
      `"${nameOf(0)}"`,
    );
    const body = name === "tls-inject" ? review : JSON.stringify({ targets: [refOf(wrong(0))] });
    const [empty, ours] = await alternate(
      [
        () => firstAnswer(cluster, "empty", body, resolve("test/bench/peers/empty-function")),
        () => firstAnswer(cluster, name, body),
      ],
      ROUNDS + 4,
    );
    row(
      `cold start, ${name}`,
      ms(median(ours)),
      `an empty function ${ms(median(empty))}`,
      times(ratioOf(ours, empty)),
    );
  }
}

export async function webhook(cluster) {
  await prepare(cluster, "tls-config", TARGETS);
  const { caFile, keyFile } = cluster.plane;
  const ours = await cluster.serving(["serve", "tls-inject", "--tls-cert", caFile, "--tls-key", keyFile]);
  const idle = cluster.node(["test/bench/peers/idle-webhook.mjs", caFile, keyFile]);
  const urls = [(await idle.prints(/https\S+/))[0], ours.url];
  const hooks = urls.map((url, index) => ({
    ...webhookFor(
      { url, caBundle: readFileSync(caFile, "base64") },
      { matchLabels: { "kubernetes.io/metadata.name": nameOf(index) } },
    ),
    name: `hook-${index}.example.com`,
  }));
  const registered = await cluster.apply(registration(...hooks));
  await until("the webhook", async () => (await cluster.create(workerPod(nameOf(1)))).spec.volumes);
  const creating = (index) => async () => {
    const samples = [];
    for (const _ of range(100)) samples.push(await timed(() => cluster.create(workerPod(nameOf(index)))));
    return samples;
  };
  await alternate([creating(0), creating(1)], 1);
  const [theirs, injected] = await alternate([creating(0), creating(1)]);
  row(
    "create a worker pod",
    spread(injected),
    `an idle webhook ${spread(theirs)}`,
    times(ratioOf(medians(injected), medians(theirs))),
  );
  await cluster.delete(registered);
  await Promise.all([ours.kill(), idle.kill()]);
}
