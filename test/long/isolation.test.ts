/** One bad thing stays one bad thing. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished } from "vitest";
import { kubeconfigOf } from "../support/accounts.js";
import { useCluster } from "../support/cluster.js";
import {
  configMap,
  FLAG,
  flagged,
  flagsMap,
  miniService,
  namespace,
  nvcaSpec,
  refOf,
  settingsMap,
  unique,
} from "../support/objects.js";
import { functionsFlag } from "../support/own-function.js";
import { post } from "../support/process.js";
import { isWrite } from "../support/proxy.js";
import { sinkTo } from "../support/router.js";
import { scratchFile } from "../support/scratch.js";
import { admitting } from "../support/webhooks.js";

const cluster = useCluster();
const [, IMAGE_OPTIONS] = /^ENV NODE_OPTIONS=(.*)/m.exec(readFileSync("Dockerfile", "utf8"));
const PROBED = ["--port", "0"];
const STATUS = configMap("kubegraft-system", "kubegraft-status");
const FROM_NAMESPACE = { apiVersion: "v1", kind: "Namespace" };

/** Settings that label the namespaces of one test, and a namespace of those. */
async function labelled() {
  const labels = { set: unique("set") };
  const section = { rules: [{ selector: { matchLabels: labels }, labels: { a: "ours" } }] };
  return { labels, section, healthy: namespace(await cluster.namespace({ labels })) };
}

/** Tampers with a healthy target, and sees it fixed and the probe answered. */
async function staysHealthy(running, healthy) {
  await cluster.patch(healthy, { metadata: { labels: { a: "tampered" } } });
  await expect.poll(async () => (await cluster.labels(healthy)).a).toBe("ours");
  expect((await running.fetch("/healthz")).status).toBe(200);
}

it("serves any legal name behind HTTP, and lets a bad reference cost only itself", async () => {
  const ns = await cluster.namespace({ labels: { cost: "1" } });
  const role = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role" };
  const names = ["plain", "x".repeat(254), "y".repeat(5000), "a b?c#d:é\n"];
  for (const name of names) await cluster.create({ ...role, metadata: { namespace: ns, name } });
  await cluster.configure({ propagate: { rules: [{ from: FROM_NAMESPACE, to: role, labels: ["cost"] }] } });
  const { url } = await cluster.serve("propagate");
  cluster.start(["bridge", "--sink", await sinkTo(() => url)]);
  await expect
    .poll(async () =>
      (await cluster.list({ ...role, namespace: ns })).map(({ metadata }) => metadata.labels?.cost),
    )
    .toEqual(names.map(() => "1"));

  const { status, body } = await post(url, {
    targets: ["a/b", "plain"].map((name) => ({ ...role, namespace: ns, name })),
  });
  expect([status, body.results.map(({ outcome }) => outcome)]).toEqual([200, ["rejected", "unchanged"]]);
});

it("refuses a tenant's ordered map, caps the warnings about another's flags, and serves the third", async () => {
  const [ordered, wordy, good] = await Promise.all([1, 2, 3].map(() => cluster.namespace()));
  const services = await cluster.applyAll([ordered, wordy, good].map((ns) => miniService(ns, nvcaSpec(ns))));
  const keys = (count, line) => Array.from({ length: count }, (_, index) => line(index.toString(36)));
  await cluster.applyAll([
    flagsMap(ordered, `x: !!omap [${keys(130_000, (key) => `k${key}`)}]`),
    flagsMap(wordy, `featureFlags: {${keys(49_000, (key) => `f${key}: 1`)}}`),
    flagged(good, true),
  ]);
  const { section, healthy } = await labelled();
  await cluster.configure({ workloadConfig: {}, namespaceMetadata: section });
  const running = await cluster.run(PROBED);
  await staysHealthy(running, healthy);
  await expect
    .poll(() => services.map((service) => running.results(service)[0]))
    .toMatchObject([
      { outcome: "rejected", reason: expect.stringContaining("!!omap is not read") },
      { warnings: [...Array(10).fill(expect.stringContaining("unknown flag")), "and 48990 more warnings"] },
      { changes: [{ path: `spec.workloadConfig.featureFlags.${FLAG}` }] },
    ]);
  await Promise.all(services.map(cluster.delete));
});

