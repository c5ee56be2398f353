{{- if eq .Values.mode "knative" }}
{{- if .Values.dryRun }}
{{- fail "dryRun keeps its baselines in one process's memory, so it needs mode=standalone" }}
{{- end }}
{{- range $function := include "reroll.functions" . | fromJsonArray }}
{{- $part := list $ $function }}
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  {{- include "reroll.metadata" $part | nindent 2 }}
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      labels:
        {{- include "reroll.labels" $part | nindent 8 }}
      annotations:
        autoscaling.knative.dev/min-scale: "0"
        autoscaling.knative.dev/max-scale: {{ $.Values.knative.maxScale | quote }}
        {{- with $.Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "reroll.pod" $part | nindent 6 }}
      timeoutSeconds: {{ ternary 600 120 (eq $function "sweep") }}
      containers:
        - {{- include "reroll.container" $ | nindent 10 }}
            {{- include "reroll.notifyEnv" $part | nindent 12 }}
          # A Broker can send no static token. The Service is cluster-local, behind the NetworkPolicy.
          args: [serve, {{ $function }}, --no-auth]
          readinessProbe:
            httpGet: { path: /readyz }
          livenessProbe:
            httpGet: { path: /healthz }
            timeoutSeconds: 5
            failureThreshold: 6
{{- end }}
{{- end }}
