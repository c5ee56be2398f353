{{- $standalone := eq .Values.mode "standalone" }}
{{- $part := list . (ternary "run" "bridge" $standalone) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "reroll.metadata" $part | nindent 2 }}
spec:
  {{- include "reroll.deployment" $part | nindent 2 }}
          {{- if $standalone }}
            {{- include "reroll.notifyEnv" $part | nindent 12 }}
            {{- with .Values.standalone.authSecret }}
            - name: REROLL_AUTH_TOKEN
              valueFrom: { secretKeyRef: { name: {{ . | quote }}, key: token } }
            {{- else }}
            - { name: REROLL_AUTH_SECRET, value: {{ include "reroll.partName" (list . "auth") | quote }} }
            {{- end }}
          args: [run]
          {{- else }}
          # The SinkBinding gives K_SINK, and the PingSource sweeps.
          args: [bridge, --sweep-interval=0s, --quiet-when-idle]
          {{- end }}
