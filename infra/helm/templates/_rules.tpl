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
{{- $callers := list "admissionregistration.k8s.io/mutatingwebhookconfigurations" "admissionregistration.k8s.io/validatingwebhookconfigurations"
  "apiregistration.k8s.io/apiservices" "apiextensions.k8s.io/customresourcedefinitions" -}}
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
    {{- $bundles := include "kubegraft.bundles" $section | fromJsonArray -}}
    {{- $selected := dict -}}
    {{- range $bundles }}{{ range .restart }}{{ if kindIs "map" .selector }}{{ $_ := set $selected .kind true }}{{ end }}{{ end }}{{ end -}}
    {{- $reads := list -}}
    {{- range $bundle := $bundles -}}
      {{- $record := merge (include "kubegraft.location" .resolved | fromJson) $configMaps -}}
      {{- $sources := list -}}
      {{- with .source -}}
        {{- $source := merge (include "kubegraft.location" . | fromJson) $configMaps -}}
        {{- $sources = list $source (dict "group" "" "resource" "secrets" "namespace" $source.namespace "names" $bundle.secretNames) -}}
      {{- else -}}
        {{- range required "settings.tlsConfig needs a source, or sources" $bundle.sources -}}
          {{- range $resource, $place := dict "secrets" .secret "configmaps" .configMap -}}
            {{- with $place -}}
              {{- $watch := dict "namespace" .namespace "listed" true -}}
              {{- if not (kindIs "map" .selector) }}{{ $watch = include "kubegraft.location" . | fromJson }}{{ end -}}
              {{- $sources = append $sources (set $watch "resource" $resource) -}}
            {{- end -}}
          {{- end -}}
        {{- end -}}
      {{- end -}}
      {{- $rules = append $rules (dict "target" $record "sources" $sources "creates" $record.names "deletes" true) -}}
      {{- $copy := merge (dict "names" (list .configMapName) "listed" true) $configMaps -}}
      {{- if kindIs "map" .namespaceSelector -}}
        {{- $copies := list $copy -}}
        {{- with .secretName }}{{ $copies = append $copies (dict "resource" "secrets" "names" (list .)) }}{{ end -}}
        {{- range $copies }}{{ $rules = append $rules (dict "target" . "sources" (list $record $namespaces) "creates" .names "deletes" true) }}{{ end -}}
      {{- end -}}
      {{- range .restart -}}
        {{- $workloads := dict "group" "apps" "resource" (printf "%ss" (lower .kind)) -}}
        {{- if not (hasKey $selected .kind) }}{{ $workloads = merge (dict "namespace" .namespace "names" (list .name)) $workloads }}{{ end -}}
        {{- $rules = append $rules (dict "restarts" true "target" $workloads "sources" (ternary (list $record $namespaces $copy) (list $record) (kindIs "map" .selector))) -}}
      {{- end -}}
      {{- range ternary $callers list (kindIs "map" .caBundles) -}}
        {{- $rules = append $rules (dict "target" (dict "group" (dir .) "resource" (base .) "clusterScoped" true) "sources" (list $record)) -}}
      {{- end -}}
      {{- if include "kubegraft.isOn" .inject }}{{ $reads = concat $reads (list $record $namespaces) }}{{ end -}}
      {{- if kindIs "map" .pods }}{{ $reads = concat $reads (list $namespaces $copy) }}{{ end -}}
    {{- end -}}
    {{- /* The copies of a bundle that has left the settings are still to be released. */ -}}
    {{- $ledger := (lookup "v1" "ConfigMap" $.Release.Namespace "kubegraft-targets-tls-config").data | default dict -}}
    {{- range get $ledger "ledger.json" | default "[]" | fromJsonArray -}}
      {{- $rules = append $rules (dict "target" (dict "resource" .resource "namespace" .namespace "names" (list .name)) "deletes" true) -}}
    {{- end -}}
    {{- if $reads }}{{ $_ := set $functions "tls-inject" (dict "watches" $reads) }}{{ end -}}

  {{- else if eq $key "reload" -}}
    {{- $sources := list (dict "resource" "configmaps" "listed" true) (dict "resource" "secrets" "listed" true) -}}
    {{- if kindIs "map" ($section.namespaces | default dict).selector }}{{ $sources = append $sources $namespaces }}{{ end -}}
    {{- range list "apps/deployments" "apps/statefulsets" "apps/daemonsets" "argoproj.io/rollouts" -}}
      {{- $rules = append $rules (dict "restarts" (hasPrefix "apps/" .) "target" (dict "group" (dir .) "resource" (base .)) "sources" $sources) -}}
    {{- end -}}

  {{- else if eq $key "reflect" -}}
    {{- range list "secrets" "configmaps" -}}
      {{- $rules = append $rules (dict "target" (dict "resource" .) "sources" (list $namespaces) "creates" true "deletes" true) -}}
    {{- end -}}

  {{- else if eq $key "graft" -}}
    {{- /* Each Graft acts as an account with roles of its own. */ -}}
    {{- if include "kubegraft.admits" $ -}}
      {{- $_ := set $functions "graft-admit" (dict "watches" (list (dict "group" "kubegraft.dev" "resource" "grafts") $namespaces)) -}}
    {{- end -}}

  {{- else -}}
    {{- /* A user's function gets its roles from `kubegraft rbac --own`. */ -}}
    {{- $isSlip := has (trunc 4 (lower $key)) (list "name" "work" "podg" "prop" "tlsc" "tls-" "graf" "relo" "refl") -}}
    {{- if and $isSlip $.Values.rbac.create (not (include "kubegraft.hasOwnFunctions" $)) -}}
      {{- fail (printf "settings.%s is not a built-in function's section: check its spelling, or give extraArgs the --functions that has it" $key) -}}
    {{- end -}}
    {{- continue -}}
  {{- end -}}

  {{- $braked := and (ne $key "graft") (ne (toString $section.maxRemovals) "unlimited") -}}
  {{- $paced := false -}}
  {{- range $rules -}}
    {{- $rollsPods := has (printf "%s/%s" .target.group .target.resource) (list "apps/deployments" "apps/statefulsets" "apps/daemonsets") -}}
    {{- if and $rollsPods (not (include "kubegraft.isOff" $section.rollout)) }}{{ $paced = true }}{{ end -}}
  {{- end -}}
  {{- $_ := set $functions (kebabcase $key) (dict "mode" ($section.mode | default "enforce") "braked" $braked "paced" $paced "rules" $rules) -}}
{{- end -}}
{{- toJson $functions -}}
{{- end -}}

{{/* The bundles of a tlsConfig section, as a JSON list, each with the defaults that the roles and the webhook depend on. */}}
{{- define "kubegraft.bundles" -}}
{{- $bundles := list -}}
{{- if or .source .sources (not .bundles) -}}
  {{- $bundles = list (merge (omit . "bundles") (dict "resolved" (.resolved | default "kubegraft-system/kubegraft-transport-tls") "configMapName" "nvcf-transport-trust-bundle")) -}}
{{- end -}}
{{- range $name, $bundle := .bundles -}}
  {{- $defaults := dict "name" $name "resolved" ($bundle.resolved | default (printf "kubegraft-system/kubegraft-trust-%s" $name)) "configMapName" $name -}}
  {{- $bundles = append $bundles (merge (deepCopy $bundle) $defaults) -}}
{{- end -}}
{{- toJson $bundles -}}
{{- end -}}
