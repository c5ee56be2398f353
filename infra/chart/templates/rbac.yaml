{{- if include "reroll.enabled" . }}
{{- $parts := list "run" }}
{{- if eq .Values.mode "knative" }}
{{- $parts = append (include "reroll.functions" . | fromJsonArray) "bridge" }}
{{- end }}
{{- range $part := $parts }}
{{- $name := include "reroll.partName" (list $ $part) }}
{{- $rules := include "reroll.rules" (list $ $part) }}
{{- include "reroll.account" (list $ $part (ne $rules "")) }}
{{- if $rules }}
{{- range $namespace := $.Values.namespaces | default (list "") }}
{{- include "reroll.grant" (list $ $part (printf "%s:%s" $.Release.Namespace $name) $namespace $rules) }}
{{- end }}
{{- end }}
{{- if include "reroll.decides" $part }}
{{- $key := include "reroll.keyRules" $ }}
{{- /* A freeze of the whole cluster is a label of this namespace. */}}
{{- $key = printf "%s\n%s" $key `- { apiGroups: [""], resources: [namespaces], verbs: [get] }` }}
{{- if and (eq $part "run") (not $.Values.standalone.authSecret) }}
{{- $key = printf "%s\n- { apiGroups: [\"\"], resources: [secrets], resourceNames: [%s-auth], verbs: [get] }" $key $name }}
{{- end }}
{{- if not $.Values.dryRun }}
{{- $key = printf "%s\n%s" $key `- { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, create, patch, delete] }` }}
{{- end }}
{{- include "reroll.grant" (list $ $part (printf "%s-key" $name) $.Release.Namespace $key) }}
{{- end }}
{{- end }}
{{- end }}
