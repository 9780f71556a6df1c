import type { AdmissionDefinition } from "../shared/admission/definition.js";
import type { FunctionDefinition } from "../shared/reconcile/rule.js";
import { namespaceMetadata } from "./namespace-metadata/index.js";
import { podgangAnnotations } from "./podgang-annotations/index.js";
import { tlsConfig } from "./tls-config/index.js";
import { tlsInject } from "./tls-inject/index.js";
import { workloadConfig } from "./workload-config/index.js";

/** A sweep runs them in this order, so those that write labels come before those that read them. */
export const FUNCTIONS: readonly FunctionDefinition[] = [
  namespaceMetadata,
  workloadConfig,
  podgangAnnotations,
  tlsConfig,
];

/** These answer the API server directly, and stay off the queue. */
export const ADMISSIONS: readonly AdmissionDefinition[] = [tlsInject];
