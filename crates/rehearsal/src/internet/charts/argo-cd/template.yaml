{{- $values := .Values }}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name $values.nameOverride) (contains $values.nameOverride .Release.Name) }}
{{- $name = default $name $values.fullnameOverride }}
{{- if $values.crds.install }}
{{- range $path, $_ := .Files.Glob "definitions/*" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
{{- $hosts := dict "ssh_known_hosts" (printf "%s\n%s" $values.configs.ssh.knownHosts $values.configs.ssh.extraHosts) }}
{{- range $map, $data := dict "argocd-cm" $values.configs.cm "argocd-cmd-params-cm" $values.configs.params "argocd-ssh-known-hosts-cm" $hosts }}
---
apiVersion: v1
kind: ConfigMap
metadata: { name: {{ $map }}, namespace: {{ $.Release.Namespace }}, labels: { app.kubernetes.io/part-of: argocd } }
data:
  {{- range $key, $value := omit $data "create" "annotations" }}
  {{ quote $key }}: {{ toString $value | toJson }}
  {{- end }}
{{- end }}
{{- if $values.redisSecretInit.enabled }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-redis-secret-init
  namespace: {{ .Release.Namespace }}
  annotations: { helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: before-hook-creation }
spec:
  template:
    spec:
      restartPolicy: OnFailure
      tolerations: {{ toJson $values.global.tolerations }}
      containers:
        - { name: secret-init, image: placeholder.invalid/argocd, command: [argocd, admin, redis-initial-password] }
{{- end }}
{{- $workloads := dict "application-controller" $values.controller "repo-server" $values.repoServer "server" $values.server }}
{{- $workloads = merge $workloads (dict "applicationset-controller" $values.applicationSet "redis" $values.redis) }}
{{- $workloads = merge $workloads (dict "dex-server" $values.dex "notifications-controller" $values.notifications) }}
{{- range $component, $settings := $workloads }}
{{- if dig "enabled" true $settings }}
{{- $labels := dict "app.kubernetes.io/name" (print "argocd-" $component) "app.kubernetes.io/component" $component "app.kubernetes.io/instance" $.Release.Name "app.kubernetes.io/part-of" "argocd" }}
---
apiVersion: apps/v1
kind: {{ eq $component "application-controller" | ternary "StatefulSet" "Deployment" }}
metadata: { name: {{ $name }}-{{ $component }}, namespace: {{ $.Release.Namespace }}, labels: {{ toJson $labels }} }
spec:
  replicas: {{ dig "replicas" 1 $settings }}
  selector: { matchLabels: {{ toJson $labels }} }
  template:
    metadata: { labels: {{ toJson $labels }} }
    spec:
      tolerations: {{ toJson $values.global.tolerations }}
      containers:
        - name: {{ $component }}
          image: placeholder.invalid/argocd-{{ $component }}
          {{- if eq $component "redis" }}
          env: [{ name: REDIS_PASSWORD, valueFrom: { secretKeyRef: { name: argocd-redis, key: auth } } }]
          {{- end }}
{{- end }}
{{- end }}
{{- template "service" (list . (print $name "-server") 80 "argocd-server") }}
