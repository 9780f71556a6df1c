import { convertPolicy } from "../../infra/cli/import/kyverno/convert.js";
import { settingAmong } from "../../infra/cli/import/kyverno/setting.js";

/** A ClusterPolicy. A rule matches Pods unless it says otherwise. */
export const policyOf = (rules, spec = {}, metadata = {}) => ({
  apiVersion: "kyverno.io/v1",
  kind: "ClusterPolicy",
  metadata: { name: "policy", ...metadata },
  spec: {
    ...spec,
    rules: [rules].flat().map((rule, index) => ({ name: `rule-${index}`, ...on("Pod"), ...rule })),
  },
});

export const on = (kind, more = {}) => ({ match: { any: [{ resources: { kinds: [kind], ...more } }] } });
export const merging = (patchStrategicMerge) => ({ mutate: { patchStrategicMerge } });

export const verdictsOn = (policy, ...beside) =>
  convertPolicy(policy, settingAmong([policy, ...beside]), "kubegraft-system", new Map());
