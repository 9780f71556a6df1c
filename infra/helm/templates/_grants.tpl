{{/* Adds a role's rule to a map of rules by namespace, where "" is the whole cluster. Takes: map, watch, verbs. */}}
{{- define "kubegraft.grant" -}}
  {{- $places := index . 0 }}{{ $watch := index . 1 -}}
  {{- $rule := dict "apiGroups" (list ($watch.group | default "")) "resources" (list $watch.resource) "verbs" (slice . 2) -}}
  {{- $named := kindIs "slice" $watch.names -}}
  {{- if $named }}{{ $_ := set $rule "resourceNames" (toStrings $watch.names | uniq) }}{{ end -}}
  {{- /* An empty list of names would mean every name. */ -}}
  {{- if or (not $named) $watch.names -}}
    {{- $place := $watch.namespace | default "" | toString -}}
    {{- $_ := set $places $place (append (get $places $place | default list) $rule | uniq) -}}
  {{- end -}}
{{- end -}}

{{/* Lets an identity write Events about a watch's objects. Takes: map, watch. */}}
{{- define "kubegraft.grantEvents" -}}
  {{- $watch := index . 1 -}}
  {{- $events := dict "resource" "events" "namespace" (ternary $watch.namespace "default" (not $watch.clusterScoped)) -}}
  {{- include "kubegraft.grant" (list (index . 0) $events "get" "create" "patch") -}}
{{- end -}}

