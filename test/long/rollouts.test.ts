/** Rollouts under `kubegraft run`, with a stand-in for the Deployment controller. */

import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it, onTestFinished } from "vitest";
import { servePinning, tolerating, useAdmittingCluster } from "../support/admitting.js";
import { DEPLOYMENT, edited, graftOf, labelled, onConfigMaps, v1 } from "../support/grafts.js";
import { configMap, deployment, namespace } from "../support/objects.js";
import { CANARY, canaries, fleetIn } from "../support/paced.js";
import { enforce, tryPatch } from "../support/policies.js";
import { isDryRun, isWrite } from "../support/proxy.js";
import { eachVersion, valueIn } from "../support/readiness.js";
import { scratchFile } from "../support/scratch.js";

const cluster = useAdmittingCluster();

const rolloutOf = async (graft) => (await cluster.get(graft)).status?.rollout;
const command = (verb, { metadata }, ...flags) =>
  cluster.cli(["rollout", verb, `graft/${metadata.name}`, "-n", metadata.namespace, ...flags]);
const PAUSED = { annotations: { "kubegraft.dev/paused": "true" } };
const QUICK = { maxInFlight: 2, timeout: "2s" };

async function settled(graft) {
  await cluster.install(graft);
  await cluster.reaches(graft, "Settled");
  return graft;
}

async function halted(graft) {
  await cluster.install(graft);
  await cluster.reaches(graft, "Halted");
  await expect.poll(async () => (await rolloutOf(graft)).inFlight).toBe(0);
  return graft;
}

/** Creates the source `knobs` with its first value. `source` changes that value. */
async function knobsIn({ ns }, first) {
  const source = (value) => cluster.apply(configMap(ns, "knobs", { value }));
  await source(first);
  return { source, sources: { knobs: { ...v1("ConfigMap"), name: "knobs" } } };
}

