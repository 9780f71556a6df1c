import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { describe, expect, it, onTestFinished } from "vitest";
import { FUNCTIONS } from "../../functions/index.js";
import { reconcileEvent } from "../../infra/bridge/queue/remote-sinks.js";
import { listen } from "../../infra/hosts/listen.js";
import { useCluster } from "../support/cluster.js";
import { deploy } from "../support/deployed.js";
import { hasEmulator, startEmulator } from "../support/emulator.js";
import { kubeconfigFor, namespace, refOf, unique } from "../support/objects.js";
import { cli, post } from "../support/process.js";
import { everyFunctionWorks, FULL_SETTINGS } from "../support/scenario.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";
import { available } from "../support/tools.js";

const clusters = { east: useCluster(), west: useCluster() };
const { east, west } = clusters;
const list = (more = {}) => ({
  clusters: { east: { kubeconfig: east.kubeconfig }, west: { kubeconfig: west.kubeconfig }, ...more },
});
const env = (more) => ({ KUBEGRAFT_CLUSTERS: JSON.stringify(list(more)), KUBECONFIG: east.kubeconfig });
const configure = (more = {}) =>
  Promise.all(
    Object.entries(clusters).map(([region, cluster]) =>
      cluster.configure({
        ...more,
        namespaceMetadata: { rules: [{ selector: { matchLabels: { fleet: "yes" } }, labels: { region } }] },
      }),
    ),
  );
const member = (cluster, name = unique("member")) =>
  cluster.apply(namespace(name, { labels: { fleet: "yes" } }));
const labelled = (cluster, ns, region) =>
  expect.poll(() => cluster.labels(ns)).toEqual({ fleet: "yes", region });
const eventFrom = (source, ns) => reconcileEvent(source, "namespace-metadata", [refOf(ns)]);
const pushed = (event) => ({ message: { data: btoa(JSON.stringify(event)) } });
/** Holds every request until it is thawed. */
function freeze({ proxy }) {
  const held = [];
  const rule = proxy.intercept(
    () => true,
    ({ forward }) => held.push(forward),
    Infinity,
  );
  return () => {
    rule.left = 0;
    for (const forward of held) forward().catch(() => {});
  };
}

it("serves the cluster that a request names, and sends nothing for one that names none, a stranger or two", async () => {
  await configure();
  const served = await deploy("namespace-metadata", env());
  const [ns, twin] = [await member(east, "twin"), await member(west, "twin")];
  const binary = (source, type = "t") => ({
    "ce-specversion": "1.0",
    "ce-id": "1",
    "ce-type": type,
    "ce-source": source,
  });
  for (const [query, body, message, headers] of [
    ["", refOf(ns), "no cluster is named"],
    ["?cluster=", refOf(ns), 'no cluster ""'],
    ["?cluster=eats", refOf(ns), "did you mean east?"],
    ["?cluster=constructor", refOf(ns), "there is no cluster"],
    ["?cluster=east&cluster=west", refOf(ns), "two clusters"],
    ["?cluster=east", eventFrom("west", ns), "two clusters"],
    ["?cluster=east", eventFrom("north", ns), "two clusters"],
    ["?cluster=east", refOf(ns), "two clusters", binary("west")],
    ["", eventFrom(west.proxy.url, ns), "there is no cluster"],
  ])
    expect(await post(served.url + query, body, headers)).toEqual({
      status: 400,
      body: { error: expect.stringContaining(message) },
    });
  expect(await post(`${served.url}?cluster=east`, pushed(eventFrom("west", ns)))).toMatchObject({
    status: 200,
    body: { results: [], error: expect.stringContaining("two clusters") },
  });
  expect([east.proxy.requests, west.proxy.requests]).toEqual([[], []]);

  for (const [query, body, headers] of [
    ["", eventFrom("west", ns)],
    ["?cluster=west", refOf(ns)],
    ["", pushed(eventFrom("west", ns)), binary("//pubsub.googleapis.com/projects/p/topics/t")],
    ["?cluster=west", refOf(ns), binary("https://10.96.0.1:443", "dev.knative.apiserver.ref.add")],
  ])
    expect(await post(served.url + query, body, headers)).toMatchObject({
      status: 200,
      body: { cluster: "west" },
    });
  expect([await west.labels(twin), east.proxy.requests]).toEqual([{ fleet: "yes", region: "west" }, []]);
  expect(served.logs().find(({ outcome }) => outcome === "patched").cluster).toBe("west");
});

it("turns a silent cluster's events away at once, so that they hold no slot", async () => {
  await configure();
  const { url } = await deploy("namespace-metadata", env());
  const ns = await member(west);
  const thaw = freeze(west);
  const first = post(url, eventFrom("west", ns));
  await new Promise((done) => setTimeout(done, 5000));
  expect(await post(url, eventFrom("west", ns))).toEqual({
    status: 503,
    body: { error: expect.stringContaining("west is not answering") },
  });
  expect((await post(url, eventFrom("east", await member(east)))).status).toBe(200);
  thaw();
  expect([(await first).status, (await post(url, eventFrom("west", ns))).status]).toEqual([200, 200]);
});

it("asks for an event again when its cluster's credentials cannot be had, and never takes the pod's own", async () => {
  const inPod = {
    KUBECONFIG: "",
    HOME: scratchFolder(),
    KUBERNETES_SERVICE_HOST: "127.0.0.1",
    KUBERNETES_SERVICE_PORT: new URL(east.proxy.url).port,
  };
  const { url } = await deploy("namespace-metadata", { ...env({ north: { context: "north" } }), ...inPod });
  expect(await post(url, eventFrom("north", namespace("a")))).toMatchObject({
    status: 503,
    body: { results: [{ reason: expect.stringContaining("there is no kubeconfig") }] },
  });
});

