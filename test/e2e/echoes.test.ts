/** Under `run`, which echoes are looked at. */
import { expect, it } from "vitest";
import { labelled, onConfigMaps, useGraftCluster } from "../support/grafts.js";
import { configMap, FLAG, flagged, miniService, namespace, nvcaSpec, unique } from "../support/objects.js";
import { functionsFlag } from "../support/own-function.js";
import { isWrite } from "../support/proxy.js";

const cluster = useGraftCluster();

/** Keeps the next matching write from the server until `release` is called. */
function holdWrite(matches = () => true) {
  const hold = {};
  const released = new Promise((resolve) => {
    hold.release = resolve;
  });
  const rule = cluster.proxy.beforeWrite(
    () => released,
    (request) => isWrite(request) && matches(request),
  );
  hold.reached = () => expect.poll(() => rule.left).toBe(0);
  return hold;
}

it("mends a slow write whose source changed meanwhile, after a later look has found nothing to do", async () => {
  const ns = await cluster.namespace();
  const service = await cluster.apply(miniService(unique("ms"), nvcaSpec(ns)));
  await cluster.configure({ workloadConfig: {} });
  const running = await cluster.run();
  const outcomes = () => running.results(service).map(({ outcome }) => outcome);
  await expect.poll(outcomes).toEqual(["unchanged"]);

  const hold = holdWrite();
  await cluster.apply(flagged(ns, true));
  await hold.reached();
  await cluster.delete(flagged(ns, true));
  await expect.poll(outcomes).toEqual(["unchanged", "unchanged"]);
  hold.release();
  await expect.poll(() => outcomes().slice(2, 4)).toEqual(["patched", "patched"]);
  expect((await cluster.get(service)).spec.workloadConfig?.featureFlags[FLAG]).toBeUndefined();
});

it("mends a new object whose source changed before the bridge knew of the object", async () => {
  const home = await cluster.namespace();
  const original = (value) => configMap(home, "original", { value });
  const ORIGINAL = `{ ...CONFIG_MAP, namespace: "${home}", name: "original", of: () => ({ namespace: "${home}", name: "original" }) }`;
  const copying = functionsFlag({
    copies: `{
      target: { ...CONFIG_MAP, name: "copy", reads: [] },
      sources: [{ ...NAMESPACE, reads: [], implies: ({ metadata }) => ({ namespace: metadata.name, name: "copy" }) }, ${ORIGINAL}],
      covers: [["data"]],
      want: async (_, read) => ({ fields: { data: (await read(CONFIG_MAP)).data } }),
    }`,
  });
  const valueIn = async (ns) => (await cluster.get(configMap(ns, "copy")))?.data.value;
  await cluster.apply(original("old"));
  await cluster.configure({ copies: {} });
  await cluster.run(copying);
  await expect.poll(() => valueIn(home)).toBe("old");

  const late = unique("late");
  const hold = holdWrite(({ path }) => path.includes(late));
  await cluster.apply(namespace(late));
  await hold.reached();
  await cluster.apply(original("new"));
  await expect.poll(() => valueIn(home)).toBe("new");
  hold.release();
  await expect.poll(() => valueIn(late)).toBe("new");
});

it("goes on with a rule that wants more once it sees its own write", async () => {
  const name = await cluster.namespace();
  const stepping = functionsFlag({
    steps: `{
      target: { ...NAMESPACE, name: "${name}", reads: [] },
      covers: [["metadata", "labels", "step"]],
      want: ({ metadata }) => ({ fields: { metadata: { labels: { step: metadata.labels.step ? "second" : "first" } } } }),
    }`,
  });
  await cluster.configure({ steps: {} });
  await cluster.run(stepping);
  await expect.poll(() => cluster.labels(namespace(name))).toEqual({ step: "second" });
});

it("settles a new Graft with one look at each target", async () => {
  const ns = await cluster.namespace();
  const maps = await cluster.applyAll(["a", "b", "c"].map((name) => configMap(ns, name, {})));
  await cluster.configure({ graft: {} });
  const running = await cluster.run();
  const graft = await cluster.install(onConfigMaps(ns, { set: labelled({ ours: "yes" }) }));
  await cluster.reaches(graft, "Settled");
  expect((await cluster.get(graft)).status).toMatchObject({ targets: 3, right: 3, pending: 0 });

  // The watch delivers in order, so the echoes have been heard once a later object is served.
  const later = await cluster.apply(configMap(ns, "later", {}));
  await expect.poll(() => running.results(later)).not.toEqual([]);
  for (const { metadata } of maps) {
    const requests = cluster.proxy.requests.filter(({ path }) =>
      path.endsWith(`/configmaps/${metadata.name}`),
    );
    expect(requests.map(({ method }) => method)).toEqual(["GET", "PATCH"]);
  }
});
