# A RayJob is suspended while its namespace is in maintenance, and is then as its owner had it.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: suspend-rayjobs, namespace: kubegraft-system }
spec:
  match:
    kinds: [{ apiVersion: ray.io/v1, kind: RayJob }]
    namespaces: { selector: { matchLabels: { maintenance: "true" } } }
  set:
    spec: { suspend: true }
  # The end of maintenance takes the field from every job at once, which is no mistake.
  maxRemovals: unlimited
