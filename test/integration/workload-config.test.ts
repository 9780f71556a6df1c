import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { useCluster } from "../support/cluster.js";
import {
  configMap,
  entriesOf,
  FLAG,
  flagged,
  flagsMap,
  miniService,
  nvcaSpec,
  unique,
} from "../support/objects.js";
import { builtInCrds } from "../support/upstream.js";

const cluster = useCluster({ crds: () => builtInCrds("MiniService") });
const US = "kubegraft-workload-config";
const on = { featureFlags: { [FLAG]: true } };

async function workload(settings = {}) {
  await cluster.configure({ workloadConfig: { onRelease: "remove", maxRemovals: "unlimited", ...settings } });
  const ns = await cluster.namespace();
  const service = await cluster.create(miniService(unique("ms"), nvcaSpec(ns)));
  const reconcile = () => cluster.reconcile("workload-config", service);
  return {
    ns,
    service,
    reconcile,
    async save(content) {
      await cluster.apply(flagsMap(ns, content));
      return reconcile();
    },
    stored: async () => (await cluster.get(service)).spec.workloadConfig,
    nvcaWrites: (workloadConfig) =>
      cluster.apply(miniService(service.metadata.name, { workloadConfig }), "miniservice-controller"),
  };
}

it("names each ConfigMap in its own warnings and errors, though their texts are equal", async () => {
  for (const { ns, save } of [await workload(), await workload()]) {
    expect((await save({ featureFlags: { Other: true } })).warnings).toEqual([
      expect.stringContaining(`${ns}/`),
    ]);
    expect((await save({ featureFlags: { [FLAG]: 3 } })).reason).toContain(`${ns}/`);
  }
});

it("judges the same text afresh when the known flags change", async () => {
  const { save, stored } = await workload({ flags: ["Other"] });
  await save({ featureFlags: { Other: true } });
  expect(await stored()).toEqual({ featureFlags: { Other: true } });
  await cluster.configure({ workloadConfig: {} });
  expect((await save({ featureFlags: { Other: true } })).warnings.join()).toContain("unknown flag");
});

it("applies exactly the workload config, and owns exactly that", async () => {
  const { ns, service, save } = await workload();
  expect((await save(on)).changes).toEqual([{ path: `spec.workloadConfig.featureFlags.${FLAG}`, to: true }]);
  const { name, uid } = service.metadata;
  expect(cluster.proxy.writes.map(({ body }) => body)).toEqual([
    {
      apiVersion: service.apiVersion,
      kind: "MiniService",
      metadata: { name, uid },
      spec: { workloadConfig: on },
    },
  ]);
  const after = await cluster.get(service);
  expect(after.spec).toEqual({ ...nvcaSpec(ns), workloadConfig: on });
  expect(entriesOf(after, US).map(({ operation, fieldsV1 }) => [operation, fieldsV1])).toEqual([
    [
      "Apply",
      { "f:spec": { "f:workloadConfig": { ".": {}, "f:featureFlags": { ".": {}, [`f:${FLAG}`]: {} } } } },
    ],
  ]);
  expect(entriesOf(after, "creator")).toEqual(entriesOf(service, "creator"));
});

it("follows a ConfigMap to each MiniService of its namespace, and to no other", async () => {
  const [{ ns, service }, bystander] = [await workload(), await workload()];
  const sibling = await cluster.create(miniService(unique("sibling"), nvcaSpec(ns)));
  await cluster.applyAll([flagged(ns, true), flagged(bystander.ns, true)]);
  const results = await cluster.invoke("workload-config", flagged(ns, true));
  expect(results.map(({ target, outcome }) => [target.name, outcome])).toEqual([
    [service.metadata.name, "patched"],
    [sibling.metadata.name, "patched"],
  ]);
  expect(await bystander.stored()).toBeUndefined();
});

it("stores false as a value", async () => {
  const { save, stored } = await workload();
  await save(`featureFlags:\n  ${FLAG}: "Off"\n`);
  expect(await stored()).toEqual({ featureFlags: { [FLAG]: false } });
});

