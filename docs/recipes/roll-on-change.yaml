# A Deployment rolls when a ConfigMap or a Secret that it mounts or reads changes.
# It also rolls once when this Graft first reaches it, and once when the Graft lets it go.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: roll-on-change, namespace: kubegraft-system }
spec:
  match:
    kinds: [{ apiVersion: apps/v1, kind: Deployment }]
    namespaces: { names: ["team-*"] }
  sources:
    maps:
      apiVersion: v1
      kind: ConfigMap
      names: ${configMapsOf(object.spec.template.spec)}
      optional: true
    secrets:
      apiVersion: v1
      kind: Secret
      names: ${secretsOf(object.spec.template.spec)}
      optional: true
  set:
    spec:
      template:
        metadata:
          annotations:
            example.com/config: ${sha256(sources.maps.map(m, [m.?data, m.?binaryData]))}
            example.com/secrets: ${sha256(sources.secrets.map(s, s.?data))}
