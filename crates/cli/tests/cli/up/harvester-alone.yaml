version: 1
name: alone
networks:
  boot: { subnet: 10.70.1.0/24 }
  mgmt: { vlan: 20, subnet: 10.70.20.0/24 }
  guests: { vlan: 30, subnet: 10.70.30.0/24 }
boot: { network: boot, address: 10.70.1.5 }
x-node: &node
  cpu: 16
  memory: 64Gi
  disks:
    system: { path: /dev/nvme0n1, size: 1TB }
machines:
  one:
    <<: *node
    nics:
      eno1: { mac: "02:00:00:00:70:01", speed: 10G }
    power: { amt: 10.70.1.101 }
  two:
    <<: *node
    nics:
      eno1: { mac: "02:00:00:00:70:02", speed: 10G }
    power: wake-on-lan
  three:
    <<: *node
    nics:
      eno1: { mac: "02:00:00:00:70:03", speed: 10G }
harvester:
  network: mgmt
  vip: 10.70.20.10
  nodes:
    one: { address: 10.70.20.11 }
    two: { address: 10.70.20.12 }
  images:
    debian: { url: "https://images.example.com/debian.qcow2" }
  vms:
    web:
      cpu: 2
      memory: 2Gi
      disks:
        root: { image: debian, size: 10Gi }
      nics:
        - { network: mgmt, address: 10.70.20.50 }
