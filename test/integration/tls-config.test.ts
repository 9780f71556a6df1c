import { describe, expect, it } from "vitest";
import { derOf, fingerprintOf, makeCa, pemOf } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import { configMap, deployment, namespace, refOf, secret } from "../support/objects.js";
import { isWrite } from "../support/proxy.js";
import { caSecret, copyIn, SOURCE, trustOn, trustSource } from "../support/trust.js";

const cluster = useCluster({ crds: () => [] });
const [ca, next, expired] = [await makeCa("ca"), await makeCa("next"), await makeCa("expired", -1)];
const copied = { "nvcf-ca-bundle.pem": ca.pem, fingerprint: fingerprintOf(ca) };
const outcomes = (results) => results.map(({ outcome }) => outcome);
const resultFor = (results, ns) => results.find(({ target }) => target.namespace === ns);

it("writes the record in NVCA's format, and follows it to the copies", async () => {
  const source = {
    fingerprint: ` ${fingerprintOf(ca).toUpperCase()} `,
    installedBundleMountPath: "/nvcf/transport-tls",
  };
  const trust = await trustOn(cluster, `# ours\r\n${ca.pem}${ca.pem}`, { source });
  const [selected, other] = [await trust.namespace(), await cluster.namespace()];
  const results = await trust.sync();
  expect(outcomes(results)).toEqual(["created", "created"]);
  expect(results[1].changes[0].to).toMatch(/^<\d+ characters, sha256:\w+>$/);
  expect(await trust.recorded()).toEqual({
    trustMode: "bundle",
    trustBundlePem: ca.pem,
    trustBundleFingerprint: fingerprintOf(ca),
    installedBundleMountPath: "/nvcf/transport-tls",
    trustBundleConfigMapName: "nvcf-transport-trust-bundle",
    trustBundleKey: "nvcf-ca-bundle.pem",
  });
  expect((await cluster.get(trust.record)).data.pinned).toBe("true");
  expect([await trust.copy(selected), await trust.copy(other)]).toEqual([copied, undefined]);
  expect(outcomes(await trust.sync())).toEqual(["unchanged", "unchanged"]);
});

it("does not read a Secret just because its change caused the invocation", async () => {
  const trust = await trustOn(cluster, ca.pem);
  await trust.sync();
  const cause = refOf(await cluster.apply(secret(SOURCE.namespace, "unrelated", { a: "b" })));
  cluster.proxy.reset();
  const trigger = { type: "targets", refs: [refOf(trust.record)], cause };
  expect(outcomes((await cluster.engine.invoke("tls-config", trigger)).results)).toEqual(["unchanged"]);
  expect(cluster.proxy.requests.filter(({ path }) => path.endsWith("/unrelated"))).toEqual([]);
});

it("warns of a rotation with no overlap", async () => {
  const trust = await trustOn(cluster, ca.pem);
  await trust.sync();
  await cluster.apply(caSecret(next.pem));
  expect((await trust.sync())[0]).toMatchObject({
    outcome: "patched",
    warnings: [expect.stringContaining("shares no certificate")],
  });
});

/** Distinct certificates, made cheaply by changing a serial number. */
function manyCertificates(bytes) {
  const der = Buffer.from(derOf(ca));
  const serial = der.indexOf(Buffer.from([0x02, 0x09, 0x01])) + 3;
  return Array.from({ length: Math.floor(bytes / ca.pem.length) }, (_, index) => {
    der.writeUInt32BE(index, serial);
    return pemOf(der);
  }).join("");
}

const mounted = (path, cause) => [
  `the mount path ${path}`,
  trustSource({ installedBundleMountPath: path }),
  cause,
];

