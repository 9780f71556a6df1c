import { describe, expect, it, onTestFinished } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { installCrd } from "../../infra/sandbox/sandbox.js";
import { kubeconfigOf } from "../support/accounts.js";
import { makeCa } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import { namespace } from "../support/objects.js";
import { functionsFlag } from "../support/own-function.js";
import { cli, run } from "../support/process.js";
import { crdOf } from "../support/ray.js";
import { everyFunctionWorks, FULL_SETTINGS, inMode, NEWEST_SETTINGS } from "../support/scenario.js";
import { scratchFile } from "../support/scratch.js";
import { available, runs } from "../support/tools.js";
import { webhookFor } from "../support/trust.js";

const ca = await makeCa("webhook");
const objectsIn = (text) =>
  parseAllDocuments(text)
    .map((document) => document.toJS())
    .filter(Boolean);
const helm = (command, values, ...more) =>
  run("helm", [
    ...command,
    "infra/helm",
    "-n",
    "kubegraft-system",
    "-f",
    scratchFile("values.yaml", values),
    ...more,
  ]);

async function render(values, { hooks = false } = {}) {
  const { code, stdout, stderr } = await helm(["template", "kubegraft"], values);
  if (code !== 0) throw new Error(stderr);
  return objectsIn(stdout).filter(
    ({ metadata }) => Boolean(metadata.annotations?.["helm.sh/hook"]) === hooks,
  );
}

/** Who may do what and where, one line for each, however the rules are grouped. */
function permissionsIn(objects) {
  const lines = objects.flatMap(({ kind, metadata, roleRef, subjects }) => {
    if (kind === "ServiceAccount") return `account ${metadata.namespace}/${metadata.name}`;
    if (!roleRef) return [];
    const role = objects.find(
      (each) =>
        each.kind === roleRef.kind &&
        each.metadata.name === roleRef.name &&
        each.metadata.namespace === metadata.namespace,
    );
    const who = subjects.map(
      (subject) =>
        `${subject.kind} ${subject.namespace}/${subject.name} by ${roleRef.name} in ${metadata.namespace}`,
    );
    return role.rules.flatMap(({ apiGroups, resources, resourceNames = ["*"], verbs }) =>
      verbs.flatMap((verb) =>
        resourceNames.map((name) => `${who}: ${verb} ${apiGroups}/${resources}/${name}`),
      ),
    );
  });
  return [...new Set(lines)].sort();
}

