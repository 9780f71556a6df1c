import { randomUUID } from "node:crypto";
import { keyOf, type Name, type Ref } from "../kube/objects.js";

export const CLOUD_EVENT_JSON = "application/cloudevents+json";

/** The event that the bridge sends. Its subject is the function, for a broker to route by. */
export function reconcileEvent(
  cluster: string,
  functionName: string,
  targets: Ref[],
  traceparent?: string,
  instance?: Name,
) {
  return {
    specversion: "1.0",
    type: "dev.kubegraft.reconcile.v1",
    source: cluster,
    subject: functionName,
    id: randomUUID(),
    datacontenttype: "application/json",
    traceparent,
    data: { targets, instance: instance && keyOf(instance) },
  };
}
