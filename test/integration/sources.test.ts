import { describe, expect, it } from "vitest";
import { CONFIG_MAP } from "../../shared/kube/objects.js";
import { useCluster } from "../support/cluster.js";
import { configMap, deployment, namespace } from "../support/objects.js";
import { govern, trial } from "../support/trial.js";

const cluster = useCluster({ crds: () => [], functions: [trial] });
const covers = [["metadata", "annotations"]];
const saying = (said) => ({ fields: { metadata: { annotations: { said } } } });
const saidOn = async (object) => (await cluster.annotations(object)).said;
const allValues = async (_, read) => saying((await read.all(CONFIG_MAP)).map(({ data }) => data.v).join());

async function workloadWithMaps(source, wish = allValues) {
  const ns = await cluster.namespace();
  const maps = ["b", "a", "c"].map((name) =>
    configMap(ns, name, { v: name }, { labels: { pick: `${name !== "c"}` } }),
  );
  const [web] = await cluster.applyAll([deployment(ns, "web"), ...maps]);
  const target = { apiVersion: "apps/v1", kind: "Deployment", namespace: ns };
  const sources = [{ ...CONFIG_MAP, ...source(ns) }];
  return { ns, web, rule: await govern(cluster, web, { target, covers, sources, wish }) };
}

it("gives a source with no reads whole", async () => {
  const { web, rule } = await workloadWithMaps(
    (ns) => ({ namespace: ns, name: "a" }),
    async (_, read) => saying((await read(CONFIG_MAP)).data.v),
  );
  await rule.sweep();
  expect(await saidOn(web)).toBe("a");
});

it.each([
  [
    "a list from of",
    () => ({ of: ({ metadata }) => ["b", "missing", "a"].map((name) => ({ ...metadata, name })) }),
  ],
  ["a selector", (ns) => ({ namespace: ns, selector: { matchLabels: { pick: "true" } } })],
  [
    "a selector in the target's namespace",
    () => ({
      namespaceOf: ({ metadata }) => metadata.namespace,
      selector: { matchExpressions: [{ key: "pick", operator: "NotIn", values: ["false"] }] },
    }),
  ],
  [
    "names in the source's own namespace",
    (ns) => ({ namespace: ns, of: () => [{ name: "b" }, { name: "a" }] }),
  ],
  ["several names", (ns) => ({ namespace: ns, name: ["b", "a"] })],
])("reads all the sources of %s in order, and follows a change to one", async (_, source) => {
  const { ns, web, rule } = await workloadWithMaps(source);
  await rule.sweep();
  expect(await saidOn(web)).toBe("a,b");
  await cluster.invoke("trial", await cluster.patch(configMap(ns, "b"), { data: { v: "new" } }));
  expect(await saidOn(web)).toBe("a,new");
});

it.each([
  ["a Promise", async () => ({ name: "a" }), "must return { namespace?, name }"],
  ["a bare name", () => "a", "must return { namespace?, name }"],
  ["a list, read as one", () => [{ name: "a" }], "read it with read.all"],
])("rejects an of that returns %s, and removes nothing", async (_, of, reason) => {
  const { web, rule } = await workloadWithMaps(() => ({ of }), saying("before"));
  await rule.sweep();
  const result = await rule.once(async (_web, read) => saying((await read(CONFIG_MAP))?.data.v));
  expect([result.reason, await saidOn(web)]).toEqual([expect.stringContaining(reason), "before"]);
});

describe("a store that resumes a list elsewhere than etcd does", () => {
  const startOf = ({ query }) => query.continue && JSON.parse(Buffer.from(query.continue, "base64url")).start;
  const isMoved = (request) => startOf(request)?.endsWith("\0") === false;
  const resumingAt =
    (moved) =>
    async ({ request, respond }) => {
      const token = JSON.parse(Buffer.from(request.query.continue, "base64url"));
      const next = Buffer.from(JSON.stringify({ ...token, start: moved(token.start) })).toString("base64url");
      respond(200, await cluster.call("GET", request.path, { query: { ...request.query, continue: next } }));
    };

  it.each([
    ["after the key", resumingAt((start) => `${start}\0`)],
    ["as if names had another order", resumingAt((start) => `${start.slice(0, -2)}9`)],
    ["nowhere, with 410", ({ respond }) => respond(410, {})],
    ["nowhere, with 400", ({ respond }) => respond(400, {})],
  ])("loses and misses no label when it resumes %s", async (_, act) => {
    const prefix = await cluster.namespace();
    const names = Array.from({ length: 30 }, (_name, index) => `${prefix}-${10 + index}`);
    await cluster.applyAll(names.map((name) => namespace(name, { labels: { cost: "1" } })));
    const children = await cluster.applyAll(names.map((name) => configMap(name, "child", {})));
    const rules = [
      {
        from: { apiVersion: "v1", kind: "Namespace" },
        to: { apiVersion: "v1", kind: "ConfigMap" },
        labels: ["cost"],
      },
    ];
    await cluster.configure({ propagate: { rules } });
    const store = cluster.proxy.intercept(isMoved, act, 1000);
    for (const _sweep of [1, 2]) {
      const input = JSON.stringify({
        targets: names.map((name) => ({ ...CONFIG_MAP, namespace: name, name: "child" })),
      });
      expect((await cluster.cli(["invoke", "propagate", "-"], { input })).code).toBe(0);
      expect(await Promise.all(children.map(cluster.labels))).toEqual(names.map(() => ({ cost: "1" })));
    }
    expect(store.left).toBeLessThan(1000);
  });
});
