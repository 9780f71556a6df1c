/** What a section with no option set must not lose, leak or call right. */

import { beforeEach, describe, expect, it } from "vitest";
import { FUNCTIONS } from "../../functions/index.js";
import { REFLECTOR } from "../../functions/reflect/annotations.js";
import { readFlags } from "../../functions/workload-config/flags.js";
import { isTroubled, isWrite } from "../../shared/engine/report/report.js";
import { CONFIG_MAP, NAMESPACE, SECRET } from "../../shared/kube/objects.js";
import { parseSettings } from "../../shared/rulesets/settings.js";
import { makeCa } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import { v1 } from "../support/grafts.js";
import { configMap, FLAG, namespace, secret } from "../support/objects.js";
import { cli } from "../support/process.js";
import { scratchFile } from "../support/scratch.js";

const cluster = useCluster();

const sweep = async (name) => (await cluster.engine.sweep(name, { unpaced: true })).results;
const many = (count, make) => Array.from({ length: count }, (_, index) => make(`item-${index}`));
const codesOf = (results) => new Set(results.map(({ code }) => code));

describe("reflect", () => {
  const toward = (namespaces) => ({
    annotations: {
      [`${REFLECTOR}reflection-allowed`]: "true",
      [`${REFLECTOR}reflection-auto-enabled`]: "true",
      [`${REFLECTOR}reflection-auto-namespaces`]: namespaces,
    },
  });
  let a;
  let b;
  const configure = (to) => cluster.configure({ reflect: { from: { names: [a] }, to } });
  beforeEach(async () => {
    a = await cluster.namespace();
    b = await cluster.namespace();
    await configure();
  });

  it("needs from, and says what to write", async () => {
    expect(await cli(["check", scratchFile("settings.yaml", "reflect: {}")])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("from: { names:"),
    });
  });

  it.each(["names:", "selector:", "selector: { matchLabels: }"])(
    "refuses a from whose %s has lost its value",
    async (line) => {
      expect(
        await cli(["check", scratchFile("settings.yaml", `reflect:\n  from:\n    ${line}\n`)]),
      ).toMatchObject({
        code: 2,
        stderr: expect.stringContaining("has no value"),
      });
    },
  );

  it("copies no token, and nothing to a system namespace that is not named in full", async () => {
    const token = {
      ...secret(a, "bootstrap-token-abcdef", { "token-id": "abcdef" }, toward(b)),
      type: "bootstrap.kubernetes.io/token",
    };
    const ledger = configMap(a, "kubegraft-rollout-reload", { "ledger.json": "{}" }, toward("kube.*"));
    await cluster.applyAll([token, ledger]);
    expect((await sweep("reflect")).filter(isWrite)).toEqual([]);
    await configure({ names: ["*", "kube-public"] });
    expect((await sweep("reflect")).filter(isWrite)).toMatchObject([
      { target: { namespace: "kube-public" } },
    ]);
    await cluster.delete(ledger);
    await sweep("reflect");
  });

  it.each([
    ["server-side", (own) => cluster.apply(own, "team-b")],
    [
      "client-side",
      (own) =>
        cluster.patch(
          own,
          {
            stringData: own.stringData,
            metadata: { annotations: { "kubectl.kubernetes.io/last-applied-configuration": "{}" } },
          },
          "kubectl-client-side-apply",
        ),
    ],
  ])("leaves a copy over which a team has applied its own Secret, %s", async (_, applyOwn) => {
    const source = await cluster.apply(secret(a, "db", { password: "of-a" }, toward(b)));
    await sweep("reflect");
    const own = secret(b, "db", { password: "of-b" });
    await applyOwn(own);
    expect(codesOf(await sweep("reflect"))).toContain("invalid");
    await cluster.delete(source);
    await sweep("reflect");
    expect((await cluster.get(own)).data).toEqual({ password: btoa("of-b") });
    await cluster.delete(own);
  });

  it("corrects a hand edit of a copy", async () => {
    await cluster.apply(secret(a, "db", { password: "of-a" }, toward(b)));
    await sweep("reflect");
    await cluster.patch(secret(b, "db"), { stringData: { password: "typed" } }, "kubectl-edit");
    await sweep("reflect");
    expect((await cluster.get(secret(b, "db"))).data).toEqual({ password: btoa("of-a") });
  });

  it("deletes a copy that the settings have left out, once its source is gone", async () => {
    const source = await cluster.apply(secret(a, "db", { password: "of-a" }, toward(b)));
    await sweep("reflect");
    await configure({ exclude: [b] });
    expect(isTroubled(await cluster.reconcile("reflect", secret(b, "db")))).toBe(true);
    await cluster.delete(source);
    expect(await cluster.reconcile("reflect", secret(b, "db"))).toMatchObject({ outcome: "deleted" });
  });

  it("holds only the copies of the source that trips the brake", async () => {
    await cluster.applyAll(many(22, (name) => namespace(`wide-${name}`)));
    const sources = await cluster.applyAll([
      secret(a, "wide", { k: "1" }, toward("wide-.*")),
      secret(a, "narrow", { k: "1" }, toward(b)),
    ]);
    await sweep("reflect");
    await Promise.all(sources.map(cluster.delete));
    const results = await sweep("reflect");
    const codesFor = (name) => codesOf(results.filter(({ target }) => target.name === name));
    expect([codesFor("wide"), codesFor("narrow")]).toEqual([new Set(["held"]), new Set(["deleted"])]);
  });
});