describe("a failure", () => {
  it("reaches only the canaries, is undone, and a corrected Graft then reaches all", async () => {
    const fleet = await fleetIn(cluster, 8, { more: canaries(7, 8) });
    const rollout = { ...QUICK, first: CANARY, onFailure: "undo" };
    const running = await cluster.run(["--port", "0"]);
    await settled(fleet.graft("one", rollout, { maxRemovals: 0 }));
    expect(
      fleet.unproven.changes
        .slice(0, 2)
        .map(({ name }) => name)
        .sort(),
    ).toEqual(["web-7", "web-8"]);

    const graft = await halted(fleet.graft("bad", rollout, { maxRemovals: 0 }));
    await expect.poll(() => fleet.having("one")).toHaveLength(8);
    expect(
      fleet.unproven.changes
        .filter(({ value }) => value === "bad")
        .map(({ name }) => name)
        .sort(),
    ).toEqual(["web-7", "web-8"]);
    expect((await cluster.events("RolloutHalted")).map(({ message }) => message)).toContainEqual(
      expect.stringMatching(
        /web-[78] failed, since it was not proven within 2 s.*goes back to generation 1.*kubegraft rollout resume graft\/paced -n /,
      ),
    );
    expect(await command("status", graft)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("generation 2 is undone"),
    });
    expect(await (await running.fetch("/metrics")).text()).toContain(
      'kubegraft_rollout_halted{function="graft"} 1',
    );

    await cluster.apply(fleet.graft("two", rollout));
    expect(await command("status", graft)).toMatchObject({ code: 0 });
    expect(await fleet.having("two")).toHaveLength(8);
    expect(fleet.unproven.most).toBe(2);
  });

  it("is undone to nothing if no spec has finished, and the brake does not hold that", async () => {
    const fleet = await fleetIn(cluster, 4);
    await cluster.run();
    const graft = await halted(fleet.graft("bad", { ...QUICK, onFailure: "undo" }, { maxRemovals: 0 }));
    await expect.poll(() => fleet.having(undefined)).toHaveLength(4);
    expect((await cluster.condition(graft)).message).toContain("goes back to nothing");
  });

  it("puts its one workload back, goes on at resume, and is undone by hand", async () => {
    const fleet = await fleetIn(cluster, 5);
    await cluster.run();
    const graft = await settled(fleet.graft("one", QUICK));
    expect(await command("undo", graft)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("has not changed"),
    });
    await halted(fleet.graft("bad", QUICK));
    await expect.poll(() => fleet.having("one")).toHaveLength(5);
    expect(await rolloutOf(graft)).toMatchObject({
      waiting: 4,
      failed: [{ target: `Deployment ${fleet.ns}/web-1` }],
    });
    expect(await command("resume", graft)).toMatchObject({ code: 0 });
    await expect.poll(() => fleet.having("bad")).toEqual(["web-2"]);
    expect(await command("undo", graft)).toMatchObject({ code: 0 });
    await expect.poll(() => fleet.having("one")).toHaveLength(5);
    expect(fleet.unproven.changes.filter(({ value }) => value === "bad").map(({ name }) => name)).toEqual([
      "web-1",
      "web-2",
    ]);
  });

  it("within maxFailures is put back while the others go on, and the Graft is not ready", async () => {
    const fleet = await fleetIn(cluster, 4);
    await cluster.run();
    await halted(
      fleet.graft("${object.metadata.name == 'web-2' ? 'bad' : 'one'}", { ...QUICK, maxFailures: 1 }),
    );
    await expect.poll(() => fleet.having(undefined)).toEqual(["web-2"]);
    expect(await fleet.having("one")).toHaveLength(3);
    const told = (await cluster.events("Restarted")).filter(
      ({ involvedObject: { namespace, name } }) => namespace === fleet.ns && name === "web-2",
    );
    expect(told.map(({ message }) => message.includes("(going back)")).sort()).toEqual([false, true]);
  });

  it("goes back to the good spec although a paused workload never took that", async () => {
    const fleet = await fleetIn(cluster, 3, {
      more: ({ metadata }, number) => number === 3 && Object.assign(metadata, PAUSED),
    });
    const rollout = { ...QUICK, onFailure: "undo" };
    await cluster.run();
    await settled(fleet.graft("one", rollout));
    const graft = await halted(fleet.graft("bad", rollout));
    expect((await cluster.condition(graft)).message).toContain("goes back to generation 1");
    await expect.poll(() => fleet.having("one")).toEqual(["web-1", "web-2"]);
  });

  it("of one Graft does not undo another that shares its canary", async () => {
    const fleet = await fleetIn(cluster, 3, { more: canaries(1) });
    const rollout = { ...QUICK, first: CANARY, soak: "1s", timeout: "5s", onFailure: "undo" };
    const bad = fleet.graft("bad", rollout);
    const good = graftOf(fleet.ns, { ...bad.spec, pod: tolerating("spot") });
    await Promise.all([bad, good].map(cluster.install));
    await cluster.run();
    await cluster.reaches(bad, "Halted");
    await cluster.reaches(good, "Settled");
    expect(fleet.unproven.changes.filter(({ name, value }) => value === "bad" && name !== "web-1")).toEqual(
      [],
    );
  });

  it("from a source cannot be undone, names the source, and ends when that is fixed", async () => {
    const fleet = await fleetIn(cluster, 5);
    const { source, sources } = await knobsIn(fleet, "one");
    await cluster.run();
    const graft = await settled(
      fleet.graft("${sources.knobs.data.value}", { ...QUICK, onFailure: "undo" }, { sources }),
    );
    await source("bad");
    await cluster.reaches(graft, "Halted");
    expect((await cluster.condition(graft)).message).toContain(
      `The source that changed last is ConfigMap ${fleet.ns}/knobs`,
    );
    expect(await fleet.having("bad")).toHaveLength(1);
    await source("two");
    await expect.poll(() => fleet.having("two")).toHaveLength(5);
    await cluster.reaches(graft, "Settled");
  });

  it("is not a workload that is unavailable for a moment in its soak", async () => {
    const fleet = await fleetIn(cluster, 2);
    await cluster.run();
    const graft = await cluster.install(fleet.graft("one", { soak: "3s" }));
    const isSoaking = async () => (await rolloutOf(graft))?.ledger.includes('"soak"');
    const setAvailable = (availableReplicas) =>
      cluster.patch(fleet.manifests[0], { status: { availableReplicas } }, "stand-in", "/status");
    await expect.poll(isSoaking).toBe(true);
    await setAvailable(0);
    await expect.poll(isSoaking).toBe(false);
    expect(await fleet.having("one")).toEqual(["web-1"]);
    await setAvailable(1);
    await cluster.reaches(graft, "Settled");
  });
});