const MODES = {
  "all in one": [{}, ["--all-in-one"]],
  "behind Pub/Sub": [
    {
      mode: "bridge",
      bridge: { sink: "pubsub://my-project/kubegraft", gcpProject: "my-project", gcpPrefix: "prod" },
    },
    ["--gcp-project", "my-project", "--gcp-prefix", "prod"],
  ],
  "behind HTTP": [
    { mode: "bridge", bridge: { sink: "http://{function}.example/", tokenSecret: "sink-token" } },
    [],
  ],
};
const WEBHOOKS = {
  "all in one": { enabled: true, secretName: "webhook-tls", caBundle: ca.pem },
  "behind Pub/Sub": { enabled: true, certManager: { enabled: true } },
  "behind HTTP": { enabled: false },
};
const link = (from, to) => ({
  from: { apiVersion: "v1", ...from },
  to: { apiVersion: "example.com/v1", ...to },
});
const GENERAL_TRUST = {
  tlsConfig: {
    sources: [
      { secret: { namespace: "a", name: "b", key: "k" } },
      { configMap: { namespace: "c", name: "d", key: "k" } },
      { publicRoots: true },
    ],
    namespaceSelector: {},
    restart: [
      { kind: "Deployment", selector: {} },
      ...["Deployment", "DaemonSet"].map((kind) => ({ kind, namespace: "e", name: "f" })),
    ],
    pods: { selector: { matchLabels: { trust: "corp" } } },
    caBundles: { selector: {} },
  },
};
const SETTINGS = [
  {
    propagate: {
      rules: [
        link({ kind: "Secret" }, { kind: "Policy" }),
        link({ kind: "Endpoints" }, { kind: "Ingress" }),
        link({ kind: "Namespace" }, { kind: "Gateway" }),
        link({ kind: "Namespace" }, { kind: "Octopus", resource: "octopi" }),
      ],
    },
  },
  {},
  ...[{}, { mode: "observe" }].map((graft) => ({ graft })),
  FULL_SETTINGS,
  NEWEST_SETTINGS,
  ...["observe", "release"].map((mode) => stringify(inMode(mode))),
  "---\nworkloadConfig:\nnamespaceMetadata:\n  rules: [{name: a, create: 'Yes'}, {name: b, create: off}]\n",
  {
    tlsConfig: {
      source: "a/b",
      resolved: "c/d",
      namespaceSelector: {},
      configMapName: "copy",
      restart: [{ kind: "DaemonSet", namespace: "e", name: "f" }],
    },
  },
  GENERAL_TRUST,
  { graft: { admission: false }, reload: { rollout: false }, reflect: { from: {} } },
  { reload: { mode: "observe", namespaces: { selector: {} } }, reflect: { from: {}, mode: "release" } },
  { reflect: { from: {}, maxRemovals: "unlimited" }, tlsConfig: { ...FULL_SETTINGS.tlsConfig, rollout: {} } },
  {
    tlsConfig: {
      rollout: {},
      bundles: {
        corp: { ...GENERAL_TRUST.tlsConfig, secretName: "corp" },
        mesh: {
          sources: [{ secret: { namespace: "a", selector: {}, key: "*" } }],
          restart: ["Deployment", "StatefulSet"].map((kind) => ({ kind, namespace: "g", name: "h" })),
        },
      },
    },
  },
  { tlsConfig: { ...GENERAL_TRUST.tlsConfig, inject: true, caBundles: undefined, mode: "observe" } },
  { tlsConfig: { source: "a/b", resolved: { namespace: "c", name: "d" }, secretNames: [] } },
];

const certManagerCrd = (kind) =>
  crdOf("cert-manager.io", kind, { type: "object", "x-kubernetes-preserve-unknown-fields": true });

