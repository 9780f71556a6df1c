# A workload that asks for a GPU tolerates the GPU nodes' taint, beside whatever else it tolerates.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: gpu-toleration, namespace: kubegraft-system }
spec:
  match:
    workloads: all
    namespaces: { exclude: [kube-system] }
    when: pod.spec.containers.exists(c, c.resources.?limits[?'nvidia.com/gpu'].hasValue())
  pod:
    add:
      spec:
        tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
