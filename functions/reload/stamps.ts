/** What goes in a pod template to restart its pods. A stamp is never put back or taken away, since either would restart them again. */

import { hash } from "node:crypto";
import { ANNOTATIONS } from "../../shared/kube/metadata-keys.js";
import type { KubeObject, Live } from "../../shared/kube/objects.js";
import { TEMPLATE } from "../../shared/merge/note/rollbacks.js";
import { appliedTree, subtreeAt } from "../../shared/merge/ownership/ownership.js";
import { itemWithKeys, valueAt, valuesAt, withValue } from "../../shared/merge/paths.js";
import { shortHash } from "../../shared/support/display.js";
import { type Fields, fieldOf, isRecord, sameValue } from "../../shared/support/json.js";
import { onceFor } from "../../shared/support/memo.js";
import { usesOf } from "./annotations.js";

export const STAMP = [...TEMPLATE, ...ANNOTATIONS, "kubegraft.dev/reloaded"];
const CONTAINERS = [...TEMPLATE, "spec", "containers"];
const PREFIX = "STAKATER_";

export const STAMP_PATHS = [STAMP, [...CONTAINERS, "*", "env"]];

export type Data = Live<{ data?: Record<string, string>; binaryData?: Record<string, string> }>;

/** Reloader's hash of a source. */
export const digestOfData = onceFor(({ kind, data = {}, binaryData = {} }: Data): string => {
  const lineOf = ([key, value]: [string, string]) =>
    Buffer.concat([Buffer.from(`${key}=`), Buffer.from(value, kind === "Secret" ? "base64" : "utf8")]);
  const lines = Object.entries({ ...data, ...binaryData })
    .map(lineOf)
    .sort(Buffer.compare);
  return hash(
    "sha1",
    Buffer.concat(lines.flatMap((line, index) => (index > 0 ? [Buffer.from(";"), line] : [line]))),
  );
});

export function variableFor({ kind, metadata }: KubeObject): string {
  const name = metadata.name.toUpperCase().replace(/[^A-Z\d]+/g, "_");
  return `${PREFIX}${name}_${kind.toUpperCase()}`;
}

type Variable = { container: string; name: string; value: unknown };

/** `variables` are Reloader's. */
export type Stamps = { annotation?: unknown; variables: Variable[] };

export function stampFields({ annotation, variables }: Stamps): Fields {
  const containers = [...new Set(variables.map(({ container }) => container))].map((name) => {
    const own = new Map(
      variables.filter(({ container }) => container === name).map((each) => [each.name, each.value]),
    );
    return { name, env: [...own].map(([variable, value]) => ({ name: variable, value })) };
  });
  return withValue(
    withValue({}, STAMP, annotation),
    CONTAINERS,
    containers.length > 0 ? containers : undefined,
  );
}

/** Reloader puts the variable of an init container's source in the first container. */
function containerFor(workload: KubeObject, { kind, metadata: { name } }: KubeObject): string {
  const uses = usesOf(workload, kind === "Secret" ? kind : "ConfigMap");
  const user =
    uses.find(({ mounted }) => mounted.includes(name)) ??
    uses.find(({ referred }) => referred.includes(name));
  return (user?.list === "containers" ? user : uses[0])?.name ?? "";
}

function variablesOf(workload: KubeObject): Variable[] {
  return valuesAt(workload, [...CONTAINERS, "*"]).flatMap((container) =>
    valuesAt(container, ["env", "*"]).map((each) => ({
      container: String(fieldOf(container, "name")),
      name: String(fieldOf(each, "name")),
      value: fieldOf(each, "value"),
    })),
  );
}

/** Whether the template has Reloader's variable for the source as it is now, from another writer. */
export function isStampedByAnother(workload: KubeObject, source: Data, kept: Stamps): boolean {
  const isCurrent = ({ name, value }: Variable) =>
    name === variableFor(source) && value === digestOfData(source);
  return variablesOf(workload).some(isCurrent) && !kept.variables.some(isCurrent);
}

/** The stamps that are ours and still in place. */
export function stampsKept(workload: KubeObject, manager: string): Stamps {
  const ours = appliedTree(workload, manager);
  const isOurs = ({ container, name }: Variable) =>
    subtreeAt(ours, [
      ...CONTAINERS,
      itemWithKeys({ name: container }),
      "env",
      itemWithKeys({ name }),
      "value",
    ]);
  return {
    annotation: subtreeAt(ours, STAMP) && valueAt(workload, STAMP),
    variables: variablesOf(workload).filter(isOurs),
  };
}

/** `hashes` are those of the changed sources, as the record has them. */
export function stamped(
  kept: Stamps,
  workload: KubeObject,
  { changed, hashes }: { changed: Data[]; hashes: string[] },
  style: "annotation" | "stakater",
): Stamps {
  if (style === "stakater") {
    const fresh = changed.map((source) => ({
      container: containerFor(workload, source),
      name: variableFor(source),
      value: digestOfData(source),
    }));
    // Data that returns to the value of the last restart gives the same variable, which would restart nothing.
    const isThere = (variable: Variable) => variablesOf(workload).some((each) => sameValue(each, variable));
    if (!fresh.every(isThere)) return { ...kept, variables: [...kept.variables, ...fresh] };
  }
  // It follows from the last stamp too, so that data which returns to an earlier value still restarts.
  const facts = [workload.metadata.uid, valueAt(workload, STAMP), hashes];
  return { ...kept, annotation: shortHash(JSON.stringify(facts)) };
}

/** A hash of the pod template but for the stamps that we may write. */
export function templateHashOf(workload: KubeObject, style: "annotation" | "stakater"): string {
  const isStamp = (item: unknown) => style === "stakater" && String(fieldOf(item, "name")).startsWith(PREFIX);
  const text = JSON.stringify(valueAt(workload, TEMPLATE), (key, value) => {
    if (key === "env" && Array.isArray(value))
      return value.every(isStamp) ? undefined : value.filter((item) => !isStamp(item));
    if (key !== "annotations" || !isRecord(value)) return value;
    const others = Object.entries(value).filter(([name]) => name !== STAMP.at(-1));
    return others.length > 0 ? others : undefined;
  });
  return shortHash(text);
}
