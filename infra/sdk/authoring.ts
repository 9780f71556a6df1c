/** The part of the public API that a function's own code may use. */

export { mirrored } from "../../shared/kube/mirror.js";
export {
  CONFIG_MAP,
  type Kind,
  type KubeObject,
  type Live,
  NAMESPACE,
  SECRET,
} from "../../shared/kube/objects.js";
export { type LabelSelector, selects } from "../../shared/kube/selectors.js";
export { otherOwners, ownedPaths } from "../../shared/merge/ownership/ownership.js";
export { EMPTY_MAP, formatPath, type Path } from "../../shared/merge/paths.js";
export type { Intent } from "../../shared/merge/plan/intent.js";
export { type Plan, planMerge } from "../../shared/merge/plan/plan.js";
export { defineFunction, type FunctionDefinition } from "../../shared/rules/definition.js";
export {
  defineRule,
  type Read,
  type Reads,
  type Rule,
  type Source,
  type Want,
  type Watch,
} from "../../shared/rules/rule.js";
export {
  type ApplyOptions,
  apply,
  type ClusterOptions,
  ConflictError,
  extract,
  get,
  type Identity,
} from "./apply.js";
