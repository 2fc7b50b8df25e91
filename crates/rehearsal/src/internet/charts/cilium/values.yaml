k8sServiceHost: ""
k8sServicePort: ""
kubeProxyReplacement: "false"
bgpControlPlane:
  enabled: false
ipam:
  mode: cluster-pool
securityContext:
  capabilities:
    ciliumAgent: [NET_ADMIN, NET_RAW, SYS_ADMIN, SYS_MODULE]
    cleanCiliumState: [NET_ADMIN, SYS_ADMIN, SYS_MODULE]
operator:
  replicas: 2
