# Every container gets the proxy's variables, unless it has its own or may get them through envFrom.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: proxy-variables, namespace: kubegraft-system }
spec:
  match:
    workloads: all
    namespaces: { names: ["team-*"] }
  pod:
    each:
      - in: [spec.containers, spec.initContainers]
        # A variable under env would win over the container's own from envFrom.
        when: "!has(item.envFrom)"
        defaults:
          env:
            - { name: HTTPS_PROXY, value: "http://proxy.example.com:3128" }
            - { name: NO_PROXY, value: ".svc,.cluster.local" }