it("drops an unknown flag, and suggests the nearest known one", async () => {
  const { save, stored } = await workload({ flags: [FLAG, "Turbo"] });
  const { warnings } = await save({
    featureFlags: { statusByWorker: "maybe", Turbo: true },
    extra: 1,
  });
  expect(warnings).toEqual([
    expect.stringContaining('line 4: ignored the unknown key "extra"'),
    expect.stringContaining(`line 2: dropped the unknown flag "statusByWorker"; did you mean ${FLAG}?`),
  ]);
  expect(await stored()).toEqual({ featureFlags: { Turbo: true } });
});

it.each(["featureFlags: {}", "featureFlags:", "{}"])(
  "retires a known flag that %j does not name, whoever set it",
  async (text) => {
    const { save, stored, nvcaWrites, reconcile } = await workload();
    await nvcaWrites({ featureFlags: { [FLAG]: true, Theirs: true } });
    await save(text);
    expect(await stored()).toEqual({ featureFlags: { Theirs: true } });
    expect((await reconcile()).outcome).toBe("unchanged");
  },
);

describe("releases what it owns, and leaves no null or empty map", () => {
  it.each([
    ["an empty document", (ns) => cluster.apply(flagsMap(ns, ""))],
    ["only comments", (ns) => cluster.apply(flagsMap(ns, "---\n# nothing\n"))],
    ["no key", (ns) => cluster.apply(configMap(ns, "nvcf-workload-config", { other: "x" }))],
    ["no ConfigMap", (ns) => cluster.delete(flagsMap(ns, ""))],
    ["no flags", (ns) => cluster.apply(flagsMap(ns, "featureFlags: {}"))],
  ])("for %s", async (_, change) => {
    const { ns, service, save, reconcile } = await workload();
    await save(on);
    await change(ns);
    expect((await reconcile()).outcome).toBe("patched");
    const after = await cluster.get(service);
    expect(after.spec).toEqual(nvcaSpec(ns));
    expect(entriesOf(after, US)).toEqual([]);
  });

  it("but not a flag that another manager added beside ours", async () => {
    const { ns, service, save, reconcile } = await workload();
    await save(on);
    await cluster.patch(service, { spec: { workloadConfig: { featureFlags: { Theirs: true } } } });
    await save("");
    expect((await cluster.get(service)).spec).toEqual({
      ...nvcaSpec(ns),
      workloadConfig: { featureFlags: { Theirs: true } },
    });
    expect((await reconcile()).outcome).toBe("unchanged");
  });

  it("but not a flag that arrives between its read and its write", async () => {
    const { service, save, stored, reconcile } = await workload();
    const theirs = (Theirs) =>
      cluster.patch(service, { spec: { workloadConfig: { featureFlags: { Theirs } } } });
    await save(on);
    cluster.proxy.beforeWrite(() => theirs(true));
    await save("");
    expect(await stored()).toEqual({ featureFlags: { Theirs: true } });
    await theirs(null);
    await reconcile();
    expect(await stored()).toBeUndefined();
  });

  it.each([[{ featureFlags: { Injected: true } }], [{ featureFlags: {}, Injected: true }]])(
    "but not a key that nobody owns, as a webhook adds it (%#)",
    async (injected) => {
      const { service, save, stored, reconcile } = await workload();
      await save(on);
      const { managedFields } = (await cluster.get(service)).metadata;
      await cluster.patch(service, { spec: { workloadConfig: injected } });
      await cluster.patch(service, { metadata: { managedFields } });
      await save("");
      expect((await reconcile()).outcome).toBe("unchanged");
      expect(await stored()).toEqual(injected);
    },
  );

  it("but not a flag that another manager took over from us", async () => {
    const { service, save, stored } = await workload();
    await save(on);
    await cluster.patch(service, { spec: { workloadConfig: { featureFlags: { [FLAG]: false } } } });
    await save("");
    expect(await stored()).toEqual({ featureFlags: { [FLAG]: false } });
  });
});

