/** `npm run bench [-- MEASURE… FUNCTION…]`. It prints one table row for each figure. docs/internals/performance.md has the method. */
import { cpus, totalmem } from "node:os";
import { admittedCreates, reviewsPerSecond, twentyGrafts } from "./admission.js";
import { costlyTenant, idleGrafts, largeSources, planning } from "./budget.js";
import { coldStart } from "./cold-start.js";
import { costs } from "./costs.js";
import { convergeGrafts, manyGrafts } from "./grafts.js";
import { latency, webhook } from "./latency.js";
import { besidePepr } from "./pepr.js";
import { ROUNDS, startCluster } from "./rig.js";
import { rolloutAtScale } from "./rollout.js";
import { memory, resync, scale } from "./scale.js";
import { reloadAndReflect, rotation } from "./takeover.js";
import { converge, httpSink, TARGETS } from "./throughput.js";
import { addTenants, WORKLOADS } from "./workloads.js";

const MEASURES = {
  admit: admittedCreates,
  reviews: reviewsPerSecond,
  twenty: twentyGrafts,
  rollout: rolloutAtScale,
  reload: reloadAndReflect,
  idle: idleGrafts,
  ca: rotation,
  converge,
  pepr: besidePepr,
  grafts: convergeGrafts,
  many: manyGrafts,
  latency,
  cold: coldStart,
  webhook,
  costs,
  http: httpSink,
  scale,
  memory,
  resync,
  costly: costlyTenant,
  large: largeSources,
  planning,
};

const asked = process.argv.slice(2);
const known = [...Object.keys(MEASURES), ...Object.keys(WORKLOADS)];
const unknown = asked.find((name) => !known.includes(name));
if (unknown) {
  console.error(`"${unknown}" is none of ${known.join(", ")}`);
  process.exit(2);
}
function chosen(from) {
  const names = Object.keys(from).filter((name) => asked.includes(name));
  return names.length > 0 ? names : Object.keys(from);
}

const cluster = await startCluster();
const { gitVersion } = await cluster.call("GET", "/version");
console.log(
  `${cpus().length} x ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}, kube-apiserver ${gitVersion}, ${ROUNDS} rounds`,
);
await addTenants(cluster, TARGETS);
for (const measure of chosen(MEASURES)) await MEASURES[measure](cluster, chosen(WORKLOADS));
process.exit();
