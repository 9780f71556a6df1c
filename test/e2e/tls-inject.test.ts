import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer, get } from "node:https";
import { dirname, join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { listen } from "../../infra/hosts/listen.js";
import { jsonHandler } from "../../shared/events/handler.js";
import { reviewAnswer } from "../../shared/events/review.js";
import { silent } from "../../shared/support/log.js";
import { fingerprintOf, makeCa, makeLeaf } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import { configMap, namespace } from "../support/objects.js";
import { run } from "../support/process.js";
import { isWatch } from "../support/proxy.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";
import { caSecret, registration, trustOn, trustSource, webhookFor, workerPod } from "../support/trust.js";

const cluster = useCluster({ crds: () => [] });
const [ca, next, webhookCa] = await Promise.all(["ca", "next", "webhook"].map((name) => makeCa(name)));
const dryRun = (pod) => cluster.create(pod, { dryRun: "All" });
const isInjected = (pod) => pod.spec.initContainers.at(-1).name === "nvcf-trust-bundle-install";

async function httpsServer(issuer, handler) {
  const leaf = await makeLeaf(issuer);
  const server = await listen(
    handler,
    { host: "127.0.0.1", port: 0 },
    createServer({ cert: leaf.pem, key: leaf.key }),
  );
  onTestFinished(server.close);
  return server.url;
}

function fetchTrusting(url, trusted) {
  return new Promise((resolve) => {
    get(url, { ca: trusted, agent: false }, ({ statusCode }) => resolve(statusCode)).on("error", ({ code }) =>
      resolve(code),
    );
  });
}

/** The webhook, served by the built command and registered in the API server. If it may not watch, each call reads live. */
async function injecting({ source, others = async () => [], mayWatch = true } = {}) {
  if (!mayWatch) cluster.proxy.fail(isWatch, 403, Infinity);
  const trust = await trustOn(cluster, ca.pem, { settings: { inject: true }, source });
  const ns = await trust.namespace();
  await trust.sync();
  const leaf = await makeLeaf(webhookCa);
  const [certFile, keyFile] = [scratchFile("tls.crt", leaf.pem), scratchFile("tls.key", leaf.key)];
  const server = await cluster.serve("tls-inject", ["--tls-cert", certFile, "--tls-key", keyFile]);
  const webhook = (url) => webhookFor({ url, caBundle: btoa(webhookCa.pem) }, { matchLabels: trust.labels });
  await cluster.apply(registration(webhook(server.url), ...(await others(webhook))));
  await expect.poll(() => dryRun(workerPod(ns)).then(isInjected)).toBe(true);
  if (!mayWatch) await server.prints(/reading Namespace objects for each request/);
  cluster.proxy.requests = [];
  const created = async (pod) => cluster.get(await cluster.create(pod));
  return { trust, ns, server, certFile, keyFile, created };
}

/** A webhook that is called once, after ours, and makes these steps. */
const laterWebhook = (steps) => async (webhook) => {
  const handler = jsonHandler("stand-in", silent, async ({ request: { uid } }) => ({
    status: 200,
    body: reviewAnswer(uid, { patch: steps }),
  }));
  const url = await httpsServer(webhookCa, handler);
  return [{ ...webhook(url), name: "later.example.com", reinvocationPolicy: "Never" }];
};

/** The pod's spec as the server stores it where the webhook does not reach. */
async function untouched(pod) {
  return (await dryRun({ ...pod, metadata: { ...pod.metadata, namespace: "default" } })).spec;
}

function withTrust(spec, { mountPath = "/etc/ssl/certs", pin } = {}) {
  const [bundle, merged] = ["nvcf-transport-trust-bundle", "nvcf-trust-merged-certs"];
  const [sidecar, worker] = spec.containers;
  const variable = { name: "STARGATE_TLS_CERT_PATH", value: `${mountPath}/ca-certificates.crt` };
  const installer = {
    name: "nvcf-trust-bundle-install",
    image: "example.com/init:1",
    imagePullPolicy: "Always",
    resources: worker.resources,
    command: ["/usr/bin/nvcf-trust-bundle-install"],
    args: `--system-bundle /etc/ssl/certs/ca-certificates.crt --trust-bundle /nvcf/trust/nvcf-ca-bundle.pem --output-bundle /merged-certs/ca-certificates.crt --expected-fingerprint ${pin ?? "$(TRUST_BUNDLE_FINGERPRINT)"}`.split(
      " ",
    ),
    env: pin
      ? undefined
      : [
          {
            name: "TRUST_BUNDLE_FINGERPRINT",
            valueFrom: { configMapKeyRef: { name: bundle, key: "fingerprint" } },
          },
        ],
    volumeMounts: [
      { name: bundle, mountPath: "/nvcf/trust", readOnly: true },
      { name: merged, mountPath: "/merged-certs" },
    ],
    securityContext: { runAsUser: 0, runAsNonRoot: false },
    terminationMessagePath: "/dev/termination-log",
    terminationMessagePolicy: "File",
  };
  const items = [{ key: "nvcf-ca-bundle.pem", path: "nvcf-ca-bundle.pem" }];
  return {
    ...spec,
    volumes: [
      ...(spec.volumes ?? []),
      { name: bundle, configMap: { name: bundle, optional: false, items, defaultMode: 420 } },
      { name: merged, emptyDir: { medium: "Memory" } },
    ],
    initContainers: [...spec.initContainers, installer],
    containers: [
      sidecar,
      {
        ...worker,
        env: [variable, ...(worker.env ?? []).filter(({ name }) => name !== variable.name)],
        volumeMounts: [...(worker.volumeMounts ?? []), { name: merged, mountPath, readOnly: true }],
      },
    ],
  };
}

const mounting = (mountPath) => ({
  worker: { volumeMounts: [{ name: "data", mountPath }] },
  spec: { volumes: [{ name: "data", emptyDir: {} }] },
});

it("injects for an unpinned source, in a dry run too, and writes nothing", async () => {
  const { ns, created } = await injecting();
  const pod = workerPod(ns);
  const expected = withTrust(await untouched(pod));
  expect((await dryRun(pod)).spec).toEqual(expected);
  expect(await cluster.get(pod)).toBeUndefined();
  expect((await created(pod)).spec).toEqual(expected);
  expect(
    cluster.proxy.requests.filter(({ method, path }) => method !== "GET" || path.includes("secrets")),
  ).toEqual([]);
});

it("injects for a pinned source, beside the pod's own volumes, replacing an earlier variable", async () => {
  const [mountPath, pin] = ["/nvcf/transport-tls", fingerprintOf(ca)];
  const { ns, created } = await injecting({
    source: { installedBundleMountPath: mountPath, fingerprint: pin },
  });
  const { worker, spec } = mounting("/nvcf/transport-tls-other");
  const env = [
    { name: "STARGATE_TLS_CERT_PATH", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
    { name: "MODEL", value: "llama" },
  ];
  const pod = workerPod(ns, { worker: { ...worker, env }, spec });
  const expected = withTrust(await untouched(pod), { mountPath, pin });
  expect((await created(pod)).spec).toEqual(expected);
  // As a pod that NVCA has injected arrives.
  expect((await created(workerPod(ns, { spec: expected }))).spec).toEqual(expected);
});

it("adds nothing twice when a later webhook makes the server invoke it again", async () => {
  const late = { name: "mesh-init", image: "example.com/mesh:1" };
  const { ns, created } = await injecting({
    mayWatch: false,
    others: laterWebhook([{ op: "add", path: "/spec/initContainers/-", value: late }]),
  });
  const pod = workerPod(ns);
  const meshed = { ...pod, spec: { ...pod.spec, initContainers: [...pod.spec.initContainers, late] } };
  expect((await created(pod)).spec).toEqual(withTrust(await untouched(meshed)));
  expect(cluster.proxy.requests.filter(({ path }) => path.endsWith(`/namespaces/${ns}`))).toHaveLength(2);
});

it("keeps a mount that is added to the installer, as a service account's token is", async () => {
  const mount = { name: "token", mountPath: "/var/run/secrets/token", readOnly: true };
  const { ns, created } = await injecting({
    mayWatch: false,
    others: laterWebhook([
      { op: "add", path: "/spec/volumes/0", value: { name: "token", emptyDir: {} } },
      { op: "add", path: "/spec/initContainers/1/volumeMounts/-", value: mount },
    ]),
  });
  const wanted = withTrust(
    await untouched(workerPod(ns, { spec: { volumes: [{ name: "token", emptyDir: {} }] } })),
  );
  wanted.initContainers[1].volumeMounts.push(mount);
  expect((await created(workerPod(ns))).spec).toEqual(wanted);
  expect(cluster.proxy.requests.filter(({ path }) => path.endsWith(`/namespaces/${ns}`))).toHaveLength(2);
});

it("denies a pod that could not get its trust, with the cause", async () => {
  const { ns } = await injecting();
  for (const [shape, cause] of [
    [{ spec: { initContainers: [] } }, "needs an init container named init"],
    [{ spec: { initContainers: [{ name: "init" }] } }, "has no image"],
    ...[
      "/etc/ssl/certs",
      "/etc/ssl/certs/",
      "/etc",
      "/",
      "/etc/ssl/certs/own.pem",
      "/etc//ssl/x/../certs",
    ].map((path) => [mounting(path), `mounts data at ${path}, which overlaps`]),
  ]) {
    await expect(cluster.create(workerPod(ns, shape))).rejects.toThrow(cause);
  }
});

it("follows the settings and the record: off, observing, invalid and turned off", async () => {
  const { trust, ns, created } = await injecting({ mayWatch: false });
  const pod = () => workerPod(ns);
  const plain = await untouched(pod());
  for (const change of [
    { inject: false },
    { mode: "observe" },
    { mode: "release" },
    { namespaceSelector: { matchLabels: { a: "b" } } },
    { resolved: "default/none" },
  ]) {
    await cluster.configure({ tlsConfig: { ...trust.section, ...change } });
    expect((await created(pod())).spec).toEqual(plain);
  }
  await cluster.configure({ tlsConfig: trust.section });
  await created(pod());
  await cluster.configure("tlsConfig: [");
  expect(isInjected(await created(pod()))).toBe(true);

  await cluster.configure({ tlsConfig: trust.section });
  await cluster.patch(trust.record, { data: { "config.yaml": "broken: [" } });
  await expect(created(pod())).rejects.toThrow("invalid YAML");
  await cluster.apply(trustSource(""));
  await trust.sync();
  expect((await created(pod())).spec).toEqual(plain);
});

it("holds up only worker pods when it is down", async () => {
  const { trust, ns, server, created } = await injecting();
  await server.kill();
  await expect(created(workerPod(ns))).rejects.toThrow("failed calling webhook");
  const ordinary = workerPod(ns, { worker: { name: "web" } });
  expect((await created(ordinary)).spec).toEqual(await untouched(ordinary));
  await cluster.apply(namespace("kube-system", { labels: trust.labels }));
  for (const elsewhere of ["default", "kube-system"])
    expect(isInjected(await created(workerPod(elsewhere)))).toBe(false);
});

it("reloads its certificate, and keeps the old one until the new pair matches", async () => {
  const { server, certFile, keyFile } = await injecting();
  const leaf = await makeLeaf(next);
  writeFileSync(certFile, leaf.pem);
  await server.prints(/the last good pair stays in use/);
  expect(await fetchTrusting(`${server.url}/healthz`, webhookCa.pem)).toBe(200);
  writeFileSync(keyFile, leaf.key);
  await expect.poll(() => fetchTrusting(`${server.url}/healthz`, next.pem)).toBe(200);
});

it("answers the sample payload by hand, keeping fields that it does not know", async () => {
  const trust = await trustOn(cluster, ca.pem, { settings: { inject: true } });
  await cluster.apply(namespace("ml", { labels: trust.labels }));
  await trust.sync();
  const answer = async (review) =>
    JSON.parse(
      (await cluster.cli(["invoke", "tls-inject", "-", "-o", "json"], { input: JSON.stringify(review) }))
        .stdout,
    ).response;
  const review = JSON.parse(readFileSync("test/payloads/tls-inject.review.json", "utf8"));
  review.request.object.spec.initContainers[0].futureField = { a: 1 };
  const response = await answer(review);
  expect(response).toMatchObject({ uid: review.request.uid, allowed: true, patchType: "JSONPatch" });
  expect(
    JSON.parse(atob(response.patch)).find(({ path }) => path === "/spec/initContainers").value[0].futureField,
  ).toEqual({ a: 1 });

  review.request.object.spec.containers[0].name = "web";
  expect(await answer(review)).toEqual({ uid: review.request.uid, allowed: true });
});

/** Does a kubelet's part in a folder: lays out the volumes, expands the args, and runs the installer. */
async function startPod({ metadata, spec }) {
  const root = scratchFolder();
  const dataOf = async (name) => (await cluster.get(configMap(metadata.namespace, name))).data;
  for (const { name, configMap: source } of spec.volumes) {
    mkdirSync(join(root, name));
    for (const { key, path } of source?.items ?? [])
      writeFileSync(join(root, name, path), (await dataOf(source.name))[key]);
  }
  const onHost = ({ volumeMounts }, path) => {
    const mount = volumeMounts.find(({ mountPath }) => mountPath === dirname(path));
    return mount ? path.replace(mount.mountPath, join(root, mount.name)) : path;
  };
  const installer = spec.initContainers.at(-1);
  let args = installer.args.map((arg) => onHost(installer, arg));
  for (const {
    name,
    valueFrom: { configMapKeyRef },
  } of installer.env ?? []) {
    const value = (await dataOf(configMapKeyRef.name))[configMapKeyRef.key];
    args = args.map((arg) => arg.replace(`$(${name})`, value));
  }
  const { code } = await run("dist/nvcf-trust-bundle-install.cjs", args);
  const worker = spec.containers.find(({ name }) => name === "llm-worker");
  return (
    code === 0 &&
    readFileSync(onHost(worker, worker.env.find(({ name }) => name === "STARGATE_TLS_CERT_PATH").value))
  );
}

it("carries trust from the Secret to the worker's CA file, also for a pod that waited through a rotation", async () => {
  const { trust, ns, created } = await injecting({
    mayWatch: false,
    source: { installedBundleMountPath: "/nvcf/transport-tls" },
  });
  const servers = await Promise.all(
    [ca, next].map((issuer) => httpsServer(issuer, (_, response) => response.end())),
  );
  const reachable = (trusted) => Promise.all(servers.map((url) => fetchTrusting(url, trusted)));
  const pod = await created(workerPod(ns));
  expect(await reachable(await startPod(pod))).toEqual([200, "UNABLE_TO_VERIFY_LEAF_SIGNATURE"]);

  await cluster.apply(trustSource({ fingerprint: fingerprintOf(ca) }));
  await trust.sync();
  const pinned = await created(workerPod(ns));
  expect(await reachable(await startPod(pinned))).toEqual([200, "UNABLE_TO_VERIFY_LEAF_SIGNATURE"]);

  await cluster.applyAll([caSecret(next.pem), trustSource()]);
  await trust.sync();
  expect(await reachable(await startPod(pod))).toEqual(["UNABLE_TO_VERIFY_LEAF_SIGNATURE", 200]);
  expect(await startPod(pinned)).toBe(false);
});
