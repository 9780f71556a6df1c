{{- $args := list .Values.mode (printf "--resync=%s" .Values.resync) }}
{{- $account := "kubegraft" }}
{{- $secret := "" }}
{{- if eq .Values.mode "bridge" }}
  {{- $account = "kubegraft-bridge" }}
  {{- $secret = .Values.bridge.tokenSecret }}
  {{- $args = append $args (printf "--sink=%s" (required "mode: bridge needs bridge.sink" .Values.bridge.sink)) }}
  {{- $args = append $args (printf "--cluster-name=%s" .Values.bridge.clusterName) }}
  {{- if $secret }}{{ $args = append $args "--token-file=/var/run/kubegraft/token" }}{{ end }}
{{- else if .Values.bridge.sink }}
  {{- fail "bridge.sink needs mode: bridge" }}
{{- end }}
{{ include "kubegraft.deployment" (dict
  "root" . "name" "kubegraft" "component" "bridge" "account" $account "replicas" .Values.replicas
  "args" (concat $args .Values.extraArgs) "scheme" "HTTP" "ready" "/readyz" "secrets" (ternary list (list (dict "secret" (dict "name" $secret))) (empty $secret))
  "volumes" .Values.extraVolumes "mounts" .Values.extraVolumeMounts) }}
{{- if .Values.disruptionBudget }}
---
{{ include "kubegraft.disruptionBudget" (dict "root" . "name" "kubegraft" "component" "bridge") }}
{{- end }}
