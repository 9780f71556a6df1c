import { writeFileSync } from "node:fs";
import { beforeEach, expect, it } from "vitest";
import { useCluster } from "../support/cluster.js";
import {
  FLAG,
  flagged,
  miniService,
  namespace,
  nvcaSpec,
  podCliqueSet,
  podGang,
  unique,
} from "../support/objects.js";
import { isWatch, isWrite } from "../support/proxy.js";
import { scratchFile } from "../support/scratch.js";

const cluster = useCluster();
const teamRule = (value) => ({ selector: { matchLabels: { team: "ml" } }, labels: { cost: value } });
const settings = (value = "1", ...more) => ({
  namespaceMetadata: { rules: [teamRule(value), ...more] },
  workloadConfig: {},
  podgangAnnotations: {},
});
const flagOf = async (service) => (await cluster.get(service)).spec.workloadConfig?.featureFlags[FLAG];
const teamNamespace = () => cluster.apply(namespace(unique("ns"), { labels: { team: "ml" } }));

beforeEach(() => cluster.configure(settings()).then(() => {}));

it("carries a change to each function, whichever object comes first", async () => {
  await cluster.run();
  const ns = await teamNamespace();
  const { name } = ns.metadata;
  await expect.poll(() => cluster.labels(ns)).toEqual({ team: "ml", cost: "1" });

  const early = await cluster.apply(miniService(unique("ms"), nvcaSpec(name)));
  await cluster.apply(flagged(name, true));
  await expect.poll(() => flagOf(early)).toBe(true);
  const late = await cluster.apply(miniService(unique("ms"), nvcaSpec(name)));
  await expect.poll(() => flagOf(late)).toBe(true);

  const set = await cluster.apply(podCliqueSet(name, "set", { annotations: { queue: "a" } }));
  const gang = await cluster.apply(podGang(set, "later"));
  await expect.poll(() => cluster.annotations(gang)).toEqual({ queue: "a" });
  await cluster.apply(podCliqueSet(name, "set"));
  await expect.poll(() => cluster.annotations(gang)).toEqual({});
});

it("follows a MiniService that moves to another namespace", async () => {
  const [first, second] = [await cluster.namespace(), await cluster.namespace()];
  await cluster.apply(flagged(first, true));
  const service = await cluster.apply(miniService(unique("ms"), nvcaSpec(first)));
  await cluster.run();
  await expect.poll(() => flagOf(service)).toBe(true);
  await cluster.apply(miniService(service.metadata.name, nvcaSpec(second)));
  await expect.poll(() => flagOf(service)).toBeUndefined();
  await cluster.apply(flagged(second, false));
  await expect.poll(() => flagOf(service)).toBe(false);
});

it("takes new settings from the ConfigMap with no restart, and fixes tampering and deletion", async () => {
  const ns = await teamNamespace();
  await cluster.run();
  await cluster.configure(settings("2", { name: "must-exist", create: true }));
  await expect.poll(() => cluster.labels(ns)).toEqual({ team: "ml", cost: "2" });
  await cluster.patch(ns, { metadata: { labels: { cost: null } } });
  await expect.poll(() => cluster.labels(ns)).toEqual({ team: "ml", cost: "2" });
  await expect.poll(() => cluster.get(namespace("must-exist"))).toBeDefined();
  await cluster.purge(namespace("must-exist"));
  await expect.poll(() => cluster.get(namespace("must-exist"))).toBeDefined();
});

it("follows a settings file", async () => {
  const ns = await teamNamespace();
  const file = scratchFile("settings.yaml", settings("from-file"));
  await cluster.run(["--config", file]);
  await expect.poll(() => cluster.labels(ns)).toMatchObject({ cost: "from-file" });
  writeFileSync(file, JSON.stringify(settings("edited")));
  await expect.poll(() => cluster.labels(ns)).toMatchObject({ cost: "edited" });
});

