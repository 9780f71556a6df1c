# A workload that asks for a GPU tolerates the GPU nodes' taint, beside whatever else it tolerates.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: gpu-toleration, namespace: kubegraft-system }
spec:
  match:
    kinds:
      - { apiVersion: apps/v1, kind: Deployment }
      - { apiVersion: apps/v1, kind: StatefulSet }
    namespaces: {}
    when: object.spec.template.spec.containers.exists(c, c.resources.?limits[?'nvidia.com/gpu'].hasValue())
  add:
    spec:
      template:
        spec:
          tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
