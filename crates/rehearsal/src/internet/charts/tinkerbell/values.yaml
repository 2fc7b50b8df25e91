name: tinkerbell
publicIP:
artifactsFileServer:
trustedProxies: []
deployment:
  affinity: {}
  tolerations: []
  hostNetwork: false
  strategy: { type: RollingUpdate }
  envs:
    globals: { bindAddr: "" }
    smee:
      dhcpMode: reservation
      ipxeHttpScriptKernelName: vmlinuz
      ipxeHttpScriptInitrdName: initramfs
