import type { KubeClient } from "../../../shared/kube/client.js";
import type { KubeObject, Name, Ref } from "../../../shared/kube/objects.js";
import type { Fields } from "../../../shared/support/json.js";
import type { ControlPlane } from "../../sandbox/control-plane.js";

/** The cluster, as the other managers in the demo use it. */
export type Stage = {
  client: KubeClient;
  plane: ControlPlane;
  /** Applies as the named manager, and returns the stored object. */
  apply(manager: string, object: KubeObject & Fields): Promise<KubeObject>;
  /** Adds sections to the settings ConfigMap, or replaces them. */
  configure(sections: Fields): Promise<void>;
};

/** One function's part of the demo. */
export type Scene = {
  title: string;
  story: string;
  target: Ref;
  /** Creates the objects as other managers have them, and waits for whatever must settle first. */
  setUp(stage: Stage): Promise<void>;
  /** If it returns text, the demo prints that. */
  change(stage: Stage): Promise<unknown>;
  /** The only fields that may differ afterwards, by path. `undefined` means removed. */
  expected(stage: Stage): Fields;
};

export function namespace(name: string, metadata: Fields = {}) {
  return { apiVersion: "v1", kind: "Namespace", metadata: { name, ...metadata } };
}

export function configMap(where: string, name: string, text: string) {
  return {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { namespace: where, name },
    data: { "config.yaml": text },
  };
}

export function deployment({ namespace: where, name }: Name, container: Fields) {
  const labels = { app: name };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { namespace: where, name, labels },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [container] } },
    },
  };
}
