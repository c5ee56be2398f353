{{- if .Values.networkPolicy.enabled }}
{{- $knative := list }}
{{- if eq .Values.mode "knative" }}
{{- $names := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .Values.knative.systemNamespaces }}
{{- $knative = list (dict "namespaceSelector" (dict "matchExpressions" (list $names))) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "reroll.metadata" (list . "run") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "reroll.selector" (list . "") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with no peers would admit everybody. */}}
  {{- with concat $knative .Values.networkPolicy.from }}
  ingress:
    - from: {{ toJson . }}
  {{- end }}
  egress:
    - ports:
        - { protocol: UDP, port: 53 }
        - { protocol: TCP, port: 53 }
        {{- range .Values.networkPolicy.apiServerPorts }}
        - { protocol: TCP, port: {{ . }} }
        {{- end }}
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- end }}
    {{- with $knative }}
    - to: {{ toJson . }}
    {{- end }}
{{- end }}
