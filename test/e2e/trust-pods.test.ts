/** `tlsConfig.pods`, by the policy and by the webhook. */
import { createServer } from "node:https";
import { posix } from "node:path";
import fc from "fast-check";
import pLimit from "p-limit";
import { expect, it, onTestFinished } from "vitest";
import { listen } from "../../infra/hosts/listen.js";
import { jsonHandler } from "../../shared/events/handler.js";
import { reviewAnswer } from "../../shared/events/review.js";
import { silent } from "../../shared/support/log.js";
import { kubeconfigOf } from "../support/accounts.js";
import { digestOf, makeCa, makeLeaf } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import { configMap, namespace, secret, unique } from "../support/objects.js";
import { container, environmentOf, hasTrust, POLICY_FLAGS, podIn } from "../support/pods.js";
import { post, run } from "../support/process.js";
import { isWatch } from "../support/proxy.js";
import { scratchFile } from "../support/scratch.js";
import { available, runs } from "../support/tools.js";
import { registration, webhookFor } from "../support/trust.js";

const cluster = useCluster({ crds: () => [], apiServerArgs: POLICY_FLAGS });
const [old, next, webhookCa] = await Promise.all(["old", "next", "webhook"].map((name) => makeCa(name)));
const CHOSEN = { trust: "corp" };
const PATH = "/etc/kubegraft/trust";
const JAVA = `-Djavax.net.ssl.trustStore=${PATH}/truststore.p12 -Djavax.net.ssl.trustStoreType=PKCS12`;
const dryRun = (pod) => cluster.create(pod, { dryRun: "All" });
const setCa = ({ pem }) => cluster.apply(secret("default", "corp-ca", { "ca.crt": pem }));

/** Settings, and a selected namespace that enforces `restricted`. */
async function trusting(more = {}) {
  const labels = { set: unique("set") };
  const section = {
    sources: [{ secret: { namespace: "default", name: "corp-ca", key: "ca.crt" } }, { publicRoots: false }],
    maxRemovals: "unlimited",
    resolved: `kubegraft-system/${unique("record")}`,
    namespaceSelector: { matchLabels: labels },
    configMapName: "corp-trust",
    bundleKey: "ca.crt",
    formats: ["pkcs12"],
    pods: { selector: { matchLabels: CHOSEN } },
    ...more,
  };
  const configure = (changes) => cluster.configure({ tlsConfig: { ...section, ...changes } });
  await Promise.all([setCa(old), configure()]);
  const ns = await cluster.namespace({
    labels: { ...labels, "pod-security.kubernetes.io/enforce": "restricted" },
  });
  return { ns, labels, configure };
}

/** Each is taken away again, and is seen to be gone, by calling what it returns or at the test's end. */
async function installed(ns, objects) {
  const isOn = () => dryRun(podIn(ns, CHOSEN)).then(hasTrust, () => undefined);
  await cluster.applyAll(objects);
  await expect.poll(isOn).toBe(true);
  let left = objects;
  async function uninstall() {
    await Promise.all(left.map(cluster.delete));
    left = [];
  }
  onTestFinished(uninstall);
  return () => uninstall().then(() => expect.poll(isOn).toBe(false));
}

const policy = async () => JSON.parse((await cluster.cli(["admission-policy", "-o", "json"])).stdout).items;

async function httpsServer(issuer, handler = (_request, response) => response.end()) {
  const leaf = await makeLeaf(issuer);
  const server = await listen(
    handler,
    { host: "127.0.0.1", port: 0 },
    createServer({ cert: leaf.pem, key: leaf.key }),
  );
  onTestFinished(server.close);
  return server.url;
}

const hookAt = (url, labels) => ({
  ...webhookFor({ url, caBundle: btoa(webhookCa.pem) }, { matchLabels: labels }),
  name: "trust.kubegraft.dev",
  matchConditions: undefined,
  objectSelector: { matchLabels: CHOSEN },
});

async function webhook(labels) {
  const leaf = await makeLeaf(webhookCa);
  const server = await cluster.serve("tls-inject", [
    "--tls-cert",
    scratchFile("tls.crt", leaf.pem),
    "--tls-key",
    scratchFile("tls.key", leaf.key),
  ]);
  return { server, objects: [registration(hookAt(server.url, labels))] };
}

