/** `detach`: leaves a cluster with every field and every copy in place. */

import pLimit from "p-limit";
import { graft } from "../../../functions/graft/index.js";
import { ADMISSIONS, FUNCTIONS } from "../../../functions/index.js";
import type { Collection, KubeClient } from "../../../shared/kube/client.js";
import { everyObject } from "../../../shared/kube/listing.js";
import {
  CONFIG_MAP,
  GRAFT,
  groupOf,
  type Kind,
  type KubeObject,
  keyOf,
  PAUSED,
  type Ref,
  refTo,
  SECRET,
} from "../../../shared/kube/objects.js";
import { retrying } from "../../../shared/kube/retry.js";
import { selects } from "../../../shared/kube/selectors.js";
import { WORKLOADS } from "../../../shared/kube/workloads.js";
import { merged } from "../../../shared/rules/footprints.js";
import { CONTROLLER_REVISION, FINISHED_SPEC_OF } from "../../../shared/rulesets/finished-specs.js";
import { recordedIn } from "../../../shared/rulesets/graft-status.js";
import { FINALIZER, hasFinalizer, managerOf } from "../../../shared/rulesets/grafts.js";
import { BRIDGE } from "../../../shared/rulesets/grants.js";
import type { RuleSet } from "../../../shared/rulesets/rule-set.js";
import { NoSettingsError, SettingsSource } from "../../../shared/rulesets/settings-source.js";
import { counted, printable } from "../../../shared/support/display.js";
import { InputError } from "../../../shared/support/errors.js";
import { settingsPlace } from "../../hosts/environment.js";
import { type ConnectOptions, clientFor } from "../connect.js";
import { disown, type Owned } from "../disown.js";
import { loadFunctions } from "../files/load-functions.js";
import type { OutputOptions } from "../options.js";
import { printJson } from "../output/render.js";
import { GRAFT_ROLE_LABELS } from "../roles.js";

const fieldManager = "kubegraft-detach";

export async function detach(options: ConnectOptions & OutputOptions & { dryRun?: boolean }): Promise<void> {
  const client = clientFor(options);
  const { ref: home } = settingsPlace();
  const settings = await retrying(() => client.get(CONFIG_MAP, home));
  // A running kubegraft would put each finalizer back.
  if (settings && !options.dryRun)
    await retrying(() =>
      client.patch(CONFIG_MAP, home, { metadata: { annotations: { [PAUSED]: "true" } } }, { fieldManager }),
    );

  const grafts = await everyObject(client, GRAFT);
  const holding = grafts.filter(hasFinalizer);
  if (!options.dryRun) await pLimit(8).map(holding, (graft) => dropFinalizer(client, graft));

  const { faults, ...written } = await placesWritten(client, grafts, options);
  for (const fault of options.dryRun ? [] : faults) {
    console.error(
      printable(`${fault}. The fields of that part keep their owner; fix it, and run detach again`),
    );
    process.exitCode = 1;
  }
  const disowned = options.dryRun ? 0 : await disown(client, written);
  // An invocation that began before the pause may have added a finalizer since.
  if (!options.dryRun)
    await pLimit(8).map((await everyObject(client, GRAFT)).filter(hasFinalizer), (graft) =>
      dropFinalizer(client, graft),
    );
  const left = await leftovers(client, home, grafts);
  if (options.output === "json")
    return printJson({
      paused: Boolean(settings),
      detached: holding.map(({ metadata }) => keyOf(metadata)),
      disowned,
      left,
    });
  const [paused, dropped] = options.dryRun ? ["would be paused", "would come off"] : ["are paused", "is off"];
  const lines = [
    `${settings ? `The settings ${paused}, and the` : "The"} finalizer ${dropped} ${counted(holding.length, "Graft")}. ${options.dryRun ? "Its fields would get no owner" : `Its fields have no owner any more, on ${counted(disowned, "object")}`}.`,
    `Every value, note and copy stays. ${left.length > 0 ? "These are left to delete, in this order:" : "Nothing of kubegraft is left to delete."}`,
    ...left.map(
      (ref) =>
        `  kubectl delete ${ref.kind.toLowerCase()} ${forShell(ref.name)}${ref.namespace ? ` -n ${ref.namespace}` : ""}`,
    ),
    ...(left.length > 0
      ? [
          "Stop kubegraft first. If Helm installed it, uninstall its Helm release, which deletes a part of them.",
        ]
      : []),
  ];
  console.log(lines.map(printable).join("\n"));
}

