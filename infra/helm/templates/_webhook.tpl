{{/*
An admission function: its pods, its Service and its webhook configuration. The set-up Job adds the token, and a certificate if no other is given.
Takes: root, function, rules, failurePolicy, and ways, which maps each webhook's name to its namespaceSelector and whatever else narrows it.
*/}}
{{- define "kubegraft.webhook" -}}
{{- $root := .root }}
{{- $function := .function }}
{{- $name := printf "kubegraft-%s" $function }}
{{- $webhook := $root.Values.webhook }}
{{- $secret := $webhook.secretName | default $name }}
{{- $credentials := dict "name" (printf "%s-credentials" $name) }}
{{- $secrets := list (dict "secret" $credentials) }}
{{- $notOurs := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "kube-system" $root.Release.Namespace) }}
{{- /* AKS adds these two terms to a selector that lacks them, and the next helm upgrade would then conflict. */}}
{{- $ofAks := list (dict "key" "control-plane" "operator" "NotIn" "values" (list "true")) (dict "key" "kubernetes.azure.com/managedby" "operator" "NotIn" "values" (list "aks")) }}
{{- if $webhook.certManager.enabled }}
{{- else if ne (empty $webhook.secretName) (empty $webhook.caBundle) }}
  {{- fail "webhook.secretName and webhook.caBundle go together; with neither, the chart makes a certificate" }}
{{- end }}
{{- if or $webhook.certManager.enabled $webhook.secretName }}
  {{- $_ := set $credentials "items" (list (dict "key" "token" "path" "token")) }}
  {{- $secrets = append $secrets (dict "secret" (dict "name" $secret)) }}
{{- end }}
{{ include "kubegraft.deployment" (dict
  "root" $root "name" $name "component" $function "account" $name "replicas" $webhook.replicas
  "args" (list "serve" $function "--tls-cert=/var/run/kubegraft/tls.crt" "--tls-key=/var/run/kubegraft/tls.key" "--token-file=/var/run/kubegraft/token")
  "scheme" "HTTPS" "ready" "/healthz" "secrets" $secrets) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace }}
  labels: {{- include "kubegraft.labels" $root | nindent 4 }}
spec:
  selector: {{- include "kubegraft.selector" $function | nindent 4 }}
  ports:
    - { name: https, port: 443, targetPort: https }
---
{{ include "kubegraft.disruptionBudget" (dict "root" $root "name" $name "component" $function) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "kubegraft.labels" $root | nindent 4 }}
  {{- if $webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $root.Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
{{- range $way, $narrowing := .ways }}
  - name: {{ $way }}.kubegraft.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: { name: {{ $name }}, namespace: {{ $root.Release.Namespace }} }
      {{- if and $webhook.caBundle (not $webhook.certManager.enabled) }}
      caBundle: {{ b64enc $webhook.caBundle }}
      {{- end }}
    rules: {{ toJson $.rules }}
    failurePolicy: {{ $.failurePolicy }}
    sideEffects: {{ $.sideEffects | default "None" }}
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
    {{- $selector := $narrowing.namespaceSelector }}
    {{- $narrowing = omit $narrowing "namespaceSelector" }}
    namespaceSelector: {{ toJson (set (deepCopy $selector) "matchExpressions" (concat ($selector.matchExpressions | default list) (list $notOurs) $ofAks)) }}
    {{- toYaml $narrowing | nindent 4 }}
{{- end }}
{{- if $webhook.certManager.enabled }}
{{- if not $webhook.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace }}
  labels: {{- include "kubegraft.labels" $root | nindent 4 }}
spec:
  selfSigned: {}
---
# The API server and the pods learn of a renewal at different times, so what the server trusts must outlast it.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  namespace: {{ $root.Release.Namespace }}
  labels: {{- include "kubegraft.labels" $root | nindent 4 }}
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
  namespace: {{ $root.Release.Namespace }}
  labels: {{- include "kubegraft.labels" $root | nindent 4 }}
spec:
  ca: { secretName: {{ $name }}-ca }
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace }}
  labels: {{- include "kubegraft.labels" $root | nindent 4 }}
spec:
  secretName: {{ $secret }}
  dnsNames: [{{ $name }}.{{ $root.Release.Namespace }}.svc]
  privateKey: { rotationPolicy: Always }
  issuerRef: {{ $webhook.certManager.issuerRef | default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) | toJson }}
{{- end }}
{{- end -}}
