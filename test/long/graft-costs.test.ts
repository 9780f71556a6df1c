/** What Grafts cost a running kubegraft, and how soon their status is true. */
import { beforeEach, describe, expect, it } from "vitest";
import { waitFor } from "../../infra/sandbox/waiting.js";
import { addCrowd, range, settledGrafts } from "../support/crowds.js";
import { DEPLOYMENT, graftOf, labelled, onConfigMaps, useGraftCluster, v1 } from "../support/grafts.js";
import { configMap, configYaml, deployment, namespace, secret } from "../support/objects.js";
import { isWatch } from "../support/proxy.js";
import { sinkTo } from "../support/router.js";
import { inPod } from "../support/workloads.js";

const cluster = useGraftCluster();
let ns;
beforeEach(async () => {
  await cluster.configure({ graft: {} });
  ns = await cluster.namespace();
});

const statusOf = async (graft) => (await cluster.get(graft)).status;
const maps = (count, data = { v: "1" }) =>
  cluster.applyAll(range(count).map((index) => configMap(ns, `map-${index}`, data)));

async function behindQueue() {
  const { url } = await cluster.serve("graft");
  const sink = await sinkTo(() => url, { results: false });
  await cluster.start(["bridge", "--sink", sink]).prints(/watching for/);
}

describe.each([
  ["under run", () => cluster.run()],
  ["behind a queue", behindQueue],
])("%s", (_, start) => {
  it("counts a burst of deleted targets with a sweep or two, beside one that is rejected", async () => {
    await start();
    const graft = await cluster.install(onConfigMaps(ns, { set: labelled({ a: "${object.data.v}" }) }));
    await cluster.reaches(graft, "Settled");
    const all = await maps(14);
    await expect.poll(() => statusOf(graft)).toMatchObject({ targets: 14, right: 14 });
    await cluster.apply(configMap(ns, "map-0", {}));
    await cluster.reaches(graft, "Rejected");

    cluster.proxy.reset();
    await Promise.all(all.slice(2).map(cluster.delete));
    await expect.poll(() => statusOf(graft)).toMatchObject({ targets: 2, rejected: 1 });
    const sweeps = cluster.proxy.requests.filter(
      ({ path, query }) => path.endsWith("/configmaps") && query.limit === "250",
    );
    expect(sweeps.length).toBeOneOf([1, 2, 3]);
  });

  it("is not settled while a source's change is on its way to many targets", async () => {
    await Promise.all([maps(300), cluster.apply(secret(ns, "source", { v: "1" })), start()]);
    const sources = { s: { ...v1("Secret"), name: "source" } };
    const graft = await cluster.install(
      onConfigMaps(ns, { sources, set: labelled({ a: "${string(base64.decode(sources.s.data.v))}" }) }),
    );
    await cluster.reaches(graft, "Settled");
    let open;
    const opened = new Promise((resolve) => (open = resolve));
    cluster.proxy.beforeWrite(
      () => opened,
      ({ method, path }) => method === "PATCH" && path.includes("/configmaps/map-"),
    ).left = Infinity;
    await cluster.apply(secret(ns, "source", { v: "2" }));
    await cluster.reaches(graft, "Progressing");
    open();
    await cluster.reaches(graft, "Settled");
    const labels = (await cluster.list({ ...v1("ConfigMap"), namespace: ns })).map(
      ({ metadata }) => metadata.labels.a,
    );
    expect(new Set(labels)).toEqual(new Set(["2"]));
  });
});

it("sends a large Graft's first sweep to a remote sink in parts", async () => {
  await maps(300);
  const receiver = await cluster.proxyTo((await cluster.serve("graft")).url);
  cluster.start(["bridge", "--sink", receiver.url]);
  await cluster.reaches(await cluster.install(onConfigMaps(ns, { set: labelled({ a: "1" }) })), "Settled");
  expect(
    receiver.requests
      .slice(0, 2)
      .map(({ body }) => body.data.targets.length)
      .sort(),
  ).toEqual([250, 50]);
});

it("watches a ready Graft whose kinds could not be discovered at the start", async () => {
  const graft = graftOf(ns, { match: { kinds: [DEPLOYMENT] }, set: labelled({ a: "1" }) });
  await cluster.settled(graft);
  const outage = cluster.proxy.fail(({ path }) => path === "/apis/apps/v1", 503, Infinity);
  await (await cluster.run()).prints(/is not watched yet, and is tried again/);
  outage.left = 0;
  const web = await cluster.apply(deployment(ns, "web"));
  await expect.poll(() => cluster.labels(web)).toEqual({ a: "1" });
});