/** A role's name may hold any character. */
function forShell(name: string): string {
  return /^[\w.:@][\w.:@-]*$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`;
}

/** Where the sections and the Grafts may own fields, and under which names. */
async function placesWritten(
  client: KubeClient,
  grafts: KubeObject[],
  options: ConnectOptions,
): Promise<Owned & { faults: string[] }> {
  const source = new SettingsSource(client, await loadFunctions(options), settingsPlace());
  const loaded = await source.load().catch((error: unknown) => {
    if (!(error instanceof InputError)) throw error;
    return {
      sections: new Map<string, RuleSet>(),
      faults: error instanceof NoSettingsError ? [] : [{ error }],
    };
  });
  const sections = [...loaded.sections.values()];
  const recorded = merged(grafts.flatMap((graft) => recordedIn(graft) ?? []));
  return {
    faults: loaded.faults.map(({ error }) => error.message),
    watches: [
      ...sections.flatMap(({ rules }) => rules.map(({ target }) => target)),
      ...recorded.map(({ names, ...kind }) => ({ ...kind, name: names })),
    ],
    // A name that the settings give may be another tool's too.
    managers: [
      ...sections.flatMap(({ fieldManager }) => (fieldManager.startsWith("kubegraft-") ? fieldManager : [])),
      ...grafts.map((each) => managerOf(each)),
    ],
  };
}

function dropFinalizer(client: KubeClient, { metadata: name }: KubeObject): Promise<void> {
  return retrying(async () => {
    const graft = await client.get(GRAFT, name);
    if (!graft || !hasFinalizer(graft)) return;
    const { resourceVersion, finalizers = [] } = graft.metadata;
    await client.patch(
      GRAFT,
      name,
      { metadata: { resourceVersion, finalizers: finalizers.filter((each) => each !== FINALIZER) } },
      { fieldManager },
    );
  });
}

const RBAC_KINDS = ["RoleBinding", "ClusterRoleBinding", "Role", "ClusterRole"].map((kind) => ({
  apiVersion: "rbac.authorization.k8s.io/v1",
  kind,
}));

/** A webhook goes before its pods, and the pods before the settings that pause them. */
async function leftovers(client: KubeClient, home: Ref, grafts: KubeObject[]): Promise<Ref[]> {
  const admission = (kind: string) => ({ apiVersion: "admissionregistration.k8s.io/v1", kind });
  const policies = await Promise.all(
    ["MutatingAdmissionPolicyBinding", "MutatingAdmissionPolicy"].map((kind) =>
      client.discovery.servedVersion(admission(kind)).then(
        (apiVersion) => [{ apiVersion, kind }],
        () => [],
      ),
    ),
  );
  const atHome = (kind: Kind) => ({ ...kind, namespace: home.namespace });
  const collections: Collection[] = [
    admission("MutatingWebhookConfiguration"),
    ...policies.flat(),
    ...[WORKLOADS.Deployment, { apiVersion: "v1", kind: "Service" }].map(atHome),
    ...RBAC_KINDS,
    { apiVersion: "v1", kind: "ServiceAccount" },
    ...[CONTROLLER_REVISION, SECRET, CONFIG_MAP].map(atHome),
  ];
  const identities = [BRIDGE, ...[...FUNCTIONS, ...ADMISSIONS].map(({ name }) => name)].map(
    (name) => `kubegraft-${name}`,
  );
  // In a team's namespace, a name that only starts like ours may be the team's own.
  const isOurs = ({ metadata: { namespace = home.namespace, name, labels } }: KubeObject) =>
    selects({ matchLabels: GRAFT_ROLE_LABELS }, labels) ||
    (namespace === home.namespace && labels?.[FINISHED_SPEC_OF] !== undefined) ||
    (namespace === home.namespace
      ? /^kubegraft($|[-.:])/.test(name) || name === home.name || name.startsWith(`${home.name}-`)
      : identities.includes(name) ||
        (name.startsWith(`kubegraft-${graft.name}.`) && grafts.some((each) => managerOf(each) === name)));
  const found = await Promise.all(
    collections.map((each) => everyObject(client, { ...each, metadataOnly: true })),
  );
  const crd = {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    name: `${GRAFT.resource}.${groupOf(GRAFT.apiVersion)}`,
  };
  const hasCrd = grafts.length > 0 || (await client.get({ ...crd, metadataOnly: true }, crd));
  return [
    ...found
      .flat()
      .filter(isOurs)
      .map((object) => refTo(object, object.metadata)),
    ...(hasCrd ? [crd] : []),
  ];
}
