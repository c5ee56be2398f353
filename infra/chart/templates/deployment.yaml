{{- if include "reroll.enabled" . }}
{{- /* On Knative, the SinkBinding gives K_SINK, and the PingSource sweeps. */}}
{{- $args := ternary (list "run") (list "bridge" "--sweep-interval=0s" "--quiet-when-idle") (eq .Values.mode "standalone") }}
{{- include "reroll.deployment" (dict "root" . "part" (include "reroll.mainPart" .) "replicas" .Values.replicas "args" (concat $args (.Values.extraArgs | default list))) }}
{{- end }}
