/** A Graft is edited or deleted in the middle of an invocation. Nothing may be left that no Graft answers for. */
import { beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { FUNCTIONS } from "../../functions/index.js";
import { Engine } from "../../shared/invocation/engine.js";
import { SettingsSource } from "../../shared/rulesets/settings-source.js";
import { clientFor } from "../support/cluster.js";
import { edited, graftOf, labelled, onConfigMaps, useGraftCluster, v1 } from "../support/grafts.js";
import { configMap, refOf } from "../support/objects.js";

const cluster = useGraftCluster();
let ns;
let graft;
let map;
beforeEach(async () => {
  await cluster.configure({ graft: {} });
  ns = await cluster.namespace();
  graft = await cluster.install(onConfigMaps(ns, { set: labelled({ a: "1" }) }));
  map = configMap(ns, "late", {});
});

const isToMap = ({ method, path }) => method === "PATCH" && path.endsWith("/configmaps/late");
const isToGraft = ({ path }) => path.includes("/grafts/");
const sentToMap = () => cluster.proxy.requests.filter(isToMap);

const refusal = { message: 'configmaps is forbidden: User "graft" cannot list resource "configmaps"' };
const refuse = (matches, times) =>
  cluster.proxy.intercept(matches, ({ respond }) => respond(403, refusal), times);

/** As another process would, and past the proxy. */
function sweepElsewhere() {
  const client = clientFor(cluster.plane.kubeconfig);
  return new Engine(client, new SettingsSource(client, FUNCTIONS)).sweep("graft", {
    instance: graft.metadata,
  });
}

async function replaceElsewhere(next) {
  await cluster.install(next);
  await sweepElsewhere();
}

async function deleteElsewhere() {
  await cluster.delete(graft);
  await sweepElsewhere();
}

describe.each([
  ["a sweep", () => cluster.sweepGraft(graft)],
  [
    "a named target",
    async () =>
      (
        await cluster.engine.invoke("graft", {
          type: "targets",
          refs: [refOf(map)],
          instance: graft.metadata,
        })
      ).results,
  ],
])("during %s", (_what, invoke) => {
  it.each([
    ["its finalizer", ({ body }) => body?.metadata?.finalizers],
    ["its record", ({ body }) => body?.status?.written],
  ])("writes nothing for a Graft that goes before %s is stored", async (_step, isStep) => {
    await cluster.apply(map);
    const race = cluster.proxy.beforeWrite(deleteElsewhere, (each) => isToGraft(each) && isStep(each));
    const results = await invoke();
    expect([race.left, await cluster.get(graft), sentToMap()]).toEqual([0, undefined, []]);
    expect(results).toMatchObject([{ outcome: "skipped", reason: "it does not exist" }]);
  });

  it("writes nothing for a Graft that is made anew before its finalizer is stored", async () => {
    await cluster.apply(map);
    const anew = async () => {
      await cluster.delete(graft);
      await cluster.apply(edited(graft, { set: labelled({ b: "2" }) }));
    };
    const race = cluster.proxy.beforeWrite(anew, ({ body }) => body?.metadata?.finalizers);
    await invoke();
    expect([race.left, sentToMap()]).toEqual([0, []]);
  });

  /** The map is made after the first sweep, so `race` finds nothing of ours on it, and the write then lands. */
  async function overtakenBy(race, land = "forward") {
    await sweepElsewhere();
    await cluster.apply(map);
    cluster.proxy.intercept(isToMap, async (controls) => {
      await race();
      await controls[land]();
    });
    const results = await invoke();
    expect(sentToMap()[0].status).toBe(200);
    return results;
  }

  it.each([
    ["is answered", "forward"],
    ["loses its answer", "forwardAndLose"],
  ])("releases a write that the deletion overtook, and that %s", async (_how, land) => {
    await overtakenBy(deleteElsewhere, land);
    expect([await cluster.get(graft), await cluster.labels(map)]).toEqual([undefined, {}]);
    expect(sentToMap()).toHaveLength(2);
  });

  it("releases it while another's finalizer keeps the Graft", async () => {
    await cluster.patch(graft, { metadata: { finalizers: ["example.com/hold"] } });
    await overtakenBy(deleteElsewhere);
    expect((await cluster.get(graft)).metadata.finalizers).toEqual(["example.com/hold"]);
    expect(await cluster.labels(map)).toEqual({});
  });

  it("releases it when the Graft goes just as the brake is asked", async () => {
    const isToBrake = ({ body }) => body?.status?.brake;
    const race = cluster.proxy.beforeWrite(
      () => cluster.patch(graft, { metadata: { finalizers: null } }),
      isToBrake,
    );
    await overtakenBy(() => cluster.delete(graft));
    expect([race.left, await cluster.get(graft), await cluster.labels(map)]).toEqual([0, undefined, {}]);
  });

  const onAccounts = () =>
    graftOf(ns, { match: { kinds: [v1("ServiceAccount")] }, set: labelled({ a: "1" }) }, graft.metadata.name);
  /** With the rights of both forms, as narrowing needs. */
  const keepRights = () => cluster.grant({ ...graft, metadata: { ...graft.metadata, name: "before" } });

  it("releases a write to a kind that has left the spec and the record since", async () => {
    await keepRights();
    await overtakenBy(() => replaceElsewhere(onAccounts()));
    expect(await cluster.labels(map)).toEqual({});
    expect(await cluster.reason(graft)).toBe("Settled");
    expect((await cluster.get(graft)).status.written).toMatchObject([{ kind: "ServiceAccount" }]);
  });

  it.each([
    ["before it is read again", (request) => isToGraft(request)],
    ["as it gets the record back", ({ body }) => body?.status?.written],
  ])("releases it when that Graft is deleted too, %s", async (_when, isStep) => {
    await keepRights();
    const race = cluster.proxy.beforeWrite(deleteElsewhere, (each) => sentToMap().length > 0 && isStep(each));
    await overtakenBy(() => replaceElsewhere(onAccounts()));
    expect([race.left, await cluster.get(graft), await cluster.labels(map)]).toEqual([0, undefined, {}]);
  });

  it("keeps a held removal on record, though an earlier survey shrinks that", async () => {
    await keepRights();
    const narrow = edited(onAccounts(), { maxRemovals: 0 });
    const written = [{ ...v1("ServiceAccount"), namespace: ns, paths: ["metadata.labels.a"] }];
    const race = cluster.proxy.beforeWrite(
      () => cluster.patch(graft, { status: { written } }, "survey", "/status"),
      ({ body }) => body?.status?.brake,
    );
    await overtakenBy(() => cluster.install(narrow));
    expect([race.left, await cluster.reason(graft)]).toEqual([0, "RemovalsHeld"]);
    await replaceElsewhere(onAccounts());
    expect([await cluster.reason(graft), await cluster.labels(map)]).toEqual(["Settled", {}]);
  });

  it("records it again when the settings changed to release", async () => {
    await overtakenBy(async () => {
      await cluster.configure({ graft: { mode: "release" } });
      await sweepElsewhere();
    });
    await deleteElsewhere();
    expect([await cluster.get(graft), await cluster.labels(map)]).toEqual([undefined, {}]);
  });

  it.each([
    ["the second read of the Graft", isToGraft],
    ["the release", isToMap],
  ])("releases it although %s is refused once", async (_what, isStep) => {
    const refused = refuse((each) => sentToMap()[0]?.status && isStep(each), 1);
    await overtakenBy(deleteElsewhere);
    expect([refused.left, await cluster.labels(map)]).toEqual([0, {}]);
  });

  it("removes nothing for it while the settings are paused", async () => {
    await overtakenBy(async () => {
      await deleteElsewhere();
      await cluster.configure({ graft: {} }, { annotations: { "kubegraft.dev/paused": "true" } });
    });
    expect([await cluster.labels(map), sentToMap().length]).toEqual([{ a: "1" }, 1]);
  });

  it("records it again when that edit is undone", async () => {
    await keepRights();
    await overtakenBy(async () => {
      await replaceElsewhere(onAccounts());
      await cluster.apply(graft);
    });
    await deleteElsewhere();
    expect([await cluster.get(graft), await cluster.labels(map)]).toEqual([undefined, {}]);
  });

  it("leaves it to a new Graft of that name, which removes nothing that it wants", async () => {
    await overtakenBy(async () => {
      await deleteElsewhere();
      await cluster.apply(graft);
    });
    expect([await cluster.labels(map), sentToMap().length]).toEqual([{ a: "1" }, 1]);
    await deleteElsewhere();
    expect(await cluster.labels(map)).toEqual({});
  });

  it("has a new Graft of that name answer for it, even an invalid one", async () => {
    await overtakenBy(async () => {
      await deleteElsewhere();
      await cluster.apply(edited(graft, { set: labelled({ a: "${broken +}" }) }));
    });
    expect([await cluster.reason(graft), await cluster.labels(map)]).toEqual(["Invalid", { a: "1" }]);
    await deleteElsewhere();
    expect([await cluster.get(graft), await cluster.labels(map)]).toEqual([undefined, {}]);
  });

  it("takes the finalizer off again when an edit to release overtook it", async () => {
    await overtakenBy(() => replaceElsewhere(edited(graft, { mode: "release" })));
    expect([await cluster.labels(map), (await cluster.get(graft)).metadata.finalizers]).toEqual([
      {},
      undefined,
    ]);
  });

  it.each([
    ["an edit", (braked) => edited(braked, { set: labelled({ b: "2" }) })],
    ["the deletion", () => undefined],
  ])(
    "heeds the brake, and ends, when %s overtook it",
    async (_by, next) => {
      const braked = await cluster.apply(edited(graft, { maxRemovals: 0 }));
      const spec = next({ ...graft, spec: braked.spec });
      await overtakenBy(() => (spec ? cluster.apply(spec) : cluster.delete(graft)));
      expect([(await cluster.get(graft)).status.stale, await cluster.labels(map)]).toEqual([
        true,
        { a: "1" },
      ]);
      await sweepElsewhere();
      expect([await cluster.reason(graft), await cluster.labels(map)]).toEqual(["RemovalsHeld", { a: "1" }]);
    },
    15_000,
  );
});

it.each([
  ["deleted", deleteElsewhere],
  ["edited", () => cluster.apply(edited(graft, { set: labelled({ a: "2" }) }))],
])("starts no sweep for a Graft that was %s since it was first read", async (_what, change) => {
  await sweepElsewhere();
  await cluster.apply(map);
  const isRead = (request) => isToGraft(request) && request.method === "GET";
  cluster.proxy.intercept(isRead, ({ forward }) => forward());
  const race = cluster.proxy.beforeWrite(change, isRead);
  expect(await cluster.sweepGraft(graft)).toMatchObject([{ outcome: "skipped" }]);
  expect([race.left, sentToMap()]).toEqual([0, []]);
});

it("releases a late write that ends after the invocation's deadline", async () => {
  await sweepElsewhere();
  await cluster.apply(map);
  const { now } = Date;
  const deadline = now() + 60_000;
  onTestFinished(() => vi.restoreAllMocks());
  cluster.proxy.beforeWrite(async () => {
    await deleteElsewhere();
    vi.spyOn(Date, "now").mockImplementation(() => now() + 61_000);
  }, isToMap);
  await cluster.sweepGraft(graft, { deadline });
  expect([await cluster.labels(map), sentToMap().length]).toEqual([{}, 2]);
});

it("undoes first writes freely, and others under the brake, when a person takes the finalizer off", async () => {
  await cluster.apply(map);
  await sweepElsewhere();
  const fresh = await cluster.apply(configMap(ns, "fresh", {}));
  await cluster.apply(edited(graft, { set: labelled({ a: "2" }), maxRemovals: 0 }));
  cluster.proxy.beforeWrite(async () => {
    await cluster.delete(graft);
    await cluster.patch(graft, { metadata: { finalizers: null } });
  }, isToMap);
  await cluster.sweepGraft(graft);
  expect([await cluster.labels(map), await cluster.labels(fresh)]).toEqual([{ a: "2" }, {}]);
});

it("keeps the finalizer when another has found a removal held since its own look", async () => {
  await cluster.apply(edited(graft, { maxRemovals: 0 }));
  await sweepElsewhere();
  await cluster.delete(graft);
  const race = cluster.proxy.beforeWrite(
    async () => {
      await cluster.apply(map);
      await cluster.apply(
        { ...map, metadata: { ...map.metadata, labels: { a: "1" } } },
        `kubegraft-graft.${ns}.${graft.metadata.name}`,
      );
      await sweepElsewhere();
    },
    ({ body }) => body?.metadata?.finalizers,
  );
  await cluster.sweepGraft(graft);
  expect([race.left, await cluster.reason(graft)]).toEqual([0, "RemovalsHeld"]);
});

/** An API server that has just started refuses every account for a moment, and so does one that has not yet seen a new role. */
describe("when its account is refused for a moment", () => {
  const isAsAccount = ({ headers }) => "impersonate-user" in headers;

  it("records what it wrote once the rights had come", async () => {
    await cluster.apply(map);
    const refused = refuse(isAsAccount, 1);
    await cluster.engine.invoke("graft", { type: "targets", refs: [refOf(map)], instance: graft.metadata });
    expect([refused.left, await cluster.labels(map)]).toEqual([0, { a: "1" }]);
    await deleteElsewhere();
    expect([await cluster.get(graft), await cluster.labels(map)]).toEqual([undefined, {}]);
  });

  it("does not let go of what it can release a moment later", async () => {
    await cluster.apply(map);
    await sweepElsewhere();
    await cluster.delete(graft);
    const refused = refuse((request) => isAsAccount(request) && request.path.endsWith("/configmaps"), 1);
    await cluster.sweepGraft(graft);
    expect(await cluster.reason(graft)).toBe("Forbidden");
    const results = await cluster.sweepGraft(graft);
    expect([refused.left, await cluster.get(graft), await cluster.labels(map)]).toEqual([0, undefined, {}]);
    expect(results).toMatchObject([{ target: { name: "late" }, outcome: "patched" }]);
  });
});
