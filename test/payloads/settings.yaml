# Settings for the sample payloads beside this file.
namespaceMetadata:
  rules:
    - name: ml
      create: true
      labels: { cost-center: "4711" }
workloadConfig: {}
podgangAnnotations: {}
propagate:
  rules:
    - from: { apiVersion: v1, kind: Namespace }
      to: { apiVersion: apps/v1, kind: Deployment }
      labels: [team]
tlsConfig:
  source: default/tls-source
  namespaceSelector: { matchLabels: { team: ml } }
  inject: true
