/** `pods`: the copy as a volume, and variables that point to it. policy.ts says the same in CEL. */
import type { V1Container, V1EnvVar, V1PodSpec, V1Volume } from "@kubernetes/client-node";
import { selects } from "../../shared/kube/selectors.js";
import { matchesGlob } from "../../shared/support/glob.js";
import type { TrustSettings } from "../../shared/trust/settings.js";
import { STORES } from "../../shared/trust/stores.js";
import type { PatchStep, Pod } from "./new-pod.js";

export type PodSettings = NonNullable<TrustSettings["pods"]>;

export const volumeOf = ({ name }: TrustSettings) => `kubegraft-trust${name ? `-${name}` : ""}`;
export const LISTS = ["initContainers", "containers"] as const;
/** The kubelet's copy of a static pod may name no ConfigMap. */
export const MIRROR = "kubernetes.io/config.mirror";

export const JAVA_OPTIONS = "JAVA_TOOL_OPTIONS";
/** Java options that have this name a trust store already. */
export const JAVA_STORE = "-Djavax.net.ssl.trustStore=";

export function javaOptionsFor(
  { mountPath }: PodSettings,
  { formats, storeKeys }: TrustSettings,
): string | undefined {
  const format = formats.includes("pkcs12") ? "pkcs12" : formats[0];
  return (
    format &&
    `${JAVA_STORE}${mountPath}/${storeKeys[format]} -Djavax.net.ssl.trustStoreType=${STORES[format].type}`
  );
}

export function variablesFor(pods: PodSettings, settings: TrustSettings) {
  const names = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
  ];
  return [
    ...names.map((name) => ({ name, value: `${pods.mountPath}/${settings.bundleKey}` })),
    // OpenSSL, Go, git and curl would otherwise trust the image's folder of roots too, whatever the bundle leaves out.
    ...["SSL_CERT_DIR", "GIT_SSL_CAPATH", "CURL_HOME"].map((name) => ({ name, value: pods.mountPath })),
  ];
}

/** The `java` command reads this one too, since Java 9. It leaves alone a `JAVA_TOOL_OPTIONS` that comes from `envFrom`. */
export const LAUNCHER_OPTIONS = "JDK_JAVA_OPTIONS";

/**
 * A container's own Java options with ours before them, and the place of that variable. The last of its name counts.
 * A value from a ConfigMap or a Secret cannot be edited, so a second variable of that name refers to it.
 */
function joinedJavaOptions(env: V1EnvVar[], ours: string): { at: number; variable: V1EnvVar } | undefined {
  const at = env.findLastIndex(({ name }) => name === JAVA_OPTIONS);
  const { value = "", valueFrom } = env[at] ?? {};
  if (at < 0 || value.includes(JAVA_STORE)) return undefined;
  if (!valueFrom) return { at, variable: { name: JAVA_OPTIONS, value: `${ours} ${value}` } };
  // The kubelet leaves a reference to a missing variable as text, which Java would refuse.
  const mayBeMissing = valueFrom.configMapKeyRef?.optional || valueFrom.secretKeyRef?.optional;
  return mayBeMissing
    ? undefined
    : { at: env.length, variable: { name: JAVA_OPTIONS, value: `${ours} $(${JAVA_OPTIONS})` } };
}

/** Patterns, for JavaScript and CEL alike, of the ways to spell our path: `at` it, and at or `under` it. */
export function spellingsOf({ mountPath }: PodSettings) {
  const names = mountPath.slice(1).replaceAll(".", "[.]").split("/");
  const start = `^([.]?/)*${names.join("/([.]?/)*")}`;
  return { at: `${start}(/[.]?)*$`, under: `${start}(/|$)` };
}

export function isChosen({ metadata }: Pod, { selector }: PodSettings): boolean {
  return selects(selector, metadata.labels) && metadata.annotations?.[MIRROR] === undefined;
}

/** The pod with the copy, and the patch that makes it so. No variable points to a path that holds something else. */
export function mountCopy(spec: V1PodSpec, pods: PodSettings, settings: TrustSettings) {
  const { volumes = [] } = spec;
  const [{ mountPath }, volumeName] = [pods, volumeOf(settings)];
  const holdsCopy = ({ configMap }: V1Volume) =>
    configMap?.name === settings.configMapName && !configMap.items?.length;
  const named = volumes.filter(({ name }) => name === volumeName);
  const variables = variablesFor(pods, settings);
  const java = javaOptionsFor(pods, settings);
  const { at, under } = spellingsOf(pods);
  const patch: PatchStep[] = [];
  let mounted = false;

  function appended<T>(path: string, list: T[] | undefined, items: T[]): T[] | undefined {
    if (items.length === 0) return list;
    if (list?.length)
      patch.push(...items.map((value): PatchStep => ({ op: "add", path: `${path}/-`, value })));
    else patch.push({ op: "add", path, value: items });
    return [...(list ?? []), ...items];
  }

  function served(container: V1Container, path: string): V1Container {
    if (!pods.containers.some((glob) => matchesGlob(glob, container.name ?? ""))) return container;
    const { volumeMounts = [], volumeDevices = [] } = container;
    const isTaken =
      volumeMounts.some((mount) => mount.mountPath?.match(under)) ||
      volumeDevices.some((device) => device.devicePath?.match(under));
    const isCopy = volumeMounts.some(
      (mount) =>
        mount.mountPath?.match(at) &&
        !mount.subPath &&
        !mount.subPathExpr &&
        volumes.some((volume) => volume.name === mount.name && holdsCopy(volume)),
    );
    const needsMount = !isTaken && named.every(holdsCopy);
    if (!needsMount && !isCopy) return container;
    mounted ||= needsMount;
    const hasOwnOptions = container.env?.some(({ name }) => name === JAVA_OPTIONS);
    const forJava = container.envFrom?.length && !hasOwnOptions ? LAUNCHER_OPTIONS : JAVA_OPTIONS;
    const missing: V1EnvVar[] = [...variables, ...(java ? [{ name: forJava, value: java }] : [])].filter(
      ({ name }) => !container.env?.some((own) => own.name === name),
    );
    let { env } = container;
    const joined = env && java ? joinedJavaOptions(env, java) : undefined;
    if (joined && env && joined.at < env.length) {
      patch.push({ op: "add", path: `${path}/env/${joined.at}/value`, value: joined.variable.value });
      env = env.with(joined.at, joined.variable);
    } else if (joined) missing.push(joined.variable);
    return {
      ...container,
      volumeMounts: appended(
        `${path}/volumeMounts`,
        container.volumeMounts,
        needsMount ? [{ name: volumeName, mountPath, readOnly: true }] : [],
      ),
      env: appended(`${path}/env`, env, missing),
    };
  }

  const [initContainers, containers = []] = LISTS.map((list) =>
    spec[list]?.map((each, index) => served(each, `/spec/${list}/${index}`)),
  );
  const volume =
    mounted && named.length === 0 ? [{ name: volumeName, configMap: { name: settings.configMapName } }] : [];
  return {
    spec: { ...spec, initContainers, containers, volumes: appended("/spec/volumes", spec.volumes, volume) },
    patch,
  };
}
