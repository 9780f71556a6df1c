/** Loops with no rival in them. Each ends in a wait of 16 s, which covers the rest of its first 20. */
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { kubeconfigOf } from "../support/accounts.js";
import { useCluster } from "../support/cluster.js";
import { hasControllers, launchControllers } from "../support/controllers.js";
import { configMap, configYaml, deployment, namespace, podSpec, unique } from "../support/objects.js";
import { functionsFlag } from "../support/own-function.js";
import { run } from "../support/process.js";
import { sinkTo } from "../support/router.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";
import { applyGently } from "../support/trial.js";
import { admitting } from "../support/webhooks.js";

const cluster = useCluster({ crds: () => [] });
const labelling = (name, a, fieldManager) => ({
  namespaceMetadata: { fieldManager, rules: [{ name, labels: { a } }] },
});
const writesTo = (name) => cluster.proxy.writes.filter(({ path }) => path.endsWith(`/${name}`)).length;
const backsOff = (running, name) =>
  running.prints(new RegExp(`${name}: .* backing off for (16|32|64) s`), 150_000);
const causeFor = async (name) =>
  (await cluster.events("FieldFight")).find(({ involvedObject }) => involvedObject.name === name)?.message;

/** A bridge whose sink, like a queue, answers with no results. */
async function behindQueue(name, flags = [], options = {}) {
  const { url } = await cluster.serve(name, flags, options);
  const sink = await sinkTo(() => url, { results: false });
  return cluster.start(["bridge", "--sink", sink, ...flags], options);
}

describe.each([
  ["under run", (_name, flags, options) => cluster.run(flags, options)],
  ["behind a queue", behindQueue],
])("%s", (_, startFor) => {
  it("limits two installs under one name and a cycle of rules, and does not loop with a webhook that rewrites us", {
    timeout: 180_000,
  }, async () => {
    const [twins, rewritten, cyclic] = await Promise.all([1, 2, 3].map(() => cluster.namespace()));
    const installed = async (name, settings, flags = []) => {
      const home = unique("settings");
      await cluster.apply(configYaml("kubegraft-system", home, settings));
      return startFor(name, flags, { env: { KUBEGRAFT_CONFIG_MAP: `kubegraft-system/${home}` } });
    };
    await admitting(cluster, rewritten, ({ metadata }) => [
      { op: "add", path: "/metadata/labels", value: { ...metadata.labels, a: "rewritten" } },
      { op: "add", path: "/metadata/annotations", value: { stamp: `${performance.now()}` } },
    ]);
    await expect
      .poll(async () => (await cluster.patch(namespace(rewritten), {})).metadata.annotations)
      .toBeDefined();
    const [ping, pong] = [unique("ping"), unique("pong")];
    await cluster.applyAll([ping, pong].map((name) => configMap(cyclic, name, { theirs: "x" })));
    const counting = (name, other) => `{
      target: { ...CONFIG_MAP, namespace: "${cyclic}", name: "${name}" },
      sources: [{ ...CONFIG_MAP, namespace: "${cyclic}", name: "${other}" }],
      covers: [["data", "n"]],
      want: async (_, read) => ({ fields: { data: { n: String(Number((await read(CONFIG_MAP)).data.n ?? 0) + 1) } } }),
    }`;

    const [first, second, , cycle] = await Promise.all([
      installed("namespace-metadata", labelling(twins, "one")),
      installed("namespace-metadata", labelling(twins, "two")),
      installed("namespace-metadata", labelling(rewritten, "ours", "third")),
      installed(
        "count",
        { count: {} },
        functionsFlag({ count: [counting(ping, pong), counting(pong, ping)] }),
      ),
    ]);
    await Promise.any([backsOff(first, twins), backsOff(second, twins)]);
    await expect.poll(() => writesTo(rewritten)).toBeGreaterThan(0);
    await Promise.any([backsOff(cycle, ping), backsOff(cycle, pong)]);
    const inFirstTwenty = (name) => {
      const own = cluster.proxy.writes.filter(({ path }) => path.endsWith(`/${name}`));
      return own.filter(({ at }) => at < own[0].at + 20_000).length;
    };
    expect(Math.max(...[twins, rewritten].map(inFirstTwenty))).toBeLessThanOrEqual(15);
    // Each write of a cycle follows a new input, as in a burst of edits. The first hundred of those are not held.
    expect(Math.max(...[ping, pong].map(inFirstTwenty))).toBeLessThanOrEqual(115);
    await expect
      .poll(async () => [await causeFor(twins), (await causeFor(ping)) ?? (await causeFor(pong))])
      .toEqual([expect.stringContaining("a second install"), expect.stringContaining("a cycle of rules")]);
    const { stdout } = await cluster.cli([
      "run",
      "--once",
      "-o",
      "json",
      "--config",
      scratchFile("a.yaml", labelling(rewritten, "ours", "third")),
    ]);
    expect(JSON.parse(stdout)[0].results.find(({ target }) => target.name === rewritten)).toMatchObject({
      code: "reverted",
      changes: [],
      warnings: [expect.stringContaining("did not store metadata.labels.a")],
    });
  });
});