it.each([
  ["broken YAML", "featureFlags: {a\n", /line \d: invalid YAML/],
  [
    "no boolean",
    `featureFlags:\n  ${FLAG}: maybe\n`,
    `line 2: featureFlags.${FLAG} must be true or false, not "maybe"`,
  ],
  ["no value", `featureFlags:\n  ${FLAG}:\n`, "must be true or false"],
  [
    "a misspelled section",
    `featureflag:\n  ${FLAG}: true\n`,
    "featureflag is an unknown key; did you mean featureFlags?",
  ],
  ["a list of flags", `featureFlags: [${FLAG}]\n`, "featureFlags must be a map, not a list"],
  ["plain text", "hello", 'the document must be a map, not "hello"'],
])("rejects %s, and keeps the last good value", async (_, text, cause) => {
  const { ns, save, stored } = await workload();
  await save(on);
  const { outcome, reason } = await save(text);
  expect(outcome).toBe("rejected");
  expect(reason).toContain(`ConfigMap ${ns}/nvcf-workload-config, config.yaml`);
  expect(reason).toMatch(cause);
  expect(await stored()).toEqual(on);
});

it("rejects a file that kubectl stored as binary data", async () => {
  const { ns, save, stored, reconcile } = await workload();
  await save(on);
  const binaryData = { "config.yaml": Buffer.from("\uFEFFfeatureFlags: {}", "utf16le").toString("base64") };
  await cluster.apply({ ...configMap(ns, "nvcf-workload-config"), binaryData });
  expect(await reconcile()).toMatchObject({
    outcome: "rejected",
    reason: expect.stringContaining("not UTF-8"),
  });
  expect(await stored()).toEqual(on);
});

it.each([US, "miniservice-controller"])(
  "as %s, leaves NVCA's value alone where there is no ConfigMap",
  async (fieldManager) => {
    const { nvcaWrites, reconcile, stored } = await workload({ fieldManager });
    await nvcaWrites(on);
    await reconcile();
    expect(cluster.proxy.writes).toEqual([]);
    expect(await stored()).toEqual(on);
  },
);

it("takes over NVCA's ownership under its manager name", async () => {
  const { service, nvcaWrites, save, stored } = await workload({ fieldManager: "miniservice-controller" });
  await nvcaWrites(on);
  await save({ featureFlags: { [FLAG]: false } });
  expect((await cluster.get(service)).metadata.managedFields.map(({ manager }) => manager).sort()).toEqual([
    "creator",
    "miniservice-controller",
  ]);
  await save("");
  expect(await stored()).toBeUndefined();
});

it.each([undefined, 7, "../kube-system"])(
  "reads no ConfigMap for a MiniService whose namespace is %j",
  async (namespace) => {
    await cluster.configure({ workloadConfig: { onRelease: "remove" } });
    const service = await cluster.create(miniService(unique("odd"), { namespace }));
    expect((await cluster.reconcile("workload-config", service)).outcome).toBe("unchanged");
    expect(cluster.proxy.requests.filter(({ path }) => path.includes("nvcf-workload-config"))).toEqual([]);
  },
);

it.each(["restore", "remove"])(
  "with %s, never changes a foreign flag, and a second reconcile is a no-op, whatever came before",
  async (onRelease) => {
    const flags = (...names) =>
      fc.dictionary(fc.constantFrom(...names), fc.boolean(), { noNullPrototype: true });
    const step = fc.record({
      theirs: flags("A", "X", "Y"),
      ours: fc.option(flags("A", "B")),
      byPatch: fc.boolean(),
    });
    const property = fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 5 }), async (steps) => {
      const { service, save, stored, reconcile, nvcaWrites } = await workload({
        flags: ["A", "B"],
        onRelease,
      });
      const only = async (...names) =>
        names.map(await stored().then((config) => (name) => config?.featureFlags?.[name]));
      for (const { theirs, ours, byPatch } of steps) {
        if (byPatch) await cluster.patch(service, { spec: { workloadConfig: { featureFlags: theirs } } });
        else await nvcaWrites({ featureFlags: theirs });
        const foreign = await only("X", "Y");
        await save(ours ? { featureFlags: ours } : "");
        expect(await only("X", "Y")).toEqual(foreign);
        if (ours) expect(await only("A", "B")).toEqual([ours.A, ours.B]);
        expect((await reconcile()).outcome).toBe("unchanged");
      }
    });
    await fc.assert(property, { numRuns: 50 });
  },
);
