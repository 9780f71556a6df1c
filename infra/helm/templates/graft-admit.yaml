{{- if include "kubegraft.admits" . }}
{{- $admission := ((include "kubegraft.settings" . | fromJson).graft | default dict).admission }}
{{- if not (kindIs "map" $admission) }}{{ $admission = dict }}{{ end }}
{{- $kinds := list }}
{{- range list "Deployment" "StatefulSet" "DaemonSet" }}{{ $kinds = append $kinds (dict "apiVersion" "apps/v1" "kind" .) }}{{ end }}
{{- range list "CronJob" "Job" }}{{ $kinds = append $kinds (dict "apiVersion" "batch/v1" "kind" .) }}{{ end }}
{{- $rules := list }}
{{- range concat $kinds (list (dict "apiVersion" "v1" "kind" "Pod")) ($admission.kinds | default list) }}
  {{- $kind := include "kubegraft.kind" . | fromJson }}
  {{- $isSecret := and (eq $kind.group "") (eq $kind.resource "secrets") }}
  {{- $isWild := regexMatch "[*/]" (print $kind.group $kind.resource (base .apiVersion)) }}
  {{- if or $isSecret $isWild (regexMatch `^(rbac\.authorization|authorization|admissionregistration|authentication)\.k8s\.io$` $kind.group) }}
    {{- fail (printf "settings.graft.admission.kinds cannot have %s: name each kind, and no Secret or kind of the RBAC, admission and authentication groups" .kind) }}
  {{- end }}
  {{- $rules = append $rules (dict "operations" (list "CREATE" "UPDATE") "apiGroups" (list $kind.group) "apiVersions" (list (base .apiVersion)) "resources" (list $kind.resource)) }}
{{- end }}
{{- $ourDryRun := dict "name" "not-our-dry-run" "expression" "!(has(request.dryRun) && request.dryRun && request.userInfo.username.matches('^system:serviceaccount:[^:]+:graft$'))" }}
{{ include "kubegraft.webhook" (dict
  "root" . "function" "graft-admit" "sideEffects" "NoneOnDryRun"
  "ways" (dict "graft-admit" (dict "namespaceSelector" dict "matchPolicy" "Equivalent" "matchConditions" (list $ourDryRun))) "rules" (uniq $rules)
  "failurePolicy" ($admission.failurePolicy | default "Ignore")) }}
{{- end }}
