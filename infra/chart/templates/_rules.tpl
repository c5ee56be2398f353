{{/* A part's permissions where it acts: in the cluster, or in each of `namespaces`. Empty for a part that needs none. */}}
{{- define "reroll.rules" -}}
{{- $write := not (index . 0).Values.dryRun }}{{- $part := index . 1 }}
{{- $workloads := "[deployments, statefulsets, daemonsets]" }}
{{- if has $part (list "run" "bridge") }}
- { apiGroups: [""], resources: [configmaps, secrets], verbs: [list, watch] }
- { apiGroups: [apps], resources: {{ $workloads }}, verbs: [list, watch] }
{{- if not (index . 0).Values.namespaces }}
- { apiGroups: [""], resources: [namespaces], verbs: [list, watch] }
{{- end }}
{{- end }}
{{- if include "reroll.decides" $part }}
- { apiGroups: [""], resources: [configmaps, secrets, namespaces], verbs: [get] }
- { apiGroups: [apps], resources: {{ $workloads }}, verbs: [get, list{{ if $write }}, patch{{ end }}] }
- { apiGroups: [""], resources: [pods], verbs: [list] }
- { apiGroups: [apps], resources: [replicasets, controllerrevisions], verbs: [list] }
- { apiGroups: [""], resources: [events], verbs: [get, list{{ if $write }}, create, patch{{ end }}] }
{{- if and $write (index . 0).Values.evict.enabled }}
- { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
{{- end }}
{{- end }}
{{- end }}

{{- define "reroll.decides" -}}
{{ if has . (list "run" "source-changed" "workload-changed" "sweep") }}true{{ end }}
{{- end }}

{{/* A role and its binding. Takes the root context, a part, a name, a namespace or "", and the rules. */}}
{{- define "reroll.grant" -}}
{{- $root := index . 0 }}{{- $namespace := index . 3 }}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "") }}
{{- range $object := list $kind (printf "%sBinding" $kind) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $object }}
metadata:
  name: {{ index $ 2 | quote }}
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "reroll.labels" $ | nindent 4 }}
{{- if eq $object $kind }}
rules:
  {{- index $ 4 | trim | nindent 2 }}
{{- else }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ index $ 2 | quote }} }
subjects:
  - { kind: ServiceAccount, name: {{ include "reroll.partName" $ }}, namespace: {{ $root.Release.Namespace | quote }} }
{{- end }}
{{- end }}
{{- end }}
