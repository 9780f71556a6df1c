/** `graft-admit` with the image mirror: through the API server, and called directly. */
import assert from "node:assert";
import { readFileSync } from "node:fs";
import { Agent } from "node:https";
import { resolve } from "node:path";
import { parse } from "yaml";
import { freePort } from "../../infra/sandbox/waiting.js";
import { bodyOf, send } from "../../shared/support/send.js";
import { trusting } from "../support/crowds.js";
import { deployment, namespace, unique } from "../support/objects.js";
import { registration } from "../support/trust.js";
import { withGrafts } from "./budget.js";
import { medians, spread } from "./latency.js";
import { peprFor } from "./pepr.js";
import {
  AS_IN_THE_IMAGE,
  alternate,
  cpuMs,
  MANY_ROUNDS,
  median,
  ms,
  range,
  row,
  spreadOfRatios,
  timed,
  until,
} from "./rig.js";

const MIRROR = parse(readFileSync("docs/recipes/image-mirror.yaml", "utf8"));
const MANY = 200;

function webIn(place) {
  const web = deployment(place, unique("web"), { labels: { app: "web" } });
  web.spec.template.spec = {
    containers: ["web", "logs"].map((name) => ({
      name,
      image: `acme/${name}:1`,
      env: range(5).map((index) => ({ name: `VAR_${index}`, value: "x" })),
      ports: [{ containerPort: 8000 + name.length }],
      resources: { requests: { cpu: "100m", memory: "64Mi" } },
    })),
  };
  return web;
}
const isMirrored = ({ spec }) =>
  spec.template.spec.containers.every(({ image }) => image.startsWith("mirror."));

/** The mirror, and Grafts that watch the same workloads and select none. */
async function serveMirror(cluster, others = 0) {
  const { caFile, keyFile } = cluster.plane;
  const selecting = (index) => ({
    ...MIRROR,
    metadata: { ...MIRROR.metadata, name: `other-${index}` },
    spec: {
      ...MIRROR.spec,
      match: { ...MIRROR.spec.match, selector: { matchLabels: { app: `app-${index}` } } },
    },
  });
  await cluster.configure({ graft: { admission: {} } });
  await cluster.applyAll([
    trusting("mirror", [MIRROR.metadata.namespace]),
    MIRROR,
    ...range(others).map(selecting),
  ]);
  return cluster.serving(
    ["serve", "graft-admit", "--tls-cert", caFile, "--tls-key", keyFile],
    AS_IN_THE_IMAGE,
  );
}

/** Registers a webhook for one new namespace as the chart does, and gives a round of creates there. */
async function createsThrough(cluster, place, url) {
  await cluster.apply(namespace(place));
  await cluster.apply({
    ...registration({
      name: `${place}.example.com`,
      admissionReviewVersions: ["v1"],
      clientConfig: { url, caBundle: readFileSync(cluster.plane.caFile, "base64") },
      rules: [
        { operations: ["CREATE"], apiGroups: ["apps"], apiVersions: ["v1"], resources: ["deployments"] },
      ],
      sideEffects: "None",
      reinvocationPolicy: "IfNeeded",
      matchConditions: [{ name: "not-our-dry-run", expression: "!(has(request.dryRun) && request.dryRun)" }],
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": place } },
    }),
    metadata: { name: place },
  });
  return async () => {
    const samples = [];
    for (const _ of range(100)) samples.push(await timed(() => cluster.create(webIn(place))));
    return samples;
  };
}

async function mirroredCreates(cluster, server) {
  const round = await createsThrough(cluster, "team-a", server.url);
  await until("the webhook", async () => isMirrored(await cluster.create(webIn("team-a"))));
  return async () => {
    const samples = await round();
    assert(isMirrored(await cluster.create(webIn("team-a"))));
    return samples;
  };
}

/** The object as the API server sends it to a webhook, with its defaults and its managedFields. */
async function reviewIn(cluster, home = "team-a") {
  await cluster.apply(namespace("sample"));
  const { metadata, ...stored } = await cluster.create(webIn("sample"));
  const { name, labels, managedFields } = metadata;
  const request = {
    uid: "1",
    kind: { group: "apps", version: "v1", kind: "Deployment" },
    resource: { group: "apps", version: "v1", resource: "deployments" },
    operation: "CREATE",
    namespace: home,
    name,
    userInfo: { username: "deployer" },
    object: { ...stored, metadata: { namespace: home, name, labels, managedFields } },
  };
  const body = JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request });
  const agent = new Agent({ keepAlive: true, ca: readFileSync(cluster.plane.caFile) });
  const options = {
    method: "POST",
    headers: { "content-type": "application/json" },
    agent,
    body,
    idleMs: 30_000,
  };
  // Each review is of another object, so nothing that is remembered of one helps with the next.
  return async (url) =>
    (
      await bodyOf(
        await send(new URL(url), { ...options, body: body.replaceAll(`"${name}"`, `"${unique("web")}"`) }),
      )
    ).response?.patch;
}

