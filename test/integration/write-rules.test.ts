import { describe, expect, it } from "vitest";
import { useCluster } from "../support/cluster.js";
import {
  deployment,
  entriesOf,
  FLAG,
  flagged,
  labelsOf,
  miniService,
  namespace,
  nvcaSpec,
  refOf,
  unique,
} from "../support/objects.js";
import { isWrite } from "../support/proxy.js";

const cluster = useCluster();
const US = "kubegraft-namespace-metadata";

/** A namespace that another manager made, and settings with one rule for it. */
async function governed(rule, metadata = {}) {
  const ns = await cluster.apply(namespace(unique("ns"), metadata));
  const want = (next, section = {}) =>
    cluster.configure({
      namespaceMetadata: { onRelease: "remove", ...section, rules: [{ name: ns.metadata.name, ...next }] },
    });
  await want(rule);
  return {
    ns,
    name: ns.metadata.name,
    want,
    reconcile: (options) => cluster.reconcile("namespace-metadata", ns, options),
  };
}

describe("read live, compare first", () => {
  it("does not write a second time", async () => {
    const { ns, reconcile } = await governed({ labels: { a: "1" } });
    expect(await reconcile()).toEqual({
      target: refOf(ns),
      outcome: "patched",
      code: "patched",
      changes: [{ path: "metadata.labels.a", to: "1" }],
      warnings: [],
    });
    expect((await reconcile()).outcome).toBe("unchanged");
    expect(cluster.proxy.writes).toHaveLength(1);
  });

  it("does not claim a value that another manager already has right", async () => {
    const { reconcile } = await governed({ labels: { a: "1" } }, { labels: { a: "1" } });
    expect((await reconcile()).outcome).toBe("unchanged");
    expect(cluster.proxy.writes).toEqual([]);
  });

  it("warns when the server takes a write and does not store it", async () => {
    const { ns, reconcile } = await governed({ labels: { a: "1" } });
    cluster.proxy.intercept(isWrite, ({ respond }) => respond(200, ns));
    expect((await reconcile()).warnings).toEqual([
      expect.stringContaining("did not store metadata.labels.a"),
    ]);
  });

  it("reads the settings anew for each invocation", async () => {
    const { ns, want, reconcile } = await governed({ labels: { a: "1" } });
    await reconcile();
    await want({ labels: { a: "2" } });
    expect((await reconcile()).changes).toEqual([{ path: "metadata.labels.a", from: "1", to: "2" }]);
    expect(await cluster.labels(ns)).toEqual({ a: "2" });
  });
});

describe("send only our fields", () => {
  it("applies the wanted keys and the uid, and nothing else", async () => {
    const { ns, name, reconcile } = await governed(
      { labels: { a: "1" }, annotations: {} },
      { labels: { theirs: "x" } },
    );
    await reconcile();
    const [request] = cluster.proxy.writes;
    expect(request).toMatchObject({
      contentType: "application/apply-patch+yaml",
      query: { fieldManager: US, force: "true" },
    });
    expect(request.body).toEqual({
      apiVersion: "v1",
      kind: "Namespace",
      metadata: { name, uid: ns.metadata.uid, labels: { a: "1" } },
    });
  });

  it("does not conflict with a foreign edit between its read and its write", async () => {
    const { ns, reconcile } = await governed({ labels: { a: "1" } });
    cluster.proxy.beforeWrite(() => cluster.patch(ns, { metadata: { labels: { late: "x" } } }));
    await reconcile();
    expect(cluster.proxy.writes.map(({ status }) => status)).toEqual([200]);
    expect(await cluster.labels(ns)).toEqual({ a: "1", late: "x" });
  });

  it("takes a contested key, names its owner, and leaves the rest of the map", async () => {
    const { ns, reconcile } = await governed(
      { labels: { a: "ours" } },
      { labels: { a: "theirs", b: "theirs" } },
    );
    expect((await reconcile()).changes).toEqual([
      { path: "metadata.labels.a", from: "theirs", to: "ours", takenFrom: ["other"] },
    ]);
    expect(await cluster.labels(ns)).toEqual({ a: "ours", b: "theirs" });
  });
});

