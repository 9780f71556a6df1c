import { randomUUID } from "node:crypto";
import type { Ref } from "../kube/objects.js";

export const CLOUD_EVENT_JSON = "application/cloudevents+json";

/** The event that the bridge sends. */
export function reconcileEvent(cluster: string, targets: Ref[]) {
  return {
    specversion: "1.0",
    type: "dev.kubegraft.reconcile.v1",
    source: cluster,
    id: randomUUID(),
    datacontenttype: "application/json",
    data: { targets },
  };
}
