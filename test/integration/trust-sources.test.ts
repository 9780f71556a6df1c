/** `sources`, overlap, Java's stores, restarts by selector, and `caBundles`. */
import { execFileSync } from "node:child_process";
import { createServer } from "node:https";
import { rootCertificates } from "node:tls";
import { afterEach, expect, it, onTestFinished, vi } from "vitest";
import { listen } from "../../infra/hosts/listen.js";
import { jsonHandler } from "../../shared/events/handler.js";
import { reviewAnswer } from "../../shared/events/review.js";
import { silent } from "../../shared/support/log.js";
import { firstExpiry } from "../../shared/trust/record.js";
import { derOf, digestOf, fingerprintOf, makeCa, makeLeaf, pemOf } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import { configMap, deployment, secret, unique } from "../support/objects.js";
import { crdOf } from "../support/ray.js";
import { scratchFile } from "../support/scratch.js";
import { available, runs } from "../support/tools.js";
import { applyGently } from "../support/trial.js";
import { caSecret, copyIn, SOURCE, trustOn, trustSource } from "../support/trust.js";

const cluster = useCluster({ crds: () => [] });
const [a, b, c] = await Promise.all(["a", "b", "c"].map((name) => makeCa(name)));
const FROM_SECRET = { secret: { namespace: SOURCE.namespace, name: "transport-ca", key: "ca.crt" } };
const DAY = 86_400_000;

afterEach(() => void vi.useRealTimers());
const daysLater = (days) =>
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + days * DAY, shouldAdvanceTime: true });

async function trusting(settings) {
  const trust = await trustOn(cluster, a.pem, {
    settings: { source: undefined, sources: [FROM_SECRET], ...settings },
  });
  const ns = await trust.namespace();
  const sweep = async () => (await cluster.engine.sweep("tls-config")).results;
  return {
    ...trust,
    ns,
    sweep,
    configure: (more) => cluster.configure({ tlsConfig: { ...trust.section, ...more } }),
    /** Sweeps, and returns the record's result. The copy must then hold just these. */
    async holds(...cas) {
      const [result] = await sweep();
      expect((await trust.copy(ns)).fingerprint).toBe(fingerprintOf(...cas));
      return result;
    },
  };
}

it("joins its sources, and keeps the last good bundle while any is missing or bad, naming each", async () => {
  const partner = {
    ...configMap("default", unique("acme")),
    binaryData: { "root.der": derOf(b).toString("base64") },
  };
  await cluster.apply(partner);
  const sources = [
    FROM_SECRET,
    { configMap: { ...partner.metadata, key: "root.der" } },
    { inline: c.pem + a.pem },
  ];
  const { holds } = await trusting({ sources });
  await holds(a, b, c);
  await Promise.all([cluster.delete(partner), cluster.apply(caSecret((await makeLeaf(a)).pem))]);
  expect(await holds(a, b, c)).toMatchObject({
    outcome: "rejected",
    reason: expect.stringMatching(
      /^Secret default\/transport-ca, ca.crt holds no CA.* give the CA that signed it.*; the source ConfigMap default\/acme-\d+ does not exist$/,
    ),
  });
});

it("keeps a certificate that has left for the overlap, from the last time that it left", async () => {
  const { holds, record } = await trusting({ overlap: "30d" });
  await holds(a);
  for (const ca of [b, a, b]) {
    await cluster.apply(caSecret(ca.pem));
    await holds(a, b);
    daysLater(20);
  }
  expect((await holds(a, b)).outcome).toBe("unchanged");
  const { data } = await cluster.get(record);
  expect(Object.keys(JSON.parse(data["certificates.json"]).leaving)).toEqual([digestOf(a)]);
  await cluster.delete(caSecret(""));
  daysLater(11);
  expect(await holds(b), "its time is up, though its source is bad").toMatchObject({
    outcome: "patched",
    warnings: [expect.stringContaining("does not exist")],
  });
});

it("loses no certificate to an invocation that read the record too early", async () => {
  const { holds } = await trusting({ overlap: "1h" });
  await holds(a);
  await cluster.apply(caSecret(c.pem));
  cluster.proxy.beforeWrite(async () => {
    await cluster.apply(caSecret(b.pem));
    await holds(a, b);
    await cluster.apply(caSecret(c.pem));
  });
  expect((await holds(a, b, c)).outcome).toBe("patched");
});

it("gives no overlap to a certificate that was slipped into the record", async () => {
  const { holds, record } = await trusting({ overlap: "30d" });
  await holds(a);
  const transportTLS = {
    trustMode: "bundle",
    trustBundlePem: a.pem + b.pem,
    trustBundleFingerprint: fingerprintOf(a, b),
  };
  await cluster.patch(record, { data: { "config.yaml": JSON.stringify({ workload: { transportTLS } }) } });
  expect((await holds(a)).outcome).toBe("patched");
});

it("overlaps under `source` too, where the pin is of the source alone", async () => {
  const { holds } = await trusting({ sources: undefined, source: SOURCE, overlap: "1h" });
  await holds(a);
  await cluster.applyAll([caSecret(b.pem), trustSource({ fingerprint: fingerprintOf(b) })]);
  expect((await holds(a, b)).outcome).toBe("patched");
});

