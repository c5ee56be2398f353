{{/* A switch under `records`, or "" if it is off. `--reuse-values` can leave them all unset, which means on. */}}
{{- define "reroll.records" -}}
{{- $records := (index . 0).Values.records | default dict -}}
{{ if and (dig "enabled" true $records) (dig (index . 1) true $records) }}true{{ end }}
{{- end }}

{{/* Not empty if the cluster has the CRD from somebody else. Helm refuses a release that names such an object. */}}
{{- define "reroll.foreignRecordCRD" -}}
{{- with include "Installing the WorkloadRecord CRD needs cluster rights. Without them, set records.installCRD=false, or records.enabled=false to work without records" . | fromJson }}
{{- $owner := list (dig "annotations" "meta.helm.sh/release-namespace" "" .) (dig "annotations" "meta.helm.sh/release-name" "" .) }}
{{- if not (deepEqual $owner (list $.Release.Namespace $.Release.Name)) }}true{{ end }}
{{- end }}
{{- end }}

{{/* The CRD's metadata, as JSON. A template cannot catch a refused lookup, but Helm's error quotes this name. */}}
{{- define "Installing the WorkloadRecord CRD needs cluster rights. Without them, set records.installCRD=false, or records.enabled=false to work without records" -}}
{{ (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "workloadrecords.reroll.dev").metadata | default dict | toJson }}
{{- end }}
