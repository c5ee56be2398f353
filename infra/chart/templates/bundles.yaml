{{- if .Values.bundles.enabled }}
{{- if not .Values.bundles.namespaces }}
{{- fail "bundles.enabled needs bundles.namespaces: the namespaces whose ServiceAccounts may be impersonated" }}
{{- end }}
{{- $part := list . "bundles" }}
{{- $name := include "reroll.partName" $part }}
{{ .Files.Get "files/bundle-crd.yaml" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "reroll.metadata" $part | nindent 2 }}
automountServiceAccountToken: true
{{- $rules := list `- { apiGroups: [reroll.dev], resources: [bundles], verbs: [get, list, watch] }` `- { apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate] }` }}
{{- if not .Values.dryRun }}
{{- $rules = append $rules `- { apiGroups: [reroll.dev], resources: [bundles/status], verbs: [patch] }` }}
{{- end }}
{{- range $namespace := .Values.bundles.namespaces }}
{{- include "reroll.grant" (list $ "bundles" (printf "%s:%s" $.Release.Namespace $name) $namespace (join "\n" $rules)) }}
{{- end }}
{{- include "reroll.grant" (list . "bundles" (printf "%s-key" $name) .Release.Namespace (include "reroll.keyRules" .)) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "reroll.metadata" $part | nindent 2 }}
spec:
  {{- include "reroll.deployment" $part | nindent 2 }}
          # No Service leads here, the NetworkPolicy is its guard, and a forged event can only cause a pass.
          args: [run, --bundles, --only-bundles, --no-auth, "--namespaces={{ join "," .Values.bundles.namespaces }}"]
{{- end }}
