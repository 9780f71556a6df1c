import { expect, it } from "vitest";
import { installCrd } from "../../infra/sandbox/sandbox.js";
import { useCluster } from "../support/cluster.js";
import {
  FLAG,
  flagged,
  miniService,
  namespace,
  nvcaSpec,
  podCliqueSet,
  podGang,
} from "../support/objects.js";
import { builtInCrds } from "../support/upstream.js";

const cluster = useCluster({ crds: () => builtInCrds("PodGang") });

it("says which CRD is missing, once, and changes nothing", async () => {
  await cluster.configure({ workloadConfig: {} });
  const { code, stdout, stderr } = await cluster.cli(["run", "--once"]);
  expect(
    stdout.match(/does not serve MiniService in nvca.nvcf.nvidia.io\/v1alpha1; install its CRD/g),
  ).toHaveLength(1);
  expect([code, stderr, cluster.proxy.writes]).toEqual([1, "", []]);
});

it("does not take a missing source CRD to mean that nothing is wanted", async () => {
  await cluster.configure({ podgangAnnotations: {} });
  const gang = await cluster.apply(podGang(podCliqueSet("default", "set", { uid: "1" }), "gang"));
  await cluster.apply(
    {
      ...gang,
      metadata: { namespace: "default", name: "gang", annotations: { ours: "x" } },
      spec: undefined,
    },
    "kubegraft-podgang-annotations",
  );
  expect(await cluster.reconcile("podgang-annotations", gang)).toMatchObject({
    outcome: "rejected",
    reason: expect.stringContaining("PodCliqueSet"),
  });
  expect(await cluster.annotations(gang)).toEqual({ ours: "x" });
});

it("waits for a CRD that is installed late, or removed and installed again, while the other functions run", async () => {
  const [crd] = builtInCrds("MiniService");
  const settings = (value) => ({
    workloadConfig: {},
    namespaceMetadata: { rules: [{ name: "default", labels: { a: value } }] },
  });
  await cluster.configure(settings("1"));
  await cluster.apply(flagged("default", true));
  const running = await cluster.run();
  const waits = () => running.logs().filter(({ message }) => message.startsWith("waiting for a CRD")).length;

  for (const round of [1, 2]) {
    await expect.poll(waits).toBe(round);
    await cluster.patch(namespace("default"), { metadata: { labels: { a: "wrong" } } });
    await expect.poll(() => cluster.labels(namespace("default"))).toEqual({ a: "1" });
    await installCrd(cluster.client, crd);
    const service = await cluster.apply(miniService(`late-${round}`, nvcaSpec("default")));
    await expect
      .poll(async () => (await cluster.get(service)).spec.workloadConfig)
      .toEqual({ featureFlags: { [FLAG]: true } });
    await cluster.delete(crd);
  }
});
