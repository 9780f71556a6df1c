# Settings for the sample payloads beside this file.
namespaceMetadata:
  rules:
    - name: ml
      create: true
      labels: { cost-center: "4711" }
workloadConfig: {}
podgangAnnotations: {}
