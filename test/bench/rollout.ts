/** What a paced change costs for each target, in a small fleet and in a large one. */
import { GRAFT } from "../../shared/kube/objects.js";
import { trusting } from "../support/crowds.js";
import { deployment, namespace } from "../support/objects.js";
import { eachVersion, settingValue, standInForController, valueIn } from "../support/readiness.js";
import { withGrafts } from "./budget.js";
import { cpuMs, range, row, times, until } from "./rig.js";

async function costsFor(count) {
  let costs;
  await withGrafts(async (cluster) => {
    await cluster.applyAll([namespace("fleet"), trusting("fleet", ["fleet"])]);
    const [ready, changed] = [new Set(), new Set()];
    let [stored, largest] = [0, 0];
    const stops = [
      standInForController(cluster.client, "fleet"),
      eachVersion(
        cluster.client,
        { apiVersion: "apps/v1", kind: "Deployment", namespace: "fleet" },
        (each) => {
          if (each.status.availableReplicas) ready.add(each.metadata.name);
          if (valueIn(each)) changed.add(each.metadata.name);
        },
      ),
      eachVersion(cluster.client, GRAFT, (graft) => {
        stored += JSON.stringify(graft).length;
        largest = Math.max(largest, JSON.stringify(graft).length);
      }),
    ];
    await cluster.applyAll(range(count).map((index) => deployment("fleet", `web-${index}`)));
    await until("the fleet", () => ready.size === count);
    const bridge = await cluster.bridge();
    const before = cpuMs(bridge);
    await cluster.apply({
      apiVersion: GRAFT.apiVersion,
      kind: GRAFT.kind,
      metadata: { namespace: "fleet", name: "paced" },
      spec: {
        match: { workloads: ["Deployment"] },
        pod: settingValue("1"),
        rollout: { soak: "0", maxInFlight: 50 },
      },
    });
    await until("the rollout", () => changed.size === count);
    costs = { cpu: (cpuMs(bridge) - before) / count, bytes: stored / count, largest };
    for (const stop of stops) stop();
    await bridge.kill();
  });
  return costs;
}

export async function rolloutAtScale() {
  const [few, many] = [await costsFor(500), await costsFor(5000)];
  for (const [key, title] of Object.entries({
    cpu: "ms of CPU for each target",
    bytes: "bytes of the Graft that are written for each target",
    largest: "bytes of the Graft at its largest",
  }))
    row(
      `a rollout to 5,000 targets, ${title}`,
      many[key].toFixed(1),
      `500 targets ${few[key].toFixed(1)}`,
      times(many[key] / few[key]),
    );
}
