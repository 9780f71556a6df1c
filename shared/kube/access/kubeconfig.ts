/** Finds and loads the kubeconfig. This is the only file that loads @kubernetes/client-node. */

import { existsSync, statSync } from "node:fs";
import type { OutgoingHttpHeaders } from "node:http";
import { BlockList, isIP } from "node:net";
import { delimiter, dirname, resolve } from "node:path";
import type { KubeConfig } from "@kubernetes/client-node";
import * as z from "zod/mini";
import { InputError, messageOf } from "../../support/errors.js";
import { MIB, readTextFile } from "../../support/files.js";
import { type Fields, fieldOf, isRecord } from "../../support/json.js";
import { didYouMean } from "../../support/suggest.js";
import { parseDocument, toValue, YAML_LIMITS } from "../../support/yaml/tree.js";
import { ExecPlugin } from "./exec-plugin.js";

export type ClusterOptions = { kubeconfig?: string; context?: string };

const LIMITS = { ...YAML_LIMITS, bytes: 16 * MIB };
const section = z.nullish(z.record(z.string(), z.unknown()));
const entries = z.nullish(
  z.array(z.object({ name: z.string(), cluster: section, user: section, context: section })),
);
const kubeconfigFile = z.object({
  "current-context": z.nullish(z.string()),
  clusters: entries,
  users: entries,
  contexts: entries,
});
type KubeconfigFile = z.infer<typeof kubeconfigFile>;

/** Changes when one of the files is rewritten or swapped. */
export function stampOf(paths: string[]): string {
  return paths.map((path) => statSync(path, { throwIfNoEntry: false })?.ctimeMs).join();
}

/** `config` is client-node's, with what that gets wrong or leaves out beside it. */
export type Kubeconfig = { config: KubeConfig; plugin?: ExecPlugin; impersonation?: OutgoingHttpHeaders };

