{{- if include "reroll.enabled" . }}
{{- $main := list . (include "reroll.mainPart" .) }}
{{- $namespace := dict "matchNames" (list .Release.Namespace) }}
{{- /* Without honorLabels, Prometheus would put reroll's own namespace in place of a workload's. */}}
{{- $scrape := list "interval" "scrapeTimeout" "relabelings" "metricRelabelings" }}
{{- range $kind, $monitor := dict "ServiceMonitor" .Values.serviceMonitor "PodMonitor" .Values.podMonitor }}
{{- if ($monitor).enabled }}
{{- $endpoint := dict "port" "http" "path" "/metrics" "honorLabels" true }}
{{- range $scrape }}{{ if get $monitor . }}{{ $_ := set $endpoint . (get $monitor .) }}{{ end }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ $kind }}
metadata:
  name: {{ include "reroll.name" $ }}
  namespace: {{ $monitor.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "reroll.labels" (append $main $monitor.labels) | nindent 4 }}
spec:
  namespaceSelector: {{ toJson $namespace }}
  {{- if eq $kind "ServiceMonitor" }}
  selector: { matchLabels: {{ include "reroll.selector" $main | fromYaml | toJson }} }
  endpoints: [{{ toJson $endpoint }}]
  {{- else }}
  selector: { matchLabels: {{ include "reroll.selector" (list $ "") | fromYaml | toJson }} }
  podMetricsEndpoints:
    - {{ toJson $endpoint }}
    {{- if eq $.Values.mode "knative" }}
    - {{ merge (dict "port" "user-port") $endpoint | toJson }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $group := first ($.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $rules := list }}
{{- range $group.rules }}
{{- if not (has .alert ($.Values.prometheusRule.disabled | default list)) }}{{ $rules = append $rules . }}{{ end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "reroll.name" $ }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "reroll.labels" (append $main .labels) | nindent 4 }}
spec:
  groups:
    {{- list (set $group "rules" (concat $rules (.extraRules | default list))) | toYaml | nindent 4 }}
{{- end }}
{{- end }}
{{- with .Values.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "reroll.partName" (list $ "dashboard") }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "reroll.labels" (list $ "dashboard" (.labels | default (dict "grafana_dashboard" "1"))) | nindent 4 }}
data:
  reroll.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
{{- end }}
