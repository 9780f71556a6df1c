import type { FunctionDefinition } from "../shared/reconcile/rule.js";
import { namespaceMetadata } from "./namespace-metadata/index.js";
import { podgangAnnotations } from "./podgang-annotations/index.js";
import { workloadConfig } from "./workload-config/index.js";

/** A sweep runs them in this order, so those that write labels come before those that read them. */
export const FUNCTIONS: readonly FunctionDefinition[] = [
  namespaceMetadata,
  workloadConfig,
  podgangAnnotations,
];
