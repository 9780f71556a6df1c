import { graftScene } from "./graft-scene.js";
import { rolloutScene } from "./rollout-scene.js";
import { configMap, namespace, type Scene, type Stage } from "./scene.js";
import { tlsConfigScene } from "./tls-scene.js";

/** A namespace that Argo CD tracks and a backup tool guards. */
export async function sharedNamespace({ apply }: Stage, name: string): Promise<void> {
  const annotations = { "argocd.argoproj.io/tracking-id": `platform:/Namespace:${name}` };
  await apply("argocd-controller", namespace(name, { labels: { team: "ml", legacy: "true" }, annotations }));
  await apply("backup-operator", namespace(name, { finalizers: ["example.com/backup"] }));
}

const namespaceMetadata: Scene = {
  title: "namespace-metadata",
  story: "The settings gain a rule: set the label cost-center, and remove the label legacy.",
  target: { apiVersion: "v1", kind: "Namespace", name: "ml" },
  setUp: (stage) => sharedNamespace(stage, "ml"),
  change: ({ configure }) =>
    configure({
      namespaceMetadata: {
        rules: [{ name: "ml", labels: { "cost-center": "4711" }, removeLabels: ["legacy"] }],
      },
    }),
  expected: () => ({ "metadata.labels.cost-center": "4711", "metadata.labels.legacy": undefined }),
};

const miniService = { apiVersion: "nvca.nvcf.nvidia.io/v1alpha1", kind: "MiniService" };

const workloadConfig: Scene = {
  title: "workload-config",
  story: "A team turns on a feature flag in its ConfigMap nvcf-workload-config.",
  target: { ...miniService, name: "llama" },
  async setUp({ apply, configure }) {
    await configure({ workloadConfig: {} });
    const spec = {
      namespace: "ml",
      icmsRequestName: "request-1",
      helmChartConfig: { url: "oci://charts.example.com/llama" },
    };
    await apply("nvca", { ...miniService, metadata: { name: "llama" }, spec });
  },
  change: ({ apply }) =>
    apply(
      "helm",
      configMap("ml", "nvcf-workload-config", "featureFlags:\n  StatusByWorkerReadiness: true\n"),
    ),
  expected: () => ({ "spec.workloadConfig.featureFlags.StatusByWorkerReadiness": true }),
};

const podGang = { apiVersion: "scheduler.grove.io/v1alpha1", kind: "PodGang" };
const podCliqueSet = (annotations: object) => ({
  apiVersion: "grove.io/v1alpha1",
  kind: "PodCliqueSet",
  metadata: { namespace: "ml", name: "serving", annotations: { ...annotations } },
  spec: { replicas: 1 },
});

const podgangAnnotations: Scene = {
  title: "podgang-annotations",
  story: "The PodCliqueSet gets a queue annotation, and Argo CD's tracking id, which must not be copied.",
  target: { ...podGang, namespace: "ml", name: "serving-0" },
  async setUp({ apply, configure }) {
    await configure({ podgangAnnotations: {} });
    const {
      apiVersion,
      kind,
      metadata: { name, uid = "" },
    } = await apply("argocd-controller", podCliqueSet({}));
    const gang = { namespace: "ml", name: "serving-0" };
    const ownerReferences = [{ apiVersion, kind, name, uid, controller: true }];
    const labels = { "app.kubernetes.io/part-of": name };
    await apply("grove-operator", {
      ...podGang,
      metadata: { ...gang, labels, ownerReferences },
      spec: { podgroups: [] },
    });
    await apply("kai-scheduler", {
      ...podGang,
      metadata: { ...gang, annotations: { "kai.scheduler/last-start": "09:00" } },
    });
  },
  change: ({ apply }) =>
    apply(
      "argocd-controller",
      podCliqueSet({
        "nvidia.com/kai-scheduler-queue": "research",
        "argocd.argoproj.io/tracking-id": "serving",
      }),
    ),
  expected: () => ({ 'metadata.annotations["nvidia.com/kai-scheduler-queue"]': "research" }),
};

export const SCENES: Scene[] = [
  namespaceMetadata,
  workloadConfig,
  podgangAnnotations,
  tlsConfigScene,
  graftScene,
  rolloutScene,
];
