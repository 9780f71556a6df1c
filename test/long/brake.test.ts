import { beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { NAMESPACE } from "../../shared/kube/objects.js";
import { kubeconfigOf } from "../support/accounts.js";
import { useCluster } from "../support/cluster.js";
import { deploy } from "../support/deployed.js";
import { hasEmulator, startEmulator } from "../support/emulator.js";
import { configMap, namespace, refOf, unique } from "../support/objects.js";
import { post } from "../support/process.js";
import { isWrite } from "../support/proxy.js";
import { sinkTo } from "../support/router.js";
import { available } from "../support/tools.js";

const LEDGER = configMap("kubegraft-system", "kubegraft-brake-namespace-metadata");
const FUNCTION = "namespace-metadata";

/** A cluster in which `count` tenants have our label before each test, and the brake has no memory. */
function useTenants(count) {
  const cluster = useCluster({ crds: () => [] });
  const tenants = Array.from({ length: count }, (_, index) =>
    namespace(`t-${1000 + index}`, { labels: { tenant: "yes" } }),
  );
  const selecting = (key, section = { maxRemovals: 10 }) =>
    cluster.configure({
      namespaceMetadata: {
        ...section,
        rules: [{ selector: { matchLabels: { [key]: "yes" } }, labels: { guard: "on" } }],
      },
    });
  beforeAll(() => cluster.applyAll(tenants).then(() => {}));
  beforeEach(async () => {
    await selecting("tenant");
    await cluster.cli(["run", "--once"]);
    const events = await cluster.list({ apiVersion: "v1", kind: "Event" });
    await Promise.all([LEDGER, ...events].map((object) => cluster.delete(object).catch(() => {})));
    cluster.proxy.reset();
  });
  return {
    cluster,
    tenants,
    selecting,
    lost: async () =>
      (await cluster.list({ ...NAMESPACE, metadataOnly: true })).filter(
        ({ metadata: { labels } }) => labels.tenant && !labels.guard,
      ).length,
    /** An event for some tenants, as the bridge sends it. */
    eventFor: (from, to) => ({ targets: tenants.slice(from, to).map(refOf) }),
  };
}

const heldIn = (...processes) =>
  new Set(processes.flatMap((each) => each.logs().flatMap(({ held, target }) => (held ? target.name : []))))
    .size;

describe("a mistyped selector over 2,000 targets, with maxRemovals: 10", () => {
  const { cluster, selecting, lost, eventFor } = useTenants(2000);
  const slowly = { interval: 1000, timeout: 80_000 };

  it("removes nothing under run, says so once, and loses nothing when fixed", async () => {
    const running = await cluster.run(["--port", "0"]);
    const metric = async () =>
      /removals_held\{.*\} (\d+)/.exec(await (await running.fetch("/metrics")).text())?.[1];
    await selecting("tennant");
    await expect.poll(metric, slowly).toBe("2000");
    expect(await cluster.events("RemovalsHeld")).toMatchObject([
      {
        count: 1,
        involvedObject: { name: "kubegraft" },
        message: expect.stringMatching(
          /\d+ more targets .*Namespace t-\d+ would lose metadata.labels.guard.*kubegraft approve namespace-metadata/,
        ),
      },
    ]);
    await selecting("tenant");
    await expect.poll(metric, slowly).toBe("0");
    expect([cluster.proxy.writes, await cluster.events("Rejected")]).toEqual([[], []]);
  });

  it("removes from at most ten behind two processes that race for the count", async () => {
    const servers = await Promise.all([1, 2].map(() => cluster.serve(FUNCTION)));
    await selecting("tennant");
    await Promise.all(
      Array.from({ length: 20 }, (_, index) =>
        post(servers[index % 2].url, eventFor(3 * index, 3 * index + 3)),
      ),
    );
    expect(await lost()).toBeLessThanOrEqual(10);
    let turn = 0;
    cluster.start(["bridge", "--sink", await sinkTo(() => servers[turn++ % 2].url)]);
    await expect.poll(async () => heldIn(...servers) + (await lost()), slowly).toBe(2000);
    expect(await lost()).toBeLessThanOrEqual(10);
    expect(await cluster.events("RemovalsHeld")).toHaveLength(1);
  });

  it("remembers its count through a kill in the middle", async () => {
    const first = await cluster.serve(FUNCTION);
    await selecting("tennant");
    cluster.proxy.intercept(isWrite, ({ forward }) => forward(), 4);
    cluster.proxy.intercept(isWrite, () => first.kill(), 4);
    await post(first.url, eventFor(0, 8)).catch(() => {});
    const second = await cluster.serve(FUNCTION);
    await post(second.url, eventFor(0, 8));
    expect(await lost()).toBe(8);
    expect(
      (await post(second.url, eventFor(8, 11))).body.results.map(({ outcome, held }) => [outcome, held]),
    ).toEqual(Array(3).fill(["rejected", true]));
    expect([(await cluster.cli(["run", "--once"])).code, await lost()]).toEqual([1, 8]);
  });

  it.runIf(available("Google's Pub/Sub emulator", hasEmulator()))(
    "counts a redelivery once behind Pub/Sub",
    async () => {
      const pubsub = await startEmulator();
      onTestFinished(pubsub.stop);
      const deployed = await deploy(FUNCTION, { KUBECONFIG: cluster.kubeconfig });
      const [prefix, front] = [unique("queue"), await cluster.proxyTo(deployed.url)];
      await pubsub.queue(`${prefix}-${FUNCTION}`, front.url);
      await selecting("tennant");
      const outage = cluster.proxy.fail(isWrite, 503, 12, { "retry-after": "3600" });
      await pubsub.publish(`${prefix}-${FUNCTION}`, JSON.stringify(eventFor(0, 6)));
      await expect.poll(lost, slowly).toBe(6);
      expect([outage.left, front.requests.length]).toEqual([0, 3]);

      front.intercept(
        () => true,
        ({ forwardAndLose }) => forwardAndLose(),
        2,
      );
      const env = { PUBSUB_EMULATOR_HOST: new URL(pubsub.url).host };
      const bridge = cluster.start(["bridge", "--sink", `pubsub://test/${prefix}`, "--port", "0"], { env });
      await expect.poll(async () => heldIn(deployed) + (await lost()), slowly).toBe(2000);
      expect(await lost()).toBeLessThanOrEqual(10);
      const [, url] = await bridge.prints(/"url":"([^"]+)"/);
      expect(await (await fetch(`${url}/metrics`)).text()).toMatch(/removals_held\{.*\} [1-9]/);
    },
  );
});

