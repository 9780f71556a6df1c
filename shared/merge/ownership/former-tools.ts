/** The tools whose objects we take over. An object that we adopt from one ends as if we had made it. */

import { type Fields, isEmptyMap, isRecord } from "../../support/json.js";
import { hasAround, hasWithin } from "../path-index.js";
import { itemWithKeys, type Path, valueAt, valuesAt } from "../paths.js";
import { touches } from "../patterns.js";
import { withMembers } from "./hand-back.js";
import { type Managed, membersOf, otherOwners, subtreeAt, treeOf } from "./ownership.js";

type Live = Managed & Fields;

type FormerTool = {
  managers: string[];
  /** The labels, hashes and references by which the tool knows the object. There are none unless the tool made it. */
  marksOn(live: Live): Path[];
};

const label = (key: string): Path => ["metadata", "labels", key];
const OWNERS = ["metadata", "ownerReferences"];

const KYVERNO: FormerTool = {
  managers: ["background-controller", "kyverno-generate"],
  marksOn(live) {
    const labels = valueAt(live, ["metadata", "labels"]);
    if (!isRecord(labels) || !labels["generate.kyverno.io/policy-name"]) return [];
    const isMark = (key: string) =>
      key.startsWith("generate.kyverno.io/") ||
      (key === "app.kubernetes.io/managed-by" && labels[key] === "kyverno");
    return Object.keys(labels).filter(isMark).map(label);
  },
};

const TRUST_MANAGER: FormerTool = {
  managers: ["trust-manager"],
  marksOn: (live) => [
    ...[
      label("trust.cert-manager.io/bundle"),
      ["metadata", "annotations", "trust.cert-manager.io/hash"],
    ].filter((path) => valueAt(live, path) !== undefined),
    // With this reference, the garbage collector would delete the copy when trust-manager's CRD goes.
    ...valuesAt(live, [...OWNERS, "*"])
      .filter(isRecord)
      .filter(({ apiVersion }) => String(apiVersion).startsWith("trust.cert-manager.io/"))
      .map(({ uid }) => [...OWNERS, itemWithKeys({ uid })]),
  ],
};

const TOOLS = [KYVERNO, TRUST_MANAGER];

const isFormerTool = (manager: string) => TOOLS.some(({ managers }) => managers.includes(manager));

/** Whether a former tool made the object for a trust bundle under this key. Kyverno also makes objects of any other sort. */
export function isFormerTrustCopy(live: Live, key: string): boolean {
  return TRUST_MANAGER.marksOn(live).length > 0 || otherOwners(live, ["data", key], "").some(isFormerTool);
}

export const marksOfFormerTools = (live: Live) => TOOLS.flatMap((tool) => tool.marksOn(live));

/**
 * The object as it would be had `manager` written the tool's marks, and the tool's fields within `reach`. A plan then
 * releases those that are not wanted. If no former tool made the object, this is the object itself.
 */
export function adopted<O extends Live>(live: O, manager: string, reach: readonly Path[] | undefined): O {
  const marks = marksOfFormerTools(live);
  if (marks.length === 0) return live;
  const gained = [...marks];
  const managedFields = (live.metadata.managedFields ?? []).flatMap((entry) => {
    const { fieldsV1 = {}, subresource } = entry;
    const isTools = isFormerTool(entry.manager ?? "") && !subresource;
    const isTaken = (path: Path) =>
      hasAround(marks, path) || (isTools && (reach?.some((pattern) => touches(path, pattern)) ?? true));
    // An update also owns each map that it creates, which an apply does not.
    const isMap = (path: Path) => typeof path.at(-1) === "string" && !isEmptyMap(subtreeAt(fieldsV1, path));
    const members = membersOf(fieldsV1);
    if (isTools) gained.push(...members.filter((path) => !isMap(path) && isTaken(path)));
    const values = members.filter((path) => !isMap(path) && !isTaken(path));
    const left = members.filter((path) => hasWithin(values, path));
    return left.length > 0 ? { ...entry, fieldsV1: treeOf(left) } : [];
  });
  return withMembers({ ...live, metadata: { ...live.metadata, managedFields } }, manager, gained);
}
