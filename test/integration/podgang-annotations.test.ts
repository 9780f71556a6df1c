import { describe, expect, it } from "vitest";
import { useCluster } from "../support/cluster.js";
import { clique, controlledBy, podCliqueSet, podGang, podGroup } from "../support/objects.js";
import { UPSTREAM, upstreamObject } from "../support/upstream.js";

const cluster = useCluster();
const QUEUE = "nvidia.com/kai-scheduler-queue";
const TOPOLOGY = "grove.io/topology-name";

async function family({ settings = {}, metadata, template, gangMetadata, gangSpec } = {}) {
  await cluster.configure({ podgangAnnotations: settings });
  const ns = await cluster.namespace();
  const set = await cluster.apply(podCliqueSet(ns, "set", metadata, template));
  const gang = await cluster.create(podGang(set, "set-0", gangMetadata, gangSpec));
  async function sync() {
    const results = await cluster.invoke("podgang-annotations", set);
    return { results, annotations: await cluster.annotations(gang), labels: await cluster.labels(gang) };
  }
  return { ns, set, gang, sync };
}

it("propagates additions, changes and removals, and keeps the PodGang's own keys", async () => {
  const own = { "kai.scheduler/last-start": "09:00" };
  const { ns, sync } = await family({
    metadata: { annotations: { [QUEUE]: "a", note: "n" } },
    gangMetadata: { annotations: own },
  });
  expect((await sync()).annotations).toEqual({ ...own, [QUEUE]: "a", note: "n" });
  await cluster.apply(podCliqueSet(ns, "set", { annotations: { [QUEUE]: "b" } }));
  expect((await sync()).annotations).toEqual({ ...own, [QUEUE]: "b" });
  await cluster.apply(podCliqueSet(ns, "set"));
  expect((await sync()).annotations).toEqual(own);
});

it("copies any text exactly, though the server reads an apply as YAML", async () => {
  const annotations = { note: "a \u0085 b \u2028 c\u007f\u009b\uffff\ufeff\u0000\n\t# 🚀" };
  const { set, sync } = await family();
  await cluster.patch(set, { metadata: { annotations } });
  expect((await sync()).annotations).toEqual(annotations);
});

it("reaches only the PodGangs that the set controls, by uid", async () => {
  const { set } = await family({ metadata: { annotations: { [QUEUE]: "a" } } });
  const [owner] = controlledBy(set);
  const strangers = await cluster.applyAll([
    podGang(set, "predecessors", { ownerReferences: [{ ...owner, uid: "another" }] }),
    podGang(set, "not-controlled", { ownerReferences: [{ ...owner, controller: false }] }),
    podGang(set, "only-labelled", { ownerReferences: [], labels: { "app.kubernetes.io/part-of": "set" } }),
  ]);
  const results = await cluster.invoke("podgang-annotations", set, ...strangers);
  expect(results.filter(({ outcome }) => outcome === "patched").map(({ target }) => target.name)).toEqual([
    "set-0",
  ]);
  for (const stranger of strangers) expect(await cluster.annotations(stranger)).toEqual({});
});

it("takes its keys back when the set is gone", async () => {
  const { set, sync } = await family({ metadata: { annotations: { [QUEUE]: "a" } } });
  await sync();
  await cluster.delete(set);
  expect((await sync()).annotations).toEqual({});
});

it("copies what include names, less what exclude names, and labels only when asked", async () => {
  const keys = { "example.com/a": "1", "example.com/secret": "2", other: "3" };
  const globs = { include: ["example.com/*"], exclude: ["*/secret"] };
  const { sync } = await family({ settings: globs, metadata: { annotations: keys, labels: keys } });
  const { annotations, labels } = await sync();
  expect([annotations, labels]).toEqual([{ "example.com/a": "1" }, {}]);
  await cluster.configure({ podgangAnnotations: { ...globs, labels: true } });
  expect((await sync()).labels).toEqual({ "example.com/a": "1" });
  await cluster.configure({ podgangAnnotations: globs });
  expect((await sync()).labels).toEqual({});
});

