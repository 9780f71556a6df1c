/** `-f`, `--sandbox` and `test`, as the docs show them. */
import { expect, it } from "vitest";
import { stringify } from "yaml";
import { tolerating } from "../support/admitting.js";
import { useCluster } from "../support/cluster.js";
import { DEPLOYMENT, edited, graftOf, labelled, onConfigMaps, v1 } from "../support/grafts.js";
import { blocksIn } from "../support/manual.js";
import { configMap, controlledBy, deployment, namespace, podSpec, settingsMap } from "../support/objects.js";
import { cli } from "../support/process.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";

const cluster = useCluster();
const NO_CLUSTER = { env: { KUBECONFIG: "/no/such/kubeconfig" } };

it("passes the test of every recipe", { timeout: 240_000 }, async () => {
  const { code, stdout } = await cli(["test", "docs/recipes"], NO_CLUSTER);
  expect([code, stdout]).toEqual([0, expect.stringContaining("12 tests: 12 passed")]);
});

it("runs the tutorial's test, prints each miss, and fails one that never settles", async () => {
  const folder = scratchFolder();
  const [shop, shipper, test] = blocksIn("docs/tutorial.md", "yaml");
  for (const [name, text] of Object.entries({
    "shop.yaml": shop,
    "shipper.yaml": shipper,
    "a.test.yaml": test,
  }))
    scratchFile(name, text, folder);
  const rules = [{ name: "ml", create: true, labels: { cost: "1" } }];
  const ml = (labels) => namespace("ml", { labels });
  const copying = (from, to) =>
    onConfigMaps("default", {
      match: { names: [to] },
      sources: { s: { ...v1("ConfigMap"), name: from } },
      set: { data: { v: "${sources.s.data.v}!" } },
    });
  const tests = {
    "b.test.yaml": [
      { apply: [settingsMap({ namespaceMetadata: { rules } })] },
      { expect: [ml({ cost: "1" }), ml({ cost: "2", none: null })] },
      { absent: [ml()] },
    ],
    "c.test.yaml": [
      {
        apply: [
          copying("a", "b"),
          copying("b", "a"),
          ...["a", "b"].map((name) => configMap("default", name, { v: "" })),
        ],
      },
      { absent: [ml()] },
    ],
  };
  for (const [name, steps] of Object.entries(tests)) scratchFile(name, stringify({ steps }), folder);
  const { code, stdout } = await cli(["test", folder, "-o", "json"], NO_CLUSTER);
  expect([code, JSON.parse(stdout)]).toMatchObject([
    1,
    [
      { passed: true },
      {
        misses: [
          { object: "Namespace ml", problems: ['metadata.labels.cost: expected "2", found "1"'] },
          { problems: ["it exists"] },
        ],
      },
      { misses: [{ problems: expect.arrayContaining(["it does not settle in 10 sweeps"]) }] },
    ],
  ]);
});

it.each([
  ["steps: [{ aply: [a.yaml] }]", "did you mean apply"],
  ["steps: [{ apply: [none.yaml] }, { absent: [none.yaml] }]", "none.yaml: no such file"],
  ["steps: [{ apply: [{ apiVersion: v1, kind: Namespace, metadata: { name: a } }] }]", "so it tests nothing"],
  ["steps: [{ expect: [{ apiVersion: v1, kind: Namespace }] }]", "metadata.name is required"],
])("refuses the test %s", async (text, message) => {
  expect(await cli(["test", scratchFile("a.test.yaml", text)])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(message),
  });
});

it("runs Grafts from files with no CRD and no settings, and sees in a sandbox what it sees in the cluster", async () => {
  const ns = await cluster.namespace();
  const web = await cluster.apply(deployment(ns, "web", { labels: { tier: "gold" } }), "argo");
  await cluster.patch(web, { status: { replicas: 2 } }, "controller", "/status");
  const pod = {
    ...v1("Pod"),
    metadata: { namespace: ns, name: "web-1", ownerReferences: controlledBy(web) },
    spec: { containers: [{ ...podSpec.containers[0], securityContext: { privileged: true } }] },
  };
  const service = {
    ...v1("Service"),
    metadata: { namespace: ns, name: "web" },
    spec: { ports: [{ port: 80 }] },
  };
  await cluster.applyAll([pod, service]);
  const graft = graftOf(ns, { match: { kinds: [DEPLOYMENT] }, set: labelled({ tier: "iron", old: "1" }) });
  const flags = (...grafts) => grafts.flatMap((each) => ["-f", scratchFile("graft.yaml", each)]);
  expect(await cluster.cli(["run", "--once", ...flags(graft)])).toMatchObject({ code: 0 });
  expect(await cluster.cli(["diff", ...flags(graft)])).toMatchObject({ code: 0 });

  const owned = graftOf(ns, {
    match: { kinds: [v1("Pod")] },
    sources: { owner: { ...DEPLOYMENT, name: "${object.metadata.ownerReferences[0].name}" } },
    set: labelled({
      linked:
        "${sources.owner.metadata.uid == object.metadata.ownerReferences[0].uid}-${sources.owner.status.replicas}",
    }),
  });
  const preview = ["diff", "-o", "json", ...flags(edited(graft, { set: labelled({ fresh: "1" }) }), owned)];
  const live = JSON.parse((await cluster.cli(preview)).stdout);
  expect(live.map(({ results }) => results[0].changes)).toEqual([
    expect.arrayContaining([
      { path: "metadata.labels.old", from: "1" },
      { path: "metadata.labels.tier", from: "iron", to: "gold" },
    ]),
    [{ path: "metadata.labels.linked", to: "true-2" }],
  ]);
  const items = await Promise.all([pod, service, web].map(cluster.get));
  const dump = scratchFile("dump.yaml", stringify({ apiVersion: "v1", kind: "List", items }));
  expect(JSON.parse((await cli([...preview, "--sandbox", dump], NO_CLUSTER)).stdout)).toEqual(live);
});

it.each([
  [undefined, "1 workload will restart."],
  ["admission", "1 object will change."],
])("counts a restart in a sandbox only for a Graft that causes one: at %s", async (at, totals) => {
  const graft = graftOf("shop", { at, match: { workloads: "all" }, pod: tolerating("spot") });
  const args = [
    "-f",
    scratchFile("graft.json", graft),
    "--sandbox",
    scratchFile("web.json", deployment("shop", "web")),
  ];
  const { code, stdout } = await cli(["diff", ...args], NO_CLUSTER);
  expect([code, stdout.split("\n")[0]]).toEqual([1, totals]);
});
