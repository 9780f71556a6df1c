apiVersion: v1
kind: ConfigMap
metadata:
  name: kubegraft
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kubegraft.labels" . | nindent 4 }}
data:
  config.yaml: {{ include "kubegraft.settingsText" . }}
