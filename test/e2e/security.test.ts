/** The claims of docs/reference/security.md that no other file holds. */
import { existsSync, readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { NAMESPACE, SECRET } from "../../shared/kube/objects.js";
import { kubeconfigOf } from "../support/accounts.js";
import { clientFor } from "../support/cluster.js";
import { DEPLOYMENT, useGraftCluster, v1 } from "../support/grafts.js";
import { deployment, namespace, secret } from "../support/objects.js";
import { post } from "../support/process.js";

const cluster = useGraftCluster();
const SETTINGS = { namespaceMetadata: { rules: [{ name: "ours", labels: { cost: "1" } }] }, graft: {} };

it("takes nothing from a forged event but names", async () => {
  await cluster.configure(SETTINGS);
  const { url } = await cluster.serve("namespace-metadata");
  const made = await cluster.applyAll([namespace("ours"), namespace("theirs")]);
  const forged = made.map(({ metadata }) =>
    namespace(metadata.name, { labels: { cost: "0", admin: "yes" } }),
  );
  const { body } = await post(url, [
    ...forged,
    await cluster.apply(secret("default", "password", { a: "b" })),
  ]);
  expect(body.results.flatMap(({ changes }) => changes)).toMatchObject([{ to: "1" }]);
  expect(await Promise.all(made.map((each) => cluster.labels(each)))).toEqual([{ cost: "1" }, {}]);
  expect(cluster.proxy.requests.filter(({ path }) => path.includes("secrets"))).toEqual([]);
});

async function applyRolesFor(settings) {
  await cluster.configure(settings);
  await cluster.applyAll(JSON.parse((await cluster.cli(["rbac", "-o", "json"])).stdout).items);
}
const stolen = async (name) => clientFor(await kubeconfigOf(cluster, `kubegraft-${name}`));
const may = (name, attributes) =>
  cluster.allows(`system:serviceaccount:kubegraft-system:kubegraft-${name}`, attributes);
const propagating = (to) => ({ propagate: { rules: [{ from: v1("Namespace"), to, labels: ["cost"] }] } });

it("gives no new right for an edit of the settings, until the roles are applied", async () => {
  await applyRolesFor(propagating(v1("Service")));
  await expect.poll(() => may("propagate", { resource: "services", verb: "patch" })).toBe(true);
  const target = await cluster.apply(secret(await cluster.namespace({ labels: { cost: "1" } }), "s", {}));
  await cluster.configure(propagating(v1("Secret")));
  const kubeconfig = await kubeconfigOf(cluster, "kubegraft-propagate");
  const { stdout } = await cluster.cli(["run", "--once", "--kubeconfig", kubeconfig]);
  expect(stdout).toContain("HTTP 403");
  expect(await cluster.labels(target)).toEqual({});

  await applyRolesFor(propagating(v1("Secret")));
  for (const name of ["propagate", "bridge"])
    await expect.poll(() => may(name, { resource: "secrets", verb: "list" })).toBe(true);
});

it("lets the identity that labels workloads change their images", async () => {
  await applyRolesFor(propagating(DEPLOYMENT));
  const web = await cluster.apply(deployment("default", "web"));
  const thief = await stolen("propagate");
  const swap = [{ op: "replace", path: "/spec/template/spec/containers/0/image", value: "theirs" }];
  await expect
    .poll(() => thief.patch(DEPLOYMENT, web.metadata, swap, { fieldManager: "thief" }).catch(() => {}))
    .toBeDefined();
  expect((await cluster.get(web)).spec.template.spec.containers[0].image).toBe("theirs");
});

it("lets graft's identity write every Graft and its status, even in observe mode", async () => {
  await applyRolesFor({ graft: { mode: "observe" } });
  const patching = { group: "kubegraft.dev", resource: "grafts", verb: "patch" };
  for (const subresource of [undefined, "status"])
    await expect.poll(() => may("graft", { ...patching, subresource })).toBe(true);
  expect(await may("bridge", patching)).toBe(false);
});

it("gives a stolen identity every field of its targets' kind, the accounts named graft, and no more", async () => {
  await applyRolesFor(SETTINGS);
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
  const named = readFileSync("docs/reference/security.md", "utf8").match(
    /(?<=`)(e2e|integration|long)\/[\w-]+/g,
  );
  expect(named.filter((name) => !existsSync(`test/${name}.test.ts`))).toEqual([]);
});
