/** What we take over from another tool ends as if we had made it. */
import { beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { REFLECTOR } from "../../functions/reflect/annotations.js";
import { serveWebhook } from "../../infra/cli/local-webhook.js";
import { deploymentWith, onWorkloads, podSpecOf, useAdmittingCluster } from "../support/admitting.js";
import { makeCa } from "../support/certificates.js";
import { edited, graftOf, labelled, onConfigMaps, v1 } from "../support/grafts.js";
import { configMap, reflecting, secret } from "../support/objects.js";
import { applyGently } from "../support/trial.js";

const cluster = useAdmittingCluster();
let ns;
beforeEach(async () => {
  ns = await cluster.namespace();
});

const dataOf = async (object) => (await cluster.get(object))?.data;

describe("a Secret that Kyverno has cloned", () => {
  const labels = { "app.kubernetes.io/managed-by": "kyverno", "generate.kyverno.io/policy-name": "sync" };
  const cloning = (more) =>
    graftOf(ns, {
      match: { kinds: [v1("ConfigMap")], names: ["trigger"] },
      sources: { original: { ...v1("Secret"), name: "original" } },
      create: [
        {
          adopt: true,
          template: { ...v1("Secret"), metadata: { name: "copy" }, data: "${sources.original.data}" },
          ...more,
        },
      ],
    });
  let copy;
  beforeEach(async () => {
    const keys = { live: "1", revoked: "2" };
    await cluster.applyAll([configMap(ns, "trigger", {}), secret(ns, "original", keys)]);
    const { data } = await cluster.get(secret(ns, "original"));
    copy = await cluster.create(
      { ...v1("Secret"), metadata: { namespace: ns, name: "copy", labels }, data },
      { fieldManager: "background-controller" },
    );
  });

  it("loses Kyverno's labels, follows its source, is corrected, and goes with the Graft", async () => {
    const graft = cloning();
    await cluster.settled(edited(graft, { maxRemovals: 0 }));
    expect(await cluster.get(copy)).toMatchObject({ metadata: { uid: copy.metadata.uid }, data: copy.data });
    expect(await cluster.labels(copy)).toEqual({});
    await cluster.patch(secret(ns, "original"), { data: { revoked: null } });
    await cluster.patch(copy, { data: { live: btoa("edited") } });
    await cluster.settled(graft);
    expect(await dataOf(copy)).toEqual({ live: btoa("1") });
    await cluster.deleted(graft);
    expect(await cluster.get(copy)).toBeUndefined();
  });

  it("stays whole under once and keep", async () => {
    await cluster.patch(secret(ns, "original"), { data: { revoked: null } });
    const graft = cloning({ once: true, keep: true });
    await cluster.settled(graft);
    await cluster.deleted(graft);
    expect([await dataOf(copy), await cluster.labels(copy)]).toEqual([copy.data, {}]);
  });

  it("is never deleted if Kyverno did not make it", async () => {
    await cluster.patch(copy, { metadata: { labels: null } });
    const graft = cloning();
    await cluster.settled(graft);
    await cluster.deleted(graft);
    expect(await dataOf(copy)).toEqual(copy.data);
  });
});

it("makes trust-manager's copy ours, with its Java store under its own key", async () => {
  const ca = await makeCa("root");
  await cluster.patch({ ...v1("Namespace"), metadata: { name: ns } }, labelled({ trusting: ns }));
  const metadata = {
    labels: { "trust.cert-manager.io/bundle": "corp" },
    annotations: { "trust.cert-manager.io/hash": "1" },
  };
  const theirs = {
    ...configMap(ns, "corp", { "corp.pem": ca.pem.trim() }, metadata),
    binaryData: { "bundle.jks": btoa("theirs") },
  };
  const copy = await cluster.apply(theirs, "trust-manager");
  const corp = {
    sources: [{ inline: ca.pem }],
    namespaceSelector: { matchLabels: { trusting: ns } },
    formats: ["jks"],
    storeKeys: { jks: "bundle.jks" },
  };
  await cluster.configure({
    graft: { admission: { kinds: [v1("ConfigMap")] } },
    tlsConfig: { bundles: { corp } },
  });
  const swept = async () => {
    await cluster.engine.sweep("tls-config");
    return cluster.get(copy);
  };
  const taken = await swept();
  expect([taken.data, taken.binaryData, taken.metadata.labels, taken.metadata.annotations]).toEqual([
    copy.data,
    copy.binaryData,
    undefined,
    undefined,
  ]);
  await cluster.patch(copy, { binaryData: { "bundle.jks": btoa("edited") } });
  expect(atob((await swept()).binaryData["bundle.jks"]).slice(0, 4)).toBe("\xfe\xed\xfe\xed");
  await cluster.patch({ ...v1("Namespace"), metadata: { name: ns } }, labelled({ trusting: null }));
  expect(await swept()).toBeUndefined();
});

it("makes Reflector's copy follow its source, corrects it, and deletes it", async () => {
  const home = await cluster.namespace();
  const annotations = reflecting({ allowed: "true", "auto-enabled": "true", "auto-namespaces": ns });
  const source = await cluster.apply(configMap(home, "map", { live: "1", revoked: "2" }, { annotations }));
  const marks = { [`${REFLECTOR}reflects`]: `${home}/map`, [`${REFLECTOR}auto-reflects`]: "True" };
  const copy = await cluster.create(configMap(ns, "map", source.data, { annotations: marks }));
  await cluster.configure({
    graft: { admission: { kinds: [v1("ConfigMap")] } },
    reflect: { from: { names: [home] } },
  });
  await cluster.engine.sweep("reflect");
  await cluster.patch(source, { data: { revoked: null } });
  await cluster.patch(copy, { data: { live: "edited" } });
  await cluster.engine.sweep("reflect");
  expect(await dataOf(copy)).toEqual({ live: "1" });
  await cluster.delete(source);
  await cluster.engine.sweep("reflect");
  expect(await cluster.get(copy)).toBeUndefined();
});

describe("what another webhook has put into a workload", () => {
  const sidecar = (image) => ({ name: "agent", image });
  const toleration = { key: "gpu", operator: "Exists" };
  const imagesOf = (workload) => podSpecOf(workload).containers.map(({ image }) => image);
  let web;
  beforeEach(async () => {
    const patch = [
      { op: "add", path: "/spec/template/spec/containers/0", value: sidecar("agent:1") },
      { op: "add", path: "/spec/template/spec/tolerations", value: [toleration] },
    ];
    cluster.answer = async () => ({ patch });
    web = await applyGently(cluster, deploymentWith(ns, "web"));
    cluster.answer = undefined;
  });

  it.each(["both", "reconcile"])(
    "becomes ours with no restart, and leaves with the Graft, at %s",
    async (at) => {
      const adding = (image) => ({
        addFirst: { spec: { containers: [sidecar(image)], tolerations: [toleration] } },
      });
      const graft = onWorkloads(ns, adding("agent:1"), { at });
      await cluster.settled(graft);
      expect((await cluster.get(web)).spec).toEqual(web.spec);
      await cluster.settled(edited(graft, { pod: adding("agent:2") }));
      expect(imagesOf(await cluster.get(web))).toEqual(["agent:2", "web:1"]);
      await cluster.deleted(graft);
      const left = await cluster.get(web);
      expect([imagesOf(left), podSpecOf(left).tolerations]).toEqual([["web:1"], undefined]);
    },
  );

  it.each([
    { each: [{ in: "spec.containers", set: { image: "mirror.test/${item.image}" } }] },
    { set: { spec: { containers: [{ name: "*", image: "other:1" }] } } },
    { set: { spec: { containers: [{ name: "agent", tty: true }] } } },
  ])("stays that webhook's if we only put fields into it: %j", async (pod) => {
    const graft = onWorkloads(ns, pod);
    await cluster.settled(graft);
    await cluster.deleted(graft);
    expect((await cluster.get(web)).spec).toEqual(web.spec);
  });
});

it.each(["both", "reconcile"])(
  "calls a value reverted while another webhook overwrites it, at %s",
  async (at) => {
    const overwrite = async ({ object } = {}) => ({
      patch: object?.metadata.labels?.tier
        ? [{ op: "add", path: "/metadata/labels/tier", value: "theirs" }]
        : [],
    });
    const webhook = await serveWebhook(cluster, "later", overwrite);
    onTestFinished(() => webhook.close().catch(() => {}));
    const graft = await cluster.install(onConfigMaps(ns, { at, set: labelled({ tier: "ours" }) }));
    const map = await applyGently(cluster, configMap(ns, "map", {}, { labels: { tier: "owners" } }));
    await cluster.sweepGraft(graft);
    expect(await cluster.sweepGraft(graft)).toMatchObject([{ outcome: "rejected", code: "reverted" }]);
    await webhook.close();
    await expect
      .poll(async () => (await cluster.sweepGraft(graft)) && cluster.labels(map))
      .toEqual({ tier: "ours" });
  },
);

it("keeps the note when a deployment tool that updates compares by a dry run of an apply", async () => {
  await cluster.settled(onConfigMaps(ns, { at: "both", set: labelled({ tier: "ours" }) }));
  const manifest = configMap(ns, "map", {}, { labels: { tier: "theirs" } });
  const { metadata } = await cluster.create(manifest, { fieldManager: "argocd-controller" });
  const options = { fieldManager: "argocd-controller", force: true, dryRun: "All", fullAnswer: true };
  const { object } = await cluster.client.apply(manifest, manifest, options);
  expect(object.metadata).toMatchObject({ labels: { tier: "ours" }, annotations: metadata.annotations });
});

it("gives a new Graft a status that is not up to date", async () => {
  const graft = await cluster.apply(onConfigMaps(ns, { set: labelled({ a: "1" }) }));
  expect(graft.status).toEqual({ observedGeneration: -1 });
});
