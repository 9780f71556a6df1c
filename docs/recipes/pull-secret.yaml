# Each tenant namespace gets the pull secret, and its default ServiceAccount uses it beside the team's own.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: pull-secret, namespace: kubegraft-system }
spec:
  match:
    kinds: [{ apiVersion: v1, kind: ServiceAccount }]
    names: [default]
    namespaces: { selector: { matchLabels: { tenant: "true" } } }
  sources:
    original: { apiVersion: v1, kind: Secret, namespace: kubegraft-system, name: regcred }
  add:
    imagePullSecrets: [{ name: regcred }]
  create:
    - template:
        apiVersion: v1
        kind: Secret
        metadata: { name: regcred }
        type: ${sources.original.type}
        data: ${sources.original.data}
