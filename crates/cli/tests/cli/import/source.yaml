version: 1
name: source
networks:
  mgmt: { subnet: 10.71.1.0/24, dns: [10.71.1.1, 1.1.1.1] }
  guests: { vlan: 30, subnet: 10.71.30.0/24, mtu: 9000 }
  storage: { vlan: 40, subnet: 10.71.40.0/24, mtu: 9000 }
boot: { network: mgmt, address: 10.71.1.5 }
machines:
  one:
    cpu: 32
    memory: 128Gi
    disks:
      system: { path: /dev/nvme0n1, size: 2TB, tags: [ssd] }
    nics:
      eno1: { mac: "02:00:00:00:71:01", speed: 10G, boot: true }
      eno2: { mac: "02:00:00:00:71:02", speed: 10G }
    pci:
      gpu: ["10de:1fb9", "10de:10fa"]
harvester:
  network: mgmt
  vip: 10.71.1.10
  nodes:
    one: { address: 10.71.1.11 }
  uplinks:
    data: { nics: [eno2], networks: [guests, storage] }
  storageNetwork: { network: storage, range: 10.71.40.10-10.71.40.99 }
  storageClasses:
    fast: { replicas: 1, dataLocality: best-effort, diskTags: [ssd] }
  terraform: true
  images:
    debian: { url: "https://images.example.com/debian.qcow2" }
  vms:
    web:
      cpu: 2
      memory: 4GB
      disks:
        root: { image: debian, size: 10Gi }
        cache: { size: 5GB, class: fast }
      nics:
        - { network: guests, address: 10.71.30.50 }
        - { network: mgmt }
      cloudInit:
        packages: [nginx]
        write_files: [{ path: /etc/motd, permissions: "0644", content: "no: # way\nout\n" }]
    games:
      os: windows
      running: false
      backup: false
      cpu: 4
      memory: 8Gi
      disks:
        root: { size: 64Gi }
        installer: { image: debian, cdrom: true }
      nics:
        - { network: mgmt }
      devices: [one/gpu]
backup: { nfs: "10.71.1.2:/backups", hour: 4, retain: 7 }
