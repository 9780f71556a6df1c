/** Grafts under a running kubegraft that holds only its generated roles. */
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { kubeconfigOf } from "../support/accounts.js";
import { deploy } from "../support/deployed.js";
import { hasEmulator, startEmulator } from "../support/emulator.js";
import {
  DEPLOYMENT,
  edited,
  graftOf,
  labelled,
  onConfigMaps,
  useGraftCluster,
  v1,
} from "../support/grafts.js";
import { configMap, deployment, namespace, secret, unique } from "../support/objects.js";
import { cli, run } from "../support/process.js";
import { isWatch } from "../support/proxy.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";
import { available, runs } from "../support/tools.js";

const cluster = useGraftCluster();
let ns;
beforeEach(async () => {
  await cluster.configure({ graft: {} });
  ns = await cluster.namespace();
});

async function holdingRoles(account, ...flags) {
  const { stdout } = await cli([
    "rbac",
    "--config",
    scratchFile("settings.yaml", "graft: {}"),
    "-o",
    "json",
    ...flags,
  ]);
  await cluster.applyAll(JSON.parse(stdout).items);
  const settings = { namespace: "kubegraft-system", resource: "configmaps", name: "kubegraft", verb: "get" };
  await expect
    .poll(() => cluster.allows(`system:serviceaccount:kubegraft-system:${account}`, settings))
    .toBe(true);
  return kubeconfigOf(cluster, account);
}

const running = async () => cluster.run(["--kubeconfig", await holdingRoles("kubegraft", "--all-in-one")]);
const gone = (object) => expect.poll(() => cluster.get(object)).toBeUndefined();

/** What `kubectl wait --for=condition=Ready` sees must be true at that moment, through a Graft's whole life. */
async function readyIsTruthful() {
  const maps = await cluster.applyAll(
    Array.from({ length: 30 }, (_, index) => configMap(ns, `map-${index}`, { v: "1" })),
  );
  const values = async () =>
    new Set(
      (await cluster.list({ ...v1("ConfigMap"), namespace: ns })).map(({ metadata }) => metadata.labels?.v),
    );
  const graft = await cluster.install(onConfigMaps(ns, { set: labelled({ v: "a${object.data.v}" }) }));
  await cluster.reaches(graft, "Settled");
  expect(await values()).toEqual(new Set(["a1"]));

  let open;
  const held = new Promise((resolve) => {
    open = resolve;
  });
  const slow = cluster.proxy.beforeWrite(
    () => held,
    ({ method, path }) => method === "PATCH" && path.endsWith("/map-7"),
  );
  slow.left = Infinity;
  await cluster.apply(edited(graft, { set: labelled({ v: "b${object.data.v}" }) }));
  await expect.poll(async () => (await cluster.labels(maps[29])).v).toBe("b1");
  expect(await cluster.condition(graft)).toMatchObject({ status: "False", reason: "Progressing" });
  open();
  await cluster.reaches(graft, "Settled");
  expect(await values()).toEqual(new Set(["b1"]));

  await cluster.apply(configMap(ns, "map-3", {}));
  await cluster.reaches(graft, "Rejected");
  await cluster.delete(maps[3]);
  await cluster.reaches(graft, "Settled");

  await cluster.delete(graft);
  await cluster.reaches(graft, "RemovalsHeld");
  expect(await values()).toEqual(new Set(["b1"]));
  expect(await cluster.cli(["approve", `graft/${graft.metadata.name}`, "-n", ns])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("29 targets"),
  });
  await gone(graft);
  expect(await values()).toEqual(new Set([undefined]));
}

it("says Ready only when it is, under run", async () => {
  await running();
  await readyIsTruthful();
});

describe.runIf(available("Google's Pub/Sub emulator", hasEmulator()))("behind Pub/Sub", () => {
  let pubsub;
  beforeAll(async () => {
    pubsub = await startEmulator();
  });
  afterAll(() => pubsub?.stop());

  it("says Ready only when it is", async () => {
    const { url } = await deploy("graft", { KUBECONFIG: await holdingRoles("kubegraft-graft") });
    onTestFinished(await pubsub.queue("queue-graft", url));
    const flags = ["--sink", "pubsub://test/queue", "--kubeconfig", await holdingRoles("kubegraft-bridge")];
    await cluster
      .start(["bridge", ...flags], { env: { PUBSUB_EMULATOR_HOST: new URL(pubsub.url).host } })
      .prints(/watching for/);
    await readyIsTruthful();
  });
});