it("fails a want that never returns, serves its neighbours meanwhile, and still stops", async () => {
  const { labels, healthy } = await labelled();
  const stuck = namespace(await cluster.namespace({ labels }));
  const mine = `{ target: { ...NAMESPACE, reads: [["metadata", "labels", "set"]] }, covers: [["metadata", "labels"]],
    want: ({ metadata }) => metadata.name === "${stuck.metadata.name}" ? new Promise(() => {})
      : { fields: { metadata: { labels: metadata.labels.set === "${labels.set}" ? { a: "ours" } : {} } } } }`;
  await cluster.configure({ mine: {} });
  const running = await cluster.run([...PROBED, ...functionsFlag({ mine })]);
  await expect.poll(async () => (await cluster.labels(healthy)).a).toBe("ours");
  await staysHealthy(running, healthy);
  expect(running.results(stuck)).toEqual([]);
  await expect
    .poll(() => running.results(stuck)[0])
    .toMatchObject({ outcome: "failed", reason: "the rule's want did not return within 10 s" });
  expect((await running.kill("SIGTERM")).code).toBe(0);
});

it("lands a write that two dead webhooks make take 20 s, and has no neighbour wait for it", async () => {
  const { labels, section, healthy } = await labelled();
  const slow = namespace(await cluster.namespace({ labels }));
  let calls = 0;
  const dead = ({ metadata }) => (++calls && metadata.labels.a ? sleep(11_000, []) : []);
  await admitting(cluster, slow.metadata.name, dead, dead);
  await expect.poll(() => cluster.patch(slow, {}).then(() => calls)).toBeGreaterThan(0);
  await cluster.configure({ namespaceMetadata: section });
  const running = await cluster.run(PROBED);
  await expect.poll(async () => (await cluster.labels(healthy)).a).toBe("ours");
  await staysHealthy(running, healthy);
  expect(await cluster.labels(slow)).toEqual(labels);
  await expect.poll(() => running.results(slow).map(({ outcome }) => outcome)).toContain("patched");
  expect(cluster.proxy.writes.filter(({ path }) => path.endsWith(`/${slow.metadata.name}`))).toHaveLength(1);
});

it("exits on SIGTERM although a request is half sent", async () => {
  await cluster.configure({ namespaceMetadata: {} });
  const serving = await cluster.serve("namespace-metadata");
  for (const text of ["POST / HT", "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n{"]) {
    const socket = connect(Number(new URL(serving.url).port), "127.0.0.1").on("error", () => {});
    onTestFinished(() => void socket.destroy());
    await once(socket, "connect");
    socket.write(text);
  }
  expect((await fetch(`${serving.url}/healthz`)).status).toBe(200);
  expect((await serving.kill("SIGTERM")).code).toBe(0);
});

it("stops only the section that is invalid, from the start too, and says so in the status", async () => {
  const { section, healthy } = await labelled();
  const broken = { namespaceMetadata: section, podgangAnnotations: { include: ["a b"] }, theirs: {} };
  const saved = await cluster.configure(broken);
  const running = await cluster.run(PROBED);
  await staysHealthy(running, healthy);
  const statusNow = async () => (await cluster.get(STATUS))?.data;
  await expect.poll(statusNow).toEqual({
    accepted: "false",
    message: expect.stringMatching(
      /theirs is an unknown key.*podgangAnnotations.include\[0\] is not a key glob/,
    ),
    observedResourceVersion: saved.metadata.resourceVersion,
  });
  const outcomeOf = async (name) =>
    (await post((await cluster.serve(name)).url, refOf(healthy))).body.results[0].outcome;
  expect([await outcomeOf("namespace-metadata"), await outcomeOf("podgang-annotations")]).toEqual([
    "unchanged",
    "rejected",
  ]);
  const file = scratchFile("settings.yaml", broken);
  for (const args of [["check", file], ["diff"], ["run", "--once"], ["run", "--config", file], ["status"]])
    expect((await cluster.cli(args)).code, `${args}`).toBe(2);

  const fixed = await cluster.configure({ namespaceMetadata: section });
  await expect
    .poll(statusNow)
    .toMatchObject({ accepted: "true", observedResourceVersion: fixed.metadata.resourceVersion });
});