{{/* Each identity's rules by namespace, as JSON. */}}
{{- define "kubegraft.grants" -}}
{{- $settings := dict "resource" "configmaps" "namespace" .Release.Namespace "names" (list "kubegraft") -}}
{{- $bridge := dict -}}
{{- $all := dict "bridge" $bridge -}}
{{- include "kubegraft.grant" (list $bridge $settings "get" "list" "watch") -}}
{{- include "kubegraft.grantEvents" (list $bridge $settings) -}}
{{- include "kubegraft.grant" (list $bridge (set (deepCopy $settings) "names" (list "kubegraft-status")) "get" "create" "patch") -}}
{{- $functions := include "kubegraft.functions" . | fromJson -}}
{{- range $name, $function := $functions -}}
  {{- $own := dict -}}
  {{- $_ := set $all $name $own -}}
  {{- with $function.watches -}}
    {{- range append . $settings }}{{ include "kubegraft.grant" (list $own . "get" "list" "watch") }}{{ end -}}
  {{- else -}}
    {{- include "kubegraft.grant" (list $own $settings "get") -}}
  {{- end -}}
  {{- if has $function.mode (list "enforce" "release") }}{{ include "kubegraft.grantEvents" (list $own $settings) }}{{ end -}}
  {{- if and $function.braked (ne $function.mode "release") -}}
    {{- $ledger := set (deepCopy $settings) "names" (list (printf "kubegraft-brake-%s" $name)) -}}
    {{- include "kubegraft.grant" (concat (list $own $ledger "get") (ternary (list "create" "patch") list (eq $function.mode "enforce"))) -}}
    {{- include "kubegraft.grant" (list $bridge $ledger "list" "watch") -}}
  {{- end -}}
  {{- if and $function.paced (ne $function.mode "observe") -}}
    {{- $ledger := set (deepCopy $settings) "names" (list (printf "kubegraft-rollout-%s" $name)) -}}
    {{- include "kubegraft.grant" (list $own $ledger "get" "create" "patch") -}}
    {{- include "kubegraft.grant" (list $bridge $ledger "list" "watch") -}}
  {{- end -}}
  {{- if and (or $function.paced (eq $name "graft")) (ne $function.mode "observe") -}}
    {{- range $otherName, $other := $functions -}}
      {{- if eq $otherName "graft" -}}
        {{- include "kubegraft.grant" (list $own (dict "group" "kubegraft.dev" "resource" "grafts") "get") -}}
      {{- else if and $other.paced (ne $other.mode "observe") -}}
        {{- include "kubegraft.grant" (list $own (set (deepCopy $settings) "names" (list (printf "kubegraft-rollout-%s" $otherName))) "get") -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- $account := dict "resource" "serviceaccounts" "names" (list "graft") -}}
  {{- $finished := dict "group" "apps" "resource" "controllerrevisions" "namespace" $.Release.Namespace -}}
  {{- $keeping := ternary (list "get") (list "get" "create" "patch") (eq (toString $function.mode) "observe") -}}
  {{- if eq $name "reload" -}}
    {{- include "kubegraft.grant" (concat (list $own (dict "resource" "secrets" "namespace" $.Release.Namespace "names" (list "kubegraft-hash-key"))) $keeping) -}}
  {{- else if eq $name "tls-config" -}}
    {{- include "kubegraft.grant" (concat (list $own (set (deepCopy $settings) "names" (list "kubegraft-targets-tls-config"))) $keeping) -}}
  {{- else if eq $name "graft-admit" -}}
    {{- include "kubegraft.grant" (list $own (dict "group" "kubegraft.dev" "resource" "grafts/status") "patch") -}}
    {{- include "kubegraft.grant" (list $own $account "impersonate") -}}
    {{- include "kubegraft.grant" (list $own $finished "list") -}}
  {{- end -}}
  {{- if eq $name "graft" -}}
    {{- $grafts := dict "group" "kubegraft.dev" "resource" "grafts" -}}
    {{- include "kubegraft.grant" (list $own $grafts "get" "list" "patch") -}}
    {{- include "kubegraft.grant" (list $own (dict "group" "kubegraft.dev" "resource" "grafts/status") "patch") -}}
    {{- include "kubegraft.grant" (list $own (dict "resource" "namespaces") "get" "list" "watch") -}}
    {{- include "kubegraft.grant" (list $own $account "impersonate") -}}
    {{- include "kubegraft.grantEvents" (list $own $grafts) -}}
    {{- include "kubegraft.grant" (list $own $finished "list" "create" "patch" "delete") -}}
    {{- include "kubegraft.grant" (list $own (dict "group" "admissionregistration.k8s.io" "resource" "mutatingwebhookconfigurations" "names" (list "kubegraft-graft-admit")) "get") -}}
    {{- include "kubegraft.grant" (list $bridge $finished "list") -}}
    {{- include "kubegraft.grant" (list $bridge $grafts "list" "watch") -}}
    {{- include "kubegraft.grant" (list $bridge (dict "resource" "namespaces") "list" "watch") -}}
    {{- include "kubegraft.grant" (list $bridge $account "impersonate") -}}
  {{- end -}}
  {{- range $function.rules -}}
    {{- include "kubegraft.grant" (list $own .target "get" "list") -}}
    {{- include "kubegraft.grant" (list $bridge .target "list" "watch") -}}
    {{- range .sources -}}
      {{- include "kubegraft.grant" (concat (list $own . "get") (ternary list (list "list") (not .listed))) -}}
      {{- if not .immutable }}{{ include "kubegraft.grant" (list $bridge . "list" "watch") }}{{ end -}}
    {{- end -}}
    {{- if ne $function.mode "observe" -}}
      {{- include "kubegraft.grant" (list $own .target "patch") -}}
      {{- if and .creates (eq $function.mode "enforce") -}}
        {{- include "kubegraft.grant" (list $own (set (deepCopy .target) "names" .creates) "create") -}}
      {{- end -}}
      {{- if and $function.paced .restarts -}}
        {{- $pods := dict "resource" "pods" "namespace" .target.namespace -}}
        {{- include "kubegraft.grant" (concat (list $own $pods "list" "create") (ternary (list "delete") list (eq .target.resource "statefulsets"))) -}}
      {{- end -}}
      {{- if .deletes }}{{ include "kubegraft.grant" (list $own .target "delete") }}{{ end -}}
      {{- include "kubegraft.grantEvents" (list $own .target) -}}
      {{- include "kubegraft.grantEvents" (list $bridge .target) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $all -}}
{{- end -}}
