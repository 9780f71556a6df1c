steps:
  - apply: [gpu-toleration.yaml, cluster.yaml]
  - expect:
      - &web
        apiVersion: apps/v1
        kind: Deployment
        metadata: { namespace: team-a, name: web }
        spec: { template: { spec: { tolerations: null } } }

  - as: team
    apply:
      - <<: *web
        spec:
          template:
            spec:
              containers: [{ name: web, resources: { limits: { nvidia.com/gpu: 1 } } }]
              tolerations: [{ key: spot, operator: Exists }]
  - expect:
      - <<: *web
        spec:
          {
            template: { spec: { tolerations: [{ key: spot }, { key: nvidia.com/gpu, effect: NoSchedule }] } },
          }