it("invokes neither for the echo of a write that it saw to be right, nor for changes that no rule reads", async () => {
  const ns = await cluster.namespace();
  const set = await cluster.apply(podCliqueSet(ns, "set"));
  const running = await cluster.run();
  // Each watch delivers in order, so once a later object is handled, the earlier changes have been too.
  async function barrier() {
    const later = await cluster.applyAll([
      miniService(unique("ms"), nvcaSpec("default")),
      podGang(set, unique("gang")),
    ]);
    await expect.poll(() => later.every((object) => running.results(object).length > 0)).toBe(true);
    return later;
  }
  await barrier();
  const [service, gang] = await barrier();
  await cluster.patch(service, { spec: { namespace: ns } });
  await expect.poll(() => running.results(service).length).toBe(2);
  await cluster.apply(flagged(ns, true));
  await expect
    .poll(() =>
      running
        .results(service)
        .slice(2)
        .map(({ outcome }) => outcome),
    )
    .toEqual(["patched"]);

  for (const phase of ["Pending", "Running"]) {
    for (const object of [service, gang])
      await cluster.patch(object, { status: { phase } }, "controller", "/status");
  }
  await cluster.patch(service, { spec: { icmsRequestName: "other" } });
  await cluster.patch(set, { spec: { replicas: 3 } });
  await cluster.patch(flagged(ns, true), { data: { unrelated: "x" } });
  await barrier();
  expect([running.results(service).length, running.results(gang).length]).toEqual([3, 1]);
});

/** A MiniService that a running product has swept. The proxy's record starts after that. */
async function sweptService() {
  const ns = await cluster.namespace();
  const service = await cluster.apply(miniService(unique("ms"), nvcaSpec(ns)));
  const running = await cluster.run();
  await expect.poll(() => running.results(service)).not.toEqual([]);
  cluster.proxy.reset();
  return { ns, service };
}

it("finds a ConfigMap's MiniService without listing any", async () => {
  const { ns, service } = await sweptService();
  await cluster.apply(flagged(ns, true));
  await expect.poll(() => flagOf(service)).toBe(true);
  expect(
    cluster.proxy.requests.filter((request) => request.path.endsWith("/miniservices") && !isWatch(request)),
  ).toEqual([]);
});

it("loses nothing when its first list lags, and makes any later list a current one", async () => {
  const isList = (request) =>
    request.path === "/api/v1/namespaces" && !isWatch(request) && !request.query.continue;
  const stale = await cluster.call("GET", "/api/v1/namespaces");
  const unlisted = await teamNamespace();
  const lagging = (request) => isList(request) && request.query.resourceVersionMatch === "NotOlderThan";
  const lag = cluster.proxy.intercept(lagging, ({ respond }) => respond(200, stale));
  await cluster.run();
  await expect.poll(() => cluster.labels(unlisted)).toEqual({ team: "ml", cost: "1" });
  expect(lag.left).toBe(0);

  cluster.proxy.reset();
  cluster.proxy.fail((request) => request.path === "/api/v1/namespaces" && isWatch(request), 410);
  cluster.proxy.cutWatches();
  await expect.poll(() => cluster.proxy.requests.filter(isList)).not.toEqual([]);
  expect(cluster.proxy.requests.filter(lagging)).toEqual([]);
});

it("catches up after kill -9 on what was edited, created, deleted or deselected meanwhile", async () => {
  const [deselected, tampered] = [await teamNamespace(), await teamNamespace()];
  const [edited, emptied] = [await cluster.namespace(), await cluster.namespace()];
  await cluster.applyAll([flagged(edited, true), flagged(emptied, true)]);
  const services = await cluster.applyAll(
    [edited, emptied].map((ns) => miniService(unique("ms"), nvcaSpec(ns))),
  );
  const state = (...namespaces) => Promise.all([...services.map(flagOf), ...namespaces.map(cluster.labels)]);
  const governed = { team: "ml", cost: "1" };
  const first = await cluster.run();
  await expect.poll(() => state(deselected, tampered)).toEqual([true, true, governed, governed]);
  await first.kill("SIGKILL");

  await cluster.apply(flagged(edited, false));
  await cluster.delete(flagged(emptied, true));
  await cluster.patch(deselected, { metadata: { labels: { team: "web" } } });
  await cluster.patch(tampered, { metadata: { labels: { cost: "wrong" } } });
  const created = await teamNamespace();
  await cluster.run();
  await expect
    .poll(() => state(deselected, tampered, created))
    .toEqual([false, undefined, { team: "web" }, governed, governed]);
});

