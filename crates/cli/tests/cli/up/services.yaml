# One machine with every service that needs neither Harvester nor a router of ours.
version: 1
name: services
domain: lab.internal

git:
  url: https://git.example.com/ops/lab.git

networks:
  lan: { subnet: 192.168.177.0/24 }
  vips: { vlan: 50, subnet: 192.168.178.0/24 }

boot:
  network: lan
  address: 192.168.177.5

machines:
  brain:
    cpu: 8
    memory: 32Gi
    disks:
      system: { path: /dev/nvme0n1, size: 500GB }
    nics:
      enp1s0: { mac: "02:00:00:00:01:01" }

platform:
  network: lan
  nodes:
    platform-cp-1: { machine: brain, address: 192.168.177.10 }
  loadBalancer: { network: vips, asn: 65001 }
  services: [istio, zitadel, openbao, observability]
  externalDns: { rfc2136: 192.168.177.2, tsigKey: lab }

backup:
  nfs: 192.168.177.2:/volume1/lab
