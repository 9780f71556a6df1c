import { describe, expect, it, onTestFinished } from "vitest";
import { listen } from "../../infra/hosts/listen.js";
import { jsonHandler } from "../../shared/events/handler.js";
import { silent } from "../../shared/support/log.js";
import { makeCa } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import { deploy } from "../support/deployed.js";
import { deployment, flagsMap, miniService, namespace, nvcaSpec, secret } from "../support/objects.js";
import { run } from "../support/process.js";
import { isWatch, isWrite } from "../support/proxy.js";
import { CLI } from "../support/spawn.js";
import { available, runs } from "../support/tools.js";
import { caSecret, SOURCE, trustOn, trustSource } from "../support/trust.js";

const cluster = useCluster();
const ca = await makeCa("ca", 100);
const ESCAPE = "\u001b";

describe("diff", () => {
  const chain = {
    namespaceMetadata: {
      rules: [
        { name: "planned", create: true, labels: { trust: "yes" } },
        { name: "contested", labels: { a: "ours" } },
      ],
    },
    tlsConfig: { source: SOURCE, namespaceSelector: { matchLabels: { trust: "yes" } } },
  };

  it("shows each rule the earlier ones' plans and whose field it would take, and exits as kubectl diff does", async () => {
    await cluster.applyAll(
      [caSecret(ca.pem), trustSource(), namespace("contested", { labels: { a: "theirs" } })],
      "argocd",
    );
    await cluster.configure(chain);
    const { code, stdout, stderr } = await cluster.cli(["diff"]);
    expect(stdout).toContain('~ metadata.labels.a: "theirs" -> "ours" (taken from argocd)');
    expect(stdout).toContain("ConfigMap planned/nvcf-transport-trust-bundle created");
    expect([
      code,
      stderr,
      stdout.includes(ESCAPE),
      cluster.proxy.requests.filter(({ method }) => method !== "GET"),
    ]).toEqual([1, "", false, []]);

    const resultsOf = async (...args) =>
      JSON.parse((await cluster.cli([...args, "-o", "json"])).stdout).map(({ results }) => results);
    expect(await resultsOf("diff")).toEqual(await resultsOf("run", "--once"));
    expect((await cluster.cli(["diff"])).code).toBe(0);
    await cluster.apply(caSecret("bad"), "argocd");
    expect((await cluster.cli(["diff"])).code).toBe(2);
    cluster.proxy.intercept(
      () => true,
      ({ cut }) => cut(),
      Infinity,
    );
    expect((await cluster.cli(["diff"])).code).toBe(2);
  });

  it.runIf(available("script(1) from util-linux", runs("script", "--version")))(
    "has colour and progress on a terminal",
    async () => {
      await cluster.configure({ namespaceMetadata: { rules: [{ name: "contested", labels: { b: "1" } }] } });
      const env = { KUBECONFIG: cluster.kubeconfig, NO_COLOR: "" };
      const { stdout } = await run("script", ["-qec", `'${process.execPath}' '${CLI}' diff`, "/dev/null"], {
        env,
      });
      expect(stdout).toContain(`${ESCAPE}[32m+ metadata.labels.b`);
      expect(stdout).toMatch(/namespace-metadata: 0 of \d+/);
    },
  );
});

describe("owners", () => {
  it("draws each field with its managers, by any of kubectl's names, reading no settings", async () => {
    await cluster.apply(deployment("default", "web", { labels: { "a.b/c": "x" } }), "helm");
    await cluster.apply(
      { ...deployment("default", "web", { labels: { "a.b/c": "x" } }), spec: { replicas: 3 } },
      "hpa",
    );
    for (const kind of ["deploy", "Deployment", "deployments.apps", "deployment.v1.apps"]) {
      const { stdout } = await cluster.cli(["owners", `${kind}/web`]);
      expect(stdout).toContain('│     └─ a.b/c: "x"  helm (Apply), hpa (Apply)\n');
      expect(stdout).toMatch(/─ \[name=main\]\n.*─ image: "example.com\/main:1" {2}helm/);
    }
    expect(cluster.proxy.requests.filter(({ path }) => path.includes("configmaps"))).toEqual([]);
    expect(await cluster.cli(["owners", "deploy/none"])).toMatchObject({
      code: 1,
      stderr: "kubegraft: Deployment default/none does not exist\n",
    });
  });

  it("prints each change with who made it, and never a Secret's data", async () => {
    const watched = await cluster.apply(secret("default", "watched", { password: "hunter2" }), "helm");
    await cluster.patch(
      watched,
      { metadata: { labels: { a: "1" }, annotations: { copy: "hunter2" } } },
      "first",
    );
    const watching = cluster.start(["owners", "secret/watched", "--watch"]);
    await expect.poll(() => cluster.proxy.watches.size).toBe(1);
    await cluster.patch(watched, { metadata: { labels: { a: "2" } } }, "second");
    await cluster.patch(watched, { stringData: { password: "hunter3" } }, "rotator");
    await cluster.patch(watched, { metadata: { labels: { a: null } } }, "remover");
    await cluster.delete(watched);
    await watching.prints(/was deleted/);
    const { code, stdout } = await watching.kill("SIGINT");
    expect(stdout.match(/(?<=^\d\d:\d\d:\d\d ).*/gm)).toEqual([
      'second  ~ metadata.labels.a: "1" -> "2" (taken from first)',
      'rotator  ~ data.password: "<hidden>" -> "<hidden>"',
      '(writer not recorded)  - metadata.labels.a: "2" (taken from second)',
      "the object was deleted",
    ]);
    expect([code, stdout.includes("hunter"), stdout.includes(btoa("hunter2"))]).toEqual([0, false, false]);
  });
});

