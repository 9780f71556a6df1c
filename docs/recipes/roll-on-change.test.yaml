steps:
  - apply:
      - roll-on-change.yaml
      - cluster.yaml
      - &map {
          apiVersion: v1,
          kind: ConfigMap,
          metadata: { namespace: team-a, name: web },
          data: { level: info },
        }
  - expect:
      - &first
        apiVersion: apps/v1
        kind: Deployment
        metadata: { namespace: team-a, name: web, generation: 2 }
        spec:
          template:
            metadata:
              annotations:
                { example.com/config: 68b725b97172fa7e5086f6a2f595824c2c2a1034cba7cf871d0595af90a4a0b8 }

  - name: another ConfigMap, or a label on its own, rolls nothing
    apply:
      - {
          apiVersion: v1,
          kind: ConfigMap,
          metadata: { namespace: team-a, name: other },
          data: { level: info },
        }
      - { <<: *map, metadata: { namespace: team-a, name: web, labels: { seen: "true" } } }
  - expect: [*first]

  - apply: [{ <<: *map, data: { level: debug } }]
  - expect:
      [{ apiVersion: apps/v1, kind: Deployment, metadata: { namespace: team-a, name: web, generation: 3 } }]

  - apply:
      [{ apiVersion: v1, kind: Secret, metadata: { namespace: team-a, name: web }, stringData: { key: new } }]
  - expect:
      [{ apiVersion: apps/v1, kind: Deployment, metadata: { namespace: team-a, name: web, generation: 4 } }]