describe.runIf(available("Helm", runs("helm", "version")))("the Helm chart", () => {
  const cluster = useCluster();

  it("gives the same manifests at every render", async () => {
    const values = { settings: { ...FULL_SETTINGS, graft: {} }, webhook: { enabled: true } };
    const first = await helm(["template", "kubegraft"], values);
    expect(first).toMatchObject({ code: 0, stdout: (await helm(["template", "kubegraft"], values)).stdout });
  });

  it("lets only the set-up Job change a webhook configuration", async () => {
    const changers = async (hooks) =>
      permissionsIn(await render({ settings: { graft: {} } }, { hooks })).filter((line) =>
        /patch .*mutatingwebhook/.test(line),
      );
    expect([await changers(false), await changers(true)]).toEqual([
      [],
      [expect.stringContaining("kubegraft-set-up")],
    ]);
  });

  it("runs no webhook with admission: false", async () => {
    expect(
      (await render({ settings: "graft: { admission: off }" })).filter(({ webhooks }) => webhooks),
    ).toEqual([]);
  });

  it("runs graft-admit with two replicas, and renders what monitoring needs", async () => {
    const monitoring = { podMonitor: true, alerts: true, dashboard: true, labels: { release: "prom" } };
    const objects = await render({
      settings: { graft: {} },
      monitoring,
      priorityClassName: "high",
      disruptionBudget: true,
    });
    const ofKind = (kind) => objects.filter((each) => each.kind === kind);
    expect(
      ofKind("Deployment").map(({ spec }) => [spec.replicas, spec.template.spec.priorityClassName]),
    ).toEqual([
      [1, "high"],
      [2, "high"],
    ]);
    expect(ofKind("PodDisruptionBudget")).toHaveLength(2);
    expect(ofKind("MutatingWebhookConfiguration")[0].webhooks).toMatchObject([{ failurePolicy: "Ignore" }]);
    expect(ofKind("PodMonitor")[0].metadata.labels.release).toBe("prom");
    expect(ofKind("PrometheusRule")[0].spec.groups[0].rules[0].annotations.summary).toContain(
      "{{ $labels.name }}",
    );
    expect(
      JSON.parse(objects.find(({ metadata }) => metadata.labels?.grafana_dashboard).data["kubegraft.json"])
        .uid,
    ).toBe("kubegraft");
  });

  it.each(Object.keys(MODES))("grants exactly what kubegraft rbac does, %s", async (mode) => {
    const [values, flags] = MODES[mode];
    for (const settings of SETTINGS) {
      const objects = await render({ ...values, settings });
      const file = scratchFile(
        "settings.yaml",
        objects.find(({ kind }) => kind === "ConfigMap").data["config.yaml"],
      );
      expect(permissionsIn(objects)).toEqual(
        permissionsIn(objectsIn((await cli(["rbac", "--config", file, ...flags])).stdout)),
      );
    }
  });

  it.each(Object.keys(MODES))(
    "lints, installs under restricted Pod Security, and its command works, %s",
    async (mode) => {
      const values = { ...MODES[mode][0], settings: FULL_SETTINGS, webhook: WEBHOOKS[mode] };
      expect(await helm(["lint", "--strict"], values)).toMatchObject({ code: 0 });
      for (const kind of ["Issuer", "Certificate"]) await installCrd(cluster.client, certManagerCrd(kind));
      await cluster.apply(
        namespace("kubegraft-system", { labels: { "pod-security.kubernetes.io/enforce": "restricted" } }),
      );
      const direct = ["--no-hooks", "--kubeconfig", cluster.plane.kubeconfig];
      expect(await helm(["upgrade", "--install", "kubegraft"], values, ...direct)).toMatchObject({ code: 0 });

      const deployments = await cluster.list({
        apiVersion: "apps/v1",
        kind: "Deployment",
        namespace: "kubegraft-system",
      });
      expect(deployments.map(({ spec }) => spec.replicas)).toEqual(values.webhook.enabled ? [1, 2] : [1]);
      for (const {
        metadata: { name, namespace: home },
        spec: {
          template: { spec },
        },
      } of deployments) {
        await cluster.create(
          { apiVersion: "v1", kind: "Pod", metadata: { name, namespace: home }, spec },
          { dryRun: "All" },
        );
        expect((await cli([...spec.containers[0].args, "--bogus"])).stderr).toContain(
          "unknown option '--bogus'",
        );
      }
      if (mode !== "all in one") return;

      const { serviceAccountName, containers } = deployments[0].spec.template.spec;
      const onLoopback = containers[0].args.filter((arg) => !/^--(host|port)=/.test(arg));
      const running = cluster.start([...onLoopback, "--port=0"], {
        env: { KUBECONFIG: await kubeconfigOf(cluster, serviceAccountName) },
      });
      const [, url] = await running.prints(/"url":"([^"]+)"/);
      await everyFunctionWorks(cluster);
      for (const probe of ["livenessProbe", "readinessProbe"])
        expect((await fetch(url + containers[0][probe].httpGet.path)).status).toBe(200);
    },
  );

  it("keeps the built-in roles beside a user's function, whose own roles add to them", async () => {
    const settings = { workloadConfig: {}, mine: {} };
    const rule = '{ target: NAMESPACE, covers: [["metadata", "labels"]], want: () => ({ fields: {} }) }';
    const rbac = async (...more) =>
      objectsIn(
        (
          await cli([
            "rbac",
            "--all-in-one",
            "--config",
            scratchFile("settings.yaml", settings),
            ...functionsFlag({ mine: rule }),
            ...more,
          ])
        ).stdout,
      );
    const [charts, own] = [await render({ settings }), await rbac("--own")];
    const names = [...charts, ...own].map(
      ({ kind, metadata }) => `${kind} ${metadata.namespace} ${metadata.name}`,
    );
    expect(new Set(names).size).toBe(names.length);
    const asOne = (objects) =>
      [...new Set(permissionsIn(objects).map((line) => line.replace(":own", "")))].sort();
    expect(asOne([...charts, ...own])).toEqual(asOne(await rbac()));
  });

  it("has a lasting CA sign the webhook's certificate", async () => {
    const objects = await render({
      settings: FULL_SETTINGS,
      webhook: { enabled: true, certManager: { enabled: true } },
    });
    const named = (kind, name) =>
      objects.find((each) => each.kind === kind && each.metadata.name === name).spec;
    const { secretName } = named("Issuer", named("Certificate", "kubegraft-tls-inject").issuerRef.name).ca;
    const authority = objects.find(({ spec }) => spec?.isCA).spec;
    expect([authority, named("Issuer", authority.issuerRef.name)]).toMatchObject([
      { secretName, duration: "87600h", privateKey: { rotationPolicy: "Never" } },
      { selfSigned: {} },
    ]);
  });

  it("installs the Graft CRD on an upgrade too, and keeps it when it is uninstalled", async () => {
    const direct = ["--no-hooks", "--kubeconfig", cluster.plane.kubeconfig];
    for (const settings of [{}, { graft: {} }])
      expect(await helm(["upgrade", "--install", "kubegraft"], { settings }, ...direct)).toMatchObject({
        code: 0,
      });
    expect(await run("helm", ["uninstall", "kubegraft", "-n", "kubegraft-system", ...direct])).toMatchObject({
      code: 0,
    });
    const [crd] = objectsIn((await cli(["crd"])).stdout);
    const { metadata, spec } = await cluster.get(crd);
    expect([metadata.deletionTimestamp, spec]).toMatchObject([undefined, crd.spec]);
  });

  it("is upgraded with no conflict on AKS, which adds two terms to each webhook that lacks them", async () => {
    const { metadata, webhooks, ...kind } = (await render({ settings: { graft: {} } })).find(
      ({ webhooks }) => webhooks,
    );
    // Its rules are left out, so that the server calls it for nothing.
    const manifest = { ...kind, metadata, webhooks: webhooks.map(({ rules: _, ...webhook }) => webhook) };
    const upgrade = async () =>
      (await cluster.client.apply(kind, manifest, { fieldManager: "helm", fullAnswer: true })).object;
    const stored = await upgrade();
    onTestFinished(() => cluster.delete(stored));
    for (const { matchExpressions } of stored.webhooks.map((each) => each.namespaceSelector))
      for (const [key, value] of Object.entries({
        "control-plane": "true",
        "kubernetes.azure.com/managedby": "aks",
      }))
        if (!matchExpressions.some((term) => term.key === key))
          matchExpressions.push({ key, operator: "NotIn", values: [value] });
    await cluster.replace(stored, "admissionsenforcer");
    expect((await upgrade()).webhooks).toEqual(stored.webhooks);
  });

  it("registers the webhook as the injection tests do", async () => {
    const objects = await render({ settings: FULL_SETTINGS, webhook: WEBHOOKS["all in one"] });
    const clientConfig = {
      service: { name: "kubegraft-tls-inject", namespace: "kubegraft-system" },
      caBundle: btoa(ca.pem),
    };
    expect(objects.find(({ webhooks }) => webhooks).webhooks).toEqual([
      webhookFor(clientConfig, FULL_SETTINGS.tlsConfig.namespaceSelector),
    ]);
  });

  it("registers the webhook for only the pods that the settings select", async () => {
    const objects = await render({ settings: GENERAL_TRUST, webhook: WEBHOOKS["all in one"] });
    const [{ objectSelector, matchConditions }, another] = objects.find(({ webhooks }) => webhooks).webhooks;
    expect([objectSelector, matchConditions, another]).toEqual([
      GENERAL_TRUST.tlsConfig.pods.selector,
      undefined,
      undefined,
    ]);
  });

  it.each([
    [
      {
        settings: {
          tlsConfig: { ...GENERAL_TRUST.tlsConfig, namespaceSelector: { matchLabels: { trust: true } } },
        },
        webhook: WEBHOOKS["all in one"],
      },
      "quote it",
    ],
    [{ mod: "run" }, "mod"],
    [{ mode: "bridge" }, "needs bridge.sink"],
    [{ settings: { workloadConfg: {} } }, "workloadConfg is not a built-in function's section"],
    [{ settings: "a: [" }, "not valid YAML"],
    [{ webhook: { enabled: true } }, "needs tlsConfig.inject"],
    [{ settings: FULL_SETTINGS, webhook: { enabled: true, secretName: "tls" } }, "go together"],
  ])("refuses bad values %#", async (values, message) => {
    await expect(render(values)).rejects.toThrow(message);
  });
});
