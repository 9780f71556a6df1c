{{- if .Values.webhook.enabled }}
{{- $name := "kubegraft-tls-inject" }}
{{- $webhook := .Values.webhook }}
{{- $trust := (include "kubegraft.settings" . | fromJson).tlsConfig | default dict }}
{{- $ways := dict }}
{{- if include "kubegraft.isOn" $trust.inject }}
  {{- $isWorker := dict "name" "has-worker" "expression" `object.spec.containers.exists(c, c.name == "llm-worker")` }}
  {{- $_ := set $ways "tls-inject" (dict "matchConditions" (list $isWorker)) }}
{{- end }}
{{- if kindIs "map" $trust.pods }}
  {{- if not (kindIs "map" $trust.pods.selector) }}{{ fail "settings.tlsConfig.pods needs a selector; {} is every pod" }}{{ end }}
  {{- $_ := set $ways "trust" (dict "objectSelector" (include "kubegraft.labelSelector" $trust.pods.selector | fromJson)) }}
{{- end }}
{{- if not (and $ways (kindIs "map" $trust.namespaceSelector)) }}
  {{- fail "webhook.enabled needs tlsConfig.inject or tlsConfig.pods, and tlsConfig.namespaceSelector, in the settings" }}
{{- end }}
{{- if not (or $webhook.certManager.enabled (and $webhook.secretName $webhook.caBundle)) }}
  {{- fail "the webhook needs a certificate: set webhook.certManager.enabled, or webhook.secretName and webhook.caBundle" }}
{{- end }}
{{- $secret := $webhook.secretName | default $name }}
{{- $notOurs := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "kube-system" .Release.Namespace) }}
{{- $selector := include "kubegraft.labelSelector" $trust.namespaceSelector | fromJson }}
{{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $notOurs) }}
{{ include "kubegraft.deployment" (dict
  "root" . "name" $name "component" "tls-inject" "account" $name "replicas" $webhook.replicas
  "args" (list "serve" "tls-inject" "--tls-cert=/var/run/kubegraft/tls.crt" "--tls-key=/var/run/kubegraft/tls.key")
  "scheme" "HTTPS" "ready" "/healthz" "secret" $secret) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kubegraft.labels" . | nindent 4 }}
spec:
  selector: {{- include "kubegraft.selector" "tls-inject" | nindent 4 }}
  ports:
    - { name: https, port: 443, targetPort: https }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kubegraft.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "kubegraft.selector" "tls-inject" | nindent 6 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "kubegraft.labels" . | nindent 4 }}
  {{- if $webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
{{- range $way, $narrowing := $ways }}
  - name: {{ $way }}.kubegraft.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: { name: {{ $name }}, namespace: {{ $.Release.Namespace }} }
      {{- if not $webhook.certManager.enabled }}
      caBundle: {{ b64enc $webhook.caBundle }}
      {{- end }}
    rules:
      - { operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced }
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
    namespaceSelector: {{ toJson $selector }}
    {{- toYaml $narrowing | nindent 4 }}
{{- end }}
{{- if $webhook.certManager.enabled }}
{{- if not $webhook.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kubegraft.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
# The API server and the pods learn of a renewal at different times, so what the server trusts must outlast it.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kubegraft.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey: { rotationPolicy: Never }
  issuerRef: { kind: Issuer, name: {{ $name }} }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kubegraft.labels" . | nindent 4 }}
spec:
  ca: { secretName: {{ $name }}-ca }
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kubegraft.labels" . | nindent 4 }}
spec:
  secretName: {{ $secret }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  privateKey: { rotationPolicy: Always }
  issuerRef: {{ $webhook.certManager.issuerRef | default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) | toJson }}
{{- end }}
{{- end }}
