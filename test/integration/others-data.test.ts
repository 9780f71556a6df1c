/** Data and values of others, in objects that kubegraft creates, copies or shares between its rules. */

import { beforeEach, describe, expect, it } from "vitest";
import { makeCa } from "../support/certificates.js";
import { graftOf, labelled, useGraftCluster, v1 } from "../support/grafts.js";
import { configMap, namespace, reflecting, secret } from "../support/objects.js";
import { applyGently } from "../support/trial.js";

const cluster = useGraftCluster();
const HOME = "kubegraft-system";
let a;
let b;
beforeEach(async () => {
  [a, b] = [await cluster.namespace(), await cluster.namespace()];
  await cluster.configure({ graft: {} });
});

const sweep = async (name) => (await cluster.engine.sweep(name)).results;
const textIn = async (object) =>
  Object.fromEntries(
    Object.entries((await cluster.get(object)).data).map(([key, value]) => [
      key,
      object.kind === "Secret" ? atob(value) : value,
    ]),
  );
const KYVERNOS = { labels: { "generate.kyverno.io/policy-name": "policy" } };

/** As `kubectl apply` does with no flag. */
function applyClientSide(manifest) {
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": JSON.stringify(manifest) };
  return cluster.patch(manifest, { ...manifest, metadata: { annotations } }, "kubectl-client-side-apply");
}

describe("a Graft", () => {
  it("leaves a Secret's key to the team that later applies it as stringData", async () => {
    await applyGently(cluster, secret(a, "db", { user: "1" }));
    const graft = graftOf(a, { match: { kinds: [v1("Secret")] }, set: { stringData: { password: "ours" } } });
    await cluster.settled(graft);
    const own = await applyGently(cluster, secret(a, "db", { user: "1", password: "theirs" }));
    expect(await cluster.sweepGraft(graft)).toMatchObject([{ outcome: "rejected" }]);
    await cluster.deleted(graft);
    expect(await textIn(own)).toEqual({ user: "1", password: "theirs" });
  });

  it.each([
    ["client-side", applyClientSide],
    ["server-side", (own) => applyGently(cluster, own)],
  ])(
    "takes only its own keys from a Secret that it created, once a team has applied over it %s",
    async (_, apply) => {
      const template = {
        ...v1("Secret"),
        metadata: { name: "db" },
        stringData: { password: "ours", token: "ours" },
      };
      const graft = graftOf(HOME, {
        match: { kinds: [v1("Namespace")], names: [b] },
        create: [{ template }],
      });
      await cluster.settled(graft);
      const own = secret(b, "db", { password: "theirs", extra: "theirs" });
      await apply(own);
      expect(await cluster.sweepGraft(graft)).toContainEqual(
        expect.objectContaining({ outcome: "rejected" }),
      );
      await cluster.deleted(graft);
      expect(await textIn(own)).toEqual(own.stringData);
    },
  );
});

describe("a copy of reflect", () => {
  it.each([
    ["and then patches", secret, "theirs", { stringData: { key: "rotated" } }, "rotated"],
    ["with an empty value", configMap, "", {}, ""],
    ["with the same value", configMap, "source", {}, "source"],
  ])("stays with a team that applies its own %s", async (_, make, value, patch, expected) => {
    await cluster.configure({ reflect: { from: { names: [a] } } });
    const annotations = reflecting({ allowed: "true", "auto-enabled": "true", "auto-namespaces": b });
    const source = await cluster.apply(make(a, "db", { key: "source" }, { annotations }));
    await sweep("reflect");
    const own = make(b, "db", { key: value });
    await applyClientSide(own);
    await cluster.patch(own, patch);
    await sweep("reflect");
    await cluster.delete(source);
    await sweep("reflect");
    expect(await textIn(own)).toEqual({ key: expected });
    await cluster.delete(own);
  });
});

describe("an object that has the name of a trust bundle's copy", () => {
  async function comeAndGo() {
    const corp = {
      sources: [{ inline: (await makeCa("root")).pem }],
      secretName: "corp",
      namespaceSelector: { matchLabels: { trusting: a } },
    };
    await cluster.configure({ tlsConfig: { bundles: { corp } } });
    await cluster.patch(namespace(a), labelled({ trusting: a }));
    const results = await sweep("tls-config");
    await cluster.patch(namespace(a), labelled({ trusting: null }));
    await sweep("tls-config");
    return results;
  }

  it("keeps the keys that Kyverno gave it for another purpose", async () => {
    const map = await cluster.create(configMap(a, "corp", { proxy: "on" }, KYVERNOS), {
      fieldManager: "background-controller",
    });
    await comeAndGo();
    expect(await cluster.get(map)).toMatchObject({ metadata: KYVERNOS, data: map.data });
  });

  it("is rejected if it is a Secret whose key holds no certificates", async () => {
    const own = await cluster.apply(secret(a, "corp", { "corp.pem": "a private key" }));
    expect(await comeAndGo()).toContainEqual(expect.objectContaining({ outcome: "rejected" }));
    expect(await cluster.get(own)).toEqual(own);
  });
});

it.each([
  ["the section", ["section", "graft"]],
  ["the Graft", ["graft", "section"]],
])(
  "gives an owner's label back after a section and a Graft have both set it, and %s goes first",
  async (_, order) => {
    await cluster.apply(namespace(a, { labels: { tier: "owner" } }));
    async function underSection(mode) {
      await cluster.configure({
        graft: {},
        namespaceMetadata: { mode, rules: [{ name: a, labels: { tier: "section" } }] },
      });
      await sweep("namespace-metadata");
    }
    const graft = graftOf(HOME, {
      match: { kinds: [v1("Namespace")], names: [a] },
      set: labelled({ tier: "graft" }),
    });
    const come = { section: () => underSection("enforce"), graft: () => cluster.settled(graft) };
    const go = { section: () => underSection("release"), graft: () => cluster.deleted(graft) };
    for (const step of [come, go]) for (const rule of order) await step[rule]();
    expect(await cluster.labels(namespace(a))).toEqual({ tier: "owner" });
  },
);
