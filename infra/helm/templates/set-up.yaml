{{- /*
A hook Job checks the settings, and gives each webhook its token and certificate. It runs before a release is changed, so that
invalid settings change nothing. It runs again afterwards, when the webhook configurations exist. Its roles last only as long as it runs.
*/}}
{{- $webhooks := list }}
{{- if include "kubegraft.admits" . }}{{ $webhooks = append $webhooks "graft-admit" }}{{ end }}
{{- if .Values.webhook.enabled }}{{ $webhooks = append $webhooks "tls-inject" }}{{ end }}
{{- $when := "pre-install,pre-upgrade,pre-rollback" }}
{{- if $webhooks }}{{ $when = print $when ",post-install,post-upgrade,post-rollback" }}{{ end }}
{{- $annotations := dict "helm.sh/hook" $when "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- $global := dict "name" "kubegraft-set-up" "labels" (include "kubegraft.labels" . | fromYaml) "annotations" $annotations }}
{{- $metadata := merge (dict "namespace" .Release.Namespace) (deepCopy $global) }}
{{- $args := list "set-up" "--config=/var/run/kubegraft/config.yaml" }}
{{- $previous := "" }}
{{- range .Values.extraArgs }}
  {{- if or (hasPrefix "--functions" .) (eq $previous "--functions") }}{{ $args = append $args . }}{{ end }}
  {{- $previous = . }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{ toJson $metadata }}
data:
  config.yaml: {{ include "kubegraft.settingsText" . }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
{{- if $webhooks }}
{{- $names := list }}
{{- $secrets := list }}
{{- $earlier := list }}
{{- range $webhooks }}
  {{- $args = append $args (print "--webhook=" .) }}
  {{- $names = append $names (print "kubegraft-" .) }}
  {{- $secrets = append $secrets (printf "kubegraft-%s-credentials" .) }}
  {{- $earlier = append $earlier (printf "kubegraft-%s-generated" .) }}
{{- end }}
{{- if not (or .Values.webhook.certManager.enabled .Values.webhook.secretName) }}{{ $args = append $args "--make-certificate" }}{{ end }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" "kubegraft-set-up" "namespace" .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules:
  - { apiGroups: [""], resources: [secrets], resourceNames: {{ toJson $secrets }}, verbs: [get, create, patch] }
  - { apiGroups: [""], resources: [secrets], resourceNames: {{ toJson $earlier }}, verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubegraft-set-up }
subjects: {{ toJson $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ toJson $global }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: {{ toJson $names }}
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ toJson $global }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubegraft-set-up }
subjects: {{ toJson $subjects }}
{{- end }}
---
{{- /* A Job that fails stays, for its log. */}}
{{- $ofJob := dict "helm.sh/hook-weight" "1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" "helm.sh/hook-output-log-policy" "hook-failed" }}
apiVersion: batch/v1
kind: Job
metadata: {{ toJson (merge (dict "annotations" $ofJob) (deepCopy $metadata)) }}
spec:
  backoffLimit: 2
  # The exit code 2 means that the settings are invalid, and another try would say the same.
  podFailurePolicy:
    rules:
      - { action: FailJob, onExitCodes: { operator: In, values: [2] } }
  template:
    metadata:
      labels: {{- include "kubegraft.selector" "set-up" | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: kubegraft-set-up
      {{- include "kubegraft.placement" . | nindent 6 }}
      containers:
        - {{- include "kubegraft.container" . | nindent 10 }}
          args: {{ toJson $args }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts: {{ prepend .Values.extraVolumeMounts (dict "name" "settings" "mountPath" "/var/run/kubegraft") | toJson }}
      volumes: {{ prepend .Values.extraVolumes (dict "name" "settings" "configMap" (dict "name" "kubegraft-set-up")) | toJson }}