describe("pin the uid", () => {
  it("does not bring back an object deleted between read and write", async () => {
    const { ns, reconcile } = await governed({ labels: { a: "1" } });
    cluster.proxy.beforeWrite(() => cluster.purge(ns));
    expect(await reconcile()).toMatchObject({ outcome: "skipped", reason: "it does not exist" });
    expect(cluster.proxy.writes.map(({ status }) => status)).toEqual([409]);
    expect(await cluster.get(ns)).toBeUndefined();
  });

  it("does not land on a successor, and decides for it afresh", async () => {
    const [before, after] = [await cluster.namespace(), await cluster.namespace()];
    await cluster.configure({ workloadConfig: { onRelease: "remove" } });
    await cluster.applyAll([flagged(before, true), flagged(after, false)]);
    const first = await cluster.apply(miniService(unique("ms"), nvcaSpec(before)));
    cluster.proxy.beforeWrite(async () => {
      await cluster.purge(first);
      await cluster.apply(miniService(first.metadata.name, nvcaSpec(after)));
    });
    expect((await cluster.reconcile("workload-config", first)).outcome).toBe("patched");
    expect(cluster.proxy.writes.map(({ status }) => status)).toEqual([422, 200]);
    expect((await cluster.get(first)).spec).toEqual({
      ...nvcaSpec(after),
      workloadConfig: { featureFlags: { [FLAG]: false } },
    });
  });
});

describe("stop wanting a field, and it goes", () => {
  it("leaves the key out, where null would store an empty label", async () => {
    const { ns, want, reconcile } = await governed({ labels: { a: "1", b: "2" } });
    await reconcile();
    await want({ labels: { b: "2" } });
    expect((await reconcile()).changes).toEqual([{ path: "metadata.labels.a", from: "1" }]);
    expect(await cluster.labels(ns)).toEqual({ b: "2" });
    await want({});
    await reconcile();
    expect(entriesOf(await cluster.get(ns), US)).toEqual([]);
    expect(JSON.stringify(cluster.proxy.writes.map(({ body }) => body))).not.toContain("null");
  });

  it("names the manager that keeps a shared key alive", async () => {
    const { ns, name, want, reconcile } = await governed({ labels: { a: "1" } });
    await reconcile();
    await cluster.apply(namespace(name, { labels: { a: "1" } }), "argocd");
    await want({});
    expect(await reconcile()).toMatchObject({
      outcome: "patched",
      changes: [],
      warnings: [expect.stringMatching(/labels\.a .*argocd/)],
    });
    expect(await cluster.labels(ns)).toEqual({ a: "1" });
    expect((await reconcile()).outcome).toBe("unchanged");
  });

  it("leaves a key whose ownership a restore wiped, until it is retired by name", async () => {
    const { ns, want, reconcile } = await governed({ labels: { a: "1", b: "1" } });
    await reconcile();
    await cluster.patch(ns, { metadata: { managedFields: [{}] } });
    await want({ labels: { b: "2" } });
    expect((await reconcile()).changes).toEqual([
      { path: "metadata.labels.b", from: "1", to: "2", takenFrom: ["before-first-apply"] },
    ]);
    expect(await cluster.labels(ns)).toEqual({ a: "1", b: "2" });
    await want({ labels: { b: "2" }, removeLabels: ["a"] });
    await reconcile();
    expect(await cluster.labels(ns)).toEqual({ b: "2" });
  });

  it("does not count an Update entry under its name as its own", async () => {
    const { ns, reconcile } = await governed({});
    await cluster.patch(ns, { metadata: { labels: { patched: "x" } } }, US);
    expect((await reconcile()).outcome).toBe("unchanged");
    expect(await cluster.labels(ns)).toEqual({ patched: "x" });
  });
});

