{{- if and (include "reroll.enabled" .) .Values.networkPolicy.enabled }}
{{- $knative := list }}
{{- if eq .Values.mode "knative" }}
{{- $names := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .Values.knative.systemNamespaces }}
{{- $knative = list (dict "namespaceSelector" (dict "matchExpressions" (list $names))) }}
{{- end }}
{{- $scrapers := list }}
{{- if or (.Values.serviceMonitor).enabled (.Values.podMonitor).enabled }}
{{- $names := dict "key" "app.kubernetes.io/name" "operator" "In" "values" (list "prometheus" "prometheus-agent" "vmagent" "alloy") }}
{{- $scrapers = (.Values.metrics).from | default (list (dict "namespaceSelector" dict "podSelector" (dict "matchExpressions" (list $names)))) }}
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
  {{- $peers := concat $knative .Values.networkPolicy.from }}
  {{- if or $peers $scrapers }}
  ingress:
    {{- with $peers }}
    - from: {{ toJson . }}
    {{- end }}
    {{- with $scrapers }}
    - from: {{ toJson . }}
      ports: [{ protocol: TCP, port: 8080 }]
    {{- end }}
  {{- end }}
  egress:
    - ports:
        {{- /* OpenShift's DNS pods listen on 5353. */}}
        {{- range list 53 5353 }}
        - { protocol: UDP, port: {{ . }} }
        - { protocol: TCP, port: {{ . }} }
        {{- end }}
        {{- range .Values.networkPolicy.apiServerPorts }}
        - { protocol: TCP, port: {{ . }} }
        {{- end }}
    {{- $bridge := ternary (.Values.bridge | default dict) dict (eq .Values.mode "bridge") }}
    {{- if $bridge.auth }}
    {{- /* The node's agent that gives the pod its cloud identity. */}}
    - to: [{ ipBlock: { cidr: 169.254.0.0/16 } }]
      ports: [{ protocol: TCP, port: 80 }, { protocol: TCP, port: 988 }]
    {{- end }}
    {{- $urls := list (.Values.prometheus).url $bridge.sink .Values.decisionSink }}
    {{- range .Values.extraEnv }}{{ if regexMatch "^https?://[^/\\s]+(/\\S*)?$" (toString .value) }}{{ $urls = append $urls .value }}{{ end }}{{ end }}
    {{- range compact $urls }}
    {{- /* A whole URL can hold a password, which an error of urlParse would show. */}}
    {{- $port := regexFind "^[^/]+//[^/?#]+" . | regexFind ":\\d+$" | trimPrefix ":" }}
    - ports: [{ protocol: TCP, port: {{ $port | default (ternary 443 80 (hasPrefix "https" .)) }} }]
    {{- end }}
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- end }}
    {{- with $knative }}
    - to: {{ toJson . }}
    {{- end }}
{{- end }}
