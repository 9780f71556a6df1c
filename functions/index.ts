import type { AdmissionDefinition } from "../shared/rules/admission.js";
import type { FunctionDefinition } from "../shared/rules/definition.js";
import { InputError } from "../shared/support/errors.js";
import { graft } from "./graft/index.js";
import { graftAdmit } from "./graft-admit/index.js";
import { namespaceMetadata } from "./namespace-metadata/index.js";
import { podgangAnnotations } from "./podgang-annotations/index.js";
import { propagate } from "./propagate/index.js";
import { reflect } from "./reflect/index.js";
import { reload } from "./reload/index.js";
import { tlsConfig } from "./tls-config/index.js";
import { tlsInject } from "./tls-inject/index.js";
import { workloadConfig } from "./workload-config/index.js";

/** A sweep runs them in this order, so those that write labels and sources come before those that read them. */
export const FUNCTIONS: readonly FunctionDefinition[] = [
  namespaceMetadata,
  propagate,
  workloadConfig,
  podgangAnnotations,
  tlsConfig,
  reflect,
  graft,
  reload,
];

/** These answer the API server directly, and stay off the queue. */
export const ADMISSIONS: readonly AdmissionDefinition[] = [tlsInject, graftAdmit];

/** The built-in functions, then a user's own. A name is also a section and an identity, so none may repeat. */
export function withFunctions(own: readonly FunctionDefinition[]): FunctionDefinition[] {
  const all = [...new Set([...FUNCTIONS, ...own])];
  const names = ["bridge", ...[...ADMISSIONS, ...all].map(({ name }) => name)];
  const taken = names.find((name, index) => names.indexOf(name) < index);
  if (taken) throw new InputError(`the function name ${taken} is taken; choose another`);
  return all;
}
