steps:
  - apply:
      - pull-secret.yaml
      - cluster.yaml
      - apiVersion: v1
        kind: Secret
        metadata: { namespace: kubegraft-system, name: regcred }
        type: kubernetes.io/dockerconfigjson
        stringData: { .dockerconfigjson: '{"auths":{}}' }
      - &account
        apiVersion: v1
        kind: ServiceAccount
        metadata: { namespace: team-a, name: default }
        imagePullSecrets: [{ name: their-own }]
  - expect:
      - { <<: *account, imagePullSecrets: [{ name: their-own }, { name: regcred }] }
      - &copy
        apiVersion: v1
        kind: Secret
        metadata: { namespace: team-a, name: regcred }
        type: kubernetes.io/dockerconfigjson
        stringData: { .dockerconfigjson: '{"auths":{}}' }

  - delete: [pull-secret.yaml]
  - expect: [{ <<: *account, metadata: { namespace: team-a, name: default, annotations: null } }]
  - absent: [*copy]
