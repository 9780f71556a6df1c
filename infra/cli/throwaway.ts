/** The API server of `--sandbox` and of `test`. */

import { graftCrd } from "../../functions/graft/crd.js";
import { graftAdmit } from "../../functions/graft-admit/index.js";
import { admitterFor } from "../../shared/admission/rule-admitter.js";
import { type Result, resultFor } from "../../shared/engine/report/report.js";
import { reportedChange } from "../../shared/engine/report/shown.js";
import type { KubeClient } from "../../shared/kube/client.js";
import { ApiError } from "../../shared/kube/errors.js";
import { rollsPods } from "../../shared/kube/health.js";
import { GRAFT, idOf, type KubeObject, keyOf, type Ref, refTo, sameKind } from "../../shared/kube/objects.js";
import { fixedPathsOf, podPathOf } from "../../shared/kube/workloads.js";
import { TEMPLATE } from "../../shared/merge/note/rollbacks.js";
import { overlap, valueAt, valuesAt } from "../../shared/merge/paths.js";
import type { Admission, Admittance } from "../../shared/rules/admission.js";
import { mayAdmit } from "../../shared/rulesets/grafts.js";
import type { SettingsSource } from "../../shared/rulesets/settings-source.js";
import { counted, printable } from "../../shared/support/display.js";
import { InputError, messageOf } from "../../shared/support/errors.js";
import { type Logger, silent } from "../../shared/support/log.js";
import { isCrd, scoped } from "../sandbox/as-kubectl.js";
import type { ControlPlane } from "../sandbox/control-plane.js";
import { SANDBOX_CRDS } from "../sandbox/crds.js";
import { launchSandbox } from "../sandbox/sandbox.js";
import { seed } from "../sandbox/seed.js";
import { type Manifest, readManifests } from "./files/manifests.js";
import { serveWebhook } from "./local-webhook.js";

/** Each of these would refuse objects that are real elsewhere, or call out to a cluster that is not here. */
const NO_ADMISSION =
  "Priority,RuntimeClass,ResourceQuota,LimitRanger,PodSecurity,ValidatingAdmissionWebhook,DefaultTolerationSeconds";

/** Mutating webhooks are on only if one of the `objects` is a Graft that runs at admission. */
export function launchThrowaway(
  manifests: readonly Manifest[],
  objects = manifests.map(({ object }): KubeObject => object),
) {
  const off = objects.some(isAdmitting) ? NO_ADMISSION : `${NO_ADMISSION},MutatingAdmissionWebhook`;
  const own = manifests.filter(({ object }) => isCrd(object)).map(({ object }) => object.metadata.name);
  return launchSandbox({
    crds: [...SANDBOX_CRDS, graftCrd()].filter(({ metadata }) => !own.includes(metadata.name)),
    apiServerArgs: [`--disable-admission-plugins=${off}`, "--service-cluster-ip-range=127.16.0.0/16"],
    progress: (line) => /^Starting/.test(line) || console.error(line),
  });
}

export function isAdmitting(object: KubeObject): boolean {
  return sameKind(object, GRAFT) && mayAdmit(object);
}

const isOnlyAdmitting = (graft: KubeObject) => valueAt(graft, ["spec", "at"]) === "admission";

/** Has the throwaway server call `graft-admit`. Grafts act as an administrator there. */
export function admitOn(
  sandbox: { client: KubeClient; plane: ControlPlane },
  { settings, given, log }: { settings: SettingsSource; given?: readonly KubeObject[]; log: Logger },
  heard?: (target: Ref, admittance: Admittance) => void,
) {
  const admitter = admitterFor(graftAdmit, { client: sandbox.client, settings, given, asCaller: true }, log);
  const admit = async (write: Admission | undefined) => {
    const admittance = await admitter.admit(write);
    if (write) heard?.(refTo(write.object, write.object.metadata), admittance);
    return admittance;
  };
  return serveWebhook(sandbox, graftAdmit.name, admit, [settings.ref.namespace ?? ""]);
}

export function blame({ where, node }: Manifest, cause: unknown): InputError {
  return new InputError(`${where} line ${node.line}: ${messageOf(cause)}`, { cause });
}

