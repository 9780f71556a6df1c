/** `kubegraft import kyverno`. */

import type { KubeClient } from "../../../../shared/kube/client.js";
import { titleOfObject } from "../../../../shared/kube/listing.js";
import { isDnsLabel } from "../../../../shared/kube/metadata-keys.js";
import type { KubeObject } from "../../../../shared/kube/objects.js";
import { groupOf, keyOf } from "../../../../shared/kube/objects.js";
import { counted, printable, quoted } from "../../../../shared/support/display.js";
import { InputError } from "../../../../shared/support/errors.js";
import { fileLabel } from "../../../../shared/support/files.js";
import { didYouMean, isTypo } from "../../../../shared/support/suggest.js";
import type { AccessOptions } from "../../../hosts/cluster-access.js";
import { settingsPlace } from "../../../hosts/environment.js";
import { clientFor } from "../../connect.js";
import { readManifests } from "../../files/manifests.js";
import type { OutputOptions } from "../../options.js";
import { printObjects } from "../../output/render.js";
import { convertPolicy, type Verdict } from "./convert.js";
import type { Earlier } from "./overlaps.js";
import { policiesIn, settingAmong, surroundingsIn } from "./setting.js";

const CONVERTED_KINDS = ["ClusterPolicy", "Policy"];

const STEPS = [
  "The steps:",
  "  1. Set orphanDownstreamOnPolicyDelete: true on each generate rule. Deleting the rule would otherwise delete its objects.",
  "  2. Preview the Grafts with kubegraft diff --server-dry-run -f, and apply their roles from kubegraft rbac -f.",
  "  3. Apply the Grafts, and wait until they are ready.",
  "  4. Delete the converted rules. Until then both tools run, so a prefix with no guard is added twice.",
];

export async function importKyverno(
  options: AccessOptions & OutputOptions & { filename?: string[]; namespace?: string },
): Promise<void> {
  const home = options.namespace ?? settingsPlace().ref.namespace ?? "";
  if (!isDnsLabel(home)) throw new InputError(`${quoted(home)} is not a valid namespace name`);
  const objects = options.filename
    ? (await readManifests(options.filename)).map(({ object }) => object)
    : await readCluster(clientFor(options));
  const [setting, done] = [settingAmong(objects), new Map<string, Earlier>()];
  const own = objects.filter(({ apiVersion }) => /^(policies\.)?kyverno\.io$/.test(groupOf(apiVersion)));
  if (own.length === 0 && options.filename)
    throw new InputError(`there is no policy of Kyverno's in ${options.filename.map(fileLabel).join(", ")}`);
  const verdicts = own.flatMap((object): Verdict[] => {
    if (CONVERTED_KINDS.includes(object.kind)) return convertPolicy(object, setting, home, done);
    if (isTypo(object.kind, CONVERTED_KINDS))
      throw new InputError(
        `Kyverno has no kind ${quoted(object.kind)}${didYouMean(object.kind, CONVERTED_KINDS)}`,
      );
    if (setting.exceptions.includes(object)) return [];
    const isIdle = object.kind === "PolicyException";
    return [
      {
        is: "staying",
        title: titleOfObject(object) + (isIdle ? ", which no Deployment of Kyverno's is seen to honour" : ""),
      },
    ];
  });
  const converted = verdicts.filter((verdict) => verdict.is === "converted");
  if (converted.length > 0 || options.output === "json")
    printObjects(
      converted.map(({ graft }) => graft),
      options,
    );

  const refused = verdicts.filter((verdict) => verdict.is === "refused").length;
  const kinds = [
    ...new Set(
      converted.flatMap(({ seen }) =>
        seen.map(({ apiVersion, kind }) => `{ apiVersion: ${apiVersion}, kind: ${kind} }`),
      ),
    ),
  ];
  const lines = [
    ...verdicts.flatMap(linesOf),
    `${counted(converted.length, "rule")} converted, and ${refused} refused.`,
    ...(kinds.length > 0
      ? [`First add these to graft.admission.kinds in the settings: [${kinds.join(", ")}]`]
      : []),
    ...(converted.length > 0
      ? [`A ClusterPolicy's Graft skips these namespaces: ${setting.skipped.join(", ")}.`, ...STEPS]
      : []),
  ];
  console.error(lines.map(printable).join("\n"));
  if (refused > 0) process.exitCode = 1;
}

async function readCluster(client: KubeClient): Promise<KubeObject[]> {
  return (await Promise.all([policiesIn(client), surroundingsIn(client)])).flat();
}

function linesOf(verdict: Verdict): string[] {
  if (verdict.is === "staying") return [`${verdict.title}: stays with Kyverno`];
  if (verdict.is === "refused") return [`${verdict.title}: refused, since ${verdict.reason}`];
  const { title, graft, differences } = verdict;
  const how = differences.length > 0 ? `, with ${counted(differences.length, "difference")}` : "";
  return [
    `${title}: converted to the Graft ${keyOf(graft.metadata)}${how}`,
    ...differences.map((line) => `  ${line}`),
  ];
}
