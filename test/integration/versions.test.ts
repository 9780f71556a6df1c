import { expect, it } from "vitest";
import { installCrd } from "../../infra/sandbox/sandbox.js";
import { useCluster } from "../support/cluster.js";
import { entriesOf, unique } from "../support/objects.js";
import { crdOf } from "../support/ray.js";
import { applyGently, govern, trial, US } from "../support/trial.js";

const cluster = useCluster({ crds: () => [], functions: [trial] });
const LABEL = { covers: [["metadata", "labels"]], wish: { fields: { metadata: { labels: { a: "1" } } } } };

/** A kind whose `v1` has a field that its `v1alpha1` lacks, and an object that another manager gave that field. */
async function versioned() {
  const group = `${unique("group")}.example.com`;
  const schemaWith = (...keys) => ({
    type: "object",
    properties: {
      spec: { type: "object", properties: Object.fromEntries(keys.map((key) => [key, { type: "string" }])) },
    },
  });
  const crd = crdOf(group, "Thing", schemaWith("old", "newer"));
  const older = {
    name: "v1alpha1",
    served: true,
    storage: false,
    schema: { openAPIV3Schema: schemaWith("old") },
  };
  await installCrd(cluster.client, {
    ...crd,
    spec: { ...crd.spec, versions: [...crd.spec.versions, older] },
  });
  const at = (version) => ({
    apiVersion: `${group}/${version}`,
    kind: "Thing",
    metadata: { namespace: "default", name: "a" },
  });
  await applyGently(cluster, { ...at("v1"), spec: { newer: "theirs" } });
  return { at, crd };
}

it("writes metadata through the preferred version, so that a newer field survives", async () => {
  const { at } = await versioned();
  expect((await (await govern(cluster, at("v1alpha1"), LABEL)).sweep()).warnings).toEqual([]);
  expect(await cluster.get(at("v1"))).toMatchObject({
    metadata: { labels: { a: "1" } },
    spec: { newer: "theirs" },
  });
});

it("warns of any other rule that writes through an older version", async () => {
  const { at } = await versioned();
  const rule = await govern(cluster, at("v1alpha1"), {
    covers: [["spec", "old"]],
    wish: { fields: { spec: { old: "x" } } },
  });
  expect((await rule.sweep()).warnings).toEqual([
    expect.stringMatching(/through .*v1alpha1.*move it to .*\/v1$/),
  ]);
});

it.each(["before", "after"])(
  "moves our entry to the current version %s the old one is dropped",
  async (when) => {
    const { at, crd } = await versioned();
    const { apiVersion, kind, metadata } = at("v1alpha1");
    await cluster.apply({ apiVersion, kind, metadata: { ...metadata, labels: { a: "1" } } }, US);
    const rule = await govern(cluster, at("v1"), LABEL);
    if (when === "before") await rule.sweep();
    await installCrd(cluster.client, crd);
    await expect.poll(() => cluster.get(at("v1alpha1")).catch(String)).toContain("does not serve");
    await rule.sweep();
    const live = await applyGently(cluster, { ...at("v1"), spec: { newer: "again" } });
    expect([live.metadata.labels, entriesOf(live, US).map((entry) => entry.apiVersion)]).toEqual([
      { a: "1" },
      [live.apiVersion],
    ]);
  },
);