it.each([
  ["a private key", caSecret(ca.pem + ca.key), /block 2 at line \d+ is a private key/],
  [
    "another PEM block",
    caSecret(pemOf(Buffer.from("x"), "PUBLIC KEY")),
    "block 1 at line 1 is of type PUBLIC KEY",
  ],
  ["a broken certificate", caSecret(pemOf(derOf(ca).subarray(0, 99))), "does not parse"],
  ["no certificate", caSecret(""), "holds no certificate"],
  ["only expired certificates", caSecret(expired.pem), "only expired"],
  ["too many certificates", caSecret(manyCertificates(1_000_000)), "too big for a ConfigMap"],
  ["a wrong pin", trustSource({ fingerprint: fingerprintOf(next) }), "does not match the pin"],
  ["a name with no key", trustSource({}, { name: "transport-ca" }), "names a Secret but no key"],
  [
    "a missing key",
    trustSource({}, { name: "transport-ca", key: "ca.pem" }),
    "has no key ca.pem; did you mean ca.crt?",
  ],
  [
    "a missing Secret",
    trustSource({}, { name: "absent", key: "ca.crt" }),
    "Secret default/absent, which does not exist",
  ],
  [
    "a Secret outside secretNames",
    trustSource({}, { name: "password", key: "ca.crt" }),
    "not in secretNames",
  ],
  [
    "an unknown key",
    trustSource({ fingerPrint: "" }),
    "fingerPrint is an unknown key; did you mean fingerprint?",
  ],
  ["a key pasted into the source", trustSource(ca.key), "holds a private key"],
  [
    "a misnamed document",
    configMap(SOURCE.namespace, SOURCE.name, { "config.yml": "" }),
    "config.yaml is missing",
  ],
  mounted("certs", "must be an absolute path"),
  mounted("/", "may not be /"),
  ...["/a/", "/a//b", "/a/./b", "/a/../b"].map((path) => mounted(path, "must be canonical")),
  ...["/merged-certs", "/merged-certs/a", "/nvcf/trust", "/nvcf/trust/a"].map((path) =>
    mounted(path, "or lie under it"),
  ),
])("rejects %s, and the last good bundle still reaches a new namespace", async (_, bad, cause) => {
  const trust = await trustOn(cluster, ca.pem, { settings: { secretNames: ["transport-ca", "absent"] } });
  await trust.sync();
  const before = await cluster.get(trust.record);
  await cluster.apply(bad);
  const fresh = await trust.namespace();
  const [result] = await trust.sync();
  expect([result.outcome, result.reason]).toEqual([
    "rejected",
    expect.stringMatching(cause instanceof RegExp ? cause : new RegExp(cause.replace(/[?.]/g, "\\$&"))),
  ]);
  expect(await cluster.get(trust.record)).toEqual(before);
  expect(await trust.copy(fresh)).toEqual(copied);
  expect(cluster.proxy.requests.filter(({ path }) => path.endsWith("/password"))).toEqual([]);
});

it("keeps the record when the source ConfigMap is gone", async () => {
  const trust = await trustOn(cluster, ca.pem);
  await trust.sync();
  await cluster.delete(trustSource());
  const fresh = await trust.namespace();
  expect((await trust.sync())[0].outcome).toBe("skipped");
  expect(await trust.copy(fresh)).toEqual(copied);
});

it.each([
  ["an empty document", trustSource("# off\n")],
  [
    "an empty Secret name",
    trustSource({ fingerprint: "", installedBundleMountPath: "" }, { name: "", key: "ca.crt" }),
  ],
])("turns off for %s, and the copies stay", async (_, off) => {
  const trust = await trustOn(cluster, ca.pem);
  await cluster.apply(off);
  await trust.sync();
  expect(await cluster.get(trust.record)).toBeUndefined();

  const ns = await trust.namespace();
  await cluster.apply(trustSource());
  await trust.sync();
  await cluster.apply(off);
  await trust.sync();
  expect([await trust.recorded(), await trust.copy(ns)]).toEqual([{ trustMode: "system" }, copied]);
});

it.each(["before", "during"])(
  "does not write a record that another tool labelled as its own %s the reconcile",
  async (when) => {
    const trust = await trustOn(cluster, ca.pem);
    const labels = { "app.kubernetes.io/managed-by": "nvca-operator" };
    const theirs = () =>
      cluster.create({
        ...trust.record,
        metadata: { ...trust.record.metadata, labels },
        data: { agent: "x" },
      });
    if (when === "before") await theirs();
    else cluster.proxy.beforeWrite(theirs);
    expect(await cluster.reconcile("tls-config", trust.record)).toMatchObject({
      outcome: "rejected",
      reason: expect.stringContaining("nvca-operator"),
    });
    expect((await cluster.get(trust.record)).data).toEqual({ agent: "x" });
  },
);

