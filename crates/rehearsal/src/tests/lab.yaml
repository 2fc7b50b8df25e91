# Only hardware: each script decides what the machines become.
version: 1
name: bench
git: { url: "https://git.example.com/lab.git" }
networks:
  lan: { subnet: 10.9.0.0/24 }
  tagged: { vlan: 30, subnet: 10.9.30.0/24 }
boot: { network: lan, address: 10.9.0.5 }
machines:
  first:
    cpu: 16
    memory: 64Gi
    disks: { system: { path: /dev/sda, size: 500GB } }
    nics: { eth0: { mac: "02:00:00:00:00:01" } }
    power: { redfish: "https://10.9.0.120" }
  second:
    cpu: 16
    memory: 64Gi
    disks: { system: { path: /dev/sda, size: 500GB } }
    nics: { eth0: { mac: "02:00:00:00:00:02" } }
