# A router and nothing behind it. Its second disk makes the installer offer to erase both.
version: 1
name: edge
networks:
  services: { vlan: 20, subnet: 10.10.20.0/24 }
  mgmt:
    vlan: 10
    subnet: 10.10.10.0/24
    dhcp: 10.10.10.200-10.10.10.250
    dns: [10.10.10.53, 192.168.1.53]
boot: { network: services, address: 10.10.20.5 }
machines:
  gate:
    cpu: 4
    memory: 4Gi
    disks:
      spare: { path: /dev/sda, size: 500GB }
      system: { path: /dev/disk/by-id/nvme-gate, size: 250GB }
    nics:
      eth0: { mac: "02:00:00:00:00:01" }
      eth1: { mac: "02:00:00:00:00:02", boot: true }
router:
  machine: gate
  uplink: { nic: eth0, dns: [192.168.1.54] }
  trunk: eth1
