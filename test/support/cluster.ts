import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, onTestFinished } from "vitest";
import { FUNCTIONS } from "../../functions/index.js";
import { launchSandbox } from "../../infra/sandbox/sandbox.js";
import { Engine } from "../../shared/invocation/engine.js";
import { KubeconfigCredentials } from "../../shared/kube/access/credentials.js";
import { KubeClient } from "../../shared/kube/client.js";
import { SettingsSource } from "../../shared/rulesets/settings-source.js";
import { adminOf } from "./admin.js";
import { kubeconfigFor, refOf } from "./objects.js";
import { cli, startCli } from "./process.js";
import { FaultProxy } from "./proxy.js";
import { scratchFile } from "./scratch.js";
import { builtInCrds } from "./upstream.js";

export const clientFor = (kubeconfig) => new KubeClient(new KubeconfigCredentials({ kubeconfig }));

/**
 * A real control plane for one test file. The product reaches it through `cluster.proxy`; the methods from
 * admin.ts go straight to it.
 */
export function useCluster({ crds = builtInCrds, clientCa, apiServerArgs = [], functions = FUNCTIONS } = {}) {
  const cluster = {
    /** Invokes a function for objects that changed, and returns its results. */
    async invoke(name, ...objects) {
      return (await cluster.engine.invoke(name, { type: "changed", refs: objects.map(refOf) })).results;
    },
    /** Invokes a function for one target, as the bridge does, and returns its result. */
    async reconcile(name, object, options) {
      return (await cluster.engine.invoke(name, { type: "targets", refs: [refOf(object)] }, options))
        .results[0];
    },
    /** Gives the test an engine that remembers nothing. */
    restartEngine() {
      const client = clientFor(cluster.kubeconfig);
      cluster.engine = new Engine(client, new SettingsSource(client, functions));
    },
    cli: (args, options) => cli(args, withCluster(options)),
    start: (args, options) => startCli(args, withCluster(options)),
    /** Starts `kubegraft run`, logging every result. */
    async run(args = [], { env, ...options } = {}) {
      const running = cluster.start(["run", ...args], {
        ...options,
        env: { KUBEGRAFT_LOG_LEVEL: "debug", ...env },
      });
      await running.prints(/watching for/);
      running.fetch = async (path) => fetch(`${(await running.prints(/"url":"([^"]+)"/))[1]}${path}`);
      running.results = (object) =>
        running
          .logs()
          .filter(
            ({ target }) =>
              target?.kind === object.kind &&
              target.name === object.metadata.name &&
              target.namespace === object.metadata.namespace,
          );
      return running;
    },
    /** The Warning Events with this reason. */
    async events(reason) {
      return (await cluster.list({ apiVersion: "v1", kind: "Event" })).filter(
        (event) => event.reason === reason,
      );
    },
    /** A proxy in front of some other loopback server, for one test. */
    async proxyTo(server) {
      const proxy = await FaultProxy.start({ server });
      onTestFinished(() => proxy.stop());
      return proxy;
    },
    async serve(name, args = [], options = {}) {
      const running = cluster.start(["serve", name, "--port", "0", ...args], options);
      running.url = (await running.prints(/"url":"([^"]+)"/))[1];
      return running;
    },
  };
  const withCluster = ({ env, ...options } = {}) => ({
    ...options,
    env: { KUBECONFIG: cluster.kubeconfig, ...env },
  });

  beforeAll(async () => {
    const folder = mkdtempSync(join(tmpdir(), "kubegraft-test-"));
    const trusting = clientCa ? [`--client-ca-file=${scratchFile("ca.crt", clientCa, folder)}`] : [];
    const sandbox = await launchSandbox({ crds: crds(), apiServerArgs: [...trusting, ...apiServerArgs] });
    const proxy = await FaultProxy.start(sandbox.plane);
    const kubeconfig = `${sandbox.plane.kubeconfig}-proxied`;
    writeFileSync(kubeconfig, JSON.stringify(kubeconfigFor(proxy.cluster, { token: sandbox.plane.token })));
    Object.assign(cluster, sandbox, adminOf(sandbox.client), { proxy, kubeconfig });
    return () => rmSync(folder, { recursive: true });
  });
  beforeEach(() => {
    cluster.proxy.reset();
    cluster.restartEngine();
  });
  afterAll(async () => {
    await cluster.proxy?.stop();
    await cluster.plane?.stop();
  });
  return cluster;
}
