# A platform on three machines, and a spare.
version: 1
name: three
git: { url: "https://git.example.com/ops/lab.git", public: true }
networks:
  lan: { subnet: 10.71.0.0/24 }
boot: { network: lan, address: 10.71.0.5 }
x-node: &node
  cpu: 8
  memory: 32Gi
  disks:
    system: { path: /dev/nvme0n1, size: 500GB }
machines:
  ash: { <<: *node, nics: { eno1: { mac: "02:00:00:00:71:01" } }, power: { redfish: "https://10.71.0.101" } }
  elm: { <<: *node, nics: { eno1: { mac: "02:00:00:00:71:02" } }, power: { redfish: "https://10.71.0.102" } }
  oak: { <<: *node, nics: { eno1: { mac: "02:00:00:00:71:03" } } }
  yew: { <<: *node, nics: { eno1: { mac: "02:00:00:00:71:04" } } }
platform:
  talos: 1.12.6
  kubernetes: 1.34.3
  network: lan
  vip: 10.71.0.10
  nodes:
    one: { machine: ash, address: 10.71.0.11 }
    two: { machine: elm, address: 10.71.0.12 }
    three: { machine: oak, address: 10.71.0.13 }