const some = (item, maxLength) => fc.option(fc.array(item, { maxLength }), { nil: undefined, freq: 4 });
const variable = fc.constantFrom(
  { name: "SSL_CERT_FILE", value: "/own.pem" },
  { name: "JAVA_TOOL_OPTIONS", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
  { name: "JAVA_TOOL_OPTIONS", valueFrom: { secretKeyRef: { name: "a", key: "b", optional: true } } },
  { name: "JAVA_TOOL_OPTIONS", value: "-Xmx1g" },
  { name: "JAVA_TOOL_OPTIONS", value: "-Djavax.net.ssl.trustStore=/own" },
  { name: "CURL_CA_BUNDLE" },
  { name: "MODE", value: "a" },
  { name: "MODE", value: "b" },
);
const mounts = fc.constantFrom(
  undefined,
  [],
  [{ name: "data", mountPath: "/data" }],
  [{ name: "data", mountPath: PATH }],
  [{ name: "data", mountPath: `${PATH}/` }],
  [{ name: "data", mountPath: "/etc//kubegraft/./trust/." }],
  [{ name: "data", mountPath: "etc/kubegraft/trust" }],
  [{ name: "data", mountPath: `${PATH}/ca.crt`, subPath: "ca.crt" }],
  [{ name: "data", mountPath: `${PATH}ed` }],
  [{ name: "data", mountPath: "/etc/kubegraft" }],
  [{ name: "copy", mountPath: PATH }],
  [{ name: "copy", mountPath: `/${PATH}//` }],
  [{ name: "copy", mountPath: `${PATH}/more` }],
  [{ name: "copy", mountPath: PATH, subPath: "ca.crt" }],
);
const anyContainer = fc.oneof(
  { weight: 7, arbitrary: fc.record({ env: some(variable, 3), volumeMounts: mounts }) },
  {
    weight: 1,
    arbitrary: fc
      .constantFrom(PATH, `${PATH}/disk`, "/dev/disk")
      .map((devicePath) => ({ volumeDevices: [{ name: "disk", devicePath }] })),
  },
);
const anySpec = fc
  .record({
    containers: fc.array(anyContainer, { minLength: 1, maxLength: 3 }),
    initContainers: some(anyContainer, 2),
    clash: fc.constantFrom(
      [],
      [],
      [],
      [{ name: "kubegraft-trust", emptyDir: {} }],
      [{ name: "kubegraft-trust", configMap: { name: "corp-trust" } }],
    ),
  })
  .map(({ containers, initContainers, clash }) => {
    const used = JSON.stringify([containers, initContainers]);
    const volumes = [
      { name: "data", emptyDir: {} },
      { name: "copy", configMap: { name: "corp-trust" } },
      { name: "disk", persistentVolumeClaim: { claimName: "disk" } },
    ];
    return {
      containers: containers.map((more, index) => container(["app", "mesh", "app-logs"][index], more)),
      initContainers: initContainers?.map((more, index) =>
        container(`app-${index}`, { ...more, restartPolicy: index ? "Always" : undefined }),
      ),
      volumes: [...volumes.filter(({ name }) => used.includes(`"${name}"`)), ...clash],
    };
  });

it("gives the same pod by the policy, with nothing running, as by the webhook", async () => {
  const { ns, labels } = await trusting({
    pods: { selector: { matchLabels: CHOSEN }, containers: ["app*", "late"] },
  });
  const sidecar = jsonHandler("stand-in", silent, async ({ request: { uid } }) => ({
    status: 200,
    body: reviewAnswer(uid, { patch: [{ op: "add", path: "/spec/containers/-", value: container("late") }] }),
  }));
  const later = {
    ...hookAt(await httpsServer(webhookCa, sidecar), labels),
    reinvocationPolicy: "Never",
    objectSelector: { matchLabels: { mesh: "on" } },
  };
  const mesh = await cluster.apply({ ...registration(later), metadata: { name: "mesh" } });
  onTestFinished(() => cluster.delete(mesh));
  await expect.poll(async () => (await dryRun(podIn(ns, { mesh: "on" }))).spec.containers).toHaveLength(2);

  const pods = fc
    .sample(anySpec, 120)
    .map((spec, index) => podIn(ns, { ...CHOSEN, mesh: index % 3 ? "off" : "on" }, spec));
  const admitted = async (among) => (await pLimit(8).map(among, dryRun)).map(({ spec }) => spec);
  const plain = await admitted(pods);
  const uninstall = await installed(ns, await policy());
  const byPolicy = await admitted(pods);
  expect(await admitted(byPolicy.map((spec) => podIn(ns, CHOSEN, spec))), "it adds nothing twice").toEqual(
    byPolicy,
  );
  await uninstall();
  await installed(ns, (await webhook(labels)).objects);
  expect(await admitted(pods)).toEqual(byPolicy);

  const all = ({ initContainers = [], containers }) => [...initContainers, ...containers];
  let served = 0;
  for (const [index, spec] of byPolicy.entries()) {
    const isFree = !plain[index].volumes?.some(
      ({ name, emptyDir }) => name === "kubegraft-trust" && emptyDir,
    );
    for (const [position, own] of all(plain[index]).entries()) {
      const { name, env = [], volumeMounts = [], volumeDevices = [] } = own;
      const now = all(spec)[position];
      const there = [...volumeMounts, ...volumeDevices]
        .map((each) => ({ ...each, path: posix.resolve("/", each.mountPath ?? each.devicePath) }))
        .find(({ path }) => `${path}/`.startsWith(`${PATH}/`));
      const isCopy = there?.name === "copy" && there.path === PATH && !there.subPath;
      const gets = name !== "mesh" && (there ? isCopy : isFree);
      served += gets;
      const java = env.findLast((each) => each.name === "JAVA_TOOL_OPTIONS");
      const joined = { ...java, value: `${JAVA} -Xmx1g` };
      const isJoined = (at) => gets && at === env.lastIndexOf(java) && java.value === "-Xmx1g";
      expect([
        now.env?.slice(0, env.length) ?? [],
        now.volumeMounts?.slice(0, volumeMounts.length) ?? [],
      ]).toEqual([env.map((each, at) => (isJoined(at) ? joined : each)), volumeMounts]);
      if (gets && java?.valueFrom?.fieldRef)
        expect(now.env.at(-1)).toEqual({ name: java.name, value: `${JAVA} $(JAVA_TOOL_OPTIONS)` });
      expect(now.env?.filter((each) => each.name === "NODE_EXTRA_CA_CERTS") ?? []).toEqual(
        gets ? [{ name: "NODE_EXTRA_CA_CERTS", value: `${PATH}/ca.crt` }] : [],
      );
      expect(now.volumeMounts?.slice(volumeMounts.length) ?? []).toEqual(
        gets && !there ? [{ name: "kubegraft-trust", mountPath: PATH, readOnly: true }] : [],
      );
    }
  }
  expect(served).toBeGreaterThan(100);
});

it("holds up only matching pods when the webhook is down", async () => {
  const { ns, labels } = await trusting();
  const { server, objects } = await webhook(labels);
  await installed(ns, objects);
  await server.kill();
  await expect(dryRun(podIn(ns, CHOSEN))).rejects.toThrow("failed calling webhook");
  expect(hasTrust(await dryRun(podIn(ns, {})))).toBe(false);
});

const reviewOf = (object) => ({
  apiVersion: "admission.k8s.io/v1",
  kind: "AdmissionReview",
  request: { uid: "1", operation: "CREATE", namespace: object.metadata.namespace, object },
});

it("answers from watches under its own role, and never admits a pod unchanged from them", async () => {
  const { ns, labels, configure } = await trusting();
  await cluster.applyAll(JSON.parse((await cluster.cli(["rbac", "-o", "json"])).stdout).items);
  await cluster.engine.sweep("tls-config");
  const late = await cluster.namespace();
  const server = await cluster.serve("tls-inject", [
    "--kubeconfig",
    await kubeconfigOf(cluster, "kubegraft-tls-inject"),
  ]);
  async function ask(pod) {
    const reads = () => cluster.proxy.requests.filter((request) => !isWatch(request)).length;
    const before = reads();
    const { patch, warnings } = (await post(server.url, reviewOf(pod))).body.response;
    return { patched: Boolean(patch), warnings, live: reads() > before };
  }
  await expect
    .poll(() => ask(podIn(ns, CHOSEN)), { timeout: 80_000 })
    .toEqual({ patched: true, live: false });
  await expect.poll(() => cluster.proxy.watches.size).toBe(3);

  cluster.proxy.silenceWatches();
  await cluster.apply(namespace(late, { labels }));
  expect(await ask(podIn(late, CHOSEN))).toEqual({
    patched: true,
    live: true,
    warnings: [expect.stringContaining("corp-trust does not exist in this namespace yet")],
  });
  await configure({ pods: { selector: {} } });
  expect(await ask(podIn(ns, {}))).toEqual({ patched: true, live: true });

  // With no right to watch, it sees at once that a namespace is no longer selected.
  cluster.proxy.fail(isWatch, 403, Infinity);
  cluster.proxy.cutWatches();
  await server.prints(/reading Namespace objects for each request/);
  await cluster.apply(namespace(ns));
  expect(await ask(podIn(ns, CHOSEN))).toEqual({ patched: false, live: true });
});

it("makes a pod wait for settings that have never been valid only if they are about such pods", async () => {
  for (const [section, allowed] of [
    [{ inject: true }, true],
    [{ pods: { selector: {} } }, false],
  ]) {
    await cluster.configure({ tlsConfig: { typo: 1, ...section } });
    const { url } = await cluster.serve("tls-inject");
    expect((await post(url, reviewOf(podIn("default", CHOSEN)))).body.response.allowed).toBe(allowed);
  }
});

/** Each exits 0 only if it has made a verified connection. keytool fetches a CRL with Java's usual trust. */
const CLIENTS = {
  curl: (url) => ["curl", "-sS", "--noproxy", "*", url],
  node: (url) => [process.execPath, "-e", "fetch(process.argv[1])", url],
  python: (url) => [
    "python3",
    "-c",
    "import http.client, sys; http.client.HTTPSConnection(sys.argv[1]).connect()",
    new URL(url).host,
  ],
  git: (url) => ["git", "ls-remote", url],
  java: (url) => ["keytool", "-printcrl", "-file", url],
};
const hasClients =
  ["curl", "python3", "git"].every((program) => runs(program, "--version")) && runs("keytool", "-help");

it.runIf(available("curl, Python, git or keytool", hasClients))(
  "rotates a CA with no failed connection, for real clients",
  { timeout: 180_000 },
  async () => {
    const { ns, configure } = await trusting({ overlap: "1h" });
    await installed(ns, await policy());
    const pod = await cluster.create(podIn(ns, CHOSEN));
    const servers = await Promise.all([old, next].map((ca) => httpsServer(ca)));
    const holds = (...cas) =>
      expect
        .poll(async () =>
          (await cluster.get(configMap(ns, "corp-trust")))?.data["ca.crt"].split(/(?<=-\n)(?=-)/).sort(),
        )
        .toEqual(cas.map(({ pem }) => pem).sort());

    /** For each server, whether all the clients connect. They must agree, and refuse only for its certificate. */
    async function connections() {
      const variables = Object.entries({
        PATH: process.env.PATH,
        ...(await environmentOf(cluster, pod)),
      }).map((pair) => pair.join("="));
      const verdicts = [];
      for (const url of servers) {
        const ends = await Promise.all(
          Object.values(CLIENTS).map((command) => run("env", ["-i", ...variables, ...command(url)])),
        );
        for (const { code, stdout, stderr } of ends)
          expect(code === 0 || /certificat|UNABLE_TO_VERIFY/i.test(stdout + stderr), stdout + stderr).toBe(
            true,
          );
        verdicts.push(...new Set(ends.map(({ code }) => code === 0)));
      }
      return verdicts;
    }

    const first = await cluster.run();
    await holds(old);
    expect(await connections()).toEqual([true, false]);
    await setCa(next);
    await holds(old, next);
    expect(await connections()).toEqual([true, true]);

    await first.kill();
    await cluster.run();
    await setCa(old);
    await expect
      .poll(async () => JSON.parse((await cluster.cli(["trust", "-o", "json"])).stdout))
      .toMatchObject({
        certificates: [{ subject: "CN=next", leaves: expect.any(String) }, { subject: "CN=old" }],
        behind: [],
      });
    await configure({ distrust: [digestOf(next)] });
    await holds(old);
    expect(await connections()).toEqual([true, false]);

    await setCa(next);
    await configure({ overlap: "4s" });
    await holds(old, next);
    await holds(next);
    expect(await connections()).toEqual([false, true]);
  },
);