it("drops what is distrusted or has expired, and never all", async () => {
  const brief = await makeCa("brief", 2);
  const { holds, configure } = await trusting({
    sources: [FROM_SECRET, { inline: b.pem + brief.pem }],
    overlap: "30d",
    dropExpired: true,
  });
  await holds(a, b, brief);
  daysLater(3);
  await configure({ distrust: [digestOf(b)] });
  await holds(a);
  await configure({ distrust: [a, b].map(digestOf) });
  expect((await holds(a)).reason).toContain("distrust would leave the bundle empty");
});

it("distrusts while a source is forbidden, and in a caBundle that then has no CA", async () => {
  const labels = { trust: unique("corp") };
  const { holds, configure, sweep } = await trusting({
    sources: [FROM_SECRET, { inline: b.pem }],
    caBundles: { selector: { matchLabels: labels } },
  });
  const hook = await cluster.apply({
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "ValidatingWebhookConfiguration",
    metadata: { name: unique("idle"), labels },
    webhooks: [
      {
        name: "a.example.com",
        admissionReviewVersions: ["v1"],
        sideEffects: "None",
        clientConfig: { url: "https://127.0.0.1" },
      },
    ],
  });
  const caBundle = async () => atob((await cluster.get(hook)).webhooks[0].clientConfig.caBundle ?? "");
  await holds(a, b);
  const refusal = cluster.proxy.fail(({ path }) => path.includes("/secrets"), 403, Infinity);
  await configure({ distrust: [digestOf(b)] });
  await holds(a);
  expect(await caBundle()).toBe(a.pem);
  refusal.left = 0;
  await configure({ sources: [FROM_SECRET, { publicRoots: true }], distrust: [digestOf(a)] });
  await sweep();
  expect(await caBundle()).toBe("");
  await cluster.delete(hook);
});

it.runIf(available("keytool", runs("keytool", "-help")))(
  "writes stores that keytool lists whole, and then nothing",
  async () => {
    const { sweep, ns, record, configure } = await trusting({
      sources: [FROM_SECRET, { publicRoots: true }],
      formats: ["pkcs12", "jks"],
    });
    const all = [a, ...rootCertificates.map((pem) => ({ pem }))].map(digestOf);
    expect((await sweep()).flatMap(({ warnings }) => warnings)).toEqual([]);
    const { binaryData } = await cluster.get(copyIn(ns));
    for (const key of ["truststore.p12", "truststore.jks"]) {
      for (const password of [[], ["-storepass", "changeit"]]) {
        const args = [
          "-list",
          "-keystore",
          scratchFile(key, Buffer.from(binaryData[key], "base64")),
          ...password,
        ];
        const listed = execFileSync("keytool", args, { input: "\n", stdio: "pipe" }).toString();
        const digests = [...listed.matchAll(/trustedCertEntry, \n.*: (\S+)/g)].map(([, hex]) =>
          hex.replaceAll(":", "").toLowerCase(),
        );
        expect(digests.sort()).toEqual([...new Set(all)].sort());
      }
    }
    const sent = cluster.proxy.writes.length;
    await sweep();
    expect(cluster.proxy.writes.slice(sent)).toEqual([]);
    expect(Math.round((firstExpiry(await cluster.get(record)) - Date.now()) / DAY)).toBe(365);
    await configure({ formats: [] });
    await sweep();
    expect((await cluster.get(copyIn(ns))).binaryData).toBeUndefined();
  },
);

it("rejects a bundle that is too big with its stores, says what to drop, and keeps the last", async () => {
  const { holds } = await trusting({ formats: ["pkcs12", "jks"] });
  await holds(a);
  // A certificate with another serial number still parses.
  const many = Array.from({ length: 900 }, (_, index) => {
    const der = Buffer.from(derOf(b));
    der.writeUInt16BE(index, der.indexOf(Buffer.from([0x02, 0x09, 0x01])) + 3);
    return pemOf(der);
  });
  await cluster.apply(caSecret(many.join("")));
  expect((await holds(a)).reason).toMatch(
    /900 certificates.*too big for a ConfigMap's 1 MiB; drop pkcs12 \(\d+ bytes\) or jks/,
  );
});

