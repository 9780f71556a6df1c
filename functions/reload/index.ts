import { ARGO_ROLLOUT, WORKLOADS } from "../../shared/kube/workloads.js";
import { defineFunction } from "../../shared/rules/definition.js";
import { namedInFull } from "../../shared/rules/namespace-choice.js";
import { reloadRule } from "./rule.js";
import { reloadSettings } from "./settings.js";

export const RELOADED_KINDS = [
  WORKLOADS.Deployment,
  WORKLOADS.StatefulSet,
  WORKLOADS.DaemonSet,
  ARGO_ROLLOUT,
];

/** Restarts a workload when the data of a ConfigMap or a Secret changes, by Reloader's annotations. */
export const reload = defineFunction({
  name: "reload",
  settings: reloadSettings,
  namedNamespaces: ({ namespaces }) => namedInFull(namespaces),
  hashesSecrets: true,
  rules: (settings, { fieldManager }) =>
    RELOADED_KINDS.map((kind) => reloadRule(kind, settings, fieldManager)),
});