describe("guard what removes another's field", () => {
  it("retires by a JSON Patch that holds the version read, and leaves no Update entry", async () => {
    const { ns, reconcile } = await governed(
      { labels: { a: "1" }, removeLabels: ["old"] },
      { labels: { old: "x" } },
    );
    expect((await reconcile()).changes).toHaveLength(2);
    expect(cluster.proxy.writes[0].body).toEqual(
      expect.arrayContaining([
        { op: "replace", path: "/metadata/resourceVersion", value: ns.metadata.resourceVersion },
        { op: "remove", path: "/metadata/labels/old" },
      ]),
    );
    const after = await cluster.get(ns);
    expect(labelsOf(after)).toEqual({ a: "1" });
    expect(entriesOf(after, US).map(({ operation }) => operation)).toEqual(["Apply"]);
  });

  it("does not retire a key of a namespace that stopped matching after the read", async () => {
    const ns = await cluster.apply(namespace(unique("ns"), { labels: { tier: "guarded", old: "x" } }));
    await cluster.configure({
      namespaceMetadata: {
        rules: [{ selector: { matchLabels: { tier: "guarded" } }, removeLabels: ["old"] }],
      },
    });
    cluster.proxy.beforeWrite(() => cluster.patch(ns, { metadata: { labels: { tier: "free" } } }));
    expect((await cluster.reconcile("namespace-metadata", ns)).outcome).toBe("unchanged");
    expect(await cluster.labels(ns)).toEqual({ tier: "free", old: "x" });
  });

  it("reports a retirement that was stored before the hand-back was refused", async () => {
    const { reconcile } = await governed(
      { labels: { a: "1" }, removeLabels: ["old"] },
      { labels: { old: "x" } },
    );
    let writes = 0;
    cluster.proxy.fail((request) => isWrite(request) && ++writes > 1, 403);
    expect(await reconcile()).toMatchObject({
      outcome: "rejected",
      changes: expect.arrayContaining([expect.objectContaining({ path: "metadata.labels.old", from: "x" })]),
    });
  });
});

describe("retry from the read", () => {
  const reads = (name) =>
    cluster.proxy.requests.filter(({ method, path }) => method === "GET" && path.endsWith(name));

  it.each([401, 409, 429, 500, 503])("reads again after %i", async (status) => {
    const { name, reconcile } = await governed({ labels: { a: "1" } });
    cluster.proxy.fail(isWrite, status, 2);
    expect((await reconcile()).outcome).toBe("patched");
    expect(reads(name)).toHaveLength(3);
  });

  it("reads again after a broken connection", async () => {
    const { name, reconcile } = await governed({ labels: { a: "1" } });
    cluster.proxy.intercept(isWrite, ({ cut }) => cut());
    expect((await reconcile()).outcome).toBe("patched");
    expect(reads(name)).toHaveLength(2);
  });

  it("waits as long as Retry-After asks", async () => {
    const { reconcile } = await governed({ labels: { a: "1" } });
    cluster.proxy.fail(isWrite, 429, 1, { "retry-after": "1" });
    await reconcile();
    const [refused, accepted] = cluster.proxy.writes;
    expect(accepted.at - refused.at).toBeGreaterThanOrEqual(1000);
  });

  it("fails at once when that wait would pass the deadline", async () => {
    const { reconcile } = await governed({ labels: { a: "1" } });
    cluster.proxy.fail(isWrite, 429, 1, { "retry-after": "3600" });
    expect(await reconcile({ deadline: Date.now() + 30_000 })).toMatchObject({
      outcome: "failed",
      reason: expect.stringContaining("429"),
    });
    expect(cluster.proxy.writes).toHaveLength(1);
  });

  it.each([403, 422])("does not retry %i, which needs a person", async (status) => {
    const { name, reconcile } = await governed({ labels: { a: "1" } });
    cluster.proxy.fail(isWrite, status, 9);
    expect(await reconcile()).toMatchObject({
      outcome: "rejected",
      reason: `cannot apply Namespace ${name}: injected (HTTP ${status})`,
    });
    expect(cluster.proxy.writes).toHaveLength(1);
  });

  it("does not let one target's trouble stop the rest of its batch", async () => {
    const all = await cluster.applyAll(
      ["x", "y", "z"].map((name) => namespace(`batch-${name}`, { labels: { batch: "1" } })),
    );
    await cluster.configure({
      namespaceMetadata: { rules: [{ selector: { matchLabels: { batch: "1" } }, labels: { a: "1" } }] },
    });
    cluster.proxy.fail((request) => isWrite(request) && request.path.endsWith("batch-y"), 500, 99);
    const results = await cluster.invoke("namespace-metadata", ...all);
    expect(results.map(({ outcome }) => outcome)).toEqual(["patched", "failed", "patched"]);
  });
});

