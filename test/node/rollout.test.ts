/** Fleets of 20 running workloads, under Grafts that have only `match` and `pod`. */
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { graftOf } from "../support/grafts.js";
import { eachVersion, settingValue, valueInPod } from "../support/readiness.js";
import { scratchFile } from "../support/scratch.js";
import {
  app,
  applyGrafts,
  cluster,
  installChart,
  kubectl,
  kubegraft,
  podsIn,
  uninstallChart,
} from "./fixture/cluster.js";
import { SLEEPER } from "./fixture/images.js";

const COUNT = 20;
const PATIENTLY = { interval: 1000, timeout: 180_000 };
const namespaces = [];

beforeAll(() => installChart({ settings: { graft: {} } }));
afterAll(async () => {
  await Promise.all(namespaces.map((name) => kubectl("delete", "namespace", name)));
  await uninstallChart();
});

const isReady = ({ metadata, status }) =>
  !metadata.deletionTimestamp && status.containerStatuses?.every(({ ready }) => ready);

async function fleetOf(kind) {
  const ns = await cluster.namespace();
  namespaces.push(ns);
  const manifests = Array.from({ length: COUNT }, (_, index) => {
    const manifest = app(ns, `web-${index}`, {
      pod: { terminationGracePeriodSeconds: 0, automountServiceAccountToken: false },
    });
    return kind === "Deployment"
      ? manifest
      : { ...manifest, kind, spec: { ...manifest.spec, serviceName: "web" } };
  });
  await cluster.applyAll(manifests, "owner");
  /** Waits until each workload has a pod, and every pod is ready and `right`. */
  const allRun = (right) =>
    expect
      .poll(async () => {
        const pods = await podsIn(ns);
        return (
          pods.every((pod) => isReady(pod) && right(pod.spec)) &&
          new Set(pods.map(({ metadata }) => metadata.labels.app)).size
        );
      }, PATIENTLY)
      .toBe(COUNT);
  await allRun(() => true);
  const versions = [];
  onTestFinished(
    eachVersion(cluster.client, { apiVersion: "apps/v1", kind, namespace: ns }, (each) =>
      versions.push(each),
    ),
  );
  const apply = (pod) =>
    applyGrafts(scratchFile("graft.json", graftOf(ns, { match: { workloads: "all" }, pod }, "fleet")));
  return {
    ns,
    manifests,
    allRun,
    versions,
    apply,
    status: () => kubegraft("rollout", "status", "graft/fleet", "-n", ns),
  };
}

const SIDECARS = {
  "not ready \\((ErrImagePull|ImagePullBackOff)": { name: "absent", image: "localhost/absent:1" },
  "last exit code 1": { name: "crashing", image: SLEEPER, command: ["sh", "-c", "exit 1"] },
};

/** An image that cannot be pulled, and then a container that crashes, each reach one workload. */
async function badValuesReachOne(kind) {
  const fleet = await fleetOf(kind);
  for (const [reason, sidecar] of Object.entries(SIDECARS)) {
    const began = Date.now();
    await fleet.apply({ add: { spec: { containers: [sidecar] } } });
    const halt = await fleet.status().catch((error) => error);
    expect(halt).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(new RegExp(`${reason}.*It is put back`)),
    });
    await fleet.allRun(({ containers }) => containers.length === 1);
    console.log(
      `${kind}, ${sidecar.name}: all run again ${Math.round((Date.now() - began) / 1000)} s after the Graft was applied`,
    );
    const reached = fleet.versions.filter(({ spec }) =>
      spec.template.spec.containers.some(({ name }) => name === sidecar.name),
    );
    expect(new Set(reached.map(({ metadata }) => metadata.name)).size).toBe(1);
  }
}

/** Meanwhile one workload is scaled, one is evicted, one is paused and one is deployed by its owner. */
async function goodValueReachesAll() {
  const { ns, manifests, versions, apply, allRun, status } = await fleetOf("Deployment");
  const changed = () => [
    ...new Set(
      versions.filter(({ spec }) => valueInPod(spec.template.spec)).map(({ metadata }) => metadata.name),
    ),
  ];
  /** The next workload that gets the value, while it is in flight. */
  async function inFlight(position) {
    await expect.poll(() => changed().length, PATIENTLY).toBeGreaterThan(position);
    return manifests.find(({ metadata }) => metadata.name === changed()[position]);
  }
  await apply(settingValue("good"));
  await cluster.patch(await inFlight(0), { spec: { replicas: 2 } }, "autoscaler");
  const evicted = await inFlight(1);
  const paused = await inFlight(2);
  await cluster.patch(paused, { spec: { paused: true } });
  await kubectl("rollout", "status", `deployment/${evicted.metadata.name}`, "-n", ns);
  await kubectl("delete", "pod", "-n", ns, "-l", `app=${evicted.metadata.name}`);
  const deployed = await inFlight(3);
  deployed.spec.template.spec.containers[0].env = [{ name: "RELEASE", value: "2" }];
  await cluster.apply(deployed, "owner");
  expect(await status()).toContain("the rollout is done");
  await cluster.patch(paused, { spec: { paused: false } });
  await allRun((spec) => valueInPod(spec) === "good");
  expect(await kubectl("events", "-n", ns)).not.toContain("RolloutHalted");
}

// The three fleets mostly wait, so they run side by side.
it("stops a bad value at one Deployment or StatefulSet, and takes a good one to all", async () => {
  await Promise.all([
    badValuesReachOne("Deployment"),
    badValuesReachOne("StatefulSet"),
    goodValueReachesAll(),
  ]);
}, 600_000);
