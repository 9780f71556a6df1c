import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, it } from "vitest";
import { freePort } from "../../infra/sandbox/waiting.js";
import { useCluster } from "../support/cluster.js";
import {
  deployment,
  flagged,
  flagsMap,
  kubeconfigFor,
  miniService,
  namespace,
  nvcaSpec,
  podCliqueSet,
  podGang,
  refOf,
  settingsMap,
} from "../support/objects.js";
import { cli, post } from "../support/process.js";
import { isWrite } from "../support/proxy.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";

const cluster = useCluster();
const SETTINGS = "test/payloads/settings.yaml";
const ml = namespace("ml", { labels: { team: "ml" } });

beforeAll(async () => {
  await cluster.apply(ml);
  const set = await cluster.apply(podCliqueSet("ml", "serving", { annotations: { queue: "research" } }));
  await cluster.applyAll([
    flagged("ml", true),
    miniService("llama", nvcaSpec("ml")),
    podGang(set, "serving-0"),
    deployment("ml", "web"),
  ]);
});

describe("invoke", () => {
  it.each([
    [["workload-config", "cm/nvcf-workload-config", "-n", "ml"], undefined, "MiniService llama patched"],
    [
      ["podgang-annotations", "podcliquesets.grove.io/serving", "-n", "ml"],
      undefined,
      "PodGang ml/serving-0 patched",
    ],
    [["namespace-metadata", "Namespace/ml", "-n", "ignored"], undefined, "Namespace ml patched"],
    [
      ["namespace-metadata", "-"],
      "apiVersion: v1\nkind: Namespace\nmetadata: {name: ml}\n",
      "Namespace ml patched",
    ],
    [
      ["namespace-metadata", "cm/kubegraft", "-n", "kubegraft-system"],
      undefined,
      "Namespace default unchanged",
    ],
    [["namespace-metadata", "deploy/web"], undefined, "Deployment default/web skipped: no rule"],
  ])("takes %j", async (args, input, line) => {
    const { code, stdout } = await cluster.cli(["invoke", ...args, "--config", SETTINGS, "--dry-run"], {
      input,
    });
    expect(stdout).toContain(line);
    expect(code).toBe(0);
  });

  it("does not read an object that no rule declares", async () => {
    const input = JSON.stringify({ apiVersion: "v1", kind: "Secret", namespace: "ml", name: "password" });
    const { stdout } = await cluster.cli(["invoke", "workload-config", "-", "--config", SETTINGS], { input });
    expect(stdout).toContain("skipped");
    expect(cluster.proxy.requests.filter(({ path }) => path.includes("secrets"))).toEqual([]);
  });
});

describe("a mistake gives one clear message, and changes nothing", () => {
  const once = ["run", "--once", "--config"];
  const unreachable = async () =>
    scratchFile("kubeconfig", kubeconfigFor({ server: `https://127.0.0.1:${await freePort()}` }, {}));

  it.each([
    [
      "bad settings",
      () => [[...once, scratchFile("s.yaml", "workloadConfg: {}")]],
      2,
      /s\.yaml line 1: workloadConfg is an unknown key; did you mean workloadConfig\?/,
    ],
    [
      "no settings",
      () => [["run"]],
      2,
      /ConfigMap kubegraft-system\/kubegraft does not exist; create it, or pass --config/,
    ],
    [
      "a missing settings file",
      () => [[...once, "nowhere.yaml"]],
      2,
      /cannot read nowhere\.yaml: no such file/,
    ],
    [
      "a bad payload",
      () => [["invoke", "workload-config", scratchFile("p.json", '{"kind": "ConfigMap",\n,}')]],
      2,
      /p\.json is not valid JSON at line 2/,
    ],
    [
      "a name that would leave its URL",
      () => [["invoke", "namespace-metadata", scratchFile("p.json", { ...refOf(ml), name: "../x" })]],
      2,
      /name is not a valid object name/,
    ],
    [
      "an unknown function",
      () => [["invoke", "workload", "ns/ml"]],
      2,
      /no function "workload"; did you mean workload-config\?/,
    ],
    [
      "an unknown kind",
      () => [["invoke", "workload-config", "confgmap/x", "--config", SETTINGS]],
      2,
      /no kind called "confgmap"; did you mean configmaps\?/,
    ],
    [
      "no kubeconfig",
      () => [[...once, SETTINGS], { KUBECONFIG: "", HOME: scratchFolder() }],
      2,
      /no kubeconfig found: pass --kubeconfig/,
    ],
    [
      "a missing kubeconfig",
      () => [[...once, SETTINGS, "--kubeconfig", "nowhere"]],
      2,
      /no usable kubeconfig: cannot read nowhere/,
    ],
    [
      "an unknown context",
      () => [[...once, SETTINGS, "--context", "tset"]],
      2,
      /no context named "tset"; did you mean test\?/,
    ],
    [
      "an unreachable server",
      async () => [[...once, SETTINGS], { KUBECONFIG: await unreachable() }],
      1,
      /cannot reach the API server at https:\/\/127\.0\.0\.1:\d+: connect ECONNREFUSED/,
    ],
  ])("%s", async (_, arrange, expectedCode, message) => {
    const [args, env] = await arrange();
    const { code, stdout, stderr } = await cluster.cli(args, { env });
    expect(stderr).toMatch(message);
    expect([code, stdout, stderr.trim().split("\n").length, cluster.proxy.writes]).toEqual([
      expectedCode,
      "",
      1,
      [],
    ]);
  });

  it("bad source YAML", async () => {
    const ns = await cluster.namespace();
    const [source, service] = await cluster.applyAll([
      flagsMap(ns, "a: b: c"),
      miniService("broken", nvcaSpec(ns)),
    ]);
    const { code, stdout, stderr } = await cluster.cli([
      "invoke",
      "workload-config",
      "miniservice/broken",
      "--config",
      SETTINGS,
    ]);
    expect(stdout).toContain(
      `MiniService broken rejected: ConfigMap ${ns}/nvcf-workload-config, config.yaml line 1: invalid YAML`,
    );
    expect([code, stderr, cluster.proxy.writes]).toEqual([1, "", []]);
    await Promise.all([source, service].map(cluster.delete));
  });

  it.each([
    [["nonsense"]],
    [["run", "--resync", "10"]],
    [["serve"]],
    [["check", SETTINGS, "-o", "xml"]],
    [[]],
  ])("bad usage: %j", async (args) => {
    const { code, stderr } = await cli(args);
    expect(code).toBe(2);
    expect(stderr).toMatch(/error: |Usage: /);
  });
});

