{{- $standalone := eq .Values.mode "standalone" }}
{{- $part := list . (ternary "run" "bridge" $standalone) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "reroll.metadata" $part | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "reroll.selector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "reroll.labels" $part | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "reroll.pod" $part | nindent 6 }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      containers:
        - {{- include "reroll.container" . | nindent 10 }}
          {{- if $standalone }}
            {{- include "reroll.notifyEnv" $part | nindent 12 }}
            - name: REROLL_AUTH_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.standalone.authSecret | default (include "reroll.partName" (list . "auth")) | quote }}
                  key: token
          args: [run]
          {{- else }}
          # The SinkBinding gives K_SINK, and the PingSource sweeps.
          args: [bridge, --sweep-interval=0s, --quiet-when-idle]
          {{- end }}
          readinessProbe:
            httpGet: { path: /readyz, port: 8080 }
            periodSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: 8080 }
            timeoutSeconds: 5
            failureThreshold: 6
