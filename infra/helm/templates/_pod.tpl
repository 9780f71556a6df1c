{{- define "kubegraft.selector" -}}
app.kubernetes.io/name: kubegraft
app.kubernetes.io/component: {{ . }}
{{- end -}}

{{- define "kubegraft.labels" -}}
app.kubernetes.io/name: kubegraft
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* What the spec of each of the chart's pods has. With the container below, it meets the restricted Pod Security level. */}}
{{- define "kubegraft.placement" -}}
{{- with .Values.priorityClassName -}}
priorityClassName: {{ quote . }}
{{ end -}}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
{{- end -}}

{{- define "kubegraft.container" -}}
name: kubegraft
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env: {{ prepend .Values.env (dict "name" "KUBEGRAFT_CONFIG_MAP" "value" (printf "%s/kubegraft" .Release.Namespace)) | toJson }}
resources: {{ toJson .Values.resources }}
securityContext:
  # On the pod, containerd would refuse a group with no user. The image names the user.
  runAsGroup: 1000
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}

{{/* Takes: root, name, component, account, replicas, args, scheme, ready, volumes, mounts, and secrets, which are projected into one folder. */}}
{{- define "kubegraft.deployment" -}}
{{- $values := .root.Values -}}
{{- /* The firewall of a private GKE cluster lets the API server reach only the ports 443 and 10250. */ -}}
{{- $port := ternary 10250 8080 (eq .scheme "HTTPS") -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace }}
  labels: {{- include "kubegraft.labels" .root | nindent 4 }}
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels: {{- include "kubegraft.selector" .component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kubegraft.selector" .component | nindent 8 }}
      annotations: {{ toJson $values.podAnnotations }}
    spec:
      serviceAccountName: {{ .account }}
      {{- include "kubegraft.placement" .root | nindent 6 }}
      # Long enough for a batch in flight to end.
      terminationGracePeriodSeconds: 75
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "kubegraft.selector" .component | nindent 14 }}
      containers:
        - {{- include "kubegraft.container" .root | nindent 10 }}
          args: {{ concat .args (list "--host=0.0.0.0" (printf "--port=%d" $port)) | toJson }}
          ports:
            - { name: {{ lower .scheme }}, containerPort: {{ $port }} }
          startupProbe:
            httpGet: { path: /healthz, port: {{ $port }}, scheme: {{ .scheme }} }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: {{ $port }}, scheme: {{ .scheme }} }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: {{ .ready }}, port: {{ $port }}, scheme: {{ .scheme }} }
            timeoutSeconds: 5
          {{- if eq .scheme "HTTPS" }}
          # The API server keeps calling for a moment after the pod is told to stop.
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] }
          {{- end }}
          {{- $mounts := .mounts | default list }}
      {{- $volumes := .volumes | default list }}
      {{- with .secrets }}
        {{- $mounts = append $mounts (dict "name" "secret" "mountPath" "/var/run/kubegraft" "readOnly" true) }}
        {{- $volumes = append $volumes (dict "name" "secret" "projected" (dict "sources" .)) }}
      {{- end }}
      {{- if $volumes }}
          volumeMounts: {{ toJson $mounts }}
      volumes: {{ toJson $volumes }}
      {{- end }}
{{- end -}}

{{/* Takes: root, name, component. */}}
{{- define "kubegraft.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace }}
  labels: {{- include "kubegraft.labels" .root | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "kubegraft.selector" .component | nindent 6 }}
{{- end -}}
