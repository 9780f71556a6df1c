import { policyFor } from "../../../functions/tls-inject/policy.js";
import type { KubeClient } from "../../../shared/kube/client.js";
import { resourcesOf } from "../../../shared/kube/discovery.js";
import { readSettingsFile } from "../../../shared/rulesets/settings-source.js";
import { InputError } from "../../../shared/support/errors.js";
import { settingsPlace } from "../../hosts/environment.js";
import { type ConnectOptions, clientFor, connectAndLoad } from "../connect.js";
import { loadFunctions } from "../files/load-functions.js";
import type { OutputOptions } from "../options.js";
import { printDoubts, printObjects } from "../output/render.js";
import { trustSectionIn } from "../trust-settings.js";

const GROUP = "admissionregistration.k8s.io";
const VERSIONS = ["v1", "v1beta1", "v1alpha1"];

export async function admissionPolicy(
  options: ConnectOptions & OutputOptions & { apiVersion?: string },
): Promise<void> {
  const named = options.apiVersion?.replace(`${GROUP}/`, "");
  if (named !== undefined && !VERSIONS.includes(named))
    throw new InputError(`--api-version must be one of ${VERSIONS.join(", ")}`);
  const place = settingsPlace(options.config);
  const loaded = place.file
    ? await readSettingsFile(place.file, await loadFunctions(options), place)
    : (await connectAndLoad(options, trustSectionIn)).loaded;
  const { mode, bundles } = trustSectionIn(loaded);
  const injected = bundles.flatMap(({ pods, ...bundle }) => (pods ? { ...bundle, pods } : []));
  if (injected.length === 0)
    throw new InputError("tlsConfig has no pods, which is what the policy would inject");
  if (mode !== "enforce")
    throw new InputError(`tlsConfig is in mode: ${mode}, so pods would wait for a copy that never comes`);
  printDoubts(loaded);
  const version = named ?? (await servedVersion(clientFor(options)));
  printObjects(
    injected.flatMap((bundle) => policyFor(bundle, `${GROUP}/${version}`, place.ref.namespace ?? "default")),
    options,
  );
}

async function servedVersion({ transport }: KubeClient): Promise<string> {
  for (const version of VERSIONS)
    if (
      (await resourcesOf(transport, `${GROUP}/${version}`)).some(
        ({ kind }) => kind === "MutatingAdmissionPolicy",
      )
    )
      return version;
  throw new Error(
    "the cluster does not serve MutatingAdmissionPolicy; use the webhook, or name a version with --api-version",
  );
}