const TOLERATING = (name) => `{
  target: { apiVersion: "apps/v1", kind: "Deployment", name: "${name}" },
  covers: [["spec", "template", "spec"]],
  want: ({ spec }) => ({ add: { spec: { template: { spec: {
    tolerations: [{ key: "ours", operator: "Exists" }],
    containers: spec.template.spec.containers.map(({ name }) => ({ name, env: [{ name: "OURS", value: name }] })),
  } } } } }),
}`;

function workloadWith(name, pod) {
  const manifest = deployment("default", name);
  manifest.spec.template.spec = { ...podSpec, ...pod };
  return manifest;
}

it("limits an owner that keeps putting its own atomic list back", async () => {
  const name = unique("healed");
  const manifest = workloadWith(name, { tolerations: [{ key: "theirs", operator: "Exists" }] });
  await cluster.apply(manifest, "argo");
  await cluster.configure({ mine: { rollout: false } });
  const running = await cluster.run(functionsFlag({ mine: TOLERATING(name) }));
  await expect
    .poll(async () => {
      await applyGently(cluster, manifest).catch(() => {});
      return running.stderr;
    })
    .toMatch(/its owner keeps reverting .* backing off for (16|32|64) s/);
  expect(writesTo(name)).toBeLessThanOrEqual(15);
});

it("holds none of 40 quick edits, along a chain of functions or to a target that is read whole", async () => {
  const [ns, name] = [await cluster.namespace(), unique("renamed")];
  const web = await cluster.apply(deployment(ns, "web"));
  const rules = ["a", "b"].map((pick) => ({ selector: { matchLabels: { pick } }, labels: { cost: pick } }));
  const link = {
    from: { apiVersion: "v1", kind: "Namespace" },
    to: { apiVersion: "apps/v1", kind: "Deployment" },
    labels: ["cost"],
  };
  await cluster.configure({
    mine: { rollout: false },
    namespaceMetadata: { rules },
    propagate: { rules: [link] },
  });
  const running = await cluster.run(functionsFlag({ mine: TOLERATING(name) }));
  for (let edit = 0; edit < 40; edit++) {
    const pick = edit % 2 ? "a" : "b";
    const manifest = workloadWith(name, { containers: [{ name: pick, image: "example.com/main:1" }] });
    await cluster.applyAll([namespace(ns, { labels: { pick } }), manifest]);
    await expect
      .poll(async () => [
        (await cluster.labels(web)).cost,
        (await cluster.get(manifest)).spec.template.spec.containers[0].env?.[0].value,
      ])
      .toEqual([pick, pick]);
  }
  expect(running.stderr).not.toContain("backing off");
});

