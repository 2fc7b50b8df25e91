{{- /* Takes the chart's top level, and: name, image, sets (of CRDs), kind, env and volumes. */}}
{{- define "workload" }}
{{- $top := first . }}
{{- $it := last . }}
{{- $labels := dict "app.kubernetes.io/name" ($it.name | default $top.Chart.Name) "app.kubernetes.io/instance" $top.Release.Name }}
---
apiVersion: apps/v1
kind: {{ $it.kind | default "Deployment" }}
metadata:
  name: {{ $it.name | default $top.Release.Name | quote }}
  namespace: {{ quote $top.Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector: { matchLabels: {{ toJson $labels }} }
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: { placeholder.invalid/definitions: {{ $it.sets | default "" | quote }} }
    spec:
      volumes: {{ $it.volumes | default list | toJson }}
      containers:
        - { name: main, image: placeholder.invalid/{{ $it.image | default $top.Chart.Name }}, env: {{ $it.env | default list | toJson }} }
{{- end }}

{{- /* Takes the chart's top level, a name, a port, and the name of the workload behind it. */}}
{{- define "service" }}
---
apiVersion: v1
kind: Service
metadata: { name: {{ index . 1 | quote }}, namespace: {{ (first .).Release.Namespace | quote }} }
spec:
  selector: { app.kubernetes.io/name: {{ last . | quote }} }
  ports: [{ name: http, port: {{ index . 2 }} }]
{{- end }}