it.each([[["diff"]], [["invoke", "namespace-metadata", "namespace/ml", "--dry-run"]]])(
  "says in the preview %j that the settings are paused",
  async (args) => {
    await cluster.configure(
      { namespaceMetadata: { rules: [] } },
      { annotations: { "kubegraft.dev/paused": "true" } },
    );
    expect((await cluster.cli(args)).stderr).toContain("The settings are paused");
  },
);

it("checks settings with no cluster", async () => {
  const { code, stdout } = await cli(["check", "-"], { input: readFileSync(SETTINGS) });
  expect([code, stdout]).toEqual([
    0,
    expect.stringContaining("workload-config: enforce, as kubegraft-workload-config"),
  ]);
});

it("sweeps once, and then sends no write to the settled cluster", async () => {
  const sweep = async () =>
    JSON.parse((await cluster.cli(["run", "--once", "--config", SETTINGS, "-o", "json"])).stdout);
  const written = (reports) =>
    reports
      .flatMap(({ results }) => results)
      .filter(({ outcome }) => !["unchanged", "skipped"].includes(outcome));
  expect(written(await sweep()).map(({ target }) => target.name)).toEqual([
    "ml",
    "web",
    "llama",
    "serving-0",
  ]);
  cluster.proxy.reset();
  expect(written(await sweep())).toEqual([]);
  expect(cluster.proxy.requests.filter(({ method }) => method !== "GET")).toEqual([]);
});

describe("serve", () => {
  const labelled = (value) =>
    cluster.configure({
      namespaceMetadata: { rules: [{ selector: { matchLabels: { served: "yes" } }, labels: { v: value } }] },
    });

  it("ends duplicated, reversed and stale events in the newest state, and brings no deleted object back", async () => {
    const { url } = await cluster.serve("namespace-metadata");
    const events = [];
    const ns = await cluster.apply(namespace("served", { labels: { served: "yes" } }));
    for (const value of ["1", "2", "3"]) {
      await labelled(value);
      await post(url, refOf(ns));
      events.push(
        { type: "MODIFIED", object: await cluster.get(ns) },
        { type: "MODIFIED", object: await cluster.get(settingsMap("")) },
      );
    }
    await labelled("newest");
    for (const event of [...events, ...events].reverse()) expect((await post(url, event)).status).toBe(200);
    expect(await cluster.labels(ns)).toEqual({ served: "yes", v: "newest" });

    await cluster.purge(ns);
    expect((await post(url, events[0])).body.results).toMatchObject([{ outcome: "skipped" }]);
    expect(await cluster.get(ns)).toBeUndefined();
  });

  it("answers each outcome with its status", async () => {
    const server = await cluster.serve("namespace-metadata");
    const { url } = server;
    const ns = await cluster.apply(namespace("statuses", { labels: { served: "yes" } }));
    await labelled("1");
    const outcomeOf = ({ status, body }) => [status, body.results[0].outcome];

    cluster.proxy.fail(isWrite, 403);
    expect(outcomeOf(await post(url, refOf(ns)))).toEqual([200, "rejected"]);
    const outage = cluster.proxy.fail(isWrite, 500, 99);
    expect(outcomeOf(await post(url, refOf(ns)))).toEqual([503, "failed"]);
    outage.left = 0;
    const binary = {
      "ce-specversion": "1.0",
      "ce-type": "dev.knative.apiserver.ref.add",
      "ce-id": "1",
      "ce-source": "test",
    };
    expect(outcomeOf(await post(url, { ...refOf(ns), namespace: "" }, binary))).toEqual([200, "patched"]);

    expect(await post(url, "{")).toEqual({
      status: 400,
      body: { error: expect.stringContaining("not valid JSON") },
    });
    expect(await post(url, " ".repeat(5 << 20))).toEqual({
      status: 400,
      body: { error: expect.stringContaining("limit of 4 MiB") },
    });
    expect((await post(`${url}?dry-run=true`, refOf(ns))).body.dryRun).toBe(true);
    expect(await cli(["invoke", "workload-config", "ns/statuses", "--url", url])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("this is the function namespace-metadata"),
    });
    expect((await fetch(url)).status).toBe(405);
    expect((await post(url, { message: { data: btoa("garbage") } })).status).toBe(200);
    await server.prints(/"severity":"ERROR".*dropped an unreadable Pub\/Sub message/);
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  });
});
