# Each tenant namespace gets two keys of a Secret, under the names that its pods expect.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: copy-secret, namespace: kubegraft-system }
spec:
  match:
    kinds: [{ apiVersion: v1, kind: Namespace }]
    selector: { matchLabels: { tenant: "true" } }
  sources:
    original: { apiVersion: v1, kind: Secret, namespace: kubegraft-system, name: metrics }
  create:
    - template:
        apiVersion: v1
        kind: Secret
        metadata: { name: metrics }
        data:
          METRICS_USER: ${sources.original.data.username}
          METRICS_TOKEN: ${sources.original.data.token}
