type: object
description: A Kubernetes cluster of Talos VMs on Harvester, registered with Argo CD under its name.
required: [spec]
x-kubernetes-validations:
  - rule: self.metadata.name.matches('^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$')
    message: the name goes into host names, so it must start with a letter, have no dot and be at most 40 characters long
  - rule: "!(self.metadata.name in ['platform', 'harvester', 'in-cluster'])"
    message: Argo CD already knows a cluster by this name
properties:
  spec:
    type: object
    required: [controlPlane]
    properties:
      controlPlane:
        type: object
        description: The control-plane nodes. Changing a size replaces them one at a time.
        required: [count, cpu, memory]
        properties:
          count:
            type: integer
            minimum: 1
            x-kubernetes-validations:
              - rule: self % 2 == 1
                message: etcd needs an odd number of control-plane nodes
          cpu: &cpu
            type: integer
            minimum: 1
          memory: &memory
            type: string
            maxLength: 24
            x-kubernetes-validations:
              - rule: isQuantity(self) && !quantity(self).isLessThan(quantity('1Gi'))
                message: write a quantity of at least 1Gi, such as 8Gi
          disk: &disk
            type: string
            maxLength: 24
            default: 40Gi
            x-kubernetes-validations:
              - rule: isQuantity(self) && !quantity(self).isLessThan(quantity('10G'))
                message: write a quantity of at least 10G, such as 100Gi
      workers:
        type: object
        description: Without any, the control-plane nodes run workloads. Changing a size replaces them.
        required: [count, cpu, memory]
        properties:
          count: { type: integer, minimum: 0 }
          cpu: *cpu
          memory: *memory
          disk: *disk
      network:
        type: object
        description: Picks one of the lab's tenant networks by name, VLAN or subnet. By default the first.
        properties:
          name: { type: string, maxLength: 63 }
          vlan: { type: integer, minimum: 1, maximum: 4094 }
          subnet:
            type: string
            maxLength: 18
            x-kubernetes-validations:
              - &subnet
                rule: isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) == cidr(self).masked()
                message: write an IPv4 subnet with no host bits set, such as 10.0.40.0/24
      vip:
        type: string
        description: The address of the Kubernetes API, on the nodes' network. By default a free one.
        maxLength: 15
        x-kubernetes-validations:
          - rule: isIP(self) && ip(self).family() == 4
            message: write an IPv4 address
          - &fixed
            rule: self == oldSelf
            message: this cannot change once the cluster is made
      provider:
        type: string
        description: The Cluster API provider that makes the VMs. By default the lab's.
        enum: [kubevirt, harvester]
        x-kubernetes-validations: [*fixed]
      talos:
        type: string
        description: A Talos release, from 1.12, whose image is on Harvester. By default the newest when the cluster is made.
        pattern: ^v?1\.(1[2-9]|[2-9][0-9])\.[0-9]+$
      kubernetes:
        type: string
        description: The Kubernetes release. By default the platform's when the cluster is made.
        pattern: ^v?1\.[0-9]+\.[0-9]+$
      podSubnet:
        type: string
        maxLength: 18
        default: 10.244.0.0/16
        x-kubernetes-validations: [*subnet, *fixed]
      serviceSubnet:
        type: string
        maxLength: 18
        default: 10.96.0.0/12
        x-kubernetes-validations: [*subnet, *fixed]
      deletionPolicy:
        type: string
        description: Whether deleting this resource leaves the cluster running, or deletes its VMs and their disks.
        enum: [Orphan, Delete]
        default: Orphan
  status:
    type: object
    description: What was settled for the fields that the spec leaves out. A later change of the lab's defaults does not move it.
    properties:
      provider: { type: string }
      network: { type: string }
      vip: { type: string }
      kubernetes: { type: string }
      image:
        type: object
        properties:
          name: { type: string }
          provider: { type: string }
          talos: { type: string }
          storageClass: { type: string }
          installer: { type: string }
      waitingFor: { type: string }
