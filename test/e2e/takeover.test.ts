/** A cluster as Reloader, Reflector and trust-manager leave it, with the real garbage collector. */

import { expect, it, onTestFinished } from "vitest";
import { parse } from "yaml";
import { REFLECTOR } from "../../functions/reflect/annotations.js";
import { deploymentWith, podSpecOf } from "../support/admitting.js";
import { fingerprintOf, makeCa } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import { hasControllers, launchControllers } from "../support/controllers.js";
import {
  configMap,
  controlledBy,
  deployment,
  namespace,
  RELOADING,
  reflecting,
  secret,
} from "../support/objects.js";
import { inPod, main, objectOf } from "../support/workloads.js";

const BUNDLE_CRD = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: "bundles.trust.cert-manager.io" },
  spec: {
    group: "trust.cert-manager.io",
    scope: "Cluster",
    names: { kind: "Bundle", plural: "bundles" },
    versions: [
      {
        name: "v1alpha1",
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
      },
    ],
  },
};

const cluster = useCluster({ crds: () => [BUNDLE_CRD] });

async function asReloaderLeavesIt(ns) {
  const reloaderOptions = JSON.stringify({
    reloadStrategy: "env-vars",
    namespacesToIgnore: ["kube-system"],
    namespaceSelectors: null,
    reloadOnCreate: true,
  });
  const info = await cluster.apply(
    configMap("default", "reloader-meta-info", { reloaderOptions }),
    "Reloader",
  );
  const uses = main({
    envFrom: [{ secretRef: { name: "registry" } }, { configMapRef: { name: "example.com" } }],
  });
  const web = await cluster.apply(deploymentWith(ns, "web", uses, { annotations: RELOADING }), "helm");
  podSpecOf(web).containers[0].env = [{ name: "STAKATER_REGISTRY_SECRET", value: "0".repeat(40) }];
  const stuck = deployment(ns, "stuck", {
    annotations: { ...RELOADING, "deployment.reloader.stakater.com/paused-at": "2026-01-01T00:00:00Z" },
  });
  const job = {
    ...objectOf("batch/v1", "Job", inPod({ ...uses, restartPolicy: "Never" })),
    metadata: { namespace: ns, name: "migrate", annotations: RELOADING },
  };
  await cluster.applyAll([{ ...stuck, spec: { ...stuck.spec, paused: true } }, job]);
  return { info, web: await cluster.replace(web, "Reloader") };
}

async function asReflectorLeavesIt(ns) {
  const registry = (namespace, annotations) => ({
    ...secret(namespace, "registry", { password: "hunter2-hunter2" }),
    metadata: { namespace, name: "registry", annotations },
  });
  const { metadata } = await cluster.apply(
    registry("default", reflecting({ allowed: "true", "auto-enabled": "true", "auto-namespaces": ns })),
  );
  const marks = {
    reflects: "default/registry",
    "auto-reflects": "True",
    "reflected-version": metadata.resourceVersion,
    "reflected-at": "2026-01-01T00:00:00.0000000+00:00",
  };
  return cluster.create(
    registry(ns, Object.fromEntries(Object.entries(marks).map(([key, value]) => [REFLECTOR + key, value]))),
    { fieldManager: "unknown" },
  );
}

async function asTrustManagerLeavesIt(ns, ca) {
  await cluster.applyAll([namespace("cert-manager")]);
  await cluster.apply(secret("cert-manager", "root", { "ca.crt": ca.pem }));
  const target = {
    configMap: { key: "ca.crt" },
    secret: { key: "bundle.pem" },
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": ns } },
  };
  const bundle = await cluster.apply({
    apiVersion: "trust.cert-manager.io/v1alpha1",
    kind: "Bundle",
    metadata: { name: "example.com" },
    spec: { sources: [{ secret: { name: "root", key: "ca.crt" } }], target },
  });
  const copy = (object) => {
    const metadata = {
      ...object.metadata,
      labels: { "trust.cert-manager.io/bundle": "example.com" },
      ownerReferences: controlledBy(bundle),
    };
    return cluster.apply({ ...object, metadata }, "trust-manager");
  };
  const pem = ca.pem.trim();
  return Promise.all([
    copy(configMap(ns, "example.com", { "ca.crt": pem })),
    copy({ ...secret(ns, "example.com"), data: { "bundle.pem": btoa(pem) } }),
    copy(configMap("default", "left-to-the-collector", {})),
  ]);
}

