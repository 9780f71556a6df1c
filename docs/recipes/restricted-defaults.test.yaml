steps:
  - apply: [restricted-defaults.yaml, cluster.yaml]
  - apply: [{ apiVersion: v1, kind: Namespace, metadata: { name: team-a, labels: { restricted: "true" } } }]
    as: platform
  - apply:
      - apiVersion: v1
        kind: Pod
        metadata: { namespace: team-a, name: once }
        spec:
          securityContext: { runAsNonRoot: false }
          containers:
            - { name: plain, image: a }
            - { name: privileged, image: a, securityContext: { privileged: true } }
  - expect:
      - apiVersion: v1
        kind: Pod
        metadata: { namespace: team-a, name: once }
        spec:
          securityContext: { runAsNonRoot: false, seccompProfile: { type: RuntimeDefault } }
          containers:
            - {
                name: plain,
                securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } },
              }
            - { name: privileged, securityContext: { allowPrivilegeEscalation: null } }

  - apply:
      - &windows
        apiVersion: v1
        kind: Pod
        metadata: { namespace: team-a, name: windows }
        spec: { os: { name: windows }, containers: [{ name: main, image: a }] }
      - &admin
        apiVersion: v1
        kind: Pod
        metadata: { namespace: team-a, name: admin }
        spec:
          {
            containers:
              [{ name: main, image: a, securityContext: { capabilities: { add: [CAP_SYS_ADMIN] } } }],
          }
  - expect:
      - <<: *windows
        spec: { containers: [{ name: main, securityContext: null }] }
      - <<: *admin
        spec:
          securityContext: { runAsNonRoot: true }
          containers: [{ name: main, securityContext: { allowPrivilegeEscalation: null } }]

  - name: the exception leaves one workload out
    apply:
      - { apiVersion: v1, kind: Namespace, metadata: { name: payments, labels: { restricted: "true" } } }
      - &legacy
        apiVersion: v1
        kind: Pod
        metadata: { namespace: payments, name: legacy-api }
        spec: { containers: [{ name: main, image: a }] }
  - expect:
      - <<: *legacy
        spec: { containers: [{ name: main, securityContext: null }] }