describe("invalid input never means empty", () => {
  it.each([
    [
      "an unknown key",
      "namespaceMetadata:\n  rule: []\n",
      /line 2: namespaceMetadata.rule is an unknown key; did you mean rules\?/,
    ],
    ["broken YAML", "namespaceMetadata: [\n", /invalid YAML/],
  ])("keeps our keys under settings with %s", async (_, text, reason) => {
    const { ns, reconcile } = await governed({ labels: { a: "1" } });
    await reconcile();
    await cluster.configure(text);
    expect(await reconcile()).toMatchObject({ outcome: "rejected", reason: expect.stringMatching(reason) });
    expect(await cluster.labels(ns)).toEqual({ a: "1" });
  });

  it("keeps our keys when the function's section is removed", async () => {
    const { ns, reconcile } = await governed({ labels: { a: "1" } });
    await reconcile();
    await cluster.configure("");
    expect(await reconcile()).toMatchObject({
      outcome: "skipped",
      reason: expect.stringContaining("is off"),
    });
    expect(await cluster.labels(ns)).toEqual({ a: "1" });
  });
});

describe("never release what the rule does not cover", () => {
  it("refuses to apply under a name that owns other fields", async () => {
    const { ns, name, want, reconcile } = await governed({});
    await cluster.apply(namespace(name, { finalizers: ["example.com/keep"] }), "shared-name");
    await want({ labels: { a: "1" } }, { fieldManager: "shared-name" });
    expect(await reconcile()).toMatchObject({
      outcome: "rejected",
      reason: expect.stringMatching(/shared-name also owns metadata\.finalizers/),
    });
    expect(cluster.proxy.writes).toEqual([]);
    expect((await cluster.get(ns)).metadata.finalizers).toEqual(["example.com/keep"]);
  });

  it("is not put off by what that name owns through the status subresource", async () => {
    const ns = await cluster.namespace();
    await cluster.configure({ workloadConfig: { fieldManager: "miniservice-controller" } });
    await cluster.apply(flagged(ns, true));
    const service = await cluster.apply(miniService(unique("ms"), nvcaSpec(ns)));
    await cluster.call("PATCH", `/apis/${service.apiVersion}/miniservices/${service.metadata.name}/status`, {
      contentType: "application/apply-patch+yaml",
      query: { fieldManager: "miniservice-controller" },
      body: { ...miniService(service.metadata.name), status: { phase: "Running" } },
    });
    expect((await cluster.reconcile("workload-config", service)).outcome).toBe("patched");
    expect((await cluster.get(service)).status).toEqual({ phase: "Running" });
  });
});

it.each([deployment("default", "misspelled"), miniService("misspelled", nvcaSpec("default"))])(
  "has the server refuse an apply of a field that a $kind lacks",
  async (object) => {
    const applied = cluster.client.apply(object, { ...object, sepc: {} }, { fieldManager: US });
    await expect(applied).rejects.toThrow(/sepc/);
    expect(await cluster.get(object)).toBeUndefined();
  },
);