it("follows targets, namespaces and sources, also those of what it creates, and counts again only for a creation", async () => {
  await running();
  const tenant = unique("tenant");
  const graft = await cluster.install(
    graftOf(ns, {
      match: { kinds: [DEPLOYMENT], namespaces: { selector: { matchLabels: { tenant } } } },
      sources: { key: { ...v1("Secret"), name: "${object.metadata.annotations.key}" } },
      set: labelled({ hash: "${sha256(sources.key.data).substring(0, 8)}" }),
      create: [
        {
          template: {
            ...v1("Secret"),
            metadata: { name: "${object.metadata.name}-key" },
            data: "${sources.key.data}",
          },
        },
      ],
    }),
  );
  await cluster.reaches(graft, "Settled");
  const place = await cluster.namespace();
  const [web] = await cluster.applyAll([
    deployment(place, "web", { annotations: { key: "a" } }),
    ...["a", "b"].map((name) => secret(place, name, { v: name })),
  ]);
  const copied = (text) =>
    expect.poll(async () => (await cluster.get(secret(place, "web-key")))?.data.v).toBe(text && btoa(text));
  await cluster.apply(namespace(place, { labels: { tenant } }));
  await copied("a");
  await expect.poll(() => cluster.labels(web)).toHaveProperty("hash");
  await expect.poll(async () => (await cluster.get(graft)).status).toMatchObject({ targets: 2, right: 2 });
  const { status } = await cluster.get(graft);
  const sent = cluster.proxy.writes.length;
  const statusWrites = () =>
    cluster.proxy.writes
      .slice(sent)
      .filter((write) => write.path.endsWith("/status") && write.status === 200)
      .map(({ body }) => body.status);
  const { hash } = await cluster.labels(web);
  await cluster.apply(deployment(place, "web", { annotations: { key: "b" } }));
  await copied("b");
  await cluster.apply(secret(place, "b", { v: "c" }));
  await copied("c");
  await expect.poll(async () => (await cluster.labels(web)).hash).not.toBe(hash);
  expect(statusWrites(), "a settled Graft writes no status for a changed value").toEqual([]);
  // A function cannot tell an object that it creates again from a new target, so it asks for one sweep.
  await cluster.delete(secret(place, "web-key"));
  await copied("c");
  await expect.poll(statusWrites).toEqual([{ stale: true }, { stale: null }]);
  expect((await cluster.get(graft)).status).toEqual(status);
  await cluster.apply(namespace(place));
  await copied(undefined);
  await expect.poll(() => cluster.labels(web)).toEqual({});
  const secretWatches = cluster.proxy.requests.filter(
    (request) => isWatch(request) && request.path.endsWith("/secrets"),
  );
  expect(
    new Set(secretWatches.map(({ headers }) => headers.accept.includes("PartialObjectMetadata"))),
  ).toEqual(new Set([true]));
});

it("follows the status of a source that it reads whole", async () => {
  await running();
  const [map, web] = await cluster.applyAll([configMap(ns, "a", {}), deployment(ns, "web")]);
  const set = labelled({ n: "${string([sources.web][0].status.?replicas.orValue(0))}" });
  await cluster.reaches(
    await cluster.install(onConfigMaps(ns, { sources: { web: { ...DEPLOYMENT, name: "web" } }, set })),
    "Settled",
  );
  for (const replicas of [1, 2, 3]) {
    await cluster.patch(web, { status: { replicas } }, "controller", "/status");
    await expect.poll(() => cluster.labels(map)).toEqual({ n: String(replicas) });
  }
});

it("releases a kind, and deletes a copy, that left the spec while nothing ran", async () => {
  const first = await running();
  const [map, web] = await cluster.applyAll([configMap(ns, "a", {}), deployment(ns, "web")]);
  const account = { ...v1("ServiceAccount"), metadata: { namespace: ns, name: "runner" } };
  const graft = await cluster.install(
    graftOf(ns, {
      match: { kinds: [v1("ConfigMap"), DEPLOYMENT] },
      defaults: labelled({ a: "1" }),
      create: [{ template: account }],
    }),
  );
  await cluster.reaches(graft, "Settled");
  expect(await cluster.get(account)).toBeDefined();
  await first.kill();
  await cluster.apply({ ...graft, spec: { match: { kinds: [DEPLOYMENT] }, set: labelled({ b: "1" }) } });
  await running();
  await cluster.reaches(graft, "Settled");
  expect([await cluster.labels(map), await cluster.labels(web), await cluster.get(account)]).toEqual([
    {},
    { b: "1" },
    undefined,
  ]);
  expect((await cluster.get(graft)).status.written).toEqual([
    { ...DEPLOYMENT, namespace: ns, paths: ["metadata.labels.b"] },
  ]);
});