it("holds none of an owner's edits that each land between our patch and its hand-back", async () => {
  const name = unique("overtaken");
  const version = (edit) =>
    workloadWith(name, { containers: [{ name: `v${edit}`, image: "example.com/main:1" }] });
  await cluster.configure({ mine: { rollout: false } });
  const running = await cluster.run(functionsFlag({ mine: TOLERATING(name) }));
  const isHandBack = ({ method, body }) =>
    method === "PATCH" && Array.isArray(body) && body.every(({ path }) => path.startsWith("/metadata"));
  for (let edit = 0; edit < 12; edit += 2) {
    const race = cluster.proxy.beforeWrite(() => cluster.apply(version(edit + 1)), isHandBack);
    await cluster.apply(version(edit));
    await expect
      .poll(async () => {
        const { metadata, spec } = await cluster.get(version(0));
        const interim = metadata.managedFields.some(({ manager }) => manager.endsWith("-patch"));
        return [race.left, interim, spec.template.spec.containers[0].env?.[0].value];
      })
      .toEqual([0, false, `v${edit + 1}`]);
  }
  expect(running.stderr).not.toContain("backing off");
});

it("holds none of an object's successors under the same name", async () => {
  const map = configMap(await cluster.namespace({ labels: { cost: "1" } }), "again", {});
  const rule = {
    from: { apiVersion: "v1", kind: "Namespace" },
    to: { apiVersion: "v1", kind: "ConfigMap" },
    labels: ["cost"],
  };
  await cluster.configure({ propagate: { rules: [rule] } });
  const running = await cluster.run();
  for (let round = 0; round < 12; round++) {
    await cluster.create(map);
    await expect.poll(() => cluster.labels(map)).toEqual({ cost: "1" });
    await cluster.delete(map);
  }
  expect(running.stderr).not.toContain("backing off");
});

describe.runIf(hasControllers())("beside the real controllers", () => {
  const apps = (kind) => ({ apiVersion: "apps/v1", kind });
  function startControllers() {
    const running = launchControllers(cluster, "deployment", "replicaset");
    onTestFinished(() => running.kill());
  }

  it("leaves a Deployment's revisions as they are under *, so that it can be rolled back", async () => {
    const ns = await cluster.namespace();
    const rule = { from: apps("Deployment"), to: apps("ReplicaSet"), annotations: ["*"] };
    await cluster.configure({ propagate: { rules: [rule] } });
    startControllers();
    await cluster.run();
    const revisions = async () =>
      (await cluster.list({ ...apps("ReplicaSet"), namespace: ns }))
        .map(
          ({ metadata: { annotations } }) =>
            `${annotations["deployment.kubernetes.io/revision"]} ${annotations.release}`,
        )
        .sort();
    for (const count of [1, 2, 3]) {
      const manifest = deployment(ns, "web", { annotations: { release: `r${count}` } });
      manifest.spec.template.spec = { containers: [{ name: "main", image: `example.com/main:${count}` }] };
      await cluster.apply(manifest);
      await expect
        .poll(revisions)
        .toEqual([1, 2, 3].slice(0, count).map((revision) => `${revision} r${count}`));
    }
    const undo = [
      "--kubeconfig",
      cluster.plane.kubeconfig,
      "--cache-dir",
      scratchFolder(),
      "-n",
      ns,
      "rollout",
      "undo",
      "deploy/web",
    ];
    expect(await run(join(cluster.binaries, "kubectl"), undo)).toMatchObject({ code: 0 });
  });

  it("leaves a label that a ReplicaSet's selector reads, and copies the rest", async () => {
    const ns = await cluster.namespace({ labels: { canary: "yes", cost: "1" } });
    const manifest = { ...deployment(ns, "web"), kind: "ReplicaSet" };
    manifest.spec.selector.matchExpressions = [{ key: "canary", operator: "DoesNotExist" }];
    await cluster.apply(manifest);
    const pods = { apiVersion: "v1", kind: "Pod" };
    await cluster.configure({
      propagate: {
        rules: [{ from: { ...pods, kind: "Namespace" }, to: pods, labels: ["canary", "cost"] }],
      },
    });
    await cluster.applyAll(
      JSON.parse((await cluster.cli(["rbac", "--all-in-one", "-o", "json"])).stdout).items,
    );
    startControllers();
    const running = await cluster.run(["--kubeconfig", await kubeconfigOf(cluster, "kubegraft")]);
    await running.prints(
      /patched: .*; the label canary is left as it is, since its controller's selector reads it/,
    );
    expect((await cluster.list({ ...pods, namespace: ns })).map(({ metadata }) => metadata.labels)).toEqual([
      { app: "web", cost: "1" },
    ]);
  });
});
