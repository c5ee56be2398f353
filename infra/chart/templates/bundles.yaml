{{- if and (include "reroll.enabled" .) .Values.bundles.enabled }}
{{- if not .Values.bundles.namespaces }}
{{- fail "bundles.enabled needs bundles.namespaces: the namespaces whose ServiceAccounts may be impersonated" }}
{{- end }}
{{- $part := list . "bundles" }}
{{- $name := include "reroll.partName" $part }}
{{ .Files.Get "files/bundle-crd.yaml" }}
{{- include "reroll.account" (list . "bundles" true) }}
{{- $rules := list `- { apiGroups: [reroll.dev], resources: [bundles], verbs: [get, list, watch] }` `- { apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate] }` }}
{{- if not .Values.dryRun }}
{{- $rules = append $rules `- { apiGroups: [reroll.dev], resources: [bundles/status], verbs: [patch] }` }}
{{- end }}
{{- range $namespace := .Values.bundles.namespaces }}
{{- include "reroll.grant" (list $ "bundles" (printf "%s:%s" $.Release.Namespace $name) $namespace (join "\n" $rules)) }}
{{- end }}
{{- include "reroll.grant" (list . "bundles" (printf "%s-key" $name) .Release.Namespace (include "reroll.keyRules" .)) }}
{{- /* No Service leads here, the NetworkPolicy is its guard, and a forged event can only cause a pass. */}}
{{- $args := list "run" "--bundles" "--only-bundles" "--no-auth" (printf "--namespaces=%s" (join "," .Values.bundles.namespaces)) }}
{{- include "reroll.deployment" (dict "root" . "part" "bundles" "replicas" .Values.replicas "args" $args) }}
{{- end }}
