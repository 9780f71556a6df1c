import { expect, it } from "vitest";
import { stringify } from "yaml";
import { useCluster } from "../support/cluster.js";
import { configMap, deployment, namespace, refOf, unique } from "../support/objects.js";
import { cli } from "../support/process.js";
import { crdOf } from "../support/ray.js";
import { scratchFile } from "../support/scratch.js";

const cluster = useCluster({ crds: () => [] });
const file = (content) => scratchFile("input.yaml", content);
const oneRule = (rule) => `namespaceMetadata:\n  rules:\n    - ${rule}\n`;

it.each([
  [["diff", "--config", "a.yaml", "--config", "b.yaml"], "'--config' takes one value"],
  [["owners", "ns/a", "-n", "a", "--namespace=b"], "'--namespace' takes one value"],
  [["run", "--approve"], "--approve goes with --once"],
  [["owners", "deploy", "--erased"], "--erased goes with --watch"],
  [["owners", "deploy", "-l", "a in b"], "is not a label selector"],
])("refuses %j", async (args, message) => {
  expect(await cli(args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});

it("reads the settings ConfigMap as kubectl prints it, alone or in a List", async () => {
  const stored = await cluster.configure(oneRule("{name: default, labels: {a: b}}"));
  for (const printed of [stringify(stored), { apiVersion: "v1", kind: "List", items: [stored] }]) {
    expect((await cli(["check", file(printed)])).stdout).toContain("namespace-metadata: enforce");
    expect((await cluster.cli(["diff", "--config", file(printed)])).stdout).toContain(
      '+ metadata.labels.a: "b"',
    );
  }
  expect((await cli(["check", file(namespace("a"))])).stderr).toContain(
    "holds no ConfigMap with the key config.yaml",
  );
});

it.each([
  ["YAML", (objects) => objects.map((each) => stringify(each)).join("---\n")],
  ["JSON, one after another", (objects) => objects.map((each) => JSON.stringify(each, null, 2)).join("\n")],
])("reads every document of %s given to invoke", async (_, written) => {
  await cluster.configure(oneRule("{selector: {}, labels: {a: b}}"));
  const input = written([namespace("default"), refOf(namespace("kube-public"))]);
  expect((await cluster.cli(["invoke", "namespace-metadata", "-", "--dry-run"], { input })).stdout).toContain(
    "2 patched",
  );
});

it.each([
  [oneRule("{name: a, onConflict: yield}"), "onConflict is an unknown key; it belongs in namespaceMetadata"],
  [
    "namespaceMetadata:\n  labels: {a: b}",
    "labels is an unknown key; it belongs in namespaceMetadata.rules[0]",
  ],
  ["maxRemovals: 1", "it belongs inside a function's section"],
  [oneRule("{name: a, zzz: 1}"), "zzz is an unknown key; the keys here are name,"],
  [oneRule("name: a\n      labels:\n        a: {{ x }}"), "if this is a template such as {{ x }}"],
  ["workloadConfig: {maxRemovals: -1}", "maxRemovals is too small"],
  ["workloadConfig: {maxRemovals: lots}", "must be a whole number from 0 to 10000, or unlimited"],
])("says what to do about %j", async (text, message) => {
  expect(await cli(["check", file(text)])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(message),
  });
});

it.each([
  [
    oneRule("selector:\n        matchLabels:"),
    "line 3: namespaceMetadata.rules[0].selector has nothing under matchLabels",
  ],
  [oneRule('{name: default, annotations: {a: "{{ x }}"}}'), "annotations.a looks like a template"],
  [
    oneRule("{name: defualt}"),
    "Namespace defualt skipped: it does not exist\n    warning: the settings name it",
  ],
  ["tlsConfig: {source: default/nowhere}", "warning: check the spelling of tlsConfig.source"],
])("warns in diff of %j", async (text, warning) => {
  const { stdout, stderr } = await cluster.cli(["diff", "--config", file(text)]);
  expect(stdout + stderr).toContain(warning);
});

it("generates types for one kind in two groups, and for a description with no value", async () => {
  const schema = {
    type: "object",
    description: null,
    properties: { spec: { type: "object", description: null } },
  };
  const crds = ["a.example.com", "b.example.com"].map((group) => stringify(crdOf(group, "Cluster", schema)));
  const { stdout } = await cli(["types", file(crds.join("---\n"))]);
  expect(stdout.match(/interface \w+/g)).toEqual([
    "interface AExampleComClusterV1",
    "interface BExampleComClusterV1",
  ]);
});

it("takes globs of namespaces, and propagates chosen keys to several kinds in chosen namespaces", async () => {
  const prefix = unique("team");
  const [chosen, excluded] = await cluster.applyAll(
    ["a", "sandbox"].map((name) =>
      namespace(`${prefix}-${name}`, {
        labels: { cost: "1", private: "x", "objectset.rio.cattle.io/hash": "1" },
      }),
    ),
  );
  const children = await cluster.applyAll(
    [chosen, excluded].flatMap(({ metadata: { name } }) => [
      deployment(name, "web"),
      configMap(name, "web", {}),
    ]),
  );
  const to = children.slice(0, 2).map(({ apiVersion, kind }) => ({ apiVersion, kind }));
  const namespaceSelector = { matchLabels: { chosen: "yes" } };
  await cluster.configure({
    namespaceMetadata: {
      rules: [{ name: `${prefix}-*`, exclude: ["*-sandbox"], labels: { chosen: "yes" } }],
    },
    propagate: {
      rules: [
        {
          from: { apiVersion: "v1", kind: "Namespace" },
          to,
          namespaceSelector,
          labels: ["*"],
          exclude: ["priv*", "kubernetes.io/*"],
        },
      ],
    },
  });
  expect((await cluster.cli(["run", "--once"])).code).toBe(0);
  const copied = { cost: "1", chosen: "yes" };
  expect(await Promise.all(children.map(cluster.labels))).toEqual([copied, copied, {}, {}]);
});
