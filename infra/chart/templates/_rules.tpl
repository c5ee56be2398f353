{{/* A part's permissions where it acts: in the cluster, or in each of `namespaces`. Empty for a part that needs none. */}}
{{- define "reroll.rules" -}}
{{- $values := (index . 0).Values }}{{- $part := index . 1 }}{{- $write := not $values.dryRun }}
{{- $watches := has $part (list "run" "bridge") }}{{- $decides := include "reroll.decides" $part }}
{{- $sources := list }}
{{- range list "configmaps" "secrets" }}{{ if not (has . $values.resourcesToIgnore) }}{{ $sources = append $sources . }}{{ end }}{{ end }}
{{- $csi := not (has "secretproviderclasses" $values.resourcesToIgnore) }}
{{- $verbs := list }}
{{- if $watches }}
{{- $verbs = list "list" "watch" }}
- { apiGroups: [""], resources: {{ toJson $sources }}, verbs: [list, watch] }
- { apiGroups: [reroll.dev], resources: [workloadrecords, sourcerecords], verbs: [list, watch] }
{{- if $csi }}
- { apiGroups: [secrets-store.csi.x-k8s.io], resources: [secretproviderclasspodstatuses], verbs: [list, watch] }
{{- end }}
{{- if $values.evict.enabled }}
- { apiGroups: [""], resources: [pods], verbs: [list, watch] }
{{- end }}
{{- if not $values.namespaces }}
- { apiGroups: [""], resources: [namespaces], verbs: [list, watch] }
- { apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch] }
{{- end }}
{{- end }}
{{- if $decides }}
{{- $verbs = concat $verbs (list "get" "list") (ternary (list "patch") (list) $write) | uniq }}
{{- /* Only a list shows a source's earlier versions. It also finds pins, pending Helm releases and the matches of Reloader's patterns. Only a watch shows that a source has come and gone. */}}
{{- range $sources }}
- { apiGroups: [""], resources: [{{ . }}], verbs: [get, list, watch] }
{{- end }}
- { apiGroups: [""], resources: [namespaces], verbs: [get{{ if not $values.namespaces }}, list{{ end }}] }
{{- /* A StatefulSet does not replace a pod that a bad value has broken. */}}
- { apiGroups: [""], resources: [pods], verbs: [list{{ if $write }}, delete{{ end }}] }
- { apiGroups: [apps], resources: [replicasets, controllerrevisions], verbs: [list] }
{{- if $write }}
- { apiGroups: [""], resources: [events], verbs: [create] }
{{- end }}
- { apiGroups: [reroll.dev], resources: [workloadrecords], verbs: [get, list{{ if $write }}, create, patch, delete{{ end }}] }
- { apiGroups: [reroll.dev], resources: [sourcerecords], verbs: [get, list{{ if $write }}, create, patch{{ end }}] }
{{- if $csi }}
- { apiGroups: [secrets-store.csi.x-k8s.io], resources: [secretproviderclasses, secretproviderclasspodstatuses], verbs: [get, list] }
{{- end }}
{{- if and $write $values.evict.enabled }}
- { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
{{- end }}
{{- $reload := $values.reload | default dict }}
{{- range list "signals" "logins" }}
{{- if and (get $reload .) (not $reload.enabled) }}{{ fail (printf "reload.%s needs reload.enabled" .) }}{{ end }}
{{- end }}
{{- if and $write $reload.enabled }}
- { apiGroups: [""], resources: [pods], verbs: [patch] }
- { apiGroups: [""], resources: [pods/proxy], verbs: [create] }
{{- if $reload.signals }}
- { apiGroups: [""], resources: [pods/exec], verbs: [get, create] }
{{- end }}
{{- if $reload.logins }}
- { apiGroups: [""], resources: [pods/portforward], verbs: [get, create] }
{{- end }}
{{- end }}
{{- if $values.runJob.enabled }}
- { apiGroups: [batch], resources: [jobs], verbs: [list{{ if $write }}, get, create{{ end }}] }
{{- end }}
{{- if and $write $values.runJob.enabled }}
- { apiGroups: [batch], resources: [cronjobs/status], verbs: [patch] }
{{- end }}
{{- end }}
{{- if $verbs }}
{{- range $plural, $group := dict "deployments" "apps" "statefulsets" "apps" "daemonsets" "apps" "cronjobs" "batch" "rollouts" "argoproj.io" "replicasets" "apps" "podtemplates" "" "services" "serving.knative.dev" "deploymentconfigs" "apps.openshift.io" "clonesets" "apps.kruise.io" }}
{{- $referenced := has $plural (list "replicasets" "podtemplates") }}
{{- if not (or (has $plural $values.ignoredWorkloadTypes) (and $referenced (has "rollouts" $values.ignoredWorkloadTypes))) }}
- { apiGroups: [{{ quote $group }}], resources: [{{ $plural }}], verbs: {{ toJson $verbs }} }
{{- end }}
{{- end }}
{{- range $values.evict.podOwners }}
- { apiGroups: [{{ quote .group }}], resources: [{{ quote .plural }}], verbs: {{ toJson (without $verbs "patch") }} }
{{- end }}
{{- range $values.kinds }}
- { apiGroups: [{{ quote .group }}], resources: [{{ include "reroll.plural" . }}], verbs: {{ toJson $verbs }} }
{{- end }}
{{- end }}
{{- end }}

{{/* The plural of an entry of `kinds`, by the rule that most CRDs follow unless it has its own. */}}
{{- define "reroll.plural" -}}
{{- $stem := regexReplaceAll "([^aeiou])y$" (lower .kind) "${1}ie" -}}
{{ .plural | default (printf "%ss" (regexReplaceAll "(s|x|ch|sh)$" $stem "${1}e")) }}
{{- end }}

{{- define "reroll.keyRules" -}}
- { apiGroups: [""], resources: [secrets], resourceNames: [reroll-key], verbs: [get] }
{{- if not .Values.dryRun }}
{{- /* RBAC cannot limit `create` to one name. */}}
- { apiGroups: [""], resources: [secrets], verbs: [create] }
{{- end }}
{{- end }}

{{- define "reroll.decides" -}}
{{ if has . (list "run" "source-changed" "workload-changed" "sweep" "functions") }}true{{ end }}
{{- end }}

{{/* A role and its binding. Takes the root context, a part, a name, a namespace or "", and the rules. */}}
{{- define "reroll.grant" -}}
{{- $root := index . 0 }}{{- $namespace := index . 3 }}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "") }}
{{- range $object := ternary (list $kind (printf "%sBinding" $kind)) list (dig "rbac" "create" true $root.Values.AsMap) }}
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
subjects: {{ include "reroll.subjects" $ }}
{{- end }}
{{- end }}
{{- end }}
