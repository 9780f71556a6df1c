# A container that has no request for CPU or for memory gets one.
# A container with a limit is left alone: Kubernetes uses the limit as its request, and would refuse a request above it.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: default-requests, namespace: kubegraft-system }
spec:
  match:
    workloads: all
    namespaces: { names: ["team-*"] }
    # A pod's own resources, or a LimitRange, may not allow these amounts.
    when: "!has(pod.spec.resources) && sources.limits.size() == 0"
  sources:
    limits: { apiVersion: v1, kind: LimitRange, selector: {} }
  pod:
    each:
      - in: [spec.containers, spec.initContainers]
        when: "!item.?resources.?limits.?cpu.hasValue()"
        defaults: { resources: { requests: { cpu: 50m } } }
      - in: [spec.containers, spec.initContainers]
        when: "!item.?resources.?limits.?memory.hasValue()"
        defaults: { resources: { requests: { memory: 64Mi } } }
