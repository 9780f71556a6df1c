import { listen } from "../../infra/hosts/listen.js";
import { CLI } from "../support/spawn.js";
import { idleResync } from "./costs.js";
import { loneChanges } from "./latency.js";
import {
  alternate,
  converged,
  median,
  peakMegabytes,
  range,
  row,
  spreadOfRatios,
  startCluster,
  timed,
  until,
} from "./rig.js";
import { TARGETS } from "./throughput.js";
import { addTenants, labelling, prepare } from "./workloads.js";

const LARGE = 10 * TARGETS;
const NAME = "namespace-metadata";

export async function resync(_, names) {
  const cluster = await startCluster();
  await addTenants(cluster, LARGE / 2);
  await idleResync(cluster, names, LARGE / 2);
  await cluster.plane.stop();
}

const HUGE = 100_000;

export async function memory() {
  const cluster = await startCluster();
  await addTenants(cluster, HUGE);
  await cluster.configure(labelling());
  const [peaks] = await alternate([() => peakMemory(cluster)], 3);
  row(`the bridge's peak RSS, ${HUGE} objects`, `${median(peaks)} MB`);
  await cluster.plane.stop();
}

/** Once the bridge has listed every object and published it. */
async function peakMemory(cluster) {
  let published = 0;
  const sink = await listen(
    async (request, response) => {
      const chunks = await request.toArray();
      published += JSON.parse(Buffer.concat(chunks).toString()).data.targets.length;
      response.writeHead(202).end();
    },
    { host: "127.0.0.1", port: 0 },
  );
  const bridge = cluster.node([CLI, "bridge", "--sink", `${sink.url}/{function}`, "--port", "0"]);
  await until("the sweep", () => published >= HUGE);
  const peak = peakMegabytes(bridge);
  await bridge.kill();
  await sink.close();
  return peak;
}

export async function scale(small) {
  const large = await startCluster();
  await addTenants(large, LARGE);
  await Promise.all([prepare(small, NAME, TARGETS), prepare(large, NAME, LARGE)]);

  const sized = (cluster, count) => async (round) => {
    const bridge = await cluster.bridge();
    const lone = median(await loneChanges(cluster, NAME, range(40)));
    await bridge.idle();
    bridge.stderr = "";
    let passing;
    const took = await timed(async () => {
      await cluster.configure(labelling(`round${round}`));
      await bridge.prints(/"patched"/);
      // The last target of the sweep.
      passing = loneChanges(cluster, NAME, [count - 1]);
      await converged(bridge, count);
    });
    const [duringSweep] = await passing;
    await bridge.kill();
    return { perObject: took / count, lone, duringSweep, took };
  };
  const [few, many] = await alternate([sized(small, TARGETS), sized(large, LARGE)]);
  const of = (runs, key) => runs.map((run) => run[key]);
  for (const [label, key] of [
    ["time for each object", "perObject"],
    ["one lone change", "lone"],
  ]) {
    const [ours, base] = [of(many, key), of(few, key)];
    row(
      `ten times the objects, ${label}`,
      `${median(ours).toFixed(2)} ms`,
      `the smaller run ${median(base).toFixed(2)} ms`,
      spreadOfRatios(ours, base),
    );
  }
  row(
    "a lone change during a sweep",
    `${Math.round(median(of(many, "duringSweep")))} ms`,
    `the sweep ${Math.round(median(of(many, "took")))} ms`,
  );
  await large.plane.stop();
}
