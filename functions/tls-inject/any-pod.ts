/** `pods`: the copy as a volume, and variables that point to it. policy.ts says the same in CEL. */
import type { V1Container, V1PodSpec, V1Volume } from "@kubernetes/client-node";
import { selects } from "../../shared/kube/selectors.js";
import type { PatchStep, Pod } from "../../shared/rules/admission.js";
import { matchesGlob } from "../../shared/support/glob.js";
import type { TrustSettings } from "../../shared/trust/settings.js";
import { STORES } from "../../shared/trust/stores.js";

export type PodSettings = NonNullable<TrustSettings["pods"]>;

export const VOLUME = "kubegraft-trust";
export const LISTS = ["initContainers", "containers"] as const;
/** The kubelet's copy of a static pod may name no ConfigMap. */
export const MIRROR = "kubernetes.io/config.mirror";

export function variablesFor({ mountPath }: PodSettings, { bundleKey, formats }: TrustSettings) {
  const names = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];
  const store = formats.includes("pkcs12") ? STORES.pkcs12 : formats.includes("jks") && STORES.jks;
  const java =
    store &&
    `-Djavax.net.ssl.trustStore=${mountPath}/${store.key} -Djavax.net.ssl.trustStoreType=${store.type}`;
  return [
    ...names.map((name) => ({ name, value: `${mountPath}/${bundleKey}` })),
    ...(java ? [{ name: "JAVA_TOOL_OPTIONS", value: java }] : []),
  ];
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
  const { mountPath } = pods;
  const holdsCopy = ({ configMap }: V1Volume) =>
    configMap?.name === settings.configMapName && !configMap.items?.length;
  const named = volumes.filter(({ name }) => name === VOLUME);
  const variables = variablesFor(pods, settings);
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
    const missing = variables.filter(({ name }) => !container.env?.some((own) => own.name === name));
    return {
      ...container,
      volumeMounts: appended(
        `${path}/volumeMounts`,
        container.volumeMounts,
        needsMount ? [{ name: VOLUME, mountPath, readOnly: true }] : [],
      ),
      env: appended(`${path}/env`, container.env, missing),
    };
  }

  const [initContainers, containers = []] = LISTS.map((list) =>
    spec[list]?.map((each, index) => served(each, `/spec/${list}/${index}`)),
  );
  const volume =
    mounted && named.length === 0 ? [{ name: VOLUME, configMap: { name: settings.configMapName } }] : [];
  return {
    spec: { ...spec, initContainers, containers, volumes: appended("/spec/volumes", spec.volumes, volume) },
    patch,
  };
}
