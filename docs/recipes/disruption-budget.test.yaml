steps:
  - apply: [disruption-budget.yaml, cluster.yaml]
  - expect:
      - &budget
        apiVersion: policy/v1
        kind: PodDisruptionBudget
        metadata: { namespace: team-a, name: web }
        spec: { maxUnavailable: 1, selector: { matchLabels: { app: web } } }

  - name: one replica needs none
    as: autoscaler
    apply:
      [
        {
          apiVersion: apps/v1,
          kind: Deployment,
          metadata: { namespace: team-a, name: web },
          spec: { replicas: 1 },
        },
      ]
  - absent: [*budget]

  - apply: [cluster.yaml]
  - expect: [*budget]
  - delete: [{ apiVersion: apps/v1, kind: Deployment, metadata: { namespace: team-a, name: web } }]
  - absent: [*budget]
