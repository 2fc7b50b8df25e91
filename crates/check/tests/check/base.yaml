# The lab that each rule's examples are laid over. A key set to null in an example is removed, and a
# machine that the result never names is left out.
version: 1
name: lab
git: { url: https://git.example.com/lab.git }

networks:
  lan: { subnet: 10.0.0.0/24 }
  guests: { vlan: 20, subnet: 10.0.20.0/24, dhcp: 10.0.20.100-10.0.20.199 }

boot: { network: lan, address: 10.0.0.5 }

x-machine: &machine
  cpu: 16
  memory: 64Gi
  disks:
    system: { path: /dev/nvme0n1, size: 1TB, tags: [ssd] }

machines:
  gateway:
    <<: *machine
    nics: { eth0: { mac: 02:00:00:00:00:01 }, eth1: { mac: 02:00:00:00:00:02, boot: true } }
  brain:
    <<: *machine
    nics: { eno1: { mac: 02:00:00:00:01:01 } }
  spare-1:
    <<: *machine
    nics: { eno1: { mac: 02:00:00:00:02:01 } }
  spare-2:
    <<: *machine
    nics: { eno1: { mac: 02:00:00:00:03:01 } }
  hv-1:
    <<: *machine
    nics: { eno1: { mac: 02:00:00:00:04:01, boot: true }, eno2: { mac: 02:00:00:00:04:02 } }
  hv-2:
    <<: *machine
    nics: { eno1: { mac: 02:00:00:00:05:01, boot: true }, eno2: { mac: 02:00:00:00:05:02 } }
  hv-3:
    <<: *machine
    nics: { eno1: { mac: 02:00:00:00:06:01, boot: true }, eno2: { mac: 02:00:00:00:06:02 } }

platform:
  network: lan
  nodes:
    cp-1: { machine: brain, address: 10.0.0.10 }

harvester:
  network: lan
  vip: 10.0.0.20
  nodes:
    hv-1: { address: 10.0.0.21 }
    hv-2: { address: 10.0.0.22 }
    hv-3: { address: 10.0.0.23 }
  storageClasses:
    fast: { replicas: 2 }
  images:
    ubuntu: { url: https://example.com/ubuntu.img }
    installer: { url: https://example.com/installer.iso }
  vms:
    web:
      cpu: 2
      memory: 4Gi
      disks: { root: { image: ubuntu, size: 20Gi } }
      nics: [{ network: guests }]
    db:
      cpu: 2
      memory: 4Gi
      disks: { root: { image: ubuntu, size: 20Gi } }
      nics: [{ network: guests }]

tenants:
  dev:
    network: guests
    controlPlane: { count: 3, cpu: 2, memory: 4Gi, disk: 40Gi }
