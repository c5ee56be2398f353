{{- if include "reroll.enabled" . }}
{{- $part := list . "records" }}
{{- $installs := include "reroll.installsRecordCRD" . }}
{{- /* They are not in crds/, since `helm upgrade` neither adds nor updates what is there. */}}
{{- range .Files.Get "files/record-crd.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- if and $installs (not (include "reroll.foreignRecordCRD" (list $ $crd.metadata.name))) }}
{{- $_ := set $crd.metadata "labels" (include "reroll.labels" $part | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- /* With `namespaces` and without the CRD, a release has no object that needs cluster rights. */}}
{{- $wide := or $installs (not .Values.namespaces) }}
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
  - { apiGroups: [reroll.dev], resources: [workloadrecords, sourcerecords], verbs: [get, list, watch] }
---
{{- /* `reroll freeze`, `approve`, `resume`, `promote`, `vouch` and `sync` write to a record. Whoever may edit a workload can restart it anyway. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:%s-edit" .Release.Namespace (include "reroll.partName" $part) | quote }}
  labels:
    {{- include "reroll.labels" $part | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - { apiGroups: [reroll.dev], resources: [workloadrecords], verbs: [patch] }
  - { apiGroups: [reroll.dev], resources: [sourcerecords], verbs: [create, patch] }
---
{{- /* Bind this to whoever is on call. It shows no Secret and no workload. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:%s" .Release.Namespace (include "reroll.partName" (list . "on-call")) | quote }}
  labels:
    {{- include "reroll.labels" $part | nindent 4 }}
rules:
  - { apiGroups: [reroll.dev], resources: [workloadrecords], verbs: [get, list, watch, patch] }
  - { apiGroups: [reroll.dev], resources: [sourcerecords], verbs: [get, list, watch, create, patch] }
  - { apiGroups: [""], resources: [namespaces], verbs: [get, list, watch] }
{{- end }}
{{- end }}
