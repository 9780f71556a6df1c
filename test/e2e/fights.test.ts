import { expect, it } from "vitest";
import { NAMESPACE } from "../../shared/kube/objects.js";
import { useCluster } from "../support/cluster.js";
import { namespace, podCliqueSet, podGang } from "../support/objects.js";

const cluster = useCluster();
const eventsAbout = async (name) =>
  (await cluster.list({ apiVersion: "v1", kind: "Event" })).filter(
    ({ involvedObject }) => involvedObject.name === name,
  );

/** Undoes our work on a namespace as soon as its watch shows it. */
function rival(ns, isOurs, undo) {
  const aborter = new AbortController();
  const from = { resourceVersion: ns.metadata.resourceVersion, seconds: 120, signal: aborter.signal };
  const fighting = (async () => {
    for await (const { object } of cluster.client.watch({ ...NAMESPACE, name: ns.metadata.name }, from)) {
      if (isOurs(object.metadata.labels)) await cluster.patch(ns, { metadata: { labels: undo() } }, "rival");
    }
  })().catch(() => {});
  return () => {
    aborter.abort();
    return fighting;
  };
}

it("backs off from each kind of rival, names it and the field, spares other targets, and recovers", async () => {
  const names = ["overwritten", "deleted", "restored"];
  const [overwritten, deleted, restored, peaceful] = await cluster.applyAll(
    [...names, "peaceful"].map((name) => namespace(name, { labels: { team: "ml", old: "x" } })),
  );
  let count = 0;
  const stops = [
    rival(
      overwritten,
      ({ a }) => a === "ours",
      () => ({ a: `theirs-${count++}`, counter: `${count}` }),
    ),
    rival(
      deleted,
      ({ a }) => a === "ours",
      () => ({ a: null }),
    ),
    rival(
      restored,
      ({ old }) => !old,
      () => ({ old: "x" }),
    ),
  ];
  await cluster.configure({
    namespaceMetadata: {
      // Each write is then one request, and the test counts requests.
      onRelease: "remove",
      rules: [{ selector: { matchLabels: { team: "ml" } }, labels: { a: "ours" }, removeLabels: ["old"] }],
    },
  });
  const running = await cluster.run(["--resync", "1s", "--port", "0"]);
  const [, url] = await running.prints(/"url":"([^"]+)"/);

  // The wait of 16 s covers the rest of the first 20.
  for (const name of names) await running.prints(new RegExp(`Namespace ${name}: .* backing off for 16 s`));
  const writes = names.map(
    (name) => cluster.proxy.writes.filter(({ path }) => path.endsWith(`/${name}`)).length,
  );
  expect(Math.max(...writes)).toBeLessThanOrEqual(12);
  expect(await (await fetch(`${url}/metrics`)).text()).toContain(
    'kubegraft_fights_active{function="namespace-metadata"} 3',
  );
  await expect
    .poll(() => Promise.all(names.map(eventsAbout)))
    .toMatchObject([
      [
        {
          type: "Warning",
          reason: "FieldFight",
          count: 5,
          message: expect.stringMatching(/^rival keeps reverting metadata.labels.a,/),
        },
      ],
      [{ message: expect.stringMatching(/leaves no record.* keeps reverting metadata.labels.a,/) }],
      [{ message: expect.stringMatching(/^rival keeps reverting metadata.labels.old,/) }],
    ]);

  await cluster.patch(peaceful, { metadata: { labels: { a: "once" } } });
  await expect.poll(() => cluster.labels(peaceful)).toEqual({ team: "ml", a: "ours" });
  expect((await cluster.labels(overwritten)).a).not.toBe("ours");
  await Promise.all(stops.map((stop) => stop()));
  for (const ns of [overwritten, deleted, restored]) {
    await expect
      .poll(async () => ({ ...(await cluster.labels(ns)), counter: undefined }))
      .toEqual({ team: "ml", a: "ours" });
  }
});

it("sees no fight in frequent honest edits, of a source or of a selected label", async () => {
  await cluster.configure({
    podgangAnnotations: {},
    namespaceMetadata: { rules: [{ selector: { matchLabels: { on: "true" } }, labels: { b: "ours" } }] },
  });
  const ns = await cluster.namespace();
  const gang = await cluster.apply(podGang(await cluster.apply(podCliqueSet(ns, "set")), "gang"));
  const running = await cluster.run();
  for (let edit = 0; edit < 40; edit++) {
    const on = edit % 2 === 0;
    const annotations = on ? { queue: "a" } : {};
    await cluster.applyAll([
      podCliqueSet(ns, "set", { annotations }),
      namespace(ns, { labels: { on: `${on}` } }),
    ]);
    await expect
      .poll(async () => [await cluster.annotations(gang), (await cluster.labels(namespace(ns))).b])
      .toEqual([annotations, on ? "ours" : undefined]);
  }
  expect(running.stderr).not.toContain("backing off");
});
