{{- if and (.Values.bridge).sink (ne .Values.mode "bridge") }}
{{- fail "bridge.sink sends events to functions elsewhere, so it needs mode=bridge" }}
{{- end }}
{{/* `knative.sweepSchedule` as a duration. */}}
{{- define "reroll.sweepInterval" -}}
{{- $found := "" }}
{{- range $pattern, $interval := dict `^\* \* \* \* \*$` "1m" `^\*/(\d+) \* \* \* \*$` "${1}m" `^\d+ \* \* \* \*$` "1h" `^\d+ \*/(\d+) \* \* \*$` "${1}h" `^\d+ \d+ \* \* \*$` "24h" }}
{{- if regexMatch $pattern $ }}{{ $found = regexReplaceAll $pattern $ $interval }}{{ end }}
{{- end }}
{{- required `knative.sweepSchedule must repeat at even intervals, such as "*/15 * * * *" or "0 */2 * * *"` $found }}
{{- end }}

{{- if and (include "reroll.enabled" .) (include "reroll.watches" .) }}
{{- /* On Knative, the SinkBinding gives K_SINK. */}}
{{- $args := list "run" }}
{{- if ne .Values.mode "standalone" }}
{{- $args = list "bridge" (printf "--sweep-interval=%s" (include "reroll.sweepInterval" .Values.knative.sweepSchedule)) }}
{{- end }}
{{- include "reroll.deployment" (dict "root" . "part" (include "reroll.mainPart" .) "replicas" .Values.replicas "args" (concat $args (.Values.extraArgs | default list))) }}
{{- end }}
