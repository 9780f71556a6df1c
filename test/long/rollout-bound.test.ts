/** The bound on unproven targets, and what a long queue costs. */

import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { hasControllers, launchControllers } from "../support/controllers.js";
import { deploy } from "../support/deployed.js";
import { hasEmulator, startEmulator } from "../support/emulator.js";
import { useGraftCluster } from "../support/grafts.js";
import { CANARY, canaries, fleetIn } from "../support/paced.js";
import { standInForKubelet } from "../support/readiness.js";
import { available } from "../support/tools.js";

const cluster = useGraftCluster();
beforeAll(() => cluster.configure({ graft: {} }));

const LONG = { interval: 500, timeout: 480_000 };
const MAX_IN_FLIGHT = 10;

describe.runIf(hasControllers())("with 200 Deployments and the real controller manager", () => {
  async function pacedFleet() {
    const controllers = launchControllers(cluster, "deployment", "replicaset");
    onTestFinished(() => controllers.kill());
    const fleet = await fleetIn(cluster, 200, {
      standIn: (client, ns) => standInForKubelet(client, ns, 1500),
      more: canaries(100),
    });
    const graftFor = (value) => fleet.graft(value, { maxInFlight: MAX_IN_FLIGHT, first: CANARY });
    const reached = (value, count) =>
      expect
        .poll(() => fleet.unproven.changes.filter((each) => each.value === value).length, {
          ...LONG,
          interval: 20,
        })
        .toBeGreaterThanOrEqual(count);
    async function finished(value) {
      await expect.poll(() => cluster.reason(graftFor(value)), LONG).toBe("Settled");
      const changes = fleet.unproven.changes.filter((each) => each.value === value);
      expect([changes.length, changes[0].name]).toEqual([200, "web-100"]);
      // On a busy machine, the first of a wave may be proven before the last is written.
      expect(fleet.unproven.most).toBeGreaterThan(MAX_IN_FLIGHT / 2);
      expect(fleet.unproven.most).toBeLessThanOrEqual(MAX_IN_FLIGHT);
    }

    return { graftFor, reached, finished };
  }

  it("never has more than maxInFlight unproven under two replicas that are killed", async () => {
    const { graftFor, reached, finished } = await pacedFleet();
    const replicas = [await cluster.run()];
    await cluster.install(graftFor("replicas"));
    await reached("replicas", 50);
    replicas.push(await cluster.run());
    for (const count of [100, 130, 160]) {
      await reached("replicas", count);
      await replicas.shift().kill();
      replicas.push(await cluster.run());
    }
    await finished("replicas");
  }, 600_000);

  it.runIf(available("Google's Pub/Sub emulator", hasEmulator()))(
    "never has more than maxInFlight unproven behind Pub/Sub, which delivers some events again",
    async () => {
      const { graftFor, finished } = await pacedFleet();
      const pubsub = await startEmulator();
      onTestFinished(() => pubsub.stop());
      const { url } = await deploy("graft", { KUBECONFIG: cluster.kubeconfig });
      // Every fifth answer is lost, so Pub/Sub delivers that event again.
      const gate = await cluster.proxyTo(url);
      let events = 0;
      gate.intercept(
        () => ++events % 5 === 0,
        ({ forwardAndLose }) => forwardAndLose(),
        Infinity,
      );
      await pubsub.queue("paced-graft", gate.url);
      await cluster
        .start(["bridge", "--sink", "pubsub://test/paced"], {
          env: { PUBSUB_EMULATOR_HOST: new URL(pubsub.url).host },
        })
        .prints(/watching for/);
      await cluster.install(graftFor("queue"));
      await finished("queue");
    },
    600_000,
  );
});

it("needs requests in step with the targets, and no sweep while they wait", async () => {
  await cluster.run();
  async function requestsFor(count) {
    const fleet = await fleetIn(cluster, count);
    const before = cluster.proxy.requests.length;
    const graft = await cluster.install(fleet.graft("one", { maxInFlight: 50 }));
    await expect.poll(() => cluster.reason(graft), LONG).toBe("Settled");
    expect(await fleet.having("one")).toHaveLength(count);
    return cluster.proxy.requests.length - before;
  }
  const few = await requestsFor(200);
  const many = await requestsFor(2000);
  console.log(`requests: ${few} for 200 targets, ${many} for 2,000`);
  expect(many).toBeLessThan(13 * few);
  expect(many / 2000).toBeLessThan(8);
}, 600_000);