it("makes the rest wait while the only canary runs no pod, and says so", async () => {
  const more = (manifest, number) => {
    canaries(1)(manifest, number);
    if (number === 1) manifest.spec.replicas = 0;
  };
  const fleet = await fleetIn(cluster, 3, { more });
  await cluster.run();
  const graft = await halted(fleet.graft("one", { ...QUICK, first: CANARY }));
  expect((await cluster.condition(graft)).message).toMatch(/no canary is proven.*web-1.*runs no pod/);
  expect(await fleet.having("one")).toEqual(["web-1"]);
  await cluster.patch(fleet.manifests[0], { spec: { replicas: 1 } });
  await cluster.reaches(graft, "Settled");
});

describe("an operator that takes the change back", () => {
  /** It reverts the pod template of web-1 before the controller has rolled it out. */
  function operate({ ns, manifests: [web] }) {
    const revert = ({ metadata, spec }) => {
      if (!spec.template.metadata.annotations && !valueIn({ spec })) return;
      const edits = [{ op: "replace", path: "/spec/template", value: web.spec.template }];
      cluster.client.patch(web, metadata, edits, { fieldManager: "operator" }).catch(() => {});
    };
    onTestFinished(eachVersion(cluster.client, { ...DEPLOYMENT, namespace: ns, name: "web-1" }, revert));
  }

  it("gets three writes, and halts nothing", async () => {
    const fleet = await fleetIn(cluster, 3);
    operate(fleet);
    await cluster.run();
    const graft = await cluster.install(fleet.graft("one", { soak: "2s" }, { at: "reconcile" }));
    await expect.poll(async () => (await cluster.get(graft)).status?.finished).toEqual({ generation: 1 });
    expect(await fleet.having("one")).toEqual(["web-2", "web-3"]);
    expect((await cluster.condition(graft)).message).toMatch(/web-1: another writer keeps taking our change/);
    expect(fleet.unproven.changes.filter(({ name, value }) => name === "web-1" && value)).toHaveLength(3);
    expect((await cluster.sweepGraft(graft))[0]).toMatchObject({ outcome: "rejected", code: "reverted" });
  });

  it("leaves a target of reload not right", async () => {
    const more = ({ metadata }) =>
      Object.assign(metadata, { annotations: { "configmap.reloader.stakater.com/reload": "knobs" } });
    const fleet = await fleetIn(cluster, 1, { more });
    const source = (value) => cluster.apply(configMap(fleet.ns, "knobs", { value }));
    const settings = scratchFile("settings.json", { reload: { namespaces: { names: [fleet.ns] } } });
    await source("one");
    operate(fleet);
    await cluster.run(["--config", settings]);
    await expect
      .poll(() => cluster.annotations(fleet.manifests[0]))
      .toHaveProperty(["kubegraft.dev/reload-seen"]);
    await source("two");
    await expect
      .poll(async () => (await cluster.cli(["status", "--config", settings])).stdout)
      .toContain("1 rejected");
  });
});

it("sends a write that takes 8 s at most three times", async () => {
  const fleet = await fleetIn(cluster, 1);
  const isChange = (request) =>
    isWrite(request) &&
    !isDryRun(request) &&
    request.path.endsWith("/web-1") &&
    JSON.stringify(request.body).includes('"one"');
  cluster.proxy.intercept(isChange, ({ forward }) => sleep(8000).then(forward), Infinity);
  const { url } = await cluster.serve("graft");
  await cluster.start(["bridge", "--sink", url]).prints(/watching for/);
  await settled(fleet.graft("one", {}));
  expect(cluster.proxy.requests.filter(isChange).length).toBeLessThanOrEqual(3);
});

