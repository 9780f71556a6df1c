{{/*
What each function that is on declares, as JSON: its mode, and each rule's target and sources.
This repeats the declarations in functions/. A test holds the roles made from it equal to `kubegraft rbac`.
*/}}
{{- define "kubegraft.functions" -}}
{{- $settings := include "kubegraft.settings" . | fromJson -}}
{{- $namespaces := dict "group" "" "resource" "namespaces" "clusterScoped" true "listed" true -}}
{{- $configMaps := dict "group" "" "resource" "configmaps" -}}
{{- $controllers := dict
  "/pods" (list "apps/replicasets" "apps/statefulsets" "apps/daemonsets" "batch/jobs" "replicationcontrollers")
  "apps/replicasets" (list "apps/deployments")
  "apps/controllerrevisions" (list "apps/statefulsets" "apps/daemonsets") -}}
{{- $functions := dict -}}
{{- range $key, $given := $settings -}}
  {{- $section := $given | default dict -}}
  {{- $rules := list -}}

  {{- if eq $key "namespaceMetadata" -}}
    {{- $creates := list -}}
    {{- range $section.rules }}{{ if include "kubegraft.isOn" .create }}{{ $creates = append $creates .name }}{{ end }}{{ end -}}
    {{- $rules = list (dict "target" $namespaces "creates" $creates) -}}

  {{- else if eq $key "workloadConfig" -}}
    {{- $target := dict "group" "nvca.nvcf.nvidia.io" "resource" "miniservices" "clusterScoped" true -}}
    {{- $source := merge (dict "names" (list "nvcf-workload-config") "listed" true) $configMaps -}}
    {{- $rules = list (dict "target" $target "sources" (list $source)) -}}

  {{- else if eq $key "podgangAnnotations" -}}
    {{- $source := dict "group" "grove.io" "resource" "podcliquesets" "listed" true -}}
    {{- $rules = list (dict "target" (dict "group" "scheduler.grove.io" "resource" "podgangs") "sources" (list $source)) -}}

  {{- else if eq $key "propagate" -}}
    {{- range $section.rules -}}
      {{- $source := include "kubegraft.kind" .from | fromJson -}}
      {{- $_ := set $source "listed" (or (ne $source.resource "secrets") (ne $source.group "")) -}}
      {{- $rule := . -}}
      {{- range ternary .to (list .to) (kindIs "slice" .to) -}}
        {{- $target := include "kubegraft.kind" . | fromJson -}}
        {{- $sources := list $source -}}
        {{- if kindIs "map" $rule.namespaceSelector }}{{ $sources = append $sources $namespaces }}{{ end -}}
        {{- range ternary (get $controllers (printf "%s/%s" $target.group $target.resource) | default list) list (not (empty $rule.labels)) -}}
          {{- $sources = append $sources (dict "group" (dir . | replace "." "") "resource" (base .) "listed" true "immutable" true) -}}
        {{- end -}}
        {{- $rules = append $rules (dict "target" $target "sources" $sources) -}}
      {{- end -}}
    {{- end -}}

  {{- else if eq $key "tlsConfig" -}}
    {{- $source := merge (include "kubegraft.location" (required "settings.tlsConfig needs a source" $section.source) | fromJson) $configMaps -}}
    {{- $record := merge (include "kubegraft.location" ($section.resolved | default "kubegraft-system/kubegraft-transport-tls") | fromJson) $configMaps -}}
    {{- $secrets := dict "group" "" "resource" "secrets" "namespace" $source.namespace "names" $section.secretNames -}}
    {{- $rules = list (dict "target" $record "sources" (list $source $secrets) "creates" $record.names "deletes" true) -}}
    {{- if kindIs "map" $section.namespaceSelector -}}
      {{- $copy := merge (dict "names" (list ($section.configMapName | default "nvcf-transport-trust-bundle"))) $configMaps -}}
      {{- $rules = append $rules (dict "target" $copy "sources" (list $record $namespaces) "creates" $copy.names "deletes" true) -}}
    {{- end -}}
    {{- range $section.restart -}}
      {{- $workload := dict "group" "apps" "resource" (printf "%ss" (lower .kind)) "namespace" .namespace "names" (list .name) -}}
      {{- $rules = append $rules (dict "target" $workload "sources" (list $record)) -}}
    {{- end -}}
    {{- if include "kubegraft.isOn" $section.inject -}}
      {{- $_ := set $functions "tls-inject" (dict "reads" (list $record $namespaces)) -}}
    {{- end -}}

  {{- else if eq $key "graft" -}}
    {{- /* Each Graft acts as an account with roles of its own. */ -}}

  {{- else if $.Values.rbac.create -}}
    {{- fail (printf "settings.%s is not a built-in function's section: check its spelling, or for a function of your own set rbac.create=false" $key) -}}
  {{- end -}}

  {{- $braked := not (or (kindIs "invalid" $section.maxRemovals) (eq (toString $section.maxRemovals) "unlimited")) -}}
  {{- $_ := set $functions (kebabcase $key) (dict "mode" ($section.mode | default "enforce") "braked" $braked "rules" $rules) -}}
{{- end -}}
{{- toJson $functions -}}
{{- end -}}
