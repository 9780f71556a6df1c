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