it("keeps the pod of a Recreate workload whose next pod Pod Security would refuse", async () => {
  const fleet = await fleetIn(cluster, 4, {
    more: ({ spec }, number) => number !== 2 && Object.assign(spec, { strategy: { type: "Recreate" } }),
  });
  await cluster.apply(
    namespace(fleet.ns, { labels: { "pod-security.kubernetes.io/enforce": "restricted" } }),
  );
  await cluster.run();
  const graft = await cluster.install(fleet.graft("one", QUICK));
  await cluster.reaches(graft, "Rejected");
  expect((await cluster.condition(graft)).message).toMatch(/web-\d.*violates PodSecurity "restricted/);
  expect(await fleet.having("one")).toEqual(["web-2"]);
  await expect
    .poll(async () => (await cluster.get(graft)).status)
    .toMatchObject({ rejected: 3, finished: { generation: 1 } });
  await sleep(10_000);
  expect(cluster.proxy.writes.filter(({ path }) => path.endsWith("/pods")).length).toBeLessThan(40);
});

it("paces and counts a label to which another webhook answers with a new pod template", async () => {
  const fleet = await fleetIn(cluster, 4, {
    more: ({ metadata }) => Object.assign(metadata, { labels: { "late-pin": "yes" } }),
  });
  const webhook = await servePinning(cluster, "late-pin");
  onTestFinished(() => webhook.close());
  await expect
    .poll(async () => (await tryPatch(cluster, fleet.manifests[0], {})).metadata.generation)
    .toBe(2);
  const graft = edited(fleet.graft("", { maxInFlight: 1, soak: "300ms" }), {
    pod: undefined,
    set: labelled({ a: "b" }),
  });
  const file = scratchFile("graft.json", graft);
  expect((await cluster.cli(["diff", "-f", file, "--server-dry-run"])).stdout).toContain(
    "4 workloads will restart",
  );
  await cluster.run();
  await settled(graft);
  expect([fleet.unproven.changes.length, fleet.unproven.most]).toEqual([4, 1]);
});

it("finishes a Graft of 800 KB, and rollout status follows its deletion to the end", async () => {
  const fleet = await fleetIn(cluster, 2);
  const unused = { in: "spec.volumes", set: { name: "x".repeat(800_000) } };
  const { pod } = fleet.graft("one").spec;
  await cluster.run();
  const graft = await settled(fleet.graft("one", { soak: "3s" }, { pod: { ...pod, each: [unused] } }));
  await cluster.delete(graft);
  expect(await command("status", graft)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("it is deleted"),
  });
});

describe("a workload that leaves the Graft", () => {
  const optOut = (fleet, number) =>
    cluster.patch(fleet.manifests[number - 1], {
      metadata: { annotations: { "kubegraft.dev/except": `${fleet.ns}/paced` } },
    });

  it("proves nothing about the new spec", async () => {
    const fleet = await fleetIn(cluster, 6);
    await cluster.run();
    await settled(fleet.graft("one"));
    const match = { workloads: ["Deployment"], exclude: ["web-1", "web-2", "web-3"] };
    const graft = await halted(fleet.graft("bad", { timeout: "2s" }, { match }));
    expect((await rolloutOf(graft)).failed).toHaveLength(1);
  });

  it.each([1, 3])("ends no halt that it caused, among %i", async (count) => {
    const fleet = await fleetIn(cluster, count);
    await cluster.run();
    await settled(fleet.graft("one"));
    const graft = await halted(fleet.graft("bad", { timeout: "2s" }));
    await expect.poll(() => fleet.having("one")).toHaveLength(count);
    await optOut(fleet, 1);
    await expect.poll(() => fleet.having(undefined)).toEqual(["web-1"]);
    await expect.poll(async () => (await cluster.get(graft)).status.excepted).toBe(1);
    expect((await cluster.get(graft)).status).toMatchObject({
      conditions: [{ reason: "Halted" }],
      finished: { generation: 1 },
      rollout: { inFlight: 0, failed: [{ target: expect.stringContaining("web-1") }] },
    });
    await settled(fleet.graft("two"));
  });

  it.each([
    ["", undefined],
    [", and an opt-out that the Graft ignores changes nothing", false],
  ])(
    "because a source has changed halts the rollout, if it fails without the Graft%s",
    async (_, allowOptOut) => {
      const fleet = await fleetIn(cluster, 4);
      const { source, sources } = await knobsIn(fleet, "on");
      await cluster.run();
      const spec = {
        sources,
        match: { workloads: ["Deployment"], when: "sources.knobs.data.value == 'on'" },
        allowOptOut,
      };
      const graft = await settled(fleet.graft("one", { timeout: "2s" }, spec));
      // The Graft's value hides the owners' bad one until the release.
      for (const manifest of fleet.manifests)
        manifest.spec.template.spec.containers[0].env = [{ name: "VALUE", value: "bad" }];
      await cluster.applyAll(fleet.manifests, "owner");
      if (allowOptOut === false) await Promise.all([1, 2, 3, 4].map((number) => optOut(fleet, number)));
      expect(await fleet.having("one")).toHaveLength(4);
      await source("off");
      await cluster.reaches(graft, "Halted");
      expect(await fleet.having("one")).toHaveLength(3);
    },
  );

  it("gets its own values back during a halt", async () => {
    const fleet = await fleetIn(cluster, 3);
    await cluster.run();
    await settled(fleet.graft("one"));
    await halted(fleet.graft("bad", { timeout: "2s" }));
    await optOut(fleet, 3);
    await expect.poll(() => fleet.having(undefined)).toEqual(["web-3"]);
  });
});

