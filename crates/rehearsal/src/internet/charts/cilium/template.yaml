{{- define "api" }}
{{- if .Values.k8sServiceHost }}
          env:
            - { name: KUBERNETES_SERVICE_HOST, value: {{ .Values.k8sServiceHost | quote }} }
            - { name: KUBERNETES_SERVICE_PORT, value: {{ .Values.k8sServicePort | quote }} }
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: { name: cilium-config, namespace: {{ .Release.Namespace }} }
data:
  enable-bgp-control-plane: {{ .Values.bgpControlPlane.enabled | quote }}
  ipam: {{ .Values.ipam.mode | quote }}
  kube-proxy-replacement: {{ .Values.kubeProxyReplacement | quote }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: cilium, namespace: {{ .Release.Namespace }}, labels: { k8s-app: cilium } }
spec:
  selector: { matchLabels: { k8s-app: cilium } }
  template:
    metadata: { labels: { k8s-app: cilium } }
    spec:
      hostNetwork: true
      tolerations: [{ operator: Exists }]
      volumes: [{ name: config, configMap: { name: cilium-config } }]
      initContainers:
        - name: clean-cilium-state
          image: placeholder.invalid/cilium
          securityContext:
            capabilities: { add: {{ toJson .Values.securityContext.capabilities.cleanCiliumState }} }
      containers:
        - name: cilium-agent
          image: placeholder.invalid/cilium
          securityContext:
            capabilities: { add: {{ toJson .Values.securityContext.capabilities.ciliumAgent }} }
          {{- template "api" . }}
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: cilium-operator, namespace: {{ .Release.Namespace }} }
spec:
  replicas: {{ .Values.operator.replicas }}
  strategy: { rollingUpdate: { maxUnavailable: 50% } }
  selector: { matchLabels: { io.cilium/app: operator } }
  template:
    metadata:
      labels: { io.cilium/app: operator }
      annotations: { placeholder.invalid/definitions: "cilium{{ if .Values.bgpControlPlane.enabled }},cilium-bgp{{ end }}" }
    spec:
      hostNetwork: true
      tolerations: [{ operator: Exists }]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: { matchLabels: { io.cilium/app: operator } }
      containers:
        - name: cilium-operator
          image: placeholder.invalid/cilium-operator
          {{- template "api" . }}