it("catches up on a section that was invalid for a while", async () => {
  const { section, healthy } = await labelled();
  await cluster.configure({ namespaceMetadata: section });
  const running = await cluster.run(PROBED);
  await expect.poll(async () => (await cluster.labels(healthy)).a).toBe("ours");
  await cluster.configure({ namespaceMetadata: { ...section, mode: "x" } });
  await running.prints(/writes nothing until that is fixed/);
  await cluster.patch(healthy, { metadata: { labels: { a: "tampered" } } });
  await expect.poll(() => running.results(settingsMap("")).length).toBeGreaterThan(0);
  await cluster.configure({ namespaceMetadata: section });
  await expect.poll(async () => (await cluster.labels(healthy)).a).toBe("ours");
});

it("writes no Event for roles that trail the settings, says once that it cannot keep the status, and limits other Events", async () => {
  const { labels, section } = await labelled();
  await Promise.all(Array.from({ length: 60 }, () => cluster.namespace({ labels })));
  const before = (await cluster.events("Rejected")).length;
  await cluster.configure({ namespaceMetadata: section });
  const roles = JSON.parse((await cluster.cli(["rbac", "--all-in-one", "-o", "json"])).stdout).items;
  const trailing = (rule) =>
    rule.resources[0] === "events" || !rule.verbs.includes("patch")
      ? rule
      : { ...rule, verbs: ["get", "list"] };
  await cluster.applyAll(
    roles.map((role) => (role.rules ? { ...role, rules: role.rules.map(trailing) } : role)),
  );
  const running = await cluster.run(["--kubeconfig", await kubeconfigOf(cluster, "kubegraft")]);
  await expect
    .poll(() => running.logs().filter(({ outcome }) => outcome === "rejected").length)
    .toBeGreaterThan(60);
  await cluster.configure({ namespaceMetadata: section }, { labels: { again: "yes" } });
  await expect
    .poll(
      () =>
        cluster.proxy.requests.filter(({ method, path }) => method === "PATCH" && path.endsWith("-status"))
          .length,
    )
    .toBeGreaterThan(1);
  await running.kill();
  expect([(await cluster.events("Rejected")).length, running.stderr.match(/is not kept/g).length]).toEqual([
    before,
    1,
  ]);

  cluster.proxy.fail(isWrite, 422, 100);
  // The namespace of the test before may still wait for its release.
  expect((await cluster.cli(["run", "--once"])).stdout).toMatch(/ 6[12] rejected/);
  expect((await cluster.events("Rejected")).length - before).toBe(25);
});

it.runIf(process.platform === "linux")(
  "reads 400 huge objects by pages that are bounded in bytes",
  { timeout: 300_000 },
  async () => {
    const ns = await cluster.namespace({ labels: { cost: "1" } });
    const annotations = { big: "<".repeat(250_000) };
    for (let count = 0; count < 400; count++)
      await cluster.client.apply(settingsMap(""), configMap(ns, `big-${count}`, {}, { annotations }), {
        fieldManager: "tenant",
      });
    const { section, healthy } = await labelled();
    const rules = [{ from: FROM_NAMESPACE, to: { apiVersion: "v1", kind: "ConfigMap" }, labels: ["cost"] }];
    await cluster.configure({ namespaceMetadata: section, propagate: { rules } });
    const running = await cluster.run([...PROBED, "--kubeconfig", cluster.plane.kubeconfig], {
      env: { NODE_OPTIONS: IMAGE_OPTIONS },
    });
    await staysHealthy(running, healthy);
    const patched = () =>
      running.logs().filter(({ outcome, target }) => outcome === "patched" && target.namespace === ns).length;
    await expect.poll(patched, { interval: 500, timeout: 200_000 }).toBe(400);
    const peakKib = Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${running.pid}/status`, "utf8"))[1]);
    expect(peakKib / 1024).toBeLessThan(256);
  },
);