it("delivers a failed target again", async () => {
  const running = await cluster.run();
  const name = unique("flaky");
  cluster.proxy.fail((request) => isWrite(request) && request.path.endsWith(name), 500, 8);
  const ns = await cluster.apply(namespace(name, { labels: { team: "ml" } }));
  await expect
    .poll(() => running.results(ns).map(({ outcome }) => outcome))
    .toEqual(expect.arrayContaining(["failed", "patched"]));
});

it("retries a rejected target at the next resync", async () => {
  const ns = await teamNamespace();
  cluster.proxy.fail((request) => isWrite(request) && request.path.endsWith(ns.metadata.name), 403);
  const running = await cluster.run(["--resync", "1s"]);
  await expect
    .poll(() =>
      running
        .results(ns)
        .map(({ outcome }) => outcome)
        .slice(0, 2),
    )
    .toEqual(["rejected", "patched"]);
});

it("does not wait for the resync when new settings come just before their roles", async () => {
  const ns = await teamNamespace();
  const running = await cluster.run();
  await expect.poll(() => running.results(ns).map(({ outcome }) => outcome)).toEqual(["patched"]);
  const refusal = cluster.proxy.intercept(
    (request) => isWrite(request) && request.path.endsWith(ns.metadata.name),
    ({ respond }) => respond(403, { message: 'namespaces is forbidden: User "kubegraft" cannot patch it' }),
  );
  await cluster.configure(settings("2"));
  await expect.poll(() => running.results(ns).map(({ outcome }) => outcome)).toEqual(["patched", "patched"]);
  expect(refusal.left).toBe(0);
});

it("reads a large sweep by the page, on pooled connections, and writes nothing once it has settled", async () => {
  const many = await cluster.applyAll(
    Array.from({ length: 600 }, (_, index) => namespace(`many-${index}`, { labels: { team: "ml" } })),
  );
  const done = (running, outcome) =>
    running.logs().filter((line) => line.target?.name.startsWith("many-") && line.outcome === outcome).length;
  const first = await cluster.run();
  await expect.poll(() => done(first, "patched"), { interval: 250 }).toBe(many.length);
  expect(cluster.proxy.sockets.size).toBeLessThan(150);
  await first.kill("SIGTERM");

  cluster.proxy.reset();
  const second = await cluster.run();
  await expect.poll(() => done(second, "unchanged"), { interval: 250 }).toBe(many.length);
  expect(cluster.proxy.writes).toEqual([]);
  expect(
    cluster.proxy.requests.filter(({ path }) => /^\/api\/v1\/namespaces(\/[^/]+)?$/.test(path)).length,
  ).toBeLessThan(30);
});

it("lists and sweeps only for the section that changed, and for none when a comment does", async () => {
  const settings = (value) =>
    `podgangAnnotations: {}\nnamespaceMetadata: {rules: [{name: default, labels: {revised: "${value}"}}]}\n`;
  const revised = (value) =>
    expect.poll(() => cluster.labels(namespace("default"))).toEqual({ revised: value });
  await cluster.configure(settings("a"));
  await cluster.run();
  await revised("a");
  // The settings, three kinds, and each section's brake.
  await expect.poll(() => cluster.proxy.watches.size).toBe(6);
  cluster.proxy.reset();
  await cluster.configure(`# a comment\n${settings("a")}`);
  await cluster.configure(settings("b"));
  await revised("b");
  // The section's namespaces and its brake.
  await expect.poll(() => cluster.proxy.requests.filter(({ query }) => query.watch).length).toBe(2);
  expect(cluster.proxy.requests.filter(({ path }) => path.includes("grove.io"))).toEqual([]);
});
