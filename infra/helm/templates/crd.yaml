{{- /* A template, since Helm installs nothing from crds/ on an upgrade. With --reuse-values, `crd` may be unset. */}}
{{- if and (dig "crd" "create" true .Values.AsMap) (hasKey (include "kubegraft.settings" . | fromJson) "graft") }}
{{- $crd := .Files.Get "files/graft-crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
{{- toYaml $crd | nindent 0 }}
{{- end }}
