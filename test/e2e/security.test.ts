/** The claims of docs/security.md that no other file holds. */
import { existsSync, readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { NAMESPACE, SECRET } from "../../shared/kube/objects.js";
import { kubeconfigOf } from "../support/accounts.js";
import { clientFor, useCluster } from "../support/cluster.js";
import { namespace, secret } from "../support/objects.js";
import { post } from "../support/process.js";

const cluster = useCluster({ crds: () => [] });
const SETTINGS = { namespaceMetadata: { rules: [{ name: "ours", labels: { cost: "1" } }] }, graft: {} };

it("takes nothing from a forged event but names", async () => {
  await cluster.configure(SETTINGS);
  const { url } = await cluster.serve("namespace-metadata");
  const made = await cluster.applyAll([namespace("ours"), namespace("theirs")]);
  const forged = made.map(({ metadata }) =>
    namespace(metadata.name, { labels: { cost: "0", admin: "yes" } }),
  );
  await post(url, [...forged, await cluster.apply(secret("default", "password", { a: "b" }))]);
  expect(await Promise.all(made.map((each) => cluster.labels(each)))).toEqual([{ cost: "1" }, {}]);
  expect(cluster.proxy.requests.filter(({ path }) => path.includes("secrets"))).toEqual([]);
});

it("gives a stolen identity every field of its targets' kind, the accounts named graft, and no more", async () => {
  await cluster.configure(SETTINGS);
  await cluster.applyAll(JSON.parse((await cluster.cli(["rbac", "-o", "json"])).stdout).items);
  const stolen = async (name) => clientFor(await kubeconfigOf(cluster, `kubegraft-${name}`));
  const labeller = await stolen("namespace-metadata");
  const annotated = namespace("default", { annotations: { any: "field" } });
  await expect
    .poll(() => labeller.apply(NAMESPACE, annotated, { fieldManager: "thief" }).catch(() => {}))
    .toBeDefined();
  await expect(labeller.page(SECRET, 1)).rejects.toMatchObject({ status: 403 });

  for (const identity of ["graft", "bridge"]) {
    const client = await stolen(identity);
    const as = (name) =>
      client
        .as({ namespace: "default", name })
        .page(SECRET, 1)
        .catch(({ said }) => said);
    await expect.poll(() => as("graft")).toContain('"system:serviceaccount:default:graft" cannot list');
    expect(await as("default")).toContain("cannot impersonate");
  }
});

it("names only test files that exist", () => {
  const named = readFileSync("docs/security.md", "utf8").match(/(?<=`)(e2e|integration)\/[\w-]+/g);
  expect(named.filter((name) => !existsSync(`test/${name}.test.ts`))).toEqual([]);
});
