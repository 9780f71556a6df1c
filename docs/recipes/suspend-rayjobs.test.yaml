steps:
  - name: a stand-in for KubeRay's CRD, and a job
    apply:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: { name: rayjobs.ray.io }
        spec:
          group: ray.io
          scope: Namespaced
          names: { kind: RayJob, plural: rayjobs }
          versions:
            - name: v1
              served: true
              storage: true
              schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
      - suspend-rayjobs.yaml
      - &job
        apiVersion: ray.io/v1
        kind: RayJob
        metadata: { namespace: ml, name: train }
        spec: { entrypoint: python train.py, suspend: false }
  - expect: [*job]

  - apply: [{ apiVersion: v1, kind: Namespace, metadata: { name: ml, labels: { maintenance: "true" } } }]
  - expect: [{ <<: *job, spec: { entrypoint: python train.py, suspend: true } }]

  - apply: [{ apiVersion: v1, kind: Namespace, metadata: { name: ml } }]
  - expect: [*job]
