/** Kyverno's own variables, and those of a `context`. */

import { CONFIG_MAP, NAMESPACE, sameKind } from "../../../../shared/kube/objects.js";
import { literal, memberOf, type Value } from "./cel.js";
import { type Conversion, refuse } from "./conversion.js";
import type { ContextEntry } from "./policy.js";
import { Scope, withMembers } from "./scope.js";

export const matchedObject = ({ root }: Conversion): Value => ({ cel: root, path: [] });

export function homeOf({ kinds }: Conversion): Value {
  return {
    cel: `object.metadata.${kinds.every((kind) => sameKind(kind, NAMESPACE)) ? "name" : "namespace"}`,
  };
}

export function ofRequest(conversion: Conversion, key: "operation" | "userInfo"): string {
  conversion.onlyAtAdmission ??= `it reads request.${key}`;
  return `request.${key}`;
}

/** A condition that holds for both operations needs no request, so this is read only if the condition asks for `cel`. */
export const operationOf = (conversion: Conversion): Value => ({
  options: ["CREATE", "UPDATE"],
  get cel() {
    return ofRequest(conversion, "operation");
  },
});

export function scopeOf(conversion: Conversion): Scope {
  const object = matchedObject(conversion);
  // In a rule for pod templates, Kyverno redirects only these two keys.
  const redirected = (key: Value) =>
    memberOf(/^'(spec|metadata)'$/.test(key.cel) ? object : { cel: "object" }, key);
  const request = withMembers("the request", {
    object: () => (conversion.root === "pod" ? { cel: "object", member: redirected } : object),
    operation: () => operationOf(conversion),
    userInfo: () => ({ cel: ofRequest(conversion, "userInfo") }),
    namespace: () => homeOf(conversion),
    name: () => ({ cel: "object.metadata.name" }),
  });
  const ofElement = (list: string) => () => ({
    cel: "images",
    member: ({ cel }: Value) =>
      cel === "item.name"
        ? imageOfItem(conversion, list)
        : refuse("it reads images other than that of its element"),
  });
  const images = withMembers("images", {
    containers: ofElement("containers"),
    initContainers: ofElement("initContainers"),
  });
  return new Scope(conversion, { request: () => request, images: () => images });
}

function imageOfItem(conversion: Conversion, list: string): Value {
  conversion.access.reads.add(["spec", list, "*", "image"]);
  // Unlike `repository()`, Kyverno's path has `library/` only if the name has it.
  const path = String.raw`regex.replace(item.image, '^([^/]*[.:][^/]*/|localhost/)?([^:@]+).*$', '\\2')`;
  const parts = {
    registry: "image(item.image).registry()",
    tag: "image(item.image).tag()",
    digest: "image(item.image).digest()",
    path,
    name: `regex.replace(${path}, '^.*/', '')`,
  };
  return withMembers(
    "an image",
    Object.fromEntries(Object.entries(parts).map(([key, cel]) => [key, () => ({ cel })])),
  );
}

export function withContext(outer: Scope, entries: ContextEntry[] = []): Scope {
  return entries.reduce(
    (scope, entry) => scope.with({ [entry.name]: () => valueOfEntry(scope, entry) }),
    outer,
  );
}

/** A rule's own variables are computed once, before its first change. */
export function withRuleContext(outer: Scope, entries: ContextEntry[] = []): Scope {
  return entries.reduce((scope, entry) => {
    let known: Value | undefined;
    return scope.with({ [entry.name]: () => (known ??= valueOfEntry(scope, entry)) });
  }, outer);
}

function valueOfEntry(scope: Scope, { name, variable, configMap, imageRegistry }: ContextEntry): Value {
  const { conversion } = scope;
  if (variable) return scope.variable(variable);
  if (configMap) {
    const { apiVersion, kind } = CONFIG_MAP;
    const key = name.replace(/\W/g, "_");
    conversion.sources[key] = scope.template({ apiVersion, kind, namespace: "default", ...configMap });
    conversion.differences.add(`the Graft also follows each change to the ConfigMap of ${name}`);
    return { cel: memberOf({ cel: "sources" }, literal(key)).cel };
  }
  if (!imageRegistry)
    return refuse(
      `its variable ${name} comes from an API call; a Graft that you write can read namespaceObject, or other objects through sources`,
    );
  conversion.differences.add("the Graft asks no registry, so it also changes an image that does not exist");
  const image = `image(${scope.value(imageRegistry.reference).cel})`;
  const data = withMembers("a registry's answer", {
    registry: () => ({
      cel: `(${image}.registry() == 'docker.io' ? 'index.docker.io' : ${image}.registry())`,
    }),
    repository: () => ({ cel: `${image}.repository()` }),
    identifier: () => ({ cel: `${image}.identifier()` }),
  });
  return imageRegistry.jmesPath ? scope.evaluate(imageRegistry.jmesPath, data) : data;
}
