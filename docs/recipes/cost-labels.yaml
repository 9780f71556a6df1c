# Workloads get their Namespace's cost center, and a tier that their team may override.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: cost-labels, namespace: kubegraft-system }
spec:
  match:
    kinds:
      - { apiVersion: apps/v1, kind: Deployment }
      - { apiVersion: apps/v1, kind: StatefulSet }
    namespaces: { names: ["team-*"] }
  set:
    metadata:
      labels:
        cost-center: ${namespaceObject.metadata.labels[?'cost-center']}
  defaults:
    metadata:
      labels: { tier: bronze }