it("says so when the record's namespace is missing", async () => {
  const trust = await trustOn(cluster, ca.pem, { settings: { resolved: "nowhere/record" } });
  expect((await trust.sync())[0]).toMatchObject({
    outcome: "rejected",
    reason: "the namespace nowhere does not exist; create it first",
  });
});

it("neither copies a tampered record nor restarts for it", async () => {
  const workload = await cluster.apply(deployment("default", "agent"));
  const trust = await trustOn(cluster, ca.pem, {
    settings: { restart: [{ kind: "Deployment", namespace: "default", name: "agent" }] },
  });
  const ns = await trust.namespace();
  await trust.sync();
  const text = (await cluster.get(trust.record)).data["config.yaml"];
  await cluster.patch(trust.record, {
    data: { "config.yaml": text.replace(fingerprintOf(ca), fingerprintOf(next)) },
  });
  for (const target of [copyIn(ns), workload]) {
    expect(await cluster.reconcile("tls-config", target)).toMatchObject({
      outcome: "rejected",
      reason: expect.stringContaining("does not match"),
    });
  }
});

describe("a copy", () => {
  async function copying() {
    const trust = await trustOn(cluster, ca.pem);
    const ns = await trust.namespace();
    await trust.sync();
    cluster.proxy.reset();
    const deselect = async () => cluster.invoke("tls-config", await cluster.apply(namespace(ns)));
    return { trust, ns, deselect, addTheirs: () => cluster.patch(copyIn(ns), { data: { theirs: "x" } }) };
  }

  it("is deleted from a namespace that stops matching, pinned to what was read", async () => {
    const { trust, ns, deselect } = await copying();
    const { uid, resourceVersion } = (await cluster.get(copyIn(ns))).metadata;
    expect(outcomes(await deselect())).toEqual(["deleted"]);
    expect(cluster.proxy.writes.map(({ body }) => body)).toEqual([
      { preconditions: { uid, resourceVersion } },
    ]);
    expect(await trust.copy(ns)).toBeUndefined();
  });

  it.each(["before", "during"])(
    "only loses our keys if another's was added %s the reconcile",
    async (when) => {
      const { trust, ns, deselect, addTheirs } = await copying();
      if (when === "before") await addTheirs();
      else cluster.proxy.beforeWrite(addTheirs);
      expect(outcomes(await deselect())).toEqual(["patched"]);
      expect(await trust.copy(ns)).toEqual({ theirs: "x" });
    },
  );

  it("is not deleted if another has labelled it", async () => {
    const { ns, deselect } = await copying();
    await cluster.patch(copyIn(ns), { metadata: { labels: { backup: "yes" } } });
    await deselect();
    expect(await cluster.labels(copyIn(ns))).toEqual({ backup: "yes" });
  });

  it("is left alone if we never wrote it, even when empty", async () => {
    const trust = await trustOn(cluster, ca.pem);
    const theirs = await cluster.create(copyIn(await cluster.namespace()));
    await trust.sync();
    expect(await cluster.get(theirs)).toEqual(theirs);
  });

  it("moves to a new bundleKey", async () => {
    const { trust, ns } = await copying();
    await cluster.configure({ tlsConfig: { ...trust.section, bundleKey: "ca.pem" } });
    await trust.sync();
    expect(await trust.copy(ns)).toEqual({ "ca.pem": ca.pem, fingerprint: fingerprintOf(ca) });
  });

  it("is skipped when its namespace starts terminating between read and create", async () => {
    const { trust } = await copying();
    const ns = await trust.namespace();
    cluster.proxy.beforeWrite(async () => {
      await cluster.delete(namespace(ns));
      // Admission learns of the deletion through a cache.
      await expect
        .poll(() => cluster.create(secret(ns, "probe"), { dryRun: "All" }).catch(({ status }) => status))
        .toBe(403);
    }, isWrite);
    expect(resultFor(await cluster.invoke("tls-config", namespace(ns)), ns)).toMatchObject({
      outcome: "skipped",
      reason: "its namespace is terminating",
    });
  });
});
