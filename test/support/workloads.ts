import { deployment, unique } from "./objects.js";
import { applyGently } from "./trial.js";

export const POD = ["spec", "template", "spec"];
export const ENV = [...POD, "containers", "*", "env"];
export const inPod = (spec) => ({ spec: { template: { spec } } });
export const named = (...names) => names.map((name) => ({ name }));
export const objectOf = (apiVersion, kind, content = {}) => ({
  apiVersion,
  kind,
  metadata: { namespace: "default", name: unique("object") },
  ...content,
});

/** A Deployment that Argo CD applies, and applies again with another pod. */
export async function workload(cluster, pod = {}) {
  const manifest = deployment("default", unique("web"));
  const { template } = manifest.spec;
  const sync = (spec) =>
    applyGently(cluster, {
      ...manifest,
      spec: { ...manifest.spec, template: { ...template, spec: { ...template.spec, ...spec } } },
    });
  return { web: await sync(pod), sync, podNow: async () => (await cluster.get(manifest)).spec.template.spec };
}
export const main = (more) => ({ containers: [{ name: "main", image: "example.com/main:1", ...more }] });
export const inMain = (fields) => inPod({ containers: [{ name: "main", ...fields }] });
