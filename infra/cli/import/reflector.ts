import { RE2JS } from "re2js";
import { isAutomatic, isCopy, originOf, permissionOf } from "../../../functions/reflect/annotations.js";
import type { KubeClient } from "../../../shared/kube/client.js";
import { everyObject, titleOfObject } from "../../../shared/kube/listing.js";
import {
  CONFIG_MAP,
  type Kind,
  type KubeObject,
  keyOf,
  NAMESPACE,
  type ObjectMeta,
  SECRET,
} from "../../../shared/kube/objects.js";
import { mayBeChosen } from "../../../shared/rules/namespace-choice.js";
import { listIn } from "../../../shared/support/name-patterns.js";
import type { Install } from "./installs.js";
import type { Survey } from "./survey.js";
import { wildcardPattern } from "./wildcards.js";

/** It fetches no Secret's data, so it compares a copy with its source by their annotations. */
export async function surveyReflector(client: KubeClient, installs: Install[]): Promise<Survey> {
  const metadataOf = (kind: Kind) => everyObject(client, { ...kind, metadataOnly: true });
  const namespaces = new Map((await metadataOf(NAMESPACE)).map(({ metadata }) => [metadata.name, metadata]));
  // Our globs have no `?`, so such a pattern becomes the names that it matches.
  const exclude = installs
    .flatMap(({ variable }) => listIn(variable("ES_Reflector__Watcher__ExcludedNamespaces")?.toLowerCase()))
    .flatMap((glob) =>
      glob.includes("?")
        ? [...namespaces.keys()].filter((name) => RE2JS.matches(wildcardPattern(glob), name))
        : glob,
    );
  const differences: string[] = [];
  const homes = new Set<string>();
  for (const kind of [SECRET, CONFIG_MAP]) {
    const objects = new Map((await metadataOf(kind)).map((object) => [keyOf(object.metadata), object]));
    for (const object of objects.values()) {
      if (!mayBeChosen({ exclude }, object.metadata.namespace)) continue;
      const home = isCopy(object)
        ? originOf(object)?.namespace
        : permissionOf(object) && object.metadata.namespace;
      if (home && mayBeChosen({ exclude }, home)) homes.add(home);
      const found = (isCopy(object) ? aboutCopy : aboutSource)(object, objects, namespaces);
      differences.push(...found.map((line) => `${titleOfObject(object)}: ${line}`));
    }
  }
  return {
    settings:
      homes.size > 0
        ? { reflect: { from: { names: [...homes].sort() }, ...(exclude.length > 0 && { to: { exclude } }) } }
        : undefined,
    differences,
  };
}

type Look = (
  object: KubeObject,
  objects: Map<string, KubeObject>,
  namespaces: Map<string, ObjectMeta>,
) => string[];

const aboutCopy: Look = (copy, objects, namespaces) => {
  const origin = originOf(copy);
  if (!origin) return ["its annotation reflects is not namespace/name, so kubegraft rejects it"];
  const [source, home] = [objects.get(keyOf(origin)), namespaces.get(copy.metadata.namespace ?? "")];
  if (home?.name.startsWith("kube-"))
    return [`kubegraft no longer updates it, unless reflect.to.names has ${home.name} in full`];
  if (source && isCopy(source))
    return [`its source ${keyOf(origin)} is a copy itself, so kubegraft leaves it as it is`];
  const permission = source && permissionOf(source);
  if (!home || permission?.fault !== undefined || !isAutomatic(copy) || permission?.fills?.(home)) return [];
  return [
    `its source ${keyOf(origin)} ${source ? "does not name its namespace" : "does not exist"}, so kubegraft deletes it`,
  ];
};

const aboutSource: Look = (source, objects, namespaces) => {
  const permission = permissionOf(source);
  if (permission?.fault !== undefined)
    return [`${permission.fault}; kubegraft leaves its copies as they are until that is fixed`];
  return [...namespaces.values()].flatMap((namespace) => {
    const there =
      permission?.fills?.(namespace) &&
      objects.get(keyOf({ namespace: namespace.name, name: source.metadata.name }));
    return there && !isCopy(there)
      ? `${titleOfObject(there)} has its name and is no copy, so kubegraft leaves that alone and reports it`
      : [];
  });
};
