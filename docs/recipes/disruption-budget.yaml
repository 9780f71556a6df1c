# A Deployment with several replicas loses one at a time when nodes are drained.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: disruption-budget, namespace: kubegraft-system }
spec:
  match:
    kinds: [{ apiVersion: apps/v1, kind: Deployment }]
    namespaces: { exclude: ["kube-*"] }
    when: object.spec.replicas > 1
  create:
    - template:
        apiVersion: policy/v1
        kind: PodDisruptionBudget
        metadata:
          name: ${object.metadata.name}
        spec:
          maxUnavailable: 1
          selector: ${object.spec.selector}
