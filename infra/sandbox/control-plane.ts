import { generateKeyPairSync, randomBytes } from "node:crypto";
import { existsSync, rmSync } from "node:fs";
import { mkdtemp, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onExit } from "signal-exit";
import { stringify } from "yaml";
import { KubeconfigCredentials } from "../../shared/kube/access/credentials.js";
import { KubeClient } from "../../shared/kube/client.js";
import { Child } from "./child.js";
import { freePort, waitFor } from "./waiting.js";

const HOST = "127.0.0.1";

/** A real etcd and kube-apiserver on loopback, in a temporary folder that goes when they do. */
export class ControlPlane {
  readonly token = randomBytes(24).toString("hex");
  readonly kubeconfig: string;
  /** The serving certificate, for 127.0.0.1, and the CA that signed it. */
  readonly caFile: string;
  readonly keyFile: string;
  server = "";
  private etcdUrl = "";
  private etcd?: Child;
  private apiServer?: Child;
  private readonly release = onExit(() => this.removeFolder(), { alwaysLast: true });

  private constructor(
    private readonly binaries: string,
    private readonly folder: string,
    private readonly extraArgs: readonly string[],
  ) {
    this.kubeconfig = join(folder, "kubeconfig");
    this.caFile = join(folder, "certs", "apiserver.crt");
    this.keyFile = join(folder, "certs", "apiserver.key");
  }

  static async start(
    binaries: string,
    extraArgs: readonly string[] = [],
    triesLeft = 3,
  ): Promise<ControlPlane> {
    const plane = new ControlPlane(binaries, await mkdtemp(join(tmpdir(), "kubegraft-sandbox-")), extraArgs);
    try {
      await plane.startEtcd();
      await plane.writeCredentials();
      await plane.startApiServer();
      return plane;
    } catch (error) {
      await plane.stop();
      if (triesLeft <= 1 || !String(error).includes("address already in use")) throw error;
      return ControlPlane.start(binaries, extraArgs, triesLeft - 1);
    }
  }

  /** Resolves when etcd or the API server ends. */
  async ended(): Promise<void> {
    await Promise.race([this.etcd?.exited, this.apiServer?.exited]);
  }

  /** Kills the API server and starts it on the same port, with the same data. */
  async restartApiServer(): Promise<void> {
    await this.apiServer?.kill();
    await this.startApiServer();
  }

  async stop(): Promise<void> {
    await Promise.all([this.apiServer?.kill(), this.etcd?.kill()]);
    this.removeFolder();
    this.release();
  }

  private removeFolder(): void {
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }

  private async startEtcd(): Promise<void> {
    const [client, peer, secure] = await Promise.all([freePort(), freePort(), freePort()]);
    const peerUrl = `http://${HOST}:${peer}`;
    this.etcdUrl = `http://${HOST}:${client}`;
    this.server = `https://${HOST}:${secure}`;
    this.etcd = new Child(join(this.binaries, "etcd"), [
      `--data-dir=${join(this.folder, "etcd")}`,
      `--listen-client-urls=${this.etcdUrl}`,
      `--advertise-client-urls=${this.etcdUrl}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      "--log-level=error",
      // Its folder is deleted when it stops, so nothing needs to reach the disk.
      "--unsafe-no-fsync",
    ]);
  }

  private async writeCredentials(): Promise<void> {
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    const kubeconfig = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": "sandbox",
      contexts: [{ name: "sandbox", context: { cluster: "sandbox", user: "admin" } }],
      clusters: [{ name: "sandbox", cluster: { server: this.server, "certificate-authority": this.caFile } }],
      users: [{ name: "admin", user: { token: this.token } }],
    };
    await writeFile(join(this.folder, "accounts.key"), privateKey.export({ type: "sec1", format: "pem" }));
    await writeFile(join(this.folder, "tokens.csv"), `${this.token},admin,admin,system:masters\n`);
    await writeFile(this.kubeconfig, stringify(kubeconfig), { mode: 0o600 });
  }

  private async startApiServer(): Promise<void> {
    const key = join(this.folder, "accounts.key");
    this.apiServer = new Child(join(this.binaries, "kube-apiserver"), [
      `--etcd-servers=${this.etcdUrl}`,
      `--cert-dir=${join(this.folder, "certs")}`,
      `--bind-address=${HOST}`,
      `--advertise-address=${HOST}`,
      `--secure-port=${new URL(this.server).port}`,
      "--endpoint-reconciler-type=none",
      `--service-account-key-file=${key}`,
      `--service-account-signing-key-file=${key}`,
      `--service-account-issuer=${this.server}`,
      `--token-auth-file=${join(this.folder, "tokens.csv")}`,
      "--authorization-mode=RBAC",
      "--allow-privileged",
      "--service-cluster-ip-range=127.10.0.0/24",
      "--disable-admission-plugins=ServiceAccount",
      ...this.extraArgs,
    ]);
    await waitFor("the API server to be ready", () => this.isReady());
  }

  private async isReady(): Promise<boolean> {
    for (const [name, child] of Object.entries({ etcd: this.etcd, "kube-apiserver": this.apiServer })) {
      if (!child?.running) throw new Error(`${name} stopped while starting:\n${child?.lastOutput(5)}`);
    }
    // The server writes its certificate before its key.
    if (!existsSync(this.keyFile)) return false;
    const { transport } = new KubeClient(new KubeconfigCredentials({ kubeconfig: this.kubeconfig }));
    try {
      for await (const _ of transport.lines({ doing: "check readiness", path: "/readyz" }));
      await transport.call({ doing: "check readiness", path: "/api/v1/namespaces/default" });
      return true;
    } catch {
      return false;
    } finally {
      (await transport.credentials.get()).agent.destroy();
    }
  }
}
