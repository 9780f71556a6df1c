/** The objects that are kept beside the settings. */

import { CONFIG_MAP, type Ref, refTo, SECRET } from "../kube/objects.js";

export function statusRef(settings: Ref): Ref {
  return beside(settings, "status");
}

export function ledgerRef(settings: Ref, functionName: string, of: LedgerName = "brake"): Ref {
  return beside(settings, `${of}-${functionName}`);
}

export type LedgerName = "brake" | "rollout" | "targets";

export function hashKeyRef(settings: Ref): Ref {
  return refTo(SECRET, beside(settings, "hash-key"));
}

function beside({ namespace, name }: Ref, suffix: string): Ref {
  return refTo(CONFIG_MAP, { namespace, name: `${name}-${suffix}` });
}
