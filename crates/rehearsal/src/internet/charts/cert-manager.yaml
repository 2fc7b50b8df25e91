{{- $installs := or .Values.installCRDs (.Values.crds).enabled }}
{{- template "workload" (list . (dict "sets" (empty $installs | ternary "" "cert-manager"))) }}
