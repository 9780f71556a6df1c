import { cpSync, readdirSync, readFileSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { Agent } from "node:https";
import { resolve } from "node:path";
import { afterEach, beforeAll, describe, expect, it, vi } from "vitest";
import { ADMISSIONS, FUNCTIONS } from "../../functions/index.js";
import { credentialsFor, endpointCredentials } from "../../infra/hosts/cluster-access.js";
import { Engine } from "../../shared/invocation/engine.js";
import { KubeClient } from "../../shared/kube/client.js";
import { SettingsSource } from "../../shared/rulesets/settings-source.js";
import { directTo, tokenOf } from "../support/accounts.js";
import { makeCa, makeLeaf } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import { connectProxy } from "../support/connect-proxy.js";
import { deploy } from "../support/deployed.js";
import { kubeconfigFor, namespace, refOf, settingsMap, unique } from "../support/objects.js";
import { npm } from "../support/package.js";
import { cli, post } from "../support/process.js";
import { FULL_SETTINGS } from "../support/scenario.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";

const clientCa = await makeCa("clients");
const cluster = useCluster({ clientCa: clientCa.pem });
beforeAll(() => cluster.configure(FULL_SETTINGS).then(() => {}));

const unlabelled = () => cluster.apply(namespace(unique("ns"), { labels: { team: "ml" } }));
const outcomeAt = async (url) => (await post(url, refOf(await unlabelled()))).body.results[0].outcome;

it.each([...FUNCTIONS, ...ADMISSIONS].map(({ name }) => name))(
  "serves %s from a copy of its folder, given only the tested dependencies",
  { timeout: 180_000 },
  async (name) => {
    const folder = scratchFolder();
    cpSync(`dist/functions/${name}`, folder, { recursive: true });
    await npm(["ci", "--omit=dev"], folder);
    const versionsIn = (root) =>
      ["@google-cloud/functions-framework", "google-auth-library", "express"].map(
        (each) => JSON.parse(readFileSync(`${root}/node_modules/${each}/package.json`)).version,
      );
    expect(versionsIn(folder)).toEqual(versionsIn("."));
    const code = readFileSync(`${folder}/function.cjs`, "utf8");
    expect(FUNCTIONS.map((each) => each.name).filter((each) => code.includes(`name:"${each}"`))).toEqual([
      { "tls-inject": "tls-config", "graft-admit": "graft" }[name] ?? name,
    ]);
    const { url } = await deploy(name, { KUBECONFIG: cluster.kubeconfig }, { folder, installedIn: folder });
    const admission = ADMISSIONS.some((each) => each.name === name);
    const { status, body } = await post(
      url,
      admission ? readFileSync("test/payloads/tls-inject.review.json") : refOf(settingsMap("")),
    );
    expect([status, body]).toMatchObject([
      200,
      admission ? { response: { allowed: true } } : { function: name },
    ]);
    expect(body.results?.filter(({ outcome }) => outcome === "rejected") ?? []).toEqual([]);
  },
);

it("starts from the compiled form that its install made, and never from one of other code, or one cut short", async () => {
  const folder = scratchFolder();
  cpSync("dist/functions/namespace-metadata", folder, { recursive: true });
  symlinkSync(resolve("node_modules"), `${folder}/node_modules`);
  await npm(["run", "postinstall"], folder);
  // Says whether V8 took the compiled form.
  const spy = scratchFile(
    "spy.cjs",
    `const vm = require("node:vm");
    vm.Script = class extends vm.Script {
      runInThisContext() { console.log("taken: " + (this.cachedDataRejected === false)); return super.runInThisContext(); }
    };`,
  );
  async function started() {
    const env = { KUBECONFIG: cluster.kubeconfig, NODE_OPTIONS: `--require ${spy}` };
    const { url, stdout } = await deploy("namespace-metadata", env, { folder });
    return [/taken: \w+/.exec(stdout)[0], (await (await fetch(url)).json()).error];
  }
  expect(await started()).toEqual(["taken: true", "send the payload with POST"]);

  const bundle = `${folder}/function.cjs`;
  writeFileSync(bundle, readFileSync(bundle, "utf8").replace("send the payload", "SEND THE PAYLOAD"));
  expect(await started()).toEqual(["taken: false", "SEND THE PAYLOAD with POST"]);

  await npm(["run", "postinstall"], folder);
  const [file, ...stale] = readdirSync(`${folder}/.compiled`);
  expect(stale).toEqual([]);
  truncateSync(`${folder}/.compiled/${file}`, 100_000);
  expect(await started()).toEqual(["taken: false", "SEND THE PAYLOAD with POST"]);
});

describe("the built bundles authenticate", () => {
  const execOf = (status) => ({
    exec: {
      apiVersion: "client.authentication.k8s.io/v1",
      command: "echo",
      args: [JSON.stringify({ kind: "ExecCredential", status })],
    },
  });
  const admin = () => makeLeaf(clientCa, "admin, O=system:masters");

  async function adminJwt() {
    const metadata = { namespace: "kubegraft-system", name: "jwt" };
    const apiGroup = "rbac.authorization.k8s.io";
    await cluster.apply({ apiVersion: "v1", kind: "ServiceAccount", metadata });
    await cluster.apply({
      apiVersion: `${apiGroup}/v1`,
      kind: "ClusterRoleBinding",
      metadata: { name: "jwt" },
      roleRef: { apiGroup, kind: "ClusterRole", name: "cluster-admin" },
      subjects: [{ kind: "ServiceAccount", ...metadata }],
    });
    return tokenOf(cluster, metadata.name);
  }

  it.each([
    ["a token", ({ token }) => [{ token }]],
    ["a token file", ({ token }) => [{ tokenFile: scratchFile("token", `${token}\n`) }]],
    [
      "a client certificate",
      () =>
        admin().then(({ pem, key }) => [
          { "client-certificate-data": btoa(pem), "client-key": scratchFile("key", key) },
        ]),
    ],
    ["an exec plug-in's token", ({ token }) => [execOf({ token })]],
    [
      "an exec plug-in's certificate",
      () => admin().then(({ pem, key }) => [execOf({ clientCertificateData: pem, clientKeyData: key })]),
    ],
    [
      "an auth provider",
      ({ token }) => [{ "auth-provider": { name: "azure", config: { "access-token": token } } }],
    ],
    [
      "an OIDC token that needs no refresh",
      async () => [{ "auth-provider": { name: "oidc", config: { "id-token": await adminJwt() } } }],
    ],
    ["a token, through a proxy", async ({ token }) => [{ token }, { "proxy-url": await connectProxy() }]],
  ])("with %s", async (_, arrange) => {
    const [user, more] = await arrange(cluster.plane);
    const env = {
      KUBECONFIG: scratchFile("kubeconfig", kubeconfigFor({ ...directTo(cluster), ...more }, user)),
    };
    expect(await outcomeAt((await deploy("namespace-metadata", env)).url)).toBe("patched");
    const { stdout } = await cli(["invoke", "namespace-metadata", "-"], {
      env,
      input: JSON.stringify(await unlabelled()),
    });
    expect(stdout).toContain("1 patched");
  });

  it("with a mounted kubeconfig that is rotated, with no restart", async () => {
    const file = scratchFile("kubeconfig", kubeconfigFor(directTo(cluster), { token: "revoked" }));
    const { url } = await deploy("namespace-metadata", { KUBECONFIG: file });
    expect(await outcomeAt(url)).toBe("failed");
    writeFileSync(file, JSON.stringify(kubeconfigFor(directTo(cluster), { token: cluster.plane.token })));
    expect(await outcomeAt(url)).toBe("patched");
  });
});

describe("a DNS endpoint", () => {
  afterEach(() => void vi.unstubAllEnvs());

  it("is reached with the token source's token, and a refused one is replaced", async () => {
    const issued = ["expired", cluster.plane.token];
    const tokens = { get: async () => issued[0], refused: () => issued.splice(0, issued.length - 1) };
    const client = new KubeClient(
      endpointCredentials(
        new URL(cluster.plane.server),
        tokens,
        new Agent({ ca: readFileSync(cluster.plane.caFile) }),
      ),
    );
    const report = await new Engine(client, new SettingsSource(client, FUNCTIONS)).invoke(
      "namespace-metadata",
      { type: "targets", refs: [refOf(await unlabelled())] },
    );
    expect([report.results[0].outcome, issued.length]).toEqual(["patched", 1]);
  });

  it("comes from KUBEGRAFT_GKE_ENDPOINT, which must be GKE's", async () => {
    const tokens = { get: async () => "token" };
    vi.stubEnv("KUBEGRAFT_GKE_ENDPOINT", "gke-1.us-central1.gke.goog");
    expect((await credentialsFor({}, tokens).get()).server.href).toBe("https://gke-1.us-central1.gke.goog/");
    vi.stubEnv("KUBEGRAFT_GKE_ENDPOINT", "example.com/.gke.goog");
    expect(() => credentialsFor({}, tokens)).toThrow("must be a cluster's DNS endpoint");
  });
});

it("invokes a deployed function with a token, sending references only, and with no kubeconfig", async () => {
  const { url } = await deploy("namespace-metadata", { KUBECONFIG: cluster.kubeconfig });
  const gate = await cluster.proxyTo(url);
  gate.intercept(
    ({ headers }) => headers.authorization !== "Bearer secret",
    ({ respond }) => respond(403, "no invoker"),
    Infinity,
  );
  const ns = await unlabelled();
  const call = (...more) =>
    cli(["invoke", "namespace-metadata", "-", "--url", gate.url, ...more], { input: JSON.stringify(ns) });
  const token = ["--token-file", scratchFile("token", "secret\n")];

  expect(await call()).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("HTTP 403: no invoker; pass an invoker's identity token"),
  });
  expect((await call(...token, "--dry-run")).stdout).toContain("(dry run): 1 patched");
  expect(await cluster.labels(ns)).toEqual({ team: "ml" });
  expect((await call(...token)).code).toBe(0);
  expect([await cluster.labels(ns), gate.requests.at(-1).body]).toEqual([
    { team: "ml", cost: "1" },
    [refOf(ns)],
  ]);
});
