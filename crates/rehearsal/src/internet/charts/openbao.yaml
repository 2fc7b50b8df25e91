{{- $server := .Values.server | default dict }}
{{- $config := print .Release.Name "-config" }}
apiVersion: v1
kind: ConfigMap
metadata: { name: {{ $config }}, namespace: {{ .Release.Namespace }} }
data: { extraconfig-from-values.hcl: {{ dig "ha" "raft" "config" "" $server | toJson }} }
{{- $env := list (dict "name" "EXTRA_ARGS" "value" ($server.extraArgs | default "")) }}
{{- range $server.extraSecretEnvironmentVars }}
{{- $env = append $env (dict "name" .envName "valueFrom" (dict "secretKeyRef" (dict "name" .secretName "key" .secretKey))) }}
{{- end }}
{{- $volumes := prepend ($server.volumes | default list) (dict "name" "config" "configMap" (dict "name" $config)) }}
{{- template "workload" (list . (dict "kind" "StatefulSet" "env" $env "volumes" $volumes)) }}
{{- template "service" (list . (print .Release.Name "-active") 8200 "openbao") }}
