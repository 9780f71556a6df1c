/** A kubeconfig's credential plug-in, run as client-go runs it. client-node's own runner blocks, and shows no prompt. */
import { readFileSync } from "node:fs";
import * as z from "zod/mini";
import { formatPath } from "../../merge/paths.js";
import { codeOf, InputError, messageOf } from "../../support/errors.js";
import { checked } from "../../support/issues.js";
import { type Fields, fieldOf, tryParseJson } from "../../support/json.js";

const text = z.nullish(z.string());
const config = z.object({
  apiVersion: text,
  command: z.string(),
  args: z.nullish(z.array(z.coerce.string())),
  env: z.nullish(z.array(z.object({ name: z.string(), value: z.coerce.string() }))),
  installHint: text,
  provideClusterInfo: z.nullish(z.boolean()),
  interactiveMode: z.nullish(z.enum(["Never", "IfAvailable", "Always"])),
});
const given = z.optional(z.string());
const answer = z.object({
  apiVersion: given,
  status: z
    .object({ token: given, clientCertificateData: given, clientKeyData: given, expirationTimestamp: text })
    .check(
      z.refine(
        ({ token, clientCertificateData: cert, clientKeyData: key }) =>
          !cert === !key && Boolean(token || cert),
      ),
    ),
});
type Credential = z.infer<typeof answer>["status"];

/** Long enough to sign in with a browser. */
const UNATTENDED_MS = 120_000;

export class ExecPlugin {
  /** With no expiry, a credential lasts until the server refuses it. */
  expiresAt = Infinity;
  private cached?: Credential;
  private readonly config: z.infer<typeof config>;

  constructor(
    exec: unknown,
    private readonly cluster: Fields,
    private readonly env: NodeJS.ProcessEnv,
    where: string,
  ) {
    const result = checked(config, exec);
    if (!result.ok) throw new InputError(`${where} ${formatPath(result.path)} ${result.problem}`);
    this.config = result.data;
  }

  async credential(): Promise<Credential> {
    if (this.cached && Date.now() < this.expiresAt) return this.cached;
    const { command, apiVersion } = this.config;
    // What it prints may hold the credential, so no message quotes it.
    const said = answer.safeParse(tryParseJson(await this.run())).data;
    if (!said)
      throw new Error(`${command} printed no ExecCredential with a token, or a certificate and its key`);
    if (said.apiVersion && apiVersion && said.apiVersion !== apiVersion)
      throw new Error(`${command} answered in ${said.apiVersion}, and the kubeconfig asks for ${apiVersion}`);
    this.expiresAt = Date.parse(said.status.expirationTimestamp ?? "") || Infinity;
    this.cached = said.status;
    return said.status;
  }

  private async run(): Promise<string> {
    const { apiVersion, command, args, env, installHint, provideClusterInfo, interactiveMode } = this.config;
    const [{ spawn }, { isatty }] = await Promise.all([import("node:child_process"), import("node:tty")]);
    const interactive = interactiveMode !== "Never" && isatty(0);
    if (interactiveMode === "Always" && !interactive)
      throw new Error(`${command} has interactiveMode: Always, and standard input is not a terminal`);
    const spec = { cluster: provideClusterInfo ? clusterInfoOf(this.cluster) : undefined, interactive };
    const child = spawn(command, args ?? [], {
      env: {
        ...this.env,
        ...Object.fromEntries((env ?? []).map(({ name, value }) => [name, value])),
        KUBERNETES_EXEC_INFO: JSON.stringify({ kind: "ExecCredential", apiVersion, spec }),
      },
      timeout: interactive ? undefined : UNATTENDED_MS,
      stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
    });
    const chunks: Buffer[] = [];
    child.stdout.on("data", (chunk: Buffer) => chunks.push(chunk));
    return new Promise((resolve, reject) => {
      child.on("error", (error) => {
        const problem =
          codeOf(error) === "ENOENT" ? `not found${installHint ? `. ${installHint}` : ""}` : messageOf(error);
        reject(new Error(`${command}: ${problem}`));
      });
      child.on("close", (code, signal) =>
        code === 0
          ? resolve(Buffer.concat(chunks).toString())
          : reject(new Error(`${command} ended with ${signal ?? `exit code ${code}`}`)),
      );
    });
  }
}

function clusterInfoOf(cluster: Fields): Fields {
  const copied = [
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
    "disable-compression",
  ];
  const file = cluster["certificate-authority"];
  const extension = [cluster.extensions]
    .flat()
    .find((each) => fieldOf(each, "name") === "client.authentication.k8s.io/exec");
  return {
    ...Object.fromEntries(copied.map((key) => [key, cluster[key] || undefined])),
    ...(file ? { "certificate-authority-data": readFileSync(String(file), "base64") } : {}),
    config: fieldOf(extension, "extension") ?? null,
  };
}
