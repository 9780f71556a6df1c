steps:
  - apply: [proxy-variables.yaml, cluster.yaml]
  - expect:
      - &web
        apiVersion: apps/v1
        kind: Deployment
        metadata: { namespace: team-a, name: web }
        spec:
          template:
            spec:
              initContainers: null
              containers:
                - name: web
                  env:
                    - &proxy { name: HTTPS_PROXY, value: "http://proxy.example.com:3128" }
                    - { name: NO_PROXY, value: ".svc,.cluster.local" }
                - name: logs
                  env: [*proxy, { name: NO_PROXY, value: "*" }]

  - delete: [proxy-variables.yaml]
  - expect:
      - <<: *web
        spec:
          template:
            spec:
              containers: [{ name: web, env: null }, { name: logs, env: [{ name: NO_PROXY, value: "*" }] }]