it("counts a repeated rejection on one Event, and keeps users' text from the terminal and the log's framing", async () => {
  const hostile = `${ESCAPE}[2J\u009b31m\u202e\u2028`;
  await cluster.configure({ workloadConfig: {} });
  const ns = await cluster.namespace();
  const service = await cluster.apply({
    ...miniService("hostile", { ...nvcaSpec(ns), [`${hostile}\n`]: hostile }),
  });
  await cluster.apply(flagsMap(ns, JSON.stringify({ [`${hostile}\n{"severity":"INFO"}`]: 1 })));
  const outputs = [];
  for (const args of [
    ["run", "--once"],
    ["run", "--once", "-o", "json"],
    ["diff"],
    ["owners", "miniservice/hostile"],
  ])
    outputs.push((await cluster.cli(args)).stdout);
  const running = await cluster.run();
  await expect
    .poll(() => running.results(service))
    .toMatchObject([{ severity: "ERROR", outcome: "rejected" }]);

  const events = await cluster.list({ apiVersion: "v1", kind: "Event" });
  expect(events.filter(({ involvedObject }) => involvedObject.uid === service.metadata.uid)).toMatchObject([
    { type: "Warning", reason: "Rejected", count: 3 },
  ]);
  for (const text of [...outputs, running.stderr]) {
    expect(text).toContain("\\u009b");
    expect([...hostile].filter((char) => !/[ -~]/.test(char) && text.includes(char))).toEqual([]);
  }
  expect(running.logs()).toHaveLength(running.stderr.trim().split("\n").length);
});

it("serves health, readiness and metrics", async () => {
  await trustOn(cluster, ca.pem);
  const running = await cluster.run(["--port", "0"]);
  const [, url] = await running.prints(/"url":"(http:\/\/127.0.0.1:\d+)"/);
  const statuses = () =>
    Promise.all(["/healthz", "/readyz"].map(async (path) => (await fetch(url + path)).status));
  const metric = async (name) =>
    Number(
      (await (await fetch(`${url}/metrics`)).text())
        .split("\n")
        .find((line) => line.startsWith(`kubegraft_${name} `))
        ?.split(" ")[1],
    );
  const own = '{function="tls-config"}';

  await expect.poll(statuses).toEqual([200, 200]);
  await expect.poll(() => metric('results_total{function="tls-config",outcome="created"}')).toBe(1);
  await expect
    .poll(async () =>
      Math.round(((await metric(`certificate_expiry_timestamp_seconds${own}`)) - Date.now() / 1000) / 86_400),
    )
    .toBe(100);
  await expect
    .poll(() => Promise.all([`queue_depth${own}`, `queue_oldest_seconds${own}`].map(metric)))
    .toEqual([0, 0]);
  expect(await metric(`latency_seconds_count${own}`)).toBeGreaterThan(0);

  const outage = cluster.proxy.fail(isWatch, 500, Infinity);
  cluster.proxy.cutWatches();
  await expect.poll(statuses).toEqual([200, 503]);
  expect(await metric('watch_restarts_total{kind="Namespace"}')).toBeGreaterThan(0);
  outage.left = 0;
  await expect.poll(statuses).toEqual([200, 200]);
  await cluster.configure("[");
  await expect.poll(() => metric("settings_valid")).toBe(0);
  await expect
    .poll(async () =>
      (await cluster.list({ apiVersion: "v1", kind: "Event", namespace: "kubegraft-system" })).map(
        ({ reason }) => reason,
      ),
    )
    .toContain("InvalidSettings");
});

it("traces from the publish, across processes, to each API call, with an error on a failed patch", async () => {
  const spans = [];
  const collect = jsonHandler("stand-in", silent, async ({ resourceSpans }) => {
    spans.push(...resourceSpans.flatMap(({ scopeSpans }) => scopeSpans.flatMap((scope) => scope.spans)));
    return { status: 200, body: {} };
  });
  const collector = await listen(collect, { host: "127.0.0.1", port: 0 });
  onTestFinished(collector.close);
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, KUBECONFIG: cluster.kubeconfig };
  await cluster.configure({ namespaceMetadata: { rules: [{ name: "default", labels: { traced: "1" } }] } });
  cluster.proxy.fail((request) => isWrite(request) && request.path.endsWith("/default"), 403);
  const { url } = await deploy("namespace-metadata", { ...env, K_SERVICE: "test" });
  const bridge = cluster.start(["bridge", "--sink", `${url}/{function}`], { env });
  await expect.poll(() => spans.some(({ name }) => name.startsWith("invoke"))).toBe(true);
  await bridge.kill("SIGTERM");

  const lineage = (span) =>
    span ? [...lineage(spans.find(({ spanId }) => spanId === span.parentSpanId)), span.name] : [];
  const failed = spans.filter(({ status }) => status.code === 2);
  expect(failed.map(lineage)).toEqual([
    ["publish namespace-metadata", "invoke namespace-metadata", "PATCH"],
    ["publish namespace-metadata", "invoke namespace-metadata"],
  ]);
  expect(spans.filter(({ name }) => name === "GET").map((span) => lineage(span).length)).toEqual(
    expect.arrayContaining([3]),
  );
});
