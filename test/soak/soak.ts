/** `npm run soak -- [--edits N] [--round N] [--seed N] [--cli FILE]`: random edits, faults and kills, then the model's verdict. */

import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import fc from "fast-check";
import { graftCrd } from "../../functions/graft/crd.js";
import { launchSandbox } from "../../infra/sandbox/sandbox.js";
import { makeCa } from "../support/certificates.js";
import { kubeconfigFor } from "../support/objects.js";
import { FaultProxy } from "../support/proxy.js";
import { CLI, launch } from "../support/spawn.js";
import { builtInCrds } from "../support/upstream.js";
import { apiOf } from "./api.js";
import { judge } from "./model.js";
import { PacedGraft } from "./paced.js";
import { World } from "./world.js";

const option = (fallback) => ({ type: "string", default: fallback });
const { values: options } = parseArgs({
  options: { edits: option("10000"), round: option("500"), seed: option("1"), cli: option(CLI) },
});
const [TENANTS, EDITORS, ROUND] = [48, 4, Number(options.round)];

/** Each editor has a stream of its own, so a seed fixes the edits. Timing still varies. */
function randomOf(stream) {
  const numbers = fc.sample(fc.noBias(fc.infiniteStream(fc.noBias(fc.nat(1e9)))), {
    seed: Number(options.seed) * 100 + stream,
    numRuns: 1,
  })[0];
  const below = (limit) => numbers.next().value % limit;
  const pick = (list) => list[below(list.length)];
  return {
    below,
    pick,
    chance: (odds) => below(1000) < odds * 1000,
    weighted: (choices) => pick(choices.flatMap(([weight, choice]) => Array(weight).fill(choice))),
  };
}

const sandbox = await launchSandbox({
  crds: [...builtInCrds(), graftCrd()],
  progress: console.error,
});
const { plane } = sandbox;
const proxy = await FaultProxy.start(plane);
const api = apiOf(plane);
const world = new World(api, await Promise.all(["a", "b", "c"].map((name) => makeCa(name))));
await world.create(TENANTS);
const paced = new PacedGraft(sandbox);
await paced.create();

const kubeconfig = `${plane.kubeconfig}-proxied`;
writeFileSync(kubeconfig, JSON.stringify(kubeconfigFor(proxy.cluster, { token: plane.token })));
const counts = { edits: 0, faults: 0, kills: 0, cuts: 0, restarts: 0, grafts: 0 };
let product;
/** Those that ran in this round. */
let lives = [];
process.on("exit", () => product?.kill());

/** It exits if its first look finds the settings invalid or the server down, so it is started again, as a kubelet would. */
function supervise() {
  const env = { KUBEGRAFT_CONFIG_FILE: "", KUBEGRAFT_CONFIG_MAP: "", OTEL_EXPORTER_OTLP_ENDPOINT: "" };
  const running = launch(
    process.execPath,
    [options.cli, "run", "--resync", "24h", "--kubeconfig", kubeconfig, "--functions", "test/soak/lists.mjs"],
    { env },
  );
  product = running;
  lives.push(running);
  void running.exited.then(({ signal, stderr }) => {
    if (!signal && stderr.includes("watching for"))
      throw new Error(`kubegraft ended by itself:\n${stderr.slice(-2000)}`);
    supervise();
  });
}

const chaos = randomOf(0);
const FAULTS = [
  ({ respond }) => respond(429, {}),
  ({ respond }) => respond(500, {}),
  ({ cut }) => cut(),
  ({ request, cut, forwardAndLose }) => (request.method === "GET" ? cut() : forwardAndLose()),
  ...[30, 100, 300].map(
    (ms) =>
      ({ forward }) =>
        sleep(ms).then(forward),
  ),
];

function injectFaults() {
  const faults = randomOf(1 + counts.edits);
  proxy.reset();
  return proxy.intercept(
    () => faults.chance(0.05),
    (controls) => {
      counts.faults++;
      return faults.pick(FAULTS)(controls);
    },
    Infinity,
  );
}

/** All early in a round, so that the sweep which follows it cannot hide a change that is missed later. */
async function disrupt(round) {
  await world.globalEdit(chaos);
  if (round % 2 === 1) {
    counts.kills++;
    await product.kill();
  }
  if (round % 8 === 2) {
    counts.restarts++;
    await plane.restartApiServer();
  }
}

const grafting = randomOf(99);

/** The pauses let some edits land in the middle of the last one's work. */
async function regraft() {
  for (let count = 0; count < 4; count++) {
    await world.grafts.edit(grafting);
    if (count % 2 === 0) await paced.edit();
    await paced.disturb(grafting);
    counts.grafts++;
    await sleep(grafting.pick([0, 50, 300, 1000]));
  }
}

const editors = Array.from({ length: EDITORS }, (_, index) => ({
  random: randomOf(1 + index),
  tenants: world.tenants.filter((_tenant, position) => position % EDITORS === index),
}));

async function edit({ random, tenants }) {
  for (let count = 0; count < ROUND / EDITORS; count++) {
    await world.tenantEdit(random.pick(tenants), random);
    if (++counts.edits % 211 !== 0) continue;
    counts.cuts++;
    proxy.cutWatches();
  }
}

/** Waits until the cluster is right, and has stayed so while no request was made. A lost field never comes back. */
async function verdict() {
  const deadline = Date.now() + 120_000;
  for (;;) {
    const requests = proxy.requests.length;
    await sleep(400);
    const found = judge(world, await api.everything());
    found.wrong.push(...paced.wrong);
    const settled = found.wrong.length === 0 && proxy.requests.length === requests;
    if (settled || found.lost.length > 0 || Date.now() > deadline) return found;
  }
}

supervise();
let found = await verdict();
for (
  let round = 0;
  counts.edits < Number(options.edits) && found.lost.length + found.wrong.length === 0;
  round++
) {
  lives = [product];
  const faults = injectFaults();
  await Promise.all([disrupt(round), regraft(), ...editors.map(edit)]);
  faults.left = 0;
  found = await verdict();
  console.log(
    `${counts.edits} edits: ${found.lost.length} foreign fields lost, ${found.wrong.length} targets wrong`,
  );
}

for (const [verdictName, lines] of Object.entries(found))
  for (const line of lines.slice(0, 10)) console.log(`${verdictName}: ${line}`);
/** Timing varies, so a failure may not come again. This is the product's own account of the first one. */
const [, culprit] = /^(\S+ \S+)/.exec(found.lost[0] ?? found.wrong[0] ?? "") ?? [];
const told = culprit ? lives.flatMap((life) => life.logs()) : [];
const bears = ({ target }) =>
  !target || target.kind === "Graft" || `${target.kind} ${target.namespace ?? ""}/${target.name}` === culprit;
for (const { time, message } of told.filter(bears).slice(-40)) console.log(`${time} ${message}`);
console.log(
  `seed ${options.seed}: ${Object.entries(counts)
    .map(([name, count]) => `${count} ${name}`)
    .join(", ")}`,
);
process.exit(found.lost.length + found.wrong.length === 0 ? 0 : 1);
