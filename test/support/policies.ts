import { expect, onTestFinished } from "vitest";
import { unique } from "./objects.js";

const apiVersion = "admissionregistration.k8s.io/v1";

/**
 * Enforces a ValidatingAdmissionPolicy in one namespace, for one test. It returns the function that lifts the policy.
 * `probe` is a request that the policy refuses, so that the test starts once the server has taken the policy in.
 */
export async function enforce(
  cluster,
  namespace,
  { resources, operations = ["UPDATE"], expression, message = "denied by the policy", probe },
) {
  const metadata = { name: unique("policy") };
  const resourceRules = [{ operations, apiGroups: ["*"], apiVersions: ["*"], resources }];
  const matchResources = { namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } } };
  const made = await cluster.applyAll([
    {
      apiVersion,
      kind: "ValidatingAdmissionPolicy",
      metadata,
      spec: { matchConstraints: { resourceRules }, validations: [{ expression, message }] },
    },
    {
      apiVersion,
      kind: "ValidatingAdmissionPolicyBinding",
      metadata,
      spec: { policyName: metadata.name, validationActions: ["Deny"], matchResources },
    },
  ]);
  const isRefused = () =>
    probe().then(
      () => false,
      (error) => error.message.includes(metadata.name),
    );
  const remove = () => Promise.allSettled(made.map(cluster.delete));
  onTestFinished(remove);
  await expect.poll(isRefused, { interval: 100 }).toBe(true);
  return async () => {
    await remove();
    await expect.poll(isRefused, { interval: 100 }).toBe(false);
  };
}

/** A merge patch as a dry run. */
export const tryPatch = (cluster, object, patch) =>
  cluster.client.patch(object, object.metadata, patch, { fieldManager: "probe", dryRun: "All" });
