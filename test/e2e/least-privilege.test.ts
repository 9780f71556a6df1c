import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { FUNCTIONS } from "../../functions/index.js";
import { tlsInject } from "../../functions/tls-inject/index.js";
import { SECRET } from "../../shared/kube/objects.js";
import { camelCase } from "../../shared/rules/definition.js";
import { kubeconfigOf } from "../support/accounts.js";
import { clientFor, useCluster } from "../support/cluster.js";
import { namespace, secret } from "../support/objects.js";
import { cli, post } from "../support/process.js";
import { sinkTo } from "../support/router.js";
import { everyFunctionWorks, FULL_SETTINGS } from "../support/scenario.js";
import { scratchFile } from "../support/scratch.js";
import { caSecret } from "../support/trust.js";

const cluster = useCluster();
// The tests of Grafts and of the take-over run the other functions with their own roles.
const names = [...FUNCTIONS.filter(({ name }) => camelCase(name) in FULL_SETTINGS), tlsInject].map(
  ({ name }) => name,
);

async function rolesFor(settings, ...args) {
  const { stdout } = await cli(["rbac", "--config", scratchFile("settings.yaml", settings), ...args]);
  return parseAllDocuments(stdout).map((document) => document.toJS());
}

const verbsOf = (roles, name) =>
  new Set(
    roles
      .filter(({ metadata }) => metadata.name === name)
      .flatMap(({ rules = [] }) =>
        rules.flatMap(({ resources, resourceNames, verbs }) =>
          resources[0] === "events" || `${resourceNames}` === "kubegraft-status" ? [] : verbs,
        ),
      ),
  );

it("runs every function and the bridge, over HTTP, each with only its own role", async () => {
  await cluster.configure(FULL_SETTINGS);
  await cluster.applyAll(await rolesFor(FULL_SETTINGS));
  const kubeconfigs = new Map();
  for (const name of [...names, "bridge"])
    kubeconfigs.set(name, await kubeconfigOf(cluster, `kubegraft-${name}`));
  const as = (name) => ["--kubeconfig", kubeconfigs.get(name)];
  const servers = Object.fromEntries(
    await Promise.all(names.map(async (name) => [name, await cluster.serve(name, as(name))])),
  );
  const sink = await sinkTo((name) => servers[name].url);
  cluster.start(["bridge", "--sink", sink, ...as("bridge")]);

  await everyFunctionWorks(cluster);
  await cluster.apply(namespace("ml", { labels: { team: "ml" } }));
  const admitted = await post(
    servers["tls-inject"].url,
    readFileSync("test/payloads/tls-inject.review.json"),
  );
  expect(admitted.body.response).toMatchObject({ allowed: true, patchType: "JSONPatch" });
  for (const { name } of FUNCTIONS.filter((each) => names.includes(each.name))) {
    expect(
      await cli(["invoke", name, "cm/kubegraft", "-n", "kubegraft-system", "--url", servers[name].url]),
    ).toMatchObject({ code: 0 });
  }
  await cluster.apply(caSecret("rejected, for an Event"));
  await servers["tls-config"].prints(/holds no certificate/);
  expect(cluster.proxy.requests.filter(({ status }) => status === 403)).toEqual([]);

  const [beside, elsewhere] = await cluster.applyAll([
    secret("default", "password"),
    secret("ml", "transport-ca"),
  ]);
  for (const [name, kubeconfig] of kubeconfigs) {
    const client = clientFor(kubeconfig);
    const reads = [beside, elsewhere, ...(name === "tls-config" ? [] : [caSecret("")])].map(
      ({ metadata }) =>
        () =>
          client.get(SECRET, metadata),
    );
    for (const read of [...reads, () => client.page({ ...SECRET, namespace: "default" }, 1)])
      await expect(read()).rejects.toMatchObject({ status: 403 });
  }
});

it("runs all in one process under one account", async () => {
  await cluster.configure(FULL_SETTINGS);
  await cluster.applyAll(await rolesFor(FULL_SETTINGS, "--all-in-one"));
  await cluster.run(["--kubeconfig", await kubeconfigOf(cluster, "kubegraft")]);
  await everyFunctionWorks(cluster);
});

it("gives the bridge, and a function that only observes, no way to write but to its status", async () => {
  const roles = await rolesFor({ ...FULL_SETTINGS, workloadConfig: { mode: "observe" } });
  expect(verbsOf(roles, "kubegraft-bridge")).toEqual(new Set(["get", "list", "watch"]));
  expect(verbsOf(roles, "kubegraft-workload-config")).toEqual(new Set(["get", "list"]));
});

it("takes an empty secretNames to mean no Secret, not every one", async () => {
  expect(JSON.stringify(await rolesFor({ tlsConfig: { source: "a/b", secretNames: [] } }))).not.toContain(
    "secrets",
  );
});

it("logs no error while the roles of new settings are on their way", async () => {
  const ns = await cluster.namespace();
  const settings = { namespaceMetadata: { rules: [{ name: ns, labels: { late: "yes" } }] } };
  const roles = await rolesFor(settings, "--all-in-one");
  const readsOnly = await rolesFor(
    { namespaceMetadata: { ...settings.namespaceMetadata, mode: "observe" } },
    "--all-in-one",
  );
  await cluster.applyAll(readsOnly);
  await cluster.configure({});
  const running = await cluster.run(["--kubeconfig", await kubeconfigOf(cluster, "kubegraft")]);
  await cluster.configure(settings);
  await expect.poll(() => cluster.proxy.writes.filter(({ status }) => status === 403)).not.toEqual([]);

  await cluster.applyAll(roles);
  await expect.poll(() => cluster.labels(namespace(ns))).toMatchObject({ late: "yes" });
  expect(running.logs().filter(({ severity }) => severity === "ERROR")).toEqual([]);
});
