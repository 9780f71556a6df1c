steps:
  - apply: [image-mirror.yaml, cluster.yaml]
  - name: a Pod is changed as it is created
    apply:
      - apiVersion: v1
        kind: Pod
        metadata: { namespace: team-a, name: once }
        spec:
          containers:
            - { name: hub, image: "nginx:1.27" }
            - { name: other, image: "quay.io/team/tool:2" }
            - { name: alias, image: "registry-1.docker.io/library/redis:7" }
            - { name: istio-proxy, image: auto }
            - { name: unreadable, image: "%IMAGE%" }
  - expect:
      - apiVersion: v1
        kind: Pod
        metadata: { namespace: team-a, name: once }
        spec:
          containers:
            - { name: hub, image: "mirror.example.com/library/nginx:1.27" }
            - { name: other, image: "quay.io/team/tool:2" }
            - { name: alias, image: "mirror.example.com/library/redis:7" }
            - { name: istio-proxy, image: auto }
            - { name: unreadable, image: "%IMAGE%" }

  - apply:
      - &web
        apiVersion: apps/v1
        kind: Deployment
        metadata: { namespace: team-a, name: web }
        spec: { template: { spec: { containers: [{ name: web, image: "team/web:2" }] } } }
    as: team
  - expect:
      - <<: *web
        spec: { template: { spec: { containers: [{ name: web, image: "mirror.example.com/team/web:2" }] } } }

  - delete: [image-mirror.yaml]
  - expect:
      - <<: *web
        spec: { template: { spec: { containers: [{ name: web, image: "team/web:2" }] } } }
