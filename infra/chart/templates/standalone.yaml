{{- if eq .Values.mode "standalone" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "reroll.metadata" (list . "run") | nindent 2 }}
spec:
  selector:
    {{- include "reroll.selector" (list . "run") | nindent 4 }}
  ports:
    - { name: http, port: 8080 }
{{- if not .Values.standalone.authSecret }}
{{- $present := lookup "v1" "Secret" .Release.Namespace (include "reroll.partName" (list . "auth")) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "reroll.metadata" (list . "auth") | nindent 2 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) $present }}
{{- end }}
{{- end }}