it("keeps a team's Graft within its account, whatever a Graft beside it may do", async () => {
  await running();
  const [vault, hush] = [await cluster.namespace(), unique("battery-staple")];
  const [own, theirs] = await cluster.applyAll([
    configMap(ns, "own", { to: vault }),
    configMap(vault, "theirs", { text: hush }),
    secret(vault, "key", { text: hush }),
  ]);
  const everywhere = await cluster.install(
    onConfigMaps("kubegraft-system", {
      match: { names: ["theirs"], namespaces: {} },
      set: labelled({ platform: "1" }),
    }),
  );
  const modest = await cluster.install(
    onConfigMaps(ns, { set: labelled({ team: "${namespaceObject.metadata.name}" }) }),
  );
  const reading = (source) => ({
    sources: { s: source },
    set: { data: { stolen: "${sources.s.data.text}" } },
  });
  const greedy = [
    { match: { names: ["theirs"], namespaces: {} }, set: labelled({ mine: "1" }) },
    reading({ ...v1("Secret"), namespace: vault, name: "key" }),
    reading({ ...v1("ConfigMap"), namespace: "${object.data.to}", name: "theirs" }),
    {
      sources: { s: { ...v1("Namespace"), name: vault } },
      set: labelled({ uid: "${sources.s.metadata.uid}" }),
    },
    {
      match: { names: ["own"] },
      create: [
        { template: { ...v1("ConfigMap"), metadata: { namespace: "${object.data.to}", name: "planted" } } },
      ],
    },
    { match: { kinds: [v1("Namespace")], names: [ns] }, set: labelled({ privileged: "1" }) },
  ].map((spec) => onConfigMaps(ns, spec));
  await cluster.applyAll(greedy);
  for (const graft of greedy) await cluster.reaches(graft, "Forbidden");
  for (const graft of [everywhere, modest]) await cluster.reaches(graft, "Settled");

  expect([await cluster.labels(own), (await cluster.get(own)).data]).toEqual([{ team: ns }, { to: vault }]);
  expect([await cluster.labels(theirs), await cluster.labels(namespace(ns))]).toEqual([
    { platform: "1" },
    {},
  ]);
  expect(await cluster.get(configMap(vault, "planted"))).toBeUndefined();
  expect(
    JSON.stringify([await Promise.all(greedy.map(cluster.get)), await cluster.events("Rejected")]),
  ).not.toContain(hush);
  const asItself = cluster.proxy.requests
    .filter(({ headers }) => !headers["impersonate-user"])
    .map(({ path, query }) => `${path} ${query.fieldSelector}`);
  const allowed = new RegExp(
    `^/(apis?(/[^/ ]+){1,2}|version|openapi/.*) undefined|/grafts|/kubegraft-system/configmaps|^/api/v1/namespaces(/| metadata.name=)${ns}\\b`,
  );
  expect(asItself.filter((request) => !allowed.test(request))).toEqual([]);

  await cluster.grant(greedy[0]);
  await cluster.reaches(greedy[0], "Settled");
});

it("edits one Graft without listing or sweeping for another, beside one that is invalid", async () => {
  const product = await running();
  const [map] = await cluster.applyAll([configMap(ns, "a", {}), deployment(ns, "web")]);
  const grafts = [
    onConfigMaps(ns, { set: labelled({ a: "1" }) }),
    graftOf(ns, { match: { kinds: [DEPLOYMENT] }, set: labelled({ a: "1" }) }),
  ];
  await cluster.reaches(await cluster.apply(onConfigMaps(ns, { set: labelled({ a: "${1 +}" }) })), "Invalid");
  for (const graft of grafts) await cluster.reaches(await cluster.install(graft), "Settled");
  await expect.poll(() => product.results(deployment(ns, "web"))).not.toEqual([]);
  const sent = cluster.proxy.requests.length;
  await cluster.reaches(await cluster.apply(edited(grafts[0], { set: labelled({ a: "2" }) })), "Settled");
  expect(await cluster.labels(map)).toEqual({ a: "2" });
  expect(cluster.proxy.requests.slice(sent).filter(({ path }) => path.endsWith("/deployments"))).toEqual([]);

  await cluster.configure({ graft: {} }, { annotations: { "kubegraft.dev/paused": "true" } });
  await cluster.reaches(grafts[0], "Paused");
  await cluster.configure({ graft: {} });
  await cluster.reaches(grafts[0], "Settled");
});

it("gives kubectl its columns, its help and its wait", async ({ skip }) => {
  const kubectl = (...args) =>
    run("kubectl", ["--kubeconfig", cluster.plane.kubeconfig, "--cache-dir", scratchFolder(), ...args]);
  skip(!available("kubectl", runs("kubectl", "version", "--client")));
  await running();
  await cluster.apply(configMap(ns, "a", {}));
  await cluster.install(onConfigMaps(ns, { set: labelled({ a: "1" }) }));
  expect(await kubectl("wait", "--for=condition=Ready", "grafts", "--all", "-n", ns)).toMatchObject({
    code: 0,
  });
  expect((await kubectl("get", "grafts", "-n", ns)).stdout).toMatch(
    /READY +REASON +TARGETS.*\n\S+ +True +Settled +1 /,
  );
  expect((await kubectl("explain", "graft.spec.match.namespaces")).stdout).toContain("{} is everywhere");
});