it("blames no webhook and no second install when an owner keeps replacing a list that three Grafts add to", async () => {
  const running = await cluster.run();
  for (const key of ["a", "b", "c"])
    await cluster.install(
      graftOf(
        ns,
        // A rollout would give the target up as `reverted` after three writes.
        {
          match: { kinds: [DEPLOYMENT] },
          add: inPod({ tolerations: [{ key, operator: "Exists" }] }),
          rollout: false,
        },
        key,
      ),
    );
  const manifest = deployment(ns, "web");
  manifest.spec.template.spec = {
    ...manifest.spec.template.spec,
    tolerations: [{ key: "z", operator: "Exists" }],
  };
  for (const _ of range(4)) {
    await cluster.apply(manifest);
    await expect
      .poll(async () =>
        (await cluster.get(manifest)).spec.template.spec.tolerations.map(({ key }) => key).join(""),
      )
      .toBe("zabc");
  }
  const causes = running.logs().flatMap(({ cause }) => cause ?? []);
  expect(causes.filter((cause) => cause !== "rival")).toEqual([]);
});

it("takes the finalizers off the Grafts beside its settings when it is stopped in a terminating namespace", async () => {
  await cluster.apply(configYaml(ns, "kubegraft", { graft: {} }));
  const running = await cluster.run([], { env: { KUBEGRAFT_CONFIG_MAP: `${ns}/kubegraft` } });
  const graft = await cluster.install(
    onConfigMaps(ns, { match: { names: ["none"] }, set: labelled({ a: "1" }) }),
  );
  await cluster.reaches(graft, "Settled");
  await cluster.delete(namespace(ns));
  await running.kill("SIGTERM");
  expect((await cluster.get(graft)).metadata.finalizers).toBeUndefined();
});

it("resyncs a settled Graft with one list, and still corrects its status and notices a refused watch", async () => {
  await maps(3);
  const running = await cluster.run(["--resync", "1s"]);
  const graft = await cluster.install(onConfigMaps(ns, { set: labelled({ a: "1" }) }));
  await cluster.reaches(graft, "Settled");
  async function requestsOfResyncs() {
    const looks = () => running.results(configMap(ns, "map-0")).length;
    const before = looks();
    cluster.proxy.reset();
    await waitFor("two resyncs", () => looks() >= before + 2);
    const about = cluster.proxy.requests.filter(
      ({ path }) => path.includes(ns) || path.endsWith("/kubegraft"),
    );
    return new Set(about.map((request) => `${isWatch(request) ? "WATCH" : request.method} ${request.path}`));
  }
  // The first sweep and its echoes may still be ending.
  await expect.poll(requestsOfResyncs).toEqual(new Set([`GET /api/v1/namespaces/${ns}/configmaps`]));

  await cluster.patch(graft, { status: { targets: 7, right: 7 } }, "someone", "/status");
  await expect.poll(() => statusOf(graft)).toMatchObject({ targets: 3, right: 3 });

  cluster.proxy.fail((request) => isWatch(request) && request.path.includes(ns), 403, Infinity);
  cluster.proxy.cutWatches();
  await cluster.reaches(graft, "Rejected");
  expect((await statusOf(graft)).problems).toMatchObject([
    { message: expect.stringContaining("cannot watch") },
  ]);
});

it("has at most 256 requests in flight for 500 Grafts: at a start, a resync and an outage", {
  timeout: 720_000,
}, async () => {
  await addCrowd(cluster, 250);
  const running = await cluster.run(["--resync", "45s"]);
  await expect.poll(() => settledGrafts(cluster), { timeout: 360_000, interval: 3000 }).toBe(500);
  const sweepsOfLast = () => running.results(configMap("crowd-99", "app")).length;
  const before = sweepsOfLast();
  await expect.poll(sweepsOfLast, { interval: 2000, timeout: 240_000 }).toBeGreaterThan(before + 1);

  const outage = cluster.proxy.fail(() => true, 503, 1000);
  cluster.proxy.cutWatches();
  await expect.poll(() => outage.left).toBe(0);
  const map = await cluster.apply(configMap("crowd-249", "app", { v: "2" }));
  await expect.poll(() => cluster.labels(map), { timeout: 180_000 }).toEqual({ a: "2", b: "2" });
  expect(cluster.proxy.mostInFlight).toBeLessThanOrEqual(256);
  await running.kill();
});
