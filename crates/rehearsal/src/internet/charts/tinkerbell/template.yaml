{{- $deployment := .Values.deployment }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Values.name }}
  namespace: {{ .Release.Namespace }}
  labels: { app: {{ .Values.name }} }
spec:
  replicas: 1
  strategy: { type: {{ $deployment.strategy.type }} }
  selector:
    matchLabels: { app: {{ .Values.name }} }
  template:
    metadata:
      labels: { app: {{ .Values.name }} }
      annotations: { placeholder.invalid/definitions: tinkerbell }
    spec:
      hostNetwork: {{ $deployment.hostNetwork }}
      affinity: {{ toJson $deployment.affinity }}
      tolerations: {{ toJson $deployment.tolerations }}
      containers:
        - name: tinkerbell
          image: ghcr.io/tinkerbell/tinkerbell:{{ .Chart.Version }}
          env:
            {{- range $name, $value := dict
              "PUBLIC_IPV4" .Values.publicIP
              "BIND_ADDR" $deployment.envs.globals.bindAddr
              "DHCP_MODE" $deployment.envs.smee.dhcpMode
              "IPXE_HTTP_SCRIPT_OSIE_URL" .Values.artifactsFileServer
              "IPXE_HTTP_SCRIPT_KERNEL_NAME" $deployment.envs.smee.ipxeHttpScriptKernelName
              "IPXE_HTTP_SCRIPT_INITRD_NAME" $deployment.envs.smee.ipxeHttpScriptInitrdName }}
            - { name: TINKERBELL_{{ $name }}, value: {{ quote $value }} }
            {{- end }}
