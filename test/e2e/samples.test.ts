/** Each sample in test/payloads, through `kubegraft invoke`. */
import { readdirSync } from "node:fs";
import { beforeAll, expect, it } from "vitest";
import { ADMISSIONS, FUNCTIONS } from "../../functions/index.js";
import { readManifests } from "../../infra/cli/files/manifests.js";
import { makeCa } from "../support/certificates.js";
import { useGraftCluster } from "../support/grafts.js";
import { flagged, miniService, nvcaSpec, podCliqueSet, podGang } from "../support/objects.js";
import { isDryRun } from "../support/proxy.js";
import { CLI, launch } from "../support/spawn.js";
import { caSecret, trustSource } from "../support/trust.js";

const cluster = useGraftCluster();
const SETTINGS = ["--config", "test/payloads/settings.yaml"];
const objects = (await readManifests(["test/payloads/cluster.yaml"])).map(({ object }) => object);
const graft = objects.at(-1);

beforeAll(async () => {
  for (const object of objects.slice(0, -1)) await cluster.apply(object);
  const set = await cluster.apply(podCliqueSet("ml", "serving", { annotations: { queue: "research" } }));
  await cluster.applyAll([
    flagged("ml", true),
    miniService("llama", nvcaSpec("ml")),
    podGang(set, "serving-0"),
  ]);
  await cluster.applyAll([caSecret((await makeCa("root")).pem), trustSource()]);
  await launch(
    process.execPath,
    [CLI, "invoke", "tls-config", "test/payloads/tls-config.reference.json", ...SETTINGS],
    { env: { KUBECONFIG: cluster.kubeconfig } },
  ).exited;
  await cluster.apply(caSecret((await makeCa("next")).pem));
});

const PRINTED = {
  "namespace-metadata": '+ metadata.labels.cost-center: "4711"',
  propagate: '+ metadata.labels.team: "ml"',
  "workload-config": "+ spec.workloadConfig.featureFlags.StatusByWorkerReadiness: true",
  "podgang-annotations": '+ metadata.annotations.queue: "research"',
  "tls-config": "ConfigMap ml/nvcf-transport-trust-bundle patched",
  "tls-inject": "nvcf-trust-bundle-install",
  graft: '+ metadata.labels.team: "ml"',
  "graft-admit": "team",
  reload: "kubegraft.dev/reload-seen",
  reflect: "ConfigMap default/prices created",
};
const samples = readdirSync("test/payloads").filter((file) => file.endsWith(".json"));
const functionOf = (file) => file.split(".")[0];

it("has a sample for every function", () => {
  expect(new Set(samples.map(functionOf))).toEqual(
    new Set([...FUNCTIONS, ...ADMISSIONS].map(({ name }) => name)),
  );
});

it.each(samples)("plans the right change for %s, and a dry run stores nothing", async (file) => {
  const name = functionOf(file);
  if (name.startsWith("graft")) await cluster.install(graft);
  const settings = /^(graft|re)/.test(name) ? [] : SETTINGS;
  const { code, stdout } = await cluster.cli([
    "invoke",
    name,
    `test/payloads/${file}`,
    "--dry-run",
    ...settings,
  ]);
  expect([code, stdout]).toEqual([0, expect.stringContaining(PRINTED[name])]);
  expect(cluster.proxy.writes.filter((request) => !isDryRun(request))).toEqual([]);
});