it.runIf(hasControllers())(
  "import, turning ours on, deleting the peers and releasing change no template and delete no copy",
  async () => {
    const [ns, ca, next] = [await cluster.namespace(), await makeCa("root"), await makeCa("next")];
    const { info, web } = await asReloaderLeavesIt(ns);
    const [trustMap, trustSecret, control] = await asTrustManagerLeavesIt(ns, ca);
    const copies = [await asReflectorLeavesIt(ns), trustMap, trustSecret];
    const collector = launchControllers(cluster, "garbagecollector");
    onTestFinished(() => collector.kill());

    const { code, stdout, stderr } = await cluster.cli(["import"]);
    expect([code, cluster.proxy.writes]).toEqual([0, []]);
    expect(stdout + stderr).not.toMatch(/hunter2|aHVudGVyMi/);
    for (const line of [
      "reloadOnCreate",
      `Deployment ${ns}/stuck was left paused`,
      `Job ${ns}/migrate`,
      "Reflector: nothing differs",
      "trust-manager: nothing differs",
    ])
      expect(stderr).toContain(line);
    const settings = parse(stdout);
    expect(settings).toMatchObject({
      reload: { stamp: "stakater", namespaces: { exclude: ["kube-system"] } },
      reflect: {},
    });

    await cluster.configure(stdout);
    const running = await cluster.run();
    await expect.poll(async () => (await cluster.cli(["status"])).stdout).toMatch(/Reloader has paused it/);
    await cluster.patch(deployment(ns, "stuck"), { spec: { paused: false } });
    expect(await cluster.cli(["status", "--wait"])).toMatchObject({ code: 0 });
    await Promise.all([info, BUNDLE_CRD].map(cluster.delete));
    await expect.poll(() => cluster.get(control)).toBeUndefined();
    await cluster.configure({ ...settings, reload: { ...settings.reload, mode: "release" } });
    await expect.poll(() => cluster.annotations(web)).toEqual(RELOADING);
    expect((await cluster.get(web)).spec.template).toEqual(web.spec.template);
    const contentOf = ({ metadata, data }) => [metadata.uid, data];
    expect((await Promise.all(copies.map(cluster.get))).map(contentOf)).toEqual(copies.map(contentOf));

    await running.kill();
    await cluster.apply(secret("cert-manager", "root", { "ca.crt": next.pem }));
    expect(await cluster.cli(["run", "--once"])).toMatchObject({ code: 0 });
    expect((await cluster.get(trustMap)).data).toEqual({
      "ca.crt": next.pem,
      fingerprint: fingerprintOf(next),
    });
  },
);

it("carries over what the tools' Deployments say, and fails for a source that would be refused", async () => {
  const ns = await cluster.namespace();
  const running = (name, container) =>
    deploymentWith(ns, name, { containers: [{ name, image: `example.com/${name}:1`, ...container }] });
  await cluster.applyAll([BUNDLE_CRD, namespace("cert-manager")]);
  await cluster.applyAll([
    running("reloader", { args: ["--namespaces=shop,web", "--auto-annotation", "example.com/auto"] }),
    running("reflector", {
      env: [{ name: "ES_Reflector__Watcher__ExcludedNamespaces", value: "tmp-*, Defaul?x" }],
    }),
    running("trust-manager", {
      args: ["--target-namespaces=shop", "--filter-expired-certificates=true", "--filter-non-ca-certs"],
    }),
    secret("cert-manager", "broken", { "ca.crt": "no certificate" }),
    secret(ns, "shared", {}, { annotations: reflecting({ allowed: "true" }) }),
  ]);
  const target = { configMap: { key: "ca.crt" }, additionalFormats: { jks: { key: "bundle.jks" } } };
  const bundle = {
    apiVersion: "trust.cert-manager.io/v1alpha1",
    kind: "Bundle",
    metadata: { name: "corp" },
    spec: { sources: [{ secret: { name: "broken", key: "ca.crt" } }], target },
  };
  await expect.poll(() => cluster.apply(bundle)).toBeDefined();
  const { code, stdout, stderr } = await cluster.cli(["import"]);
  expect([code, stderr]).toEqual([1, expect.stringContaining("fix this first: Bundle corp")]);
  expect(parse(stdout)).toMatchObject({
    reload: {
      namespaces: { names: ["shop", "web"] },
      annotations: { "reloader.stakater.com/auto": "example.com/auto" },
    },
    reflect: { to: { exclude: ["tmp-*"] } },
    tlsConfig: {
      bundles: {
        corp: {
          namespaceSelector: { matchExpressions: [{ values: ["shop"] }] },
          dropExpired: true,
          dropNonCa: true,
          formats: ["jks"],
          storeKeys: { jks: "bundle.jks" },
        },
      },
    },
  });
});