describe("a created object", () => {
  async function fleetWithSettings(count) {
    const fleet = await fleetIn(cluster, count);
    const named = (name) => ({ create: [{ template: { ...v1("ConfigMap"), metadata: { name } } }] });
    await cluster.grant(fleet.graft("any", {}, named("${object.metadata.name}")));
    return {
      ...fleet,
      creating: (value, rollout) => fleet.graft(value, { timeout: "3s", ...rollout }, named(`for-${value}`)),
      made: async () =>
        (await cluster.list({ ...v1("ConfigMap"), namespace: fleet.ns })).map(
          ({ metadata }) => metadata.name,
        ),
    };
  }

  it("stays until the spec that drops it has reached every workload", async () => {
    const { creating, made } = await fleetWithSettings(2);
    await cluster.run();
    await cluster.reaches(await cluster.apply(creating("one")), "Settled");
    await cluster.reaches(await cluster.apply(creating("bad")), "Halted");
    expect(await made()).toEqual(["for-bad", "for-one"]);
    await cluster.reaches(await cluster.apply(creating("two")), "Settled");
    expect(await made()).toEqual(["for-two"]);
  });

  it("of a deleted Graft stays until the last workload is released", async () => {
    const { creating, made, having } = await fleetWithSettings(4);
    await cluster.run();
    const graft = await cluster.apply(creating("one", { maxInFlight: 1, soak: "1s" }));
    await cluster.reaches(graft, "Settled");
    await cluster.delete(graft);
    await expect.poll(made, { interval: 50 }).toEqual([]);
    expect(await having(undefined)).toHaveLength(4);
    await expect.poll(() => cluster.get(graft)).toBeUndefined();
  });

  it("whose deletion is refused is tried again alone", async () => {
    const { ns, creating, made } = await fleetWithSettings(1);
    const running = await cluster.run();
    await cluster.reaches(await cluster.apply(creating("one")), "Settled");
    const old = await cluster.get(configMap(ns, "for-one"));
    const lift = await enforce(cluster, ns, {
      resources: ["configmaps"],
      operations: ["DELETE"],
      expression: "false",
      probe: () => cluster.client.delete(old, old, { dryRun: "All" }),
    });
    const graft = await cluster.apply(creating("two"));
    await cluster.reaches(graft, "Rejected");
    const tries = () => running.results(old).filter(({ code }) => code === "refused").length;
    const sweeps = () => running.results(configMap(ns, "for-two")).length;
    const sweepsAfterTwoTries = async () => {
      const before = tries();
      await expect.poll(tries).toBeGreaterThan(before + 1);
      return sweeps();
    };
    // The last sweep of the rollout may be among the first two tries.
    expect(await sweepsAfterTwoTries()).toBe(await sweepsAfterTwoTries());
    await lift();
    await cluster.reaches(graft, "Settled");
    expect(await made()).toEqual(["for-two"]);
  });

  it("is deleted by run --once when the new spec has finished", async () => {
    const { creating, made } = await fleetWithSettings(2);
    for (const value of ["one", "two"]) {
      await cluster.apply(creating(value));
      expect(await cluster.cli(["run", "--once"])).toMatchObject({ code: 0 });
      expect(await made()).toEqual([`for-${value}`]);
    }
  });
});

it("gives a new workload the finished spec while one whose exception has ended halts the rollout", async () => {
  const fleet = await fleetIn(cluster, 2);
  await cluster.run();
  const except = [{ selector: { matchLabels: { old: "yes" } }, reason: "It needs time" }];
  await cluster.patch(fleet.manifests[0], labelled({ old: "yes" }));
  const graft = await settled(
    fleet.graft("${object.metadata.name == 'web-1' ? 'bad' : 'one'}", { timeout: "2s" }, { except }),
  );
  await cluster.patch(fleet.manifests[0], labelled({ old: null }));
  await cluster.reaches(graft, "Halted");
  expect(valueIn(await cluster.create(deployment(fleet.ns, "fresh"), { dryRun: "All" }))).toBe("one");
});

