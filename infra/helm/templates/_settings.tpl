{{/* The settings as JSON, whether they were given as text or as a map. */}}
{{- define "kubegraft.settings" -}}
  {{- $settings := .Values.settings | default dict -}}
  {{- if kindIs "string" $settings -}}
    {{- $settings = fromYaml $settings -}}
    {{- with $settings.Error }}{{ fail (printf "settings is not valid YAML: %s" .) }}{{ end -}}
  {{- end -}}
  {{- toJson $settings -}}
{{- end -}}

{{/* Not empty if the value is true in any spelling that kubegraft takes. */}}
{{- define "kubegraft.isOn" -}}
  {{- if has (lower (toString .)) (list "true" "yes" "on") }}on{{ end -}}
{{- end -}}

{{/* Not empty if the value is false in any spelling that kubegraft takes. */}}
{{- define "kubegraft.isOff" -}}
  {{- if has (lower (toString .)) (list "false" "no" "off") }}off{{ end -}}
{{- end -}}

{{/* The settings document, as a JSON string. */}}
{{- define "kubegraft.settingsText" -}}
  {{- $settings := .Values.settings | default dict -}}
  {{- ternary $settings (toYaml $settings) (kindIs "string" $settings) | toJson -}}
{{- end -}}

{{/* Not empty if graft-admit runs. */}}
{{- define "kubegraft.admits" -}}
  {{- $settings := include "kubegraft.settings" . | fromJson -}}
  {{- if and (hasKey $settings "graft") (not (include "kubegraft.isOff" ($settings.graft | default dict).admission)) }}on{{ end -}}
{{- end -}}

{{/* A ConfigMap's place, given as a map or as namespace/name, as JSON. */}}
{{- define "kubegraft.location" -}}
  {{- if kindIs "string" . -}}
    {{- toJson (dict "namespace" (dir .) "names" (list (base .))) -}}
  {{- else -}}
    {{- toJson (dict "namespace" .namespace "names" (list .name)) -}}
  {{- end -}}
{{- end -}}

{{/* A kind's group and plural, as JSON. With no `resource`, it is the usual English plural. */}}
{{- define "kubegraft.kind" -}}
  {{- $name := lower .kind -}}
  {{- $plural := printf "%ss" $name -}}
  {{- if eq $name "endpoints" }}{{ $plural = $name -}}
  {{- else if regexMatch "(s|x|ch|sh)$" $name }}{{ $plural = printf "%ses" $name -}}
  {{- else if regexMatch "[^aeiou]y$" $name }}{{ $plural = printf "%sies" (trimSuffix "y" $name) -}}
  {{- end -}}
  {{- toJson (dict "group" (ternary (dir .apiVersion) "" (contains "/" .apiVersion)) "resource" (.resource | default $plural)) -}}
{{- end -}}

{{/* A label selector as JSON, with each value as text. */}}
{{- define "kubegraft.labelSelector" -}}
  {{- $selector := deepCopy . -}}
  {{- range $key, $value := $selector.matchLabels }}{{ $_ := set $selector.matchLabels $key (include "kubegraft.labelValue" $value) }}{{ end -}}
  {{- range $requirement := $selector.matchExpressions -}}
    {{- $values := list -}}
    {{- range .values }}{{ $values = append $values (include "kubegraft.labelValue" .) }}{{ end -}}
    {{- if $values }}{{ $_ := set $requirement "values" $values }}{{ end -}}
  {{- end -}}
  {{- toJson $selector -}}
{{- end -}}

{{/* `yes` and `1.10` cannot be told from `true` and `1.1` here, so what was not typed as text is refused. */}}
{{- define "kubegraft.labelValue" -}}
  {{- if kindIs "invalid" . -}}
  {{- else if kindIs "string" . }}{{ . -}}
  {{- else }}{{ fail (printf "a selector in settings.tlsConfig has the value %v, which the webhook needs as text: quote it" .) -}}
  {{- end -}}
{{- end -}}

{{/* Not empty if the pod is told of sections beside the built-in ones. */}}
{{- define "kubegraft.hasOwnFunctions" -}}
  {{- range .Values.extraArgs }}{{ if hasPrefix "--functions" . }}on{{ end }}{{ end -}}
  {{- range .Values.env }}{{ if eq .name "KUBEGRAFT_OTHER_SECTIONS" }}on{{ end }}{{ end -}}
{{- end -}}
