/** The API server of `--sandbox` and of `test`. */
import { graftCrd } from "../../functions/graft/crd.js";
import { InputError, messageOf } from "../../shared/support/errors.js";
import { isCrd } from "../sandbox/as-kubectl.js";
import { SANDBOX_CRDS } from "../sandbox/crds.js";
import { launchSandbox } from "../sandbox/sandbox.js";
import { seed } from "../sandbox/seed.js";
import { type Manifest, readManifests } from "./manifests.js";

/** Each of these would refuse objects that are real elsewhere, or call out to a cluster that is not here. */
const NO_ADMISSION =
  "Priority,RuntimeClass,ResourceQuota,LimitRanger,PodSecurity,MutatingAdmissionWebhook,ValidatingAdmissionWebhook,DefaultTolerationSeconds";

export function launchThrowaway(manifests: readonly Manifest[]) {
  const own = manifests.filter(({ object }) => isCrd(object)).map(({ object }) => object.metadata.name);
  return launchSandbox({
    crds: [...SANDBOX_CRDS, graftCrd()].filter(({ metadata }) => !own.includes(metadata.name)),
    apiServerArgs: [
      `--disable-admission-plugins=${NO_ADMISSION}`,
      "--service-cluster-ip-range=127.16.0.0/16",
    ],
    progress: (line) => /^Starting/.test(line) || console.error(line),
  });
}

export function blame({ where, node }: Manifest, cause: unknown): InputError {
  return new InputError(`${where} line ${node.line}: ${messageOf(cause)}`, { cause });
}

/** A server that holds the manifests, and lasts as long as this process. */
export async function sandboxHolding(paths: readonly string[]) {
  const manifests = await readManifests(paths);
  const { client } = await launchThrowaway(manifests);
  await seed(client, manifests, blame);
  return { client, manifests };
}
