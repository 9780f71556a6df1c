# run: the bridge and the functions in one pod. bridge: the bridge alone, sending to bridge.sink.
mode: run

# The settings document. `--set-file settings=settings.yaml` keeps it exactly as typed.
# A map works too, but Helm reads it first: quote values such as "1.10", and write `workloadConfig: {}`.
# settings: {}

image:
  # Where you pushed the image of this repository's Dockerfile.
  repository: kubegraft
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More than one is safe, with no election, and does each job twice.
replicas: 1
# Lets a node drain evict only one of the replicas at a time. Each webhook always has such a budget.
disruptionBudget: false
priorityClassName: ""
resync: 10m

bridge:
  # pubsub://PROJECT/PREFIX, or an HTTP URL, in which {function} becomes the function's name.
  sink: ""
  # A Secret whose key `token` is a bearer token for the sink.
  tokenSecret: ""
  # The events' source. In a fleet, this cluster's name in the list.
  clusterName: kubernetes
  # Binds each function's role to its Google service account in this project, not to a Kubernetes one.
  gcpProject: ""
  # The Terraform module's name_prefix.
  gcpPrefix: kubegraft

rbac:
  # Turn this off to apply the output of `kubegraft rbac` yourself.
  create: true
  # Gives Kubernetes' own roles their rights on Grafts: view reads them, edit changes them, and admin also approves, resumes and undoes.
  aggregate: false

crd:
  # Installs the Graft CRD when the settings have a graft section. Uninstalling keeps it, and so every Graft.
  create: true

serviceAccountAnnotations: {}

# The admission functions. graft-admit runs when the settings have a graft section, unless that has admission: false.
webhook:
  # Runs tls-inject. It needs tlsConfig.pods or tlsConfig.inject in the settings.
  enabled: false
  replicas: 2
  # With neither cert-manager nor a Secret, the set-up Job makes a certificate of ten years, and keeps it through upgrades.
  certManager:
    enabled: false
    # Empty means a CA of ten years that the chart makes.
    issuerRef: {}
  # A kubernetes.io/tls Secret for kubegraft-tls-inject.<namespace>.svc and kubegraft-graft-admit.<namespace>.svc, and the PEM of its CA.
  secretName: ""
  caBundle: ""

monitoring:
  # These two need the Prometheus operator's CRDs.
  podMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar finds by the label grafana_dashboard.
  dashboard: false
  # More labels for all three, such as the one that your Prometheus selects by.
  labels: {}

resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 512Mi }

env: []
# More flags for `run` or `bridge`. A flag that the chart sets, such as --resync, may not be among them.
extraArgs: []
# For the pod of `run` or `bridge`, as for your own functions' code, or a token for Google outside GKE.
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
