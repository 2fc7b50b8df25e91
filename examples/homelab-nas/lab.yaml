# The homelab, begun from a seed VM on the NAS. Tinkerbell installs every node, the two VMs too.
version: 1
name: homelab
domain: lab.internal

git:
  url: https://git.example.com/ops/lab.git
  branch: main

networks:
  mgmt:     { vlan: 10, subnet: 10.10.10.0/24, dhcp: 10.10.10.200-10.10.10.250 }
  services: { vlan: 20, subnet: 10.10.20.0/24 }
  platform: { vlan: 30, subnet: 10.10.30.0/24 }
  cluster:  { vlan: 40, subnet: 10.10.40.0/24, mtu: 9000, dhcp: 10.10.40.100-10.10.40.250 }
  vips:     { vlan: 50, subnet: 10.10.50.0/24 }
  storage:  { vlan: 60, subnet: 10.10.60.0/24, mtu: 9000 }

boot:
  network: services
  address: 10.10.20.5
  seed: { address: 10.10.30.9 }

machines:
  vp6630:
    cpu: 8
    memory: 16Gi
    disks:
      system: { path: /dev/nvme0n1, size: 250GB }
    nics:
      eth0: { mac: "02:00:00:00:00:01" }
      eth1: { mac: "02:00:00:00:00:02", boot: true }
  um760:
    cpu: 16
    memory: 32Gi
    disks:
      system: { path: /dev/nvme0n1, size: 1TB }
    nics:
      enp1s0: { mac: "02:00:00:00:01:01", speed: 2.5G }
    power: wake-on-lan
  ms02-1:
    cpu: 24
    memory: 64Gi
    disks:
      system: { path: /dev/nvme0n1, size: 2TB, tags: [ssd] }
    nics:
      enp2s0: { mac: "02:00:00:00:02:11", speed: 10G, boot: true }
      enp3s0: { mac: "02:00:00:00:02:12", speed: 25G }
    power: { amt: 10.10.10.111 }
  ms02-2:
    cpu: 24
    memory: 64Gi
    disks:
      system: { path: /dev/nvme0n1, size: 2TB, tags: [ssd] }
    nics:
      enp2s0: { mac: "02:00:00:00:02:21", speed: 10G, boot: true }
      enp3s0: { mac: "02:00:00:00:02:22", speed: 25G }
    power: { amt: 10.10.10.112 }
  ms02-3:
    cpu: 24
    memory: 64Gi
    disks:
      system: { path: /dev/nvme0n1, size: 2TB, tags: [ssd] }
    nics:
      enp2s0: { mac: "02:00:00:00:02:31", speed: 10G, boot: true }
      enp3s0: { mac: "02:00:00:00:02:32", speed: 25G }
    power: { amt: 10.10.10.113 }

router:
  machine: vp6630
  uplink: { nic: eth0, address: dhcp }
  trunk: eth1
  asn: 65000

platform:
  talos: 1.12.6
  kubernetes: 1.34.3
  network: platform
  vip: 10.10.30.5
  nodes:
    platform-cp-1: { machine: um760, address: 10.10.30.10 }
    platform-cp-2: { vm: { cpu: 8, memory: 16Gi, disk: 100Gi, install: netboot }, address: 10.10.30.11 }
    platform-cp-3: { vm: { cpu: 8, memory: 16Gi, disk: 100Gi, install: netboot }, address: 10.10.30.12 }
  loadBalancer: { network: vips, asn: 65001 }
  services: [tinkerbell, istio, zitadel, openbao, observability]
  externalDns: { rfc2136: 10.10.20.2 }

harvester:
  version: 1.8.2
  network: mgmt
  vip: 10.10.10.10
  nodes:
    ms02-1: { address: 10.10.10.11 }
    ms02-2: { address: 10.10.10.12 }
    ms02-3: { address: 10.10.10.13 }
  uplinks:
    mgmt: { nics: [enp2s0], networks: [mgmt, platform] }
    data: { nics: [enp3s0], networks: [cluster, storage] }
  storageNetwork: { network: storage }
  storageClasses:
    longhorn-fast: { replicas: 2, dataLocality: best-effort, diskTags: [ssd] }
    longhorn-single: { replicas: 1 }
  images:
    ubuntu-22.04:
      url: https://cloud-images.ubuntu.com/jammy/current/jammy-server-cloudimg-amd64.img
  vms:
    toolbox:
      cpu: 2
      memory: 4Gi
      disks:
        root: { image: ubuntu-22.04, size: 20Gi }
        scratch: { size: 50Gi, class: longhorn-single }
      nics:
        - { network: mgmt, address: 10.10.10.50 }

tenants:
  media:
    network: cluster
    controlPlane: { count: 3, cpu: 4, memory: 8Gi, disk: 100Gi }
    workers: { count: 3, cpu: 8, memory: 16Gi, disk: 200Gi }
  dev:
    network: cluster
    vip: 10.10.40.11
    controlPlane: { count: 1, cpu: 2, memory: 4Gi, disk: 40Gi }
    workers: { count: 2, cpu: 2, memory: 4Gi, disk: 40Gi }

backup:
  nfs: 10.10.20.2:/volume1/lab