it("has rollout status follow the other targets to their end, when one is rejected", async () => {
  const more = ({ metadata }, number) => {
    if (number > 1) metadata.annotations = { value: "one" };
  };
  const fleet = await fleetIn(cluster, 4, { more });
  await cluster.run();
  const graft = await cluster.install(
    fleet.graft("${object.metadata.annotations.value}", { maxInFlight: 1, soak: "2s" }),
  );
  await cluster.reaches(graft, "Rejected");
  expect(await command("status", graft)).toMatchObject({ code: 1, stdout: expect.stringContaining("web-1") });
  expect(await fleet.having("one")).toEqual(["web-2", "web-3", "web-4"]);
});

it("says that it rolls out with no checks of pods if its account may not make them", async () => {
  const fleet = await fleetIn(cluster, 1);
  const graft = fleet.graft("one", QUICK);
  await cluster.grant(graft);
  const role = await cluster.get({
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "Role",
    metadata: { namespace: fleet.ns, name: `kubegraft-graft.${fleet.ns}.paced` },
  });
  await cluster.replace({ ...role, rules: role.rules.filter(({ resources }) => resources[0] !== "pods") });
  await cluster.run();
  await cluster.reaches(await cluster.apply(graft), "Settled");
  expect((await cluster.condition(graft)).message).toContain("may not list or create them");
});

describe("nothing stalls a rollout for good", () => {
  it("not targets that are paused, at zero or broken, which go last, nor the lack of a canary", async () => {
    const more = ({ spec }, number) => {
      if (number === 1) spec.template.spec.containers[0].image = "web:broken";
      if (number === 2) spec.paused = true;
      if (number === 3) spec.replicas = 0;
    };
    const fleet = await fleetIn(cluster, 6, { more });
    await cluster.run();
    await settled(fleet.graft("one", { ...QUICK, maxInFlight: 1, first: CANARY }));
    expect(await fleet.having("one")).toHaveLength(6);
    expect(fleet.unproven.changes.at(-1).name).toBe("web-1");
  });

  it.each([
    ["deleted", (target) => cluster.delete(target)],
    ["paused", (target) => cluster.patch(target, { spec: { paused: true } })],
    ["scaled to zero", (target) => cluster.patch(target, { spec: { replicas: 0 } })],
  ])("not a target that is %s in flight", async (_, change) => {
    const fleet = await fleetIn(cluster, 2);
    await cluster.run();
    await cluster.install(fleet.graft("bad", { maxInFlight: 1 }));
    await expect.poll(() => fleet.having("bad")).toEqual(["web-1"]);
    await change(fleet.manifests[0]);
    await expect.poll(() => fleet.having("bad")).toContain("web-2");
  });

  it("not a second edit, a deletion or a source that flaps", async () => {
    const fleet = await fleetIn(cluster, 12);
    const { source, sources } = await knobsIn(fleet, "0");
    const rollout = { maxInFlight: 3, soak: "300ms" };
    await cluster.run();
    await cluster.install(fleet.graft("one", rollout, { sources }));
    await expect.poll(async () => (await fleet.having("one")).length).toBeGreaterThan(3);
    const graft = await cluster.apply(fleet.graft("${sources.knobs.data.value}", rollout, { sources }));
    for (let flap = 1; flap <= 40; flap++) await sleep(50).then(() => source(String(flap)));
    await expect.poll(() => fleet.having("40")).toHaveLength(12);
    expect(fleet.unproven.changes.length).toBeLessThan(60);

    await source("last");
    await expect.poll(async () => (await fleet.having("last")).length).toBeGreaterThan(3);
    await cluster.delete(graft);
    await expect.poll(() => cluster.get(graft)).toBeUndefined();
    expect(await fleet.having(undefined)).toHaveLength(12);
    expect(fleet.unproven.most).toBeLessThanOrEqual(3);
  });
});

it("with at: both, an unchanged apply keeps its place, and a deploy gets the finished spec until the new one is proven", async () => {
  const fleet = await fleetIn(cluster, 4);
  await cluster.run();
  await settled(fleet.graft("one", QUICK, { at: "both" }));
  const last = fleet.manifests[3];
  const graft = await cluster.apply(fleet.graft("bad", { ...QUICK, maxInFlight: 1 }, { at: "both" }));
  await cluster.reaches(graft, "RollingOut");
  expect(valueIn(await cluster.apply(last, "owner"))).toBe("one");
  last.spec.template.spec.containers[0].image = "web:2";
  expect(valueIn(await cluster.apply(last, "owner"))).toBe("one");
  await cluster.reaches(graft, "Halted");
  last.spec.template.spec.containers[0].image = "web:3";
  await expect
    .poll(async () =>
      valueIn(
        await cluster.create({ ...last, metadata: { ...last.metadata, name: "new" } }, { dryRun: "All" }),
      ),
    )
    .toBe("one");
  expect(valueIn(await cluster.apply(last, "owner"))).toBe("one");
});