it("never copies Grove's keys, ours, or a deployment tool's, even when they are included by name", async () => {
  const annotations = [
    TOPOLOGY,
    "kubegraft.dev/paused",
    "kubectl.kubernetes.io/last-applied-configuration",
    "meta.helm.sh/release-name",
    "helm.sh/hook",
    "argocd.argoproj.io/tracking-id",
    "kustomize.toolkit.fluxcd.io/prune",
    "kapp.k14s.io/identity",
  ];
  const labels = [
    ...["part-of", "component", "managed-by", "instance"].map((name) => `app.kubernetes.io/${name}`),
    "grove.io/podgang",
    "applyset.kubernetes.io/part-of",
    "helm.sh/chart",
    "argocd.argoproj.io/instance",
    "helm.toolkit.fluxcd.io/name",
    "kapp.k14s.io/app",
  ];
  const valued = (keys) => Object.fromEntries([...keys, "plain"].map((key) => [key, "true"]));
  const groves = { "app.kubernetes.io/part-of": "set", "app.kubernetes.io/component": "podgang" };
  const { sync } = await family({
    settings: { labels: true, include: ["*", ...annotations, ...labels] },
    metadata: { annotations: valued(annotations), labels: valued(labels) },
    gangMetadata: { labels: groves },
  });
  const after = await sync();
  expect([after.annotations, after.labels]).toEqual([{ plain: "true" }, { ...groves, plain: "true" }]);
});

describe("topology", () => {
  const named = (topologyName) => ({ topologyConstraint: { topologyName, pack: { required: "rack" } } });
  const packed = { topologyConstraint: { packConstraint: { required: "topology.kubernetes.io/rack" } } };
  const aware = { topologyAware: true };
  const cliques = [clique("plain"), clique("worker", named("from-clique"))];
  const podCliqueScalingGroups = [{ name: "group", cliqueNames: ["worker"], ...named("from-group") }];

  it.each([
    ["from-template", { ...named("from-template"), podCliqueScalingGroups, cliques }],
    ["from-group", { podCliqueScalingGroups, cliques }],
    ["from-clique", { cliques }],
    ["fallback", {}],
  ])("computes %s, which beats the set's own annotation", async (expected, template) => {
    const settings = { ...aware, defaultTopologyName: "fallback" };
    const { sync } = await family({
      settings,
      template,
      metadata: { annotations: { [TOPOLOGY]: "copied" } },
      gangSpec: packed,
    });
    expect((await sync()).annotations).toEqual({ [TOPOLOGY]: expected });
  });

  it.each([
    ["a pod group", { podgroups: [podGroup(packed)] }, { [TOPOLOGY]: "t" }],
    [
      "a group config",
      { topologyConstraintGroupConfigs: [{ name: "g", podGroupNames: ["worker"], ...packed }] },
      { [TOPOLOGY]: "t" },
    ],
    ["nothing", {}, {}],
  ])("looks for the PodGang's own constraint, and finds %s", async (_, gangSpec, expected) => {
    const { sync } = await family({ settings: aware, template: named("t"), gangSpec });
    expect((await sync()).annotations).toEqual(expected);
  });

  it("sets none with no name and no default", async () => {
    const { sync } = await family({ settings: aware, gangSpec: packed });
    expect((await sync()).annotations).toEqual({});
  });

  it("leaves Grove's value when it is not topology-aware", async () => {
    const gangMetadata = { annotations: { [TOPOLOGY]: "groves" } };
    const { gang, sync } = await family({
      template: named("t"),
      metadata: { annotations: { a: "1" } },
      gangMetadata,
      gangSpec: packed,
    });
    expect((await sync()).annotations).toEqual({ [TOPOLOGY]: "groves", a: "1" });
    expect(cluster.proxy.writes[0].body.metadata).toEqual({
      resourceVersion: gang.metadata.resourceVersion,
      namespace: gang.metadata.namespace,
      name: "set-0",
      uid: gang.metadata.uid,
      annotations: { a: "1" },
    });
  });

  it("leaves its own earlier value when awareness is turned off", async () => {
    const { sync } = await family({ settings: aware, template: named("t"), gangSpec: packed });
    await sync();
    await cluster.configure({ podgangAnnotations: {} });
    expect((await sync()).annotations).toEqual({ [TOPOLOGY]: "t" });
  });
});

it.runIf(UPSTREAM)("works on Grove's own sample", async () => {
  await cluster.configure({ podgangAnnotations: { labels: true } });
  const sample = upstreamObject("samples/podcliqueset-simple1.yaml");
  const set = await cluster.create({ ...sample, metadata: { ...sample.metadata, namespace: "default" } });
  const gang = await cluster.create(podGang(set, "simple1-0"));
  await cluster.invoke("podgang-annotations", set);
  expect(await cluster.labels(gang)).toEqual({ app: "simple1" });
});
