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