export async function loadKubeconfig(
  paths: string[],
  wanted: string | undefined,
  env: NodeJS.ProcessEnv,
): Promise<Kubeconfig> {
  if (paths.length === 0) return { config: await inCluster(wanted) };
  const files = await Promise.all(paths.map(readKubeconfig));
  const where = `kubeconfig ${paths.join(delimiter)}`;
  const current = wanted ?? files.find((file) => file["current-context"])?.["current-context"];
  if (!current) throw new InputError(`${where} has no current context; pass --context`);

  // As in kubectl, the first file to define a name wins.
  const find = (type: "context" | "cluster" | "user", name: unknown) => {
    const all = files.flatMap((file) => file[`${type}s`] ?? []);
    const found = all.find((entry) => entry.name === name);
    if (found) return found[type] ?? {};
    const known = all.map((entry) => entry.name);
    throw new InputError(`${where} has no ${type} named "${name}"${didYouMean(String(name), known)}`);
  };
  const context = find("context", current);
  const cluster = find("cluster", context.cluster);
  const given = context.user ? find("user", context.user) : {};
  const isPlain = String(cluster.server).startsWith("http:");
  // As in kubectl, no credential goes to a server that has no TLS.
  const { exec, ...user }: Fields = isPlain ? {} : given;
  if (
    !isPlain &&
    cluster["insecure-skip-tls-verify"] &&
    (cluster["certificate-authority"] || cluster["certificate-authority-data"])
  )
    throw new InputError(
      `${where}: the cluster "${context.cluster}" has a CA beside insecure-skip-tls-verify; remove one of them`,
    );
  if (!/^https?:\/\//.test(String(cluster.server)) || !URL.canParse(String(cluster.server))) {
    throw new InputError(`${where}: the server of cluster "${context.cluster}" is not an http(s) URL`);
  }
  // client-node refuses plain HTTP, as `kubectl proxy` serves it, unless this is set.
  if (isPlain) cluster["insecure-skip-tls-verify"] = true;

  cluster["proxy-url"] ||= proxyFor(new URL(String(cluster.server)), env);
  if (cluster["proxy-url"] && !/^(https?|socks[45]?[ah]?):\/\//.test(String(cluster["proxy-url"])))
    throw new InputError(
      `${where}: the proxy-url of cluster "${context.cluster}" must start with http://, https:// or socks5://`,
    );
  const provider = fieldOf(user["auth-provider"], "name");
  if (user["auth-provider"] && !["oidc", "gcp", "azure", "tokenFile"].includes(String(provider)))
    throw new InputError(`${where}: the auth-provider "${provider}" is not supported; use an exec plug-in`);
  // As in kubectl, a token's file comes before the token, and any credential that is at hand before a plug-in.
  if (user.tokenFile && existsSync(String(user.tokenFile))) user.token = undefined;
  else if (user.token) user.tokenFile = undefined;
  const isAtHand = ["token", "tokenFile", "username", "client-certificate", "client-certificate-data"].some(
    (key) => user[key],
  );
  const plugin = exec && !isAtHand ? new ExecPlugin(exec, cluster, env, `${where}: exec`) : undefined;

  const config = await emptyConfig(Boolean(user["auth-provider"] || cluster["proxy-url"]));
  if (user.tokenFile) user["auth-provider"] = { name: "tokenFile", config: { tokenFile: user.tokenFile } };
  config.loadFromString(
    JSON.stringify({
      "current-context": current,
      contexts: [{ name: current, context: { ...context, user: "user" } }],
      clusters: [{ name: context.cluster, cluster }],
      users: [{ name: "user", user }],
    }),
  );
  return { config, plugin, impersonation: impersonationIn(given, where) };
}

/** Its address is inside the cluster, where a proxy that is set for other traffic could not follow. */
async function inCluster(context: string | undefined): Promise<KubeConfig> {
  if (context) throw new InputError(`there is no kubeconfig in which to find the context "${context}"`);
  const config = await emptyConfig(false);
  config.loadFromCluster();
  return config;
}

function impersonationIn(user: Fields, where: string): OutgoingHttpHeaders | undefined {
  const extra = user["as-user-extra"];
  const headers = Object.entries({
    user: user.as,
    uid: user["as-uid"],
    group: user["as-groups"],
    ...Object.fromEntries(
      Object.entries(isRecord(extra) ? extra : {}).map(([key, values]) => [
        `extra-${encodeURIComponent(key)}`,
        values,
      ]),
    ),
  })
    .map(([key, value]) => [`impersonate-${key}`, [value || []].flat().map(String)] as const)
    .filter(([, values]) => values.length > 0);
  if (headers.length > 0 && !user.as)
    throw new InputError(`${where}: as-uid, as-groups and as-user-extra need as`);
  return headers.length > 0 ? Object.fromEntries(headers) : undefined;
}

/** The build turns the second import into a copy with no auth-provider or proxy plug-ins, which loads far sooner. */
async function emptyConfig(needsPlugins: boolean): Promise<KubeConfig> {
  const library = needsPlugins
    ? await import("@kubernetes/client-node")
    : await import("@kubernetes/client-node/dist/config.js");
  return new library.KubeConfig();
}

async function readKubeconfig(path: string): Promise<KubeconfigFile> {
  const text = await readTextFile(path, LIMITS.bytes).catch((cause: unknown) => {
    throw new InputError(`no usable kubeconfig: ${messageOf(cause)}`, { cause });
  });
  const node = parseDocument(text, `kubeconfig ${path}`, LIMITS);
  const file = kubeconfigFile.safeParse(node ? toValue(node) : {}).data;
  if (!file)
    throw new InputError(`${path} is not a kubeconfig: it needs lists of named clusters, users and contexts`);
  for (const { cluster, user } of [...(file.clusters ?? []), ...(file.users ?? [])]) {
    const settings = cluster ?? user ?? {};
    for (const key of ["certificate-authority", "client-certificate", "client-key", "tokenFile"]) {
      const value = settings[key];
      if (typeof value === "string" && value) settings[key] = resolve(dirname(path), value);
    }
    // A bare name is looked up on the PATH.
    const { exec } = settings;
    if (isRecord(exec) && /[\\/]/.test(String(exec.command)))
      exec.command = resolve(dirname(path), String(exec.command));
  }
  return file;
}

export function proxyFor(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const variable = (name: string) => env[name.toUpperCase()] || env[name];
  const isSecure = server.protocol === "https:";
  const proxy = variable(isSecure ? "https_proxy" : "http_proxy");
  if (!proxy) return undefined;
  const [host, port] = [server.hostname.replace(/^\[|\]$/g, ""), server.port || (isSecure ? "443" : "80")];
  const direct = ["127.0.0.0/8", "::1", ...(variable("no_proxy") ?? "").toLowerCase().split(",")];
  if (host === "localhost" || direct.some((entry) => covers(entry.trim(), host, port))) return undefined;
  return proxy.includes("://") ? proxy : `http://${proxy}`;
}

function covers(entry: string, host: string, port: string): boolean {
  if (entry === "*") return true;
  const [, range, bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (range) return holds(range, host, Number(bits));
  const [, name = entry, onlyPort = port] = isIP(entry) ? [] : (/^\[?(.*?)\]?(?::(\d+))?$/.exec(entry) ?? []);
  if (!name || onlyPort !== port) return false;
  if (isIP(name) || isIP(host)) return holds(name, host);
  const suffix = name.replace(/^\*\./, ".");
  return suffix.startsWith(".") ? host.endsWith(suffix) : host === suffix || host.endsWith(`.${suffix}`);
}

function holds(network: string, host: string, bits?: number): boolean {
  const [family, all] = isIP(host) === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  if (!isIP(host) || isIP(network) !== isIP(host) || (bits ?? all) > all) return false;
  const list = new BlockList();
  list.addSubnet(network, bits ?? all, family);
  return list.check(host, family);
}
