{{- template "workload" (list . (dict "env" .Values.env)) }}
