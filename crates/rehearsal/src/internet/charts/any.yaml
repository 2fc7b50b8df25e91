{{- /* A chart's CRDs are the set of its own name, if there is one. */}}
{{- $sets := get (dict "cluster-api-operator" "capi-operator") .Chart.Name | default .Chart.Name }}
{{- template "workload" (list . (dict "sets" $sets)) }}
