{{- if include "reroll.enabled" . }}
{{- $part := list . "records" }}
{{- $installs := include "reroll.records" (list . "installCRD") }}
{{- /* It is not in crds/, since `helm upgrade` neither adds nor updates what is there. */}}
{{- if and $installs (not (include "reroll.foreignRecordCRD" .)) }}
{{- $crd := .Files.Get "files/record-crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "reroll.labels" $part | fromYaml) }}
{{ toYaml $crd }}
{{- end }}
{{- /* With `namespaces` and without the CRD, a release has no object that needs cluster rights. */}}
{{- $wide := or $installs (and (include "reroll.records" (list . "enabled")) (not .Values.namespaces)) }}
{{- if and $wide (dig "rbac" "create" true .Values.AsMap) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:%s-view" .Release.Namespace (include "reroll.partName" $part) | quote }}
  labels:
    {{- include "reroll.labels" $part | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - { apiGroups: [reroll.dev], resources: [workloadrecords], verbs: [get, list, watch] }
{{- end }}
{{- end }}
