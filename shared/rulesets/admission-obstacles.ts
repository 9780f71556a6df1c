/** Why a Graft that should run at admission does not, as far as only the cluster can say. */

import type { KubeClient } from "../kube/client.js";
import { namesOf } from "../rules/scope.js";
import type { GraftRuleSet } from "./grafts.js";

export const WEBHOOK_CONFIGURATION = {
  apiVersion: "admissionregistration.k8s.io/v1",
  kind: "MutatingWebhookConfiguration",
  resource: "mutatingwebhookconfigurations",
  namespaced: false,
};

export const GRAFT_WEBHOOK = { ...WEBHOOK_CONFIGURATION, name: "kubegraft-graft-admit", metadataOnly: true };

export async function obstacleInCluster(
  client: KubeClient,
  { admission, account }: GraftRuleSet,
): Promise<string | undefined> {
  if (!admission || admission.obstacle) return admission?.obstacle;
  // A role that may not look gives no cause to say anything.
  const isRegistered = await client.get(GRAFT_WEBHOOK, GRAFT_WEBHOOK).then(Boolean, () => true);
  if (!isRegistered) return `no webhook is registered as ${GRAFT_WEBHOOK.name}`;
  for (const { target } of admission.rules.slice(0, MOST_ASKED)) {
    const place = { namespace: target.namespace, name: namesOf(target)?.[0] };
    if (
      !(await client
        .as(account)
        .may("create", target, place)
        .catch(() => true))
    )
      return `its account may not create ${target.kind} objects; give it at: both, and apply the roles of kubegraft rbac -f`;
  }
  return undefined;
}

/** Each costs a request in every sweep. */
const MOST_ASKED = 12;
