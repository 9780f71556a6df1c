steps:
  - apply:
      - copy-secret.yaml
      - cluster.yaml
      - { apiVersion: v1, kind: Namespace, metadata: { name: team-b, labels: { tenant: "true" } } }
      - &original
        apiVersion: v1
        kind: Secret
        metadata: { namespace: kubegraft-system, name: metrics }
        stringData: { username: agent, token: first, adminToken: private }
  - expect:
      - &copy
        apiVersion: v1
        kind: Secret
        metadata: { namespace: team-a, name: metrics }
        stringData: { METRICS_USER: agent, METRICS_TOKEN: first }
        data: { adminToken: null }
  - absent: [{ apiVersion: v1, kind: Secret, metadata: { namespace: default, name: metrics } }]

  - name: losing another namespace, or the original, costs no copy
    delete: [{ apiVersion: v1, kind: Namespace, metadata: { name: team-b } }, *original]
  - expect: [*copy]

  - name: a namespace that is no longer a tenant loses its copy
    apply: [{ apiVersion: v1, kind: Namespace, metadata: { name: team-a } }]
  - absent: [*copy]
