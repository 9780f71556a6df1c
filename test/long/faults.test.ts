import { writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { send } from "../../shared/support/send.js";
import { tokenOf } from "../support/accounts.js";
import { useCluster } from "../support/cluster.js";
import {
  FLAG,
  flagged,
  kubeconfigFor,
  miniService,
  nvcaSpec,
  podCliqueSet,
  podGang,
  refOf,
  unique,
} from "../support/objects.js";
import { post } from "../support/process.js";
import { isWatch, isWrite } from "../support/proxy.js";
import { scratchFile } from "../support/scratch.js";

const cluster = useCluster();
const SETTINGS = { workloadConfig: {}, podgangAnnotations: {} };

/** A running product with nothing in flight, and a MiniService with foreign fields all around ours, settled on `true`. */
async function settled(args) {
  await cluster.configure(SETTINGS);
  const ns = await cluster.namespace();
  const spec = (flag) => ({
    ...nvcaSpec(ns),
    workloadConfig: { featureFlags: { Theirs: true, [FLAG]: flag } },
  });
  const service = await cluster.create(miniService(unique("ms"), spec()));
  const set = (flag) => cluster.apply(flagged(ns, flag));
  const becomes = (flag) => expect.poll(async () => (await cluster.get(service)).spec).toEqual(spec(flag));
  await set(true);
  await Promise.all(["workload-config", "podgang-annotations"].map((name) => cluster.engine.sweep(name)));
  await becomes(true);
  const running = await cluster.run(args);
  await expect.poll(() => running.results(service).at(-1)?.outcome).toBe("unchanged");
  return {
    ns,
    service,
    running,
    set,
    becomes,
    writeToIt: (request) => isWrite(request) && request.path.endsWith(service.metadata.name),
  };
}

it("outlives a restart of the API server", async () => {
  const { set, becomes, running } = await settled();
  cluster.proxy.reset();
  // A starting server holds connections until it is ready, which a client cannot tell from one slow answer.
  const outage = cluster.proxy.intercept(
    () => true,
    ({ cut }) => cut(),
    Infinity,
  );
  await cluster.plane.restartApiServer();
  await expect
    .poll(() => cluster.proxy.requests.filter(({ path }) => path.endsWith("/miniservices")).length)
    .toBeGreaterThan(1);
  outage.left = 0;
  await set(false);
  await becomes(false);
  expect(running.ended).toBe(false);
  // After an outage it lists again, in case etcd was restored.
  await expect
    .poll(() =>
      cluster.proxy.requests.some(
        (request) => request.path.endsWith("/miniservices") && !isWatch(request) && request.status === 200,
      ),
    )
    .toBe(true);
});

it("notices a watch that goes silent without closing", async () => {
  const { set, becomes, running } = await settled(["--watch-timeout", "2s"]);
  await expect.poll(() => cluster.proxy.watches.size).toBe(7);
  cluster.proxy.silenceWatches();
  await running.prints(/watch: .*silent for/);
  await set(false);
  await becomes(false);
});

it("notices a deletion in the gap of an expired watch", async () => {
  const ns = await cluster.namespace();
  const set = await cluster.apply(podCliqueSet(ns, "set", { annotations: { queue: "a" } }));
  const gang = await cluster.apply(podGang(set, "gang", { annotations: { own: "x" } }));
  const { running } = await settled();
  expect(await cluster.annotations(gang)).toEqual({ own: "x", queue: "a" });
  await expect.poll(() => running.results(gang).at(-1)?.outcome).toBe("unchanged");

  const ofSets = (request) => request.path.endsWith("/podcliquesets");
  const held = new Promise((resolve) => cluster.proxy.intercept(ofSets, ({ forward }) => resolve(forward)));
  cluster.proxy.cutWatches();
  await cluster.delete(set);
  // A changed schema restarts the kind's cache, and with it the history that a watch could resume from.
  const path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/podcliquesets.grove.io";
  const body = [{ op: "add", path: "/spec/versions/0/schema/openAPIV3Schema/description", value: "changed" }];
  await cluster.call("PATCH", path, { contentType: "application/json-patch+json", body });
  async function firstEvent() {
    const from = {
      resourceVersion: set.metadata.resourceVersion,
      seconds: 1,
      signal: AbortSignal.timeout(5000),
    };
    for await (const { object } of cluster.client.watch({ apiVersion: set.apiVersion, kind: set.kind }, from))
      return object.code;
  }
  await expect.poll(() => firstEvent().catch(() => {})).toBe(410);
  const resume = await held;
  cluster.proxy.requests = [];
  await resume();
  await expect.poll(() => cluster.annotations(gang)).toEqual({ own: "x" });
  expect(cluster.proxy.requests.filter(ofSets).map(isWatch)[0]).toBe(false);
});

it.each([429, 500])("comes through a burst of %i", async (status) => {
  const { set, becomes } = await settled();
  const burst = cluster.proxy.fail(() => true, status, 25);
  await set(false);
  cluster.proxy.cutWatches();
  await becomes(false);
  expect(burst.left).toBe(0);
});

it("does not write twice when a response is lost after the write committed", async () => {
  const { service, running, set, becomes, writeToIt } = await settled();
  const seen = running.results(service).length;
  cluster.proxy.reset();
  cluster.proxy.intercept(writeToIt, ({ forwardAndLose }) => forwardAndLose());
  await set(false);
  await becomes(false);
  await expect
    .poll(() =>
      running
        .results(service)
        .slice(seen)
        .map(({ outcome }) => outcome),
    )
    .toEqual(["unchanged", "unchanged"]);
  expect(cluster.proxy.requests.filter(writeToIt)).toHaveLength(1);
});

it("picks up a rotated token file once the old token is refused", async () => {
  const account = (name) => ({
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: { namespace: "kubegraft-system", name },
  });
  const [old] = await cluster.applyAll([
    account("old"),
    account("new"),
    {
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRoleBinding",
      metadata: { name: "rotated" },
      roleRef: { kind: "ClusterRole", name: "cluster-admin" },
      subjects: [{ kind: "Group", name: "system:serviceaccounts:kubegraft-system" }],
    },
  ]);
  const oldToken = await tokenOf(cluster, "old");
  const tokenFile = scratchFile("token", oldToken);
  const { set, becomes } = await settled([
    "--kubeconfig",
    scratchFile("kubeconfig", kubeconfigFor(cluster.proxy.cluster, { tokenFile })),
  ]);
  await cluster.delete(old);
  const statusOfOld = async () =>
    (
      await send(new URL(`${cluster.proxy.url}/api`), {
        headers: { authorization: `Bearer ${oldToken}` },
        agent: cluster.proxy.agent,
        idleMs: 10_000,
      })
    ).resume().statusCode;
  await expect.poll(statusOfOld, { interval: 250 }).toBe(401);
  writeFileSync(tokenFile, await tokenOf(cluster, "new"));
  await set(false);
  await becomes(false);
  expect(cluster.proxy.requests.some(({ status, path }) => status === 401 && path !== "/api")).toBe(true);
});

it("is safe with two bridges at once", async () => {
  const { running, set, becomes } = await settled();
  const second = await cluster.run();
  for (let edit = 0; edit < 31; edit++) await set(edit % 2 === 1);
  await becomes(false);
  await running.kill();
  await set(true);
  await becomes(true);
  expect(running.stderr + second.stderr).not.toMatch(/"severity":"(ERROR|WARNING)"/);
});

it("fixes a slow, stale invocation that finishes after a newer one", async () => {
  const { service, running, set, becomes, writeToIt } = await settled();
  await running.kill();
  const { url } = await cluster.serve("workload-config");
  await set(false);
  let stale;
  const held = new Promise((resolve) =>
    cluster.proxy.intercept(writeToIt, ({ forward }) => resolve(forward)),
  );
  const slow = post(url, refOf(service)).then((answer) => {
    stale = answer;
  });
  const letThrough = await held;
  await set(true);
  const newer = await cluster.run();
  await expect.poll(() => newer.results(service).at(-1)?.outcome).toBe("unchanged");

  await letThrough();
  await slow;
  expect(stale.body.results[0].changes).toMatchObject([{ to: false }]);
  await becomes(true);
});

it.each([
  ["invalid", ["workloadConfig: ["], "nothing is written until the settings are fixed"],
  ["paused", [SETTINGS, { annotations: { "kubegraft.dev/paused": "true" } }], "the settings are paused"],
])(
  "writes nothing while the settings are %s, and catches up when they are put back",
  async (_, pushed, said) => {
    const { service, running, set, becomes } = await settled();
    await cluster.configure(...pushed);
    await running.prints(new RegExp(said));
    cluster.proxy.reset();
    const seen = running.logs().length;
    await set(false);
    await expect
      .poll(() =>
        running
          .logs()
          .slice(seen)
          .some(({ outcome }) => outcome === "rejected" || outcome === "skipped"),
      )
      .toBe(true);
    expect([
      cluster.proxy.writes,
      (await cluster.get(service)).spec.workloadConfig.featureFlags[FLAG],
    ]).toEqual([[], true]);
    await cluster.configure(SETTINGS);
    await becomes(false);
  },
);

it("backs off its reconnects, and its open sockets stay flat", async () => {
  const { set, becomes } = await settled();
  const attempts = () =>
    cluster.proxy.requests
      .filter((request) => isWatch(request) && request.path.endsWith("/miniservices"))
      .map(({ at }) => at);
  const before = cluster.proxy.sockets.size;
  for (let round = 0; round < 3; round++) {
    await expect.poll(() => cluster.proxy.watches.size).toBe(7);
    cluster.proxy.cutWatches();
    await expect.poll(() => cluster.proxy.watches.size).toBe(0);
  }
  cluster.proxy.reset();
  const outage = cluster.proxy.fail(isWatch, 503, Infinity);
  cluster.proxy.cutWatches();
  await expect.poll(() => attempts().length).toBeGreaterThanOrEqual(4);
  outage.left = 0;
  const times = attempts();
  // Whatever the jitter, the third wait after a cut is at least half of 100 ms doubled three times.
  expect(times[3] - times[2]).toBeGreaterThanOrEqual(400);
  await set(false);
  await becomes(false);
  expect(cluster.proxy.sockets.size).toBeLessThanOrEqual(before + 2);
});

it("finishes what is in flight on SIGTERM", async () => {
  const { service, running, set, becomes, writeToIt } = await settled();
  cluster.proxy.beforeWrite(() => {
    void running.kill("SIGTERM");
    return running.prints(/stopping once/);
  }, writeToIt);
  await set(false);
  expect((await running.exited).code).toBe(0);
  expect(running.results(service).at(-1).outcome).toBe("patched");
  await becomes(false);

  const server = await cluster.serve("workload-config");
  await set(true);
  cluster.proxy.beforeWrite(async () => {
    void server.kill("SIGTERM");
    await expect.poll(() => fetch(`${server.url}/healthz`).catch(() => "closed")).toBe("closed");
  });
  expect((await post(server.url, refOf(service))).body.results[0].outcome).toBe("patched");
  expect((await server.exited).code).toBe(0);
});
