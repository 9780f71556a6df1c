import fc from "fast-check";
import { beforeAll, expect, it } from "vitest";
import { CONFIG_MAP, keyOf, NAMESPACE } from "../../shared/kube/objects.js";
import { scan } from "../../shared/kube/scan.js";
import { clientFor, useCluster } from "../support/cluster.js";
import { configMap, namespace } from "../support/objects.js";

const cluster = useCluster({ crds: () => [] });

// "a-b/x" sorts before "a/x", since the server orders by the joined key.
const places = ["a", "a-b", "a0", "b"];
const names = ["x", "x.y", "x-1", ...Array.from({ length: 120 }, (_, index) => `n${index}`)];
const all = places.flatMap((place) => names.map((name) => ({ namespace: place, name })));
const present = all.filter((_, index) => index % 3 !== 1);

beforeAll(async () => {
  await cluster.applyAll(places.map((place) => namespace(place)));
  await cluster.applyAll(present.map((each) => configMap(each.namespace, each.name, { a: "1" })));
});

it("settles each name as a single read would, in any collection", async () => {
  const client = clientFor(cluster.kubeconfig);
  const exists = new Set(present.map(keyOf));
  const scopes = fc.constantFrom({}, { namespace: "a" }, { name: "x" }, { metadataOnly: true });
  const property = fc.asyncProperty(fc.shuffledSubarray(all), scopes, async (chosen, scope) => {
    const wanted = chosen.filter(
      (each) =>
        each.namespace === (scope.namespace ?? each.namespace) && each.name === (scope.name ?? each.name),
    );
    const settled = await scan(client, { ...CONFIG_MAP, ...scope }, wanted);
    expect(
      [...settled].filter(
        ([key, object]) => exists.has(key) !== (object !== undefined && keyOf(object.metadata) === key),
      ),
    ).toEqual([]);
  });
  await fc.assert(property, { numRuns: 40 });
});

it("skips to a run of names at the end of a collection, past a straggler", async () => {
  const wanted = [present[20], ...present.filter((each) => each.namespace === "b")];
  const settled = await scan(clientFor(cluster.kubeconfig), CONFIG_MAP, wanted);
  expect(settled.size).toBe(wanted.length);
  expect(cluster.proxy.requests.map(({ query }) => Number(query.limit))).toEqual([
    1,
    32,
    32,
    wanted.length - 1,
  ]);
});

it("concludes no absence from a continue token that it does not understand", async () => {
  const firstPage = await cluster.call("GET", "/api/v1/configmaps", { query: { limit: 1 } });
  cluster.proxy.intercept(
    () => true,
    ({ respond }) => respond(200, { ...firstPage, metadata: { continue: "opaque" } }),
  );
  const settled = await scan(clientFor(cluster.kubeconfig), CONFIG_MAP, all);
  expect([...settled.values()]).toEqual([expect.objectContaining(firstPage.items[0])]);
});

it("reads a cluster-scoped kind by the page too, from the middle of its collection", async () => {
  const made = await cluster.applyAll(
    Array.from({ length: 200 }, (_, index) => namespace(`n-${100 + index}`)),
  );
  const wanted = made.slice(50, 150).map(({ metadata: { name } }) => ({ name }));
  const settled = await scan(clientFor(cluster.kubeconfig), NAMESPACE, wanted);
  expect([...settled.values()].map(({ metadata: { name } }) => ({ name }))).toEqual(wanted);
  expect(cluster.proxy.requests).toHaveLength(3);
});