it("refuses --context in a pod with no kubeconfig, since the pod's cluster may be another", async () => {
  const { stderr } = await cli(["owners", "namespace/default", "--context", "prod"], {
    env: {
      KUBECONFIG: "",
      HOME: scratchFolder(),
      KUBERNETES_SERVICE_HOST: "127.0.0.1",
      KUBERNETES_SERVICE_PORT: new URL(east.proxy.url).port,
    },
  });
  expect(stderr).toContain('there is no kubeconfig in which to find the context "prod"');
});

it("keeps connections to a few of 200 clusters, and reads nothing of one until it is named", async () => {
  let open = 0;
  const counting = createServer().on("connection", (socket) => {
    open++;
    socket.on("close", () => open--);
  });
  counting.keepAliveTimeout = 60_000;
  const server = await listen(
    (_, response) => response.writeHead(403).end("{}"),
    { host: "127.0.0.1", port: 0 },
    counting,
  );
  onTestFinished(() => void counting.close().closeAllConnections());
  const folder = scratchFolder();
  const names = Array.from({ length: 200 }, (_, index) => `c${index}`);
  const { url } = await deploy(
    "namespace-metadata",
    env(Object.fromEntries(names.map((name) => [name, { kubeconfig: `${folder}/${name}` }]))),
  );
  for (const name of names) {
    writeFileSync(
      `${folder}/${name}`,
      JSON.stringify(kubeconfigFor({ server: server.url.replace("https:", "http:") }, {})),
    );
    expect((await post(url, eventFrom(name, namespace("a")))).body.results[0].reason).toContain("HTTP 403");
  }
  await expect.poll(() => open, { timeout: 5000 }).toBeLessThanOrEqual(16);
});

it("previews, sweeps and counts every cluster, past one that is down", async () => {
  await configure();
  const [one, two] = [await member(east), await member(west)];
  const down = {
    kubeconfig: scratchFile("down", kubeconfigFor(east.proxy.cluster, { token: "revoked" })),
  };
  const [file, withDown] = [list(), list({ down })].map((each) => scratchFile("clusters.yaml", each));
  const preview = await cli(["diff", "--clusters", file]);
  expect(preview.code).toBe(1);
  for (const name of ["east", "west"])
    expect(preview.stdout).toContain(`${name}: namespace-metadata (dry run)`);

  expect((await cli(["run", "--once", "--cluster", "west"], { env: env() })).code).toBe(0);
  expect([await east.labels(one), (await west.labels(two)).region]).toEqual([{ fleet: "yes" }, "west"]);
  const status = await cli(["status", "--clusters", file, "-o", "json"]);
  expect([
    status.code,
    JSON.parse(status.stdout).map(({ cluster, functions }) => [cluster, functions[0].pending > 0]),
  ]).toEqual([
    1,
    [
      ["east", true],
      ["west", false],
    ],
  ]);

  const swept = await cli(["run", "--once", "--clusters", withDown, "-o", "json"]);
  expect([swept.code, JSON.parse(swept.stdout).map(({ cluster }) => cluster)]).toEqual([
    1,
    ["east", "west", "down"],
  ]);
  expect([swept.stderr, (await east.labels(one)).region]).toEqual([
    expect.stringContaining("kubegraft: down: "),
    "east",
  ]);
  expect((await cli(["status", "--clusters", file])).code).toBe(0);
});

it.each([
  [["run"], () => list(), "pick one with --cluster"],
  [["run", "--once", "--approve"], () => list(), "an approval is for one cluster"],
  [["diff", "--cluster", "wset"], () => list(), "did you mean west?"],
  [["diff"], () => ({ clusters: {} }), "names no cluster"],
  [["diff"], () => ({ clusters: { a: { gkeEndpoint: "example.com" } } }), "ends in .gke.goog"],
  [["diff"], () => ({ clusters: { a: { kubeconfg: "x" } } }), "did you mean kubeconfig?"],
  [["diff"], () => ({ clusters: { a: {} } }), "needs either gkeEndpoint"],
])("refuses %j with list %#", async (args, given, message) => {
  expect(await cli([...args, "--clusters", scratchFile("clusters.yaml", given())])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(message),
  });
  expect(east.proxy.requests).toEqual([]);
});

describe.runIf(available("Google's Pub/Sub emulator", hasEmulator()))("behind Pub/Sub", () => {
  it("gives each cluster its own settings, and goes on while one is frozen", {
    timeout: 240_000,
  }, async () => {
    const pubsub = await startEmulator();
    onTestFinished(() => pubsub.stop());
    await east.configure(FULL_SETTINGS);
    await west.configure({});
    for (const { name } of FUNCTIONS) {
      const { url } = await deploy(name, env());
      for (const region of ["east", "west"])
        await pubsub.queue(`${region}-${name}`, `${url}/?cluster=${region}`);
    }
    for (const [region, cluster] of Object.entries(clusters)) {
      // Past the proxy, so that a bridge still publishes while the functions' way in is frozen.
      const direct = { KUBECONFIG: cluster.plane.kubeconfig, PUBSUB_EMULATOR_HOST: pubsub.url };
      await cluster
        .start(["bridge", "--sink", `pubsub://test/${region}`, "--cluster-name", region], { env: direct })
        .prints(/watching for/);
    }
    await everyFunctionWorks(east);
    expect(west.proxy.writes).toEqual([]);

    await configure();
    for (const [region, cluster] of Object.entries(clusters))
      await labelled(cluster, await member(cluster), region);
    const thaw = freeze(west);
    const waiting = await member(west);
    for (let round = 0; round < 5; round++) await labelled(east, await member(east), "east");
    expect(await west.labels(waiting)).toEqual({ fleet: "yes" });
    thaw();
    await labelled(west, waiting, "west");
  });
});
