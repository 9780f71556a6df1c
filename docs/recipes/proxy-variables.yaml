# Every container gets the proxy's variables, unless it has its own.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: proxy-variables, namespace: kubegraft-system }
spec:
  match:
    kinds: [{ apiVersion: apps/v1, kind: Deployment }]
    namespaces: { names: ["team-*"] }
  defaults:
    spec:
      template:
        spec:
          containers: &each
            - name: "*"
              env:
                - { name: HTTPS_PROXY, value: "http://proxy.example.com:3128" }
                - { name: NO_PROXY, value: ".svc,.cluster.local" }
          initContainers: *each
