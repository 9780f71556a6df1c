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
                # This container has envFrom.
                - { name: web, env: null }
                - name: logs
                  env:
                    - &proxy { name: HTTPS_PROXY, value: "http://proxy.example.com:3128" }
                    - { name: NO_PROXY, value: "*" }

  - apply:
      - &bare
        apiVersion: v1
        kind: Pod
        metadata: { namespace: team-a, name: bare }
        spec: { containers: [{ name: main, image: a }] }
  - expect:
      - <<: *bare
        spec:
          { containers: [{ name: main, env: [*proxy, { name: NO_PROXY, value: ".svc,.cluster.local" }] }] }

  - delete: [proxy-variables.yaml]
  - expect:
      - <<: *web
        spec:
          template:
            spec:
              containers: [{ name: web, env: null }, { name: logs, env: [{ name: NO_PROXY, value: "*" }] }]