it("leaves a deploy with the value that it has until a source's new value is proven", async () => {
  const fleet = await fleetIn(cluster, 3);
  const { source, sources } = await knobsIn(fleet, "one");
  await cluster.run();
  const graft = await settled(fleet.graft("${sources.knobs.data.value}", { timeout: "2m" }, { sources }));
  await source("bad");
  await expect.poll(() => rolloutOf(graft)).toMatchObject({ inFlight: 1, waiting: 2 });
  const deploy = structuredClone(fleet.manifests[2]);
  deploy.spec.template.spec.containers[0].image = "example.com/web:2";
  // The webhook's watch of the Graft may be a moment behind.
  await sleep(1000);
  expect(valueIn(await cluster.apply(deploy, "owner"))).toBe("one");
  deploy.spec.template.spec.containers[0].image = "example.com/web:3";
  await cluster.replace(deploy, "owner");
  expect(await fleet.having("one")).toEqual(["web-2", "web-3"]);
  await source("two");
  await expect.poll(() => fleet.having("two")).toHaveLength(3);
});

it("paces every change to another kind by rollout.healthy", async () => {
  const ns = await cluster.namespace();
  const maps = await cluster.applyAll(
    ["a", "b", "c"].map((name) => configMap(ns, name, { state: "up" }, { labels: { paced: "yes" } })),
  );
  const rollout = {
    maxInFlight: 1,
    soak: "0",
    timeout: "1s",
    healthy: "object.data.state == 'up' && !has(object.metadata.labels.poison)",
  };
  await cluster.run();
  const graft = await halted(
    onConfigMaps(ns, {
      match: { selector: { matchLabels: { paced: "yes" } } },
      set: labelled({ poison: "yes" }),
      rollout,
    }),
  );
  expect((await rolloutOf(graft)).failed).toHaveLength(1);
  await expect.poll(() => Promise.all(maps.map(cluster.labels))).toEqual(Array(3).fill({ paced: "yes" }));
  await settled(edited(graft, { set: labelled({ fine: "yes" }) }));
  expect(await Promise.all(maps.map(cluster.labels))).toEqual(Array(3).fill({ paced: "yes", fine: "yes" }));
});

it("run --once paces, exits 1 on a halt, and check and diff warn of a Graft with no rollout", async () => {
  const fleet = await fleetIn(cluster, 5);
  const once = (value) =>
    cluster.cli(["run", "--once", "-f", scratchFile("graft.json", fleet.graft(value, QUICK))]);
  expect(await once("one")).toMatchObject({ code: 0, stdout: expect.stringContaining("5 patched") });
  expect(fleet.unproven.most).toBeLessThanOrEqual(2);
  expect(await once("bad")).toMatchObject({ code: 1, stdout: expect.stringContaining("failed, since") });
  expect(await fleet.having("bad")).toHaveLength(1);

  const unpaced = scratchFile("graft.json", edited(fleet.graft("two"), { rollout: false }));
  for (const verb of ["check", "diff"])
    expect((await cluster.cli([verb, "-f", unpaced])).stderr).toContain("has rollout: false");
});

it("with rollout: false, slows the restarts of one workload after ten", async () => {
  const fleet = await fleetIn(cluster, 1);
  const { source, sources } = await knobsIn(fleet, "0");
  await cluster.run();
  await settled(fleet.graft("${sources.knobs.data.value}", {}, { rollout: false, sources }));
  const isSlowed = async () => (await cluster.events("RestartStorm")).length > 0;
  let flaps = 0;
  // Each change waits for its own restart, so the count does not depend on the machine's speed.
  while (!(await isSlowed()) && flaps < 20) {
    await source(String(++flaps));
    await expect.poll(() => fleet.having(String(flaps))).toHaveLength(1);
  }
  expect(flaps).toBeGreaterThanOrEqual(10);
  expect(await cluster.events("RestartStorm")).toMatchObject([{ involvedObject: { name: "web-1" } }]);
});