describe("namespace-metadata", () => {
  it("puts back a label that it overwrote", async () => {
    const level = "pod-security.kubernetes.io/enforce";
    const name = await cluster.namespace({ labels: { [level]: "restricted" } });
    const rules = [{ name, labels: { [level]: "baseline" } }];
    for (const mode of ["enforce", "release"]) {
      await cluster.configure({ namespaceMetadata: { rules, mode } });
      expect(codesOf(await sweep("namespace-metadata"))).toContain("patched");
    }
    expect(await cluster.labels(namespace(name))).toEqual({ [level]: "restricted" });
  });

  it("holds the removals that a typo in a selector would cause", async () => {
    await cluster.applyAll(many(40, (name) => namespace(`tenant-${name}`, { labels: { tenant: "yes" } })));
    for (const key of ["tenant", "tenat"]) {
      await cluster.configure({
        namespaceMetadata: {
          rules: [{ selector: { matchLabels: { [key]: "yes" } }, labels: { cost: "1" } }],
        },
      });
      expect((await cluster.cli(["run", "--once"])).code).toBe(key === "tenant" ? 0 : 1);
    }
    expect(await cluster.list({ ...NAMESPACE, labelSelector: "cost" })).toHaveLength(40);
  });
});

it("holds only the namespace whose removals trip the brake", async () => {
  const rules = [{ from: v1("Namespace"), to: v1("ServiceAccount"), labels: ["team"] }];
  await cluster.configure({ propagate: { rules } });
  const large = await cluster.namespace({ labels: { team: "large" } });
  const small = await cluster.namespace({ labels: { team: "small" } });
  const accountIn = (home) => (name) => ({ ...v1("ServiceAccount"), metadata: { namespace: home, name } });
  const accounts = await cluster.applyAll([...many(21, accountIn(large)), accountIn(small)("one")]);
  await sweep("propagate");
  await cluster.apply(namespace(large));
  const codes = [];
  for (const account of accounts.slice(0, 21))
    codes.push((await cluster.reconcile("propagate", account)).code);
  expect(codes).toEqual([...Array(20).fill("patched"), "held"]);
  await cluster.apply(namespace(small));
  expect(await cluster.reconcile("propagate", accounts[21])).toMatchObject({ code: "patched" });
  expect(await cluster.reconcile("propagate", accounts[20])).toMatchObject({ code: "held" });
});

describe("trust", () => {
  it("releases the record and the copies of a bundle that is renamed", async () => {
    const name = await cluster.namespace();
    const bundle = {
      sources: [{ inline: (await makeCa("ca")).pem }],
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": name } },
    };
    const namesIn = async (kind) =>
      (await cluster.list({ ...kind, namespace: name })).map(({ metadata }) => metadata.name);
    for (const title of ["old", "new"]) {
      await cluster.configure({ tlsConfig: { bundles: { [title]: { ...bundle, secretName: title } } } });
      expect((await sweep("tls-config")).filter(isTroubled)).toEqual([]);
      expect([await namesIn(CONFIG_MAP), await namesIn(SECRET)]).toEqual([[title], [title]]);
    }
    expect(await cluster.get(configMap("kubegraft-system", "kubegraft-trust-old"))).toBeUndefined();
  });

  it("makes pods choose whether they keep the public roots", () => {
    const faultsWith = (...sources) => {
      const tlsConfig = {
        sources: [{ secret: { namespace: "a", name: "b", key: "c" } }, ...sources],
        namespaceSelector: {},
        pods: { selector: {} },
      };
      return parseSettings(JSON.stringify({ tlsConfig }), "settings", { functions: FUNCTIONS }).faults.map(
        ({ error }) => error.message,
      );
    };
    expect([faultsWith(), faultsWith({ publicRoots: false }), faultsWith({ publicRoots: true })]).toEqual([
      [expect.stringContaining("publicRoots")],
      [],
      [],
    ]);
  });
});

it.each([
  ["is one letter off", "featureFlags: { StatusByWorkerReadines: true }", `did you mean ${FLAG}`],
  ["lacks the space before its value", `featureFlags: { ${FLAG}:true }`, `did you mean ${FLAG}`],
  ["is in snake case", "featureFlags: { status_by_worker_readiness: true }", `did you mean ${FLAG}`],
  ["has lost its indent", `featureFlags:\n${FLAG}: true`, "it belongs in featureFlags"],
])("rejects a flag that %s, and keeps the real one", (_, text, hint) => {
  expect(() => readFlags(text, [FLAG], "flags")).toThrow(hint);
});
