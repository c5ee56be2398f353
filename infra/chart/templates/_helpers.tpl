{{/* Short enough for a part's name, and the suffix of a Knative revision, to follow. */}}
{{- define "reroll.name" -}}
{{- ternary .Release.Name (printf "%s-reroll" .Release.Name) (contains "reroll" .Release.Name) | trunc 30 | trimSuffix "-" -}}
{{- end }}

{{/* The templates below take a list: the root context, and the name of a part. */}}
{{- define "reroll.partName" -}}
{{- $root := index . 0 }}{{- $part := index . 1 -}}
{{ include "reroll.name" $root }}{{ if ne $part "run" }}-{{ $part }}{{ end }}
{{- end }}

{{- define "reroll.selector" -}}
app.kubernetes.io/name: reroll
app.kubernetes.io/instance: {{ (index . 0).Release.Name | quote }}
{{- with index . 1 }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "reroll.labels" -}}
{{ include "reroll.selector" . }}
app.kubernetes.io/version: {{ (index . 0).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (index . 0).Release.Service }}
{{- end }}

{{- define "reroll.metadata" -}}
name: {{ include "reroll.partName" . }}
namespace: {{ (index . 0).Release.Namespace | quote }}
labels:
  {{- include "reroll.labels" . | nindent 2 }}
{{- end }}

{{/* What every pod has in common. Knative allows these fields with no feature flag. */}}
{{- define "reroll.pod" -}}
serviceAccountName: {{ include "reroll.partName" . }}
enableServiceLinks: false
{{- with (index . 0).Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{/* What every container has in common. It ends inside `env`, so that more can follow. */}}
{{- define "reroll.container" -}}
name: reroll
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
ports: [{ containerPort: 8080 }]
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
  readOnlyRootFilesystem: true
  runAsNonRoot: true
  runAsUser: 65532
  seccompProfile: { type: RuntimeDefault }
env:
  - { name: REROLL_HOST, value: 0.0.0.0 }
  - { name: REROLL_KEY_NAMESPACE, value: {{ .Release.Namespace | quote }} }
  - { name: REROLL_ALL, value: {{ .Values.all | quote }} }
  - { name: REROLL_SETTLE, value: {{ .Values.settle | quote }} }
  - { name: REROLL_DRY_RUN, value: {{ .Values.dryRun | quote }} }
  - { name: REROLL_LOG_LEVEL, value: {{ .Values.logLevel }} }
  - { name: REROLL_MAX_IN_FLIGHT, value: {{ .Values.maxInFlight | int | quote }} }
  - { name: REROLL_MAX_IN_FLIGHT_PER_NAMESPACE, value: {{ .Values.maxInFlightPerNamespace | int | quote }} }
  - { name: REROLL_NO_CIRCUIT_BREAKER, value: {{ not .Values.circuitBreaker | quote }} }
  - { name: REROLL_QPS, value: {{ .Values.qps | quote }} }
  - { name: REROLL_COMPAT, value: {{ join "," .Values.compat | default "none" | quote }} }
  - { name: REROLL_CROSS_NAMESPACE, value: {{ .Values.crossNamespace | quote }} }
  {{- $kinds := list }}
  {{- range .Values.kinds }}
  {{- $kinds = append $kinds (printf "%s/%s/%s/%s=%s" .group .version .kind (include "reroll.plural" .) (.templatePath | default "spec.template")) }}
  {{- end }}
  {{- $settings := pick .Values "soak" "kubeletDelay" "sharedSources" "ignoredWorkloadTypes" "resourcesToIgnore" "resourceLabelSelector" "namespaceSelector" "namespacesToIgnore" }}
  {{- range $name, $value := merge (dict "kinds" $kinds) $settings .Values.renamedAnnotations }}
  {{- if $value }}
  - { name: REROLL_{{ snakecase $name | upper }}, value: {{ join "," $value | quote }} }
  {{- end }}
  {{- end }}
  {{- if .Values.journal }}
  - { name: REROLL_JOURNAL, value: "-" }
  {{- end }}
  {{- with .Values.decisionSink }}
  - { name: REROLL_DECISION_SINK, value: {{ . | quote }} }
  {{- end }}
  {{- with .Values.namespaces }}
  - { name: REROLL_NAMESPACES, value: {{ join "," . | quote }} }
  {{- end }}
{{- end }}

{{/* The spec of a part's Deployment. It ends inside the container's `env`. */}}
{{- define "reroll.deployment" -}}
{{- $root := index . 0 }}{{- $part := . }}{{- $pin := eq (index . 1) "pin" -}}
replicas: {{ ternary (dig "pin" "replicas" 2 $root.Values.AsMap) $root.Values.replicas $pin }}
selector:
  matchLabels:
    {{- include "reroll.selector" $part | nindent 4 }}
template:
  metadata:
    labels:
      {{- include "reroll.labels" $part | nindent 6 }}
    annotations: {{ toJson $root.Values.podAnnotations }}
  spec:
    {{- include "reroll.pod" $part | nindent 4 }}
    nodeSelector: {{ toJson $root.Values.nodeSelector }}
    tolerations: {{ toJson $root.Values.tolerations }}
    {{- with $root.Values.priorityClassName }}
    priorityClassName: {{ . | quote }}
    {{- end }}
    containers:
      - readinessProbe:
          httpGet: { path: /readyz, port: 8080{{ if $pin }}, scheme: HTTPS{{ end }} }
          periodSeconds: 5
        livenessProbe:
          httpGet: { path: /healthz, port: 8080{{ if $pin }}, scheme: HTTPS{{ end }} }
          timeoutSeconds: 5
          failureThreshold: 6
        {{- include "reroll.container" $root | nindent 8 }}
{{- end }}

{{/* More of `env`, for the root context and a part. On Knative, only the notify function gets the URL. */}}
{{- define "reroll.notifyEnv" -}}
{{- $root := index . 0 }}{{- $part := index . 1 }}{{- $notify := $root.Values.notify }}
{{- if and $notify.secret (has $part (list "run" "notify")) }}
- name: REROLL_NOTIFY_URL
  valueFrom: { secretKeyRef: { name: {{ $notify.secret | quote }}, key: url } }
- { name: REROLL_NOTIFY_FORMAT, value: {{ $notify.format | quote }} }
- { name: REROLL_NOTIFY_ON, value: {{ join "," $notify.events | quote }} }
{{- else if and $notify.secret (include "reroll.decides" $part) }}
- { name: REROLL_NOTIFY_URL, value: "http://{{ include "reroll.partName" (list $root "notify") }}.{{ $root.Release.Namespace }}.svc" }
- { name: REROLL_NOTIFY_FORMAT, value: cloudevents }
{{- end }}
{{- end }}

{{/* The Knative Services, as JSON. */}}
{{- define "reroll.functions" -}}
{{ concat (list "source-changed" "workload-changed" "sweep" "dead-letter") (ternary (list "audit") (list) .Values.knative.audit) (ternary (list "notify") (list) (ne .Values.notify.secret "")) | toJson }}
{{- end }}

{{- define "reroll.brokerRef" -}}
ref: { apiVersion: eventing.knative.dev/v1, kind: Broker, name: {{ include "reroll.name" . }} }
{{- end }}