/**
 * A server that holds the manifests, and lasts as long as this process. A manifest stands for an object that exists, so a
 * change to it counts as a restart. One that only the webhook can change goes in last, through the webhook. `admitted` is what that changed.
 */
export async function sandboxHolding(
  paths: readonly string[],
  {
    given,
    settingsOn,
  }: { given?: readonly KubeObject[]; settingsOn(client: KubeClient, hasGrafts: boolean): SettingsSource },
) {
  const manifests = await readManifests(paths);
  const grafts = given ?? manifests.map(({ object }) => object).filter((object) => sameKind(object, GRAFT));
  const sandbox = await launchThrowaway(manifests, [...grafts]);
  const { client } = sandbox;
  const settings = settingsOn(client, grafts.length > 0);
  const isAdmitted = ({ object }: Manifest) =>
    !object.metadata.uid &&
    grafts.some(
      (each) =>
        isAdmitting(each) && matchesKind(each, object) && (fixedPathsOf(object) || isOnlyAdmitting(each)),
    );
  const refused = (manifest: Manifest, error: unknown) => {
    // What a real cluster took is no mistake of the user's.
    if (!manifest.object.metadata.uid || !(error instanceof ApiError)) throw blame(manifest, error);
    warn(blame(manifest, error).message);
  };

  await seed(
    client,
    manifests.filter((each) => !isAdmitted(each)),
    refused,
  );
  const admitted: Result[] = [];
  if (manifests.some(isAdmitted)) {
    const log = { ...silent, warn: (_fields: object, message: string) => warn(message) };
    const placed = await Promise.all(grafts.filter(isOnlyAdmitting).map((each) => scoped(client, each)));
    const onlyAdmitting = placed.map(({ metadata }) => keyOf(metadata));
    const webhook = await admitOn(sandbox, { settings, given, log }, (target, answer) =>
      admitted.push(...resultsOf(target, answer, onlyAdmitting)),
    );
    await seed(client, manifests.filter(isAdmitted), refused).finally(webhook.close);
  }
  await warnOfGaps(client, manifests);
  return { client, settings, admitted: admitted.sort((a, b) => (idOf(a.target) < idOf(b.target) ? -1 : 1)) };
}

const warn = (message: string) => console.error(`warning: ${printable(message)}`);

function matchesKind(instance: KubeObject, object: KubeObject): boolean {
  const kinds = valuesAt(instance, ["spec", "match", "kinds", "*", "kind"]);
  return kinds.length > 0 ? kinds.includes(object.kind) : podPathOf(object) !== undefined;
}

/** A Graft that acts only at admission waits for the owner's next deploy, and so restarts nothing. */
function resultsOf(target: Ref, admittance: Admittance, onlyAdmitting: string[]): Result[] {
  return ("results" in admittance ? (admittance.results ?? []) : []).map(
    ({ instance, changes, warnings, isSecret }) => ({
      ...(rollsPods(target) &&
        !onlyAdmitting.includes(instance) &&
        changes.some(({ path }) => overlap(path, TEMPLATE)) && { restarts: true }),
      ...resultFor(target, { code: "patched" }),
      instance,
      changes: isSecret ? [] : changes.map((change) => reportedChange(target, change)),
      warnings: isSecret ? ["its changes are hidden, since the Graft reads a Secret"] : warnings,
    }),
  );
}

async function warnOfGaps(client: KubeClient, manifests: Manifest[]): Promise<void> {
  const stored = manifests.map(({ object }) => object.metadata).filter(({ uid }) => uid);
  if (stored.length > 0 && !stored.some(({ managedFields }) => managedFields))
    warn(
      "these objects do not say who owns their fields, so none counts as ours; get them with --show-managed-fields",
    );
  const homeless = manifests.filter(({ object }) => !object.metadata.namespace && !sameKind(object, GRAFT));
  const placed = await Promise.all(homeless.map(({ object }) => scoped(client, object).catch(() => object)));
  const count = placed.filter(({ metadata }) => metadata.namespace).length;
  if (count > 0)
    warn(
      `the namespace default holds ${counted(count, "object")} whose manifest names none, where a Graft of another namespace may not look; give the manifests a namespace, or the Graft match.namespaces`,
    );
}