export function admittedCreates() {
  return withGrafts((cluster) =>
    withGrafts(async (crowded) => {
      const { caFile, keyFile } = cluster.plane;
      const servers = [await serveMirror(cluster), await serveMirror(crowded, MANY - 1)];
      const [one, many] = [
        await mirroredCreates(cluster, servers[0]),
        await mirroredCreates(crowded, servers[1]),
      ];
      const patch = await (await reviewIn(cluster))(servers[0].url);
      const peers = [];
      for (const [place, work] of Object.entries({ idle: {}, constant: { patch } })) {
        const peer = cluster.node(["test/bench/peers/idle-webhook.mjs", caFile, keyFile], {
          BARE_WORK: cluster.access(work),
        });
        servers.push(peer);
        peers.push(await createsThrough(cluster, place, (await peer.prints(/https\S+/))[0]));
      }
      const contenders = [...peers, one, many];
      await alternate(contenders, 5);
      const [idle, constant, ours, crowd] = await alternate(contenders, MANY_ROUNDS);
      const beside = (above, below) => spreadOfRatios(medians(above), medians(below));
      row(
        "create a Deployment under the image mirror",
        spread(ours),
        `an idle webhook ${spread(idle)}`,
        beside(ours, idle),
        `a webhook that returns the same patch with no work ${beside(constant, idle)}`,
      );
      row(`the same with ${MANY} Grafts`, spread(crowd), `with one ${spread(ours)}`, beside(crowd, ours));
      await Promise.all(servers.map((server) => server.kill()));
    }),
  );
}

export function reviewsPerSecond() {
  const [CALLERS, EACH] = [50, 80];
  return withGrafts(async (cluster) => {
    const pepr = await peprFor(cluster, "reviews a second");
    if (!pepr) return;
    await cluster.apply(namespace("team-a"));
    const [ours, review, port] = [await serveMirror(cluster), await reviewIn(cluster), await freePort()];
    const theirs = cluster.node(
      ["--require", resolve("test/support/loopback-only.cjs"), "test/bench/peers/pepr-mutate.cjs"],
      {
        ...pepr,
        PORT: port,
        PEPR_API_PATH: "bench",
        SSL_CERT_PATH: cluster.plane.caFile,
        SSL_KEY_PATH: cluster.plane.keyFile,
      },
    );
    const contenders = [];
    for (const [running, url] of [
      [theirs, `https://127.0.0.1:${port}/mutate/bench`],
      [ours, ours.url],
    ]) {
      await until(`a patch from ${url}`, () => review(url).catch(() => {}));
      const call = async () => {
        for (const _ of range(EACH)) assert.match(atob(await review(url)), /mirror.example.com\/acme\/web:1/);
      };
      contenders.push(async () => {
        const took = await timed(() => Promise.all(range(CALLERS).map(call)));
        Object.assign(running, { stdout: "", stderr: "" });
        return (CALLERS * EACH * 1000) / took;
      });
    }
    await alternate(contenders, 1);
    const [peprs, rates] = await alternate(contenders);
    row(
      `reviews from ${CALLERS} callers`,
      `${Math.round(median(rates))}/s`,
      `Pepr ${Math.round(median(peprs))}/s`,
      spreadOfRatios(rates, peprs),
    );
    await Promise.all([ours.kill(), theirs.kill()]);
  });
}

const SMALL_CHANGES = [
  (name) => ({ set: { metadata: { labels: { [name]: "on" } } } }),
  (name) => ({ pod: { set: { spec: { containers: [{ name: "*", env: [{ name, value: "on" }] }] } } } }),
  (name) => ({ pod: { add: { spec: { tolerations: [{ key: name, operator: "Exists" }] } } } }),
  (name) => ({ pod: { set: { metadata: { annotations: { [name]: "on" } } } } }),
];

/** Each Graft sets one label, variable, toleration or annotation. The lone Graft is each of those four in turn. */
export function twentyGrafts() {
  return withGrafts(async (cluster) => {
    const { caFile, keyFile } = cluster.plane;
    const graftFor = (index, home) => ({
      ...MIRROR,
      metadata: { ...MIRROR.metadata, name: `${home}-${index}` },
      spec: {
        match: { workloads: "all", namespaces: { names: [home] } },
        ...SMALL_CHANGES[index % 4](`key${index}`),
      },
    });
    const lone = range(4).map((index) => `one-${index}`);
    await cluster.applyAll([
      trusting("twenty", [MIRROR.metadata.namespace]),
      ...["twenty", ...lone].map((name) => namespace(name)),
      ...range(20).map((index) => graftFor(index, "twenty")),
      ...lone.map((home, index) => graftFor(index, home)),
    ]);
    const server = await cluster.serving(
      ["serve", "graft-admit", "--tls-cert", caFile, "--tls-key", keyFile],
      AS_IN_THE_IMAGE,
    );
    const cpuFor = async (homes, grafts, count) => {
      const reviews = await Promise.all(homes.map((home) => reviewIn(cluster, home)));
      const applied = async (review) => new Set(atob((await review(server.url)) ?? "").match(/key\d+/g)).size;
      await until("the Grafts", async () => (await applied(reviews[0])) === grafts);
      return async () => {
        const before = cpuMs(server);
        for (const index of range(count))
          assert.equal(await applied(reviews[index % reviews.length]), grafts);
        return (cpuMs(server) - before) / count;
      };
    };
    const contenders = [await cpuFor(lone, 1, 400), await cpuFor(["twenty"], 20, 100)];
    await alternate(contenders, 2);
    const [one, twenty] = await alternate(contenders);
    row(
      "the webhook's CPU for a review, 20 Grafts",
      ms(median(twenty)),
      `one Graft ${ms(median(one))}`,
      spreadOfRatios(twenty, one),
    );
    await server.kill("SIGTERM");
  });
}
