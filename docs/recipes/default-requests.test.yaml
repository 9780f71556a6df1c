steps:
  - apply: [default-requests.yaml, cluster.yaml]
  - apply:
      - apiVersion: v1
        kind: Pod
        metadata: { namespace: team-a, name: once }
        spec:
          containers:
            - { name: bare, image: a }
            - { name: own, image: a, resources: { requests: { cpu: "2" } } }
            - { name: limited, image: a, resources: { limits: { memory: 32Mi } } }
  - expect:
      - apiVersion: v1
        kind: Pod
        metadata: { namespace: team-a, name: once }
        spec:
          containers:
            - { name: bare, resources: { requests: { cpu: 50m, memory: 64Mi } } }
            - { name: own, resources: { requests: { cpu: "2", memory: 64Mi } } }
            - { name: limited, resources: { requests: { cpu: 50m, memory: 32Mi } } }

  - apply:
      - apiVersion: v1
        kind: LimitRange
        metadata: { namespace: team-a, name: least }
        spec: { limits: [{ type: Container, min: { cpu: 100m } }] }
      - &limited
        apiVersion: apps/v1
        kind: Deployment
        metadata: { namespace: team-a, name: limited }
        spec:
          selector: { matchLabels: { app: limited } }
          template:
            metadata: { labels: { app: limited } }
            spec: { containers: [{ name: main, image: a }] }
  - expect:
      - <<: *limited
        spec: { template: { spec: { containers: [{ name: main, resources: { requests: null } }] } } }