describe("the brake", () => {
  const { cluster, tenants, selecting, lost } = useTenants(30);

  it("lets go what is approved, under the least roles, and holds the same mistake the next time", async () => {
    await cluster.applyAll(
      JSON.parse((await cluster.cli(["rbac", "--all-in-one", "-o", "json"])).stdout).items,
    );
    const running = await cluster.run(["--kubeconfig", await kubeconfigOf(cluster, "kubegraft")]);
    await selecting("tennant");
    await expect.poll(() => heldIn(running)).toBe(30);
    expect(await cluster.cli(["status"])).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("0 pending, 0 rejected, 30 held"),
    });
    const { code, stdout } = await cluster.cli(["approve", FUNCTION]);
    expect([code, stdout.match(/- metadata.labels.guard/g).length]).toEqual([0, 30]);
    await expect.poll(lost).toBe(30);

    await selecting("tenant");
    expect((await cluster.cli(["status", "--wait"])).code).toBe(0);
    running.stderr = "";
    await selecting("tennant");
    await expect.poll(() => heldIn(running)).toBe(30);
    expect([await lost(), cluster.proxy.requests.filter(({ status }) => status === 403)]).toEqual([0, []]);
  });

  it("says so again when the same mistake comes back, and shows in status that it is still tripped", async () => {
    const running = await cluster.run();
    const announced = () => running.logs().filter(({ reason }) => reason === "RemovalsHeld").length;
    for (const count of [1, 2]) {
      await selecting("tenant");
      const seen = running.results(tenants[0]).length;
      await cluster.patch(tenants[0], { metadata: { annotations: { touched: `${count}` } } });
      await expect.poll(() => running.results(tenants[0]).slice(seen).at(-1)?.outcome).toBe("unchanged");
      await selecting("tennant");
      await expect.poll(announced).toBe(count);
    }
    await running.kill();
    await cluster.applyAll(
      tenants.map(({ metadata }) => namespace(metadata.name, { labels: { tennant: "yes" } })),
      "source",
    );
    expect(await cluster.cli(["status"])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("still tripped"),
    });
    await cluster.applyAll(
      tenants.map(({ metadata }) => namespace(metadata.name)),
      "source",
    );
  });

  it("approves nothing for one who cannot read the targets", async () => {
    await selecting("tennant");
    cluster.proxy.fail(({ path }) => path === "/api/v1/namespaces", 403, 9);
    expect(await cluster.cli(["approve", FUNCTION])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("nothing is approved"),
    });
    expect(await cluster.get(LEDGER)).toBeUndefined();
  });

  it("tries a removal again when its count was out of reach for a moment", async () => {
    cluster.proxy.fail(({ path }) => path.endsWith(LEDGER.metadata.name), 503, 1, { "retry-after": "3600" });
    await selecting("tennant", { maxRemovals: 100 });
    const running = await cluster.run();
    await expect.poll(lost).toBe(30);
    expect(running.results(tenants[0])[0]).toMatchObject({ outcome: "failed", held: true });
  });

  it("holds a target whole, and still serves those that lose nothing", async () => {
    const rules = [{ selector: {}, labels: { fresh: "yes" } }];
    await cluster.configure({ namespaceMetadata: { maxRemovals: 10, rules } });
    await cluster.cli(["run", "--once"]);
    expect(await cluster.labels(tenants[0])).toEqual({ tenant: "yes", guard: "on" });
    expect(await cluster.labels(namespace("default"))).toEqual({ fresh: "yes" });
    expect(await cluster.cli(["run", "--once", "--approve"])).toMatchObject({ code: 0 });
    expect(await cluster.labels(tenants[0])).toEqual({ tenant: "yes", fresh: "yes" });
    await selecting("tenant", { maxRemovals: "unlimited" });
    await cluster.cli(["run", "--once"]);
  });

  it.each([
    [
      { maxRemovals: 10 },
      "the brake would hold them (maxRemovals: 10), until: kubegraft approve namespace-metadata",
    ],
    [{ maxRemovals: 30 }, "that would not be held (maxRemovals: 30)"],
    [{}, "the brake would hold them (maxRemovals: 20)"],
    [{ maxRemovals: "unlimited" }, "that would not be held, since maxRemovals is unlimited"],
  ])("has its line in diff under %j", async (section, verdict) => {
    await selecting("tennant", section);
    const { code, stdout } = await cluster.cli(["diff"]);
    expect(stdout).toContain(`30 targets would lose something; ${verdict}`);
    expect([code, cluster.proxy.requests.filter(({ method }) => method !== "GET")]).toEqual([1, []]);
  });

  it("holds nothing, and keeps no count, when it is unlimited", async () => {
    await selecting("tennant", { maxRemovals: "unlimited" });
    expect([(await cluster.cli(["run", "--once"])).code, await lost()]).toEqual([0, 30]);
    expect(await cluster.get(LEDGER)).toBeUndefined();
  });

  it("never holds a release", async () => {
    await selecting("tenant", { maxRemovals: 0, mode: "release" });
    expect([(await cluster.cli(["run", "--once"])).code, await lost()]).toEqual([0, 30]);
  });

  it("holds removals when it cannot write its count", async () => {
    await selecting("tennant", { maxRemovals: 100 });
    cluster.proxy.fail(({ method, path }) => method === "PATCH" && path.includes("brake"), 403, 9);
    const { stdout } = await cluster.cli(["run", "--once"]);
    expect([stdout.match(/cannot keep its count/g).length, await lost()]).toEqual([30, 0]);
  });

  it("costs no request while nothing is removed", async () => {
    await cluster.patch(tenants[0], { metadata: { labels: { guard: "off" } } });
    expect((await cluster.cli(["run", "--once"])).stdout).toContain("1 patched");
    expect(cluster.proxy.requests.filter(({ path }) => path.includes("brake"))).toEqual([]);
  });
});
