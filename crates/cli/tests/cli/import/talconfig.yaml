clusterName: attic
talosVersion: ${talosVersion}
kubernetesVersion: "${kubernetesVersion}"
endpoint: https://api.attic.example:6443
domain: attic.local
additionalApiServerCertSans: [api.attic.example]
cniConfig: { name: none }
inlineManifests:
  - name: greeting
    contents: |
      apiVersion: v1
      kind: Namespace
      metadata: { name: greeting }
patches:
  - "@./patches/all.yaml"
controlPlane:
  nodeLabels: { rack: "1" }
  patches:
    - |-
      machine:
        nodeLabels:
          node.kubernetes.io/exclude-from-external-load-balancers:
            $$patch: delete
nodes:
  - hostname: first
    ipAddress: 10.72.20.11
    controlPlane: true
    installDisk: /dev/nvme0n1
    networkInterfaces:
      - deviceSelector: { hardwareAddr: "02:00:00:00:72:01" }
        vlans:
          - vlanId: 20
            addresses: [10.72.20.11/24]
            routes: [{ network: 0.0.0.0/0, gateway: 10.72.20.254 }]
            vip: { ip: 10.72.20.10 }
      - interface: eth7
        addresses: [10.72.99.11/24]
    kernelModules: [{ name: nbd }]
    machineFiles:
      - { path: /var/note, op: create, permissions: 0o644, content: "@./patches/note.txt" }
    extensionServices:
      - { name: nut-client, environment: [UPS=attic] }
    userVolumes:
      - name: data
        provisioning: { diskSelector: { match: system_disk }, maxSize: 100GB }
    ingressFirewall:
      defaultAction: block
      rules:
        - name: apid
          portSelector: { ports: [50000], protocol: tcp }
          ingress: [{ subnet: 10.72.0.0/16 }]