it("restarts selected workloads only for a change of the bundle, and after their copy", async () => {
  const labels = { reload: unique("trust") };
  const named = await cluster.apply(deployment("default", unique("named")));
  const restart = [
    { kind: "Deployment", selector: { matchLabels: labels } },
    { kind: "Deployment", namespace: "default", name: named.metadata.name },
  ];
  const { ns, holds, configure, sweep } = await trusting({ restart });
  const workloads = await cluster.applyAll([
    deployment(ns, "chosen", { labels }),
    deployment(ns, "late"),
    deployment("default", unique("away"), { labels }),
  ]);
  const generations = () =>
    Promise.all([...workloads, named].map(async (each) => (await cluster.get(each)).metadata.generation));
  await holds(a);
  await cluster.apply(deployment(ns, "late", { labels }));
  await configure({ formats: ["jks"] });
  await holds(a);
  expect(await generations()).toEqual([1, 1, 1, 2]);

  await cluster.apply(caSecret(b.pem));
  const refusal = cluster.proxy.fail(
    ({ method, path }) => method === "PATCH" && path.includes(`${ns}/configmaps`),
    403,
    Infinity,
  );
  await sweep();
  expect(await generations()).toEqual([1, 1, 1, 3]);
  refusal.left = 0;
  await holds(b);
  expect(await generations()).toEqual([2, 2, 1, 3]);

  await cluster.apply(deployment(ns, "late"));
  await holds(b);
  await configure({ mode: "release" });
  await sweep();
  expect([
    await generations(),
    await cluster.labels(workloads[0]),
    await cluster.labels(workloads[1]),
  ]).toEqual([[2, 2, 1, 3], labels, {}]);
});

it("keeps the API server calling a webhook through a rotation, and lets its owner remove that webhook", async () => {
  const labels = { trust: unique("corp") };
  const { ns, sweep } = await trusting({
    sources: [FROM_SECRET, { publicRoots: true }],
    overlap: "1h",
    caBundles: { selector: { matchLabels: labels } },
  });
  const hook = async (name, ca) => {
    const leaf = await makeLeaf(ca);
    const handler = jsonHandler("stand-in", silent, async ({ request: { uid } }) => ({
      status: 200,
      body: reviewAnswer(uid, { deny: `called under ${ca.name}` }),
    }));
    const { url, close } = await listen(
      handler,
      { host: "127.0.0.1", port: 0 },
      createServer({ cert: leaf.pem, key: leaf.key }),
    );
    onTestFinished(close);
    const rules = [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["secrets"] }];
    const namespaceSelector = { matchLabels: { "kubernetes.io/metadata.name": ns } };
    return {
      name: `${name}.example.com`,
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
      clientConfig: { url },
      rules,
      namespaceSelector,
    };
  };
  const identity = {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "ValidatingWebhookConfiguration",
    metadata: { name: unique("guard"), labels },
  };
  const sync = (...webhooks) => applyGently(cluster, { ...identity, webhooks });
  const answer = () => cluster.create(secret(ns, "s", {}), { dryRun: "All" }).catch(({ said }) => said);
  const bundles = async () =>
    (await cluster.get(identity)).webhooks.map(({ clientConfig }) => atob(clientConfig.caBundle ?? ""));

  await sync(await hook("first", a));
  await expect.poll(answer).toContain("unknown authority");
  await sweep();
  await expect.poll(answer).toContain("called under a");
  expect(await bundles(), "it has no public roots").toEqual([a.pem]);
  await cluster.apply(caSecret(b.pem));
  await sweep();
  expect(await answer()).toContain("called under a");
  await sync(await hook("first", b));
  await expect.poll(answer).toContain("called under b");

  await sync(await hook("second", b));
  expect(await bundles()).toEqual([""]);
  await sweep();
  await cluster.apply(
    { ...identity, metadata: { name: identity.metadata.name }, webhooks: [await hook("second", b)] },
    "argo",
  );
  await sweep();
  expect(await bundles()).toEqual([""]);
  await cluster.delete(identity);
});

it("gives a caBundle to the APIServices and CRDs that can take one", async () => {
  const labels = { trust: unique("corp") };
  const { sweep } = await trusting({ caBundles: { selector: { matchLabels: labels } } });
  const service = { namespace: "default", name: "none" };
  const apiService = (group, more) => ({
    apiVersion: "apiregistration.k8s.io/v1",
    kind: "APIService",
    metadata: { name: `v1.${group}`, labels },
    spec: { group, version: "v1", groupPriorityMinimum: 1, versionPriority: 1, service, ...more },
  });
  const crd = (group, conversion) => {
    const { metadata, spec, ...rest } = crdOf(group, "Widget", { type: "object" });
    return { ...rest, metadata: { ...metadata, labels }, spec: { ...spec, conversion } };
  };
  const objects = await cluster.applyAll([
    apiService("safe.example.com"),
    apiService("unsafe.example.com", { insecureSkipTLSVerify: true }),
    crd("converted.example.com", {
      strategy: "Webhook",
      webhook: { conversionReviewVersions: ["v1"], clientConfig: { service } },
    }),
    crd("plain.example.com"),
  ]);
  const results = await sweep();
  const bundles = (await Promise.all(objects.map(cluster.get))).map(
    ({ spec }) => spec.caBundle ?? spec.conversion?.webhook?.clientConfig.caBundle,
  );
  expect(bundles).toEqual([btoa(a.pem), undefined, btoa(a.pem), undefined]);
  expect(results.flatMap(({ warnings }) => warnings)).toEqual([
    expect.stringContaining("insecureSkipTLSVerify"),
  ]);
  expect(new Set((await sweep()).map(({ outcome }) => outcome))).toEqual(new Set(["unchanged"]));
  await Promise.all(objects.map(cluster.delete));
});
