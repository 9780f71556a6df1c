/** What an owner does with kubectl beside a Graft at admission ends as it would have with no Graft. */

import { beforeEach, expect, it } from "vitest";
import {
  deploymentWith,
  MIRROR,
  onWorkloads,
  podSpecOf,
  tolerating,
  useAdmittingCluster,
} from "../support/admitting.js";
import { edited } from "../support/grafts.js";
import { run } from "../support/process.js";
import { main } from "../support/workloads.js";

const cluster = useAdmittingCluster();
let grafted;
let twin;
beforeEach(async () => {
  [grafted, twin] = [await cluster.namespace(), await cluster.namespace()];
});

/** Runs the command in both namespaces. */
async function kubectl(command, manifestIn) {
  for (const ns of [twin, grafted]) {
    const args = [...command.split(" "), "-n", ns, "--kubeconfig", cluster.plane.kubeconfig];
    const input = manifestIn && JSON.stringify(manifestIn(ns));
    expect(await run(`${cluster.binaries}/kubectl`, args, { input })).toMatchObject({ code: 0, stderr: "" });
  }
}
const deploy = (container, { pod, flags = "" } = {}) =>
  kubectl(`apply${flags} --validate=false -f -`, (ns) =>
    deploymentWith(ns, "web", { ...main({ image: "web:1", ...container }), ...pod }),
  );
const podIn = async (ns) => podSpecOf(await cluster.get(deploymentWith(ns, "web")));
const expectAsTwin = async () => expect(await podIn(grafted)).toEqual(await podIn(twin));

async function under(pod) {
  const graft = onWorkloads(grafted, pod);
  await cluster.settled(graft);
  return graft;
}
const defaulting = (value) => ({
  each: [{ in: "spec.containers", defaults: { env: [{ name: "PROXY", value }] } }],
});
const SIDES = ["", " --server-side"];

it("leaves a default to the owner who declares the same value client-side", async () => {
  const graft = await under(defaulting("one"));
  await deploy();
  await deploy({ image: "web:2", env: [{ name: "PROXY", value: "one" }] });
  await cluster.settled(edited(graft, { pod: defaulting("two") }));
  await expectAsTwin();
  await cluster.deleted(graft);
  await expectAsTwin();
});

it("leaves a list's member to the owner who declares it client-side", async () => {
  const graft = await under(tolerating("spot"));
  await deploy();
  await deploy({}, { pod: tolerating("spot").add.spec });
  await cluster.deleted(graft);
  await expectAsTwin();
});

it("brings back no removed field that the owner has stopped declaring client-side", async () => {
  const graft = await under({ remove: ["spec.hostNetwork", "spec.hostname"] });
  await deploy({}, { pod: { hostNetwork: true, hostname: "kept" } });
  await deploy({}, { pod: { hostname: "kept" } });
  await cluster.deleted(graft);
  await expectAsTwin();
});

it.each(SIDES)("gives no default to a variable that its owner leaves empty: apply%s", async (flags) => {
  await under(defaulting("one"));
  await deploy({ env: [{ name: "PROXY", value: "" }] }, { flags });
  await expectAsTwin();
});

it.each(SIDES)("lets the owner give our variable another source: apply%s", async (flags) => {
  await under(defaulting("one"));
  await deploy({}, { flags });
  await deploy({ env: [{ name: "PROXY", valueFrom: { secretKeyRef: { name: "a", key: "b" } } }] }, { flags });
  await expectAsTwin();
});

it("takes a sidecar away whole, though kubectl set env has put a variable in it", async () => {
  const graft = await under({
    addFirst: { spec: { initContainers: [{ name: "side", image: "side:1", restartPolicy: "Always" }] } },
  });
  await deploy();
  await kubectl("set env deployment/web A=1");
  await cluster.deleted(graft);
  await expectAsTwin();
});

it("lets a Job be applied again after its Graft has moved to at: reconcile", async () => {
  const graft = await under(MIRROR);
  const spec = { template: { spec: { restartPolicy: "Never", ...main({ image: "web:1" }) } } };
  const job = () => ({ apiVersion: "batch/v1", kind: "Job", metadata: { name: "run" }, spec });
  await kubectl("apply --validate=false -f -", job);
  await cluster.sweepGraft(await cluster.install(edited(graft, { at: "reconcile" })));
  await kubectl("apply --validate=false -f -", job);
});
