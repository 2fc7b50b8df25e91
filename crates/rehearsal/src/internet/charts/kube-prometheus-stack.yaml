{{- $grafana := print .Release.Name "-grafana" }}
{{- $volumes := list }}
{{- range (.Values.grafana).extraSecretMounts }}
{{- $volumes = append $volumes (dict "name" .name "secret" (dict "secretName" .secretName)) }}
{{- end }}
{{- template "workload" (list . (dict "name" (print .Release.Name "-operator"))) }}
{{- template "workload" (list . (dict "name" $grafana "image" "grafana" "volumes" $volumes)) }}
{{- template "service" (list . $grafana 80 $grafana) }}
