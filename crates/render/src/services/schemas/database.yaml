type: object
description: >-
  A PostgreSQL server with one database. The Secret <name>-app in its namespace holds the login,
  with a connection string under `uri`. Deleting this leaves the server and its data.
required: [spec]
x-kubernetes-validations:
  - rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,44}[a-z0-9])?$')
    message: the name must be at most 46 lower-case letters, digits and hyphens, starting with a letter
properties:
  spec:
    type: object
    required: [namespace]
    x-kubernetes-validations:
      - { rule: has(self.name) == has(oldSelf.name), message: name cannot be changed }
    properties:
      cluster:
        type: string
        description: The platform, or a TenantCluster by name.
        default: platform
        maxLength: 63
        pattern: &label ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
        x-kubernetes-validations: &fixed
          - { rule: self == oldSelf, message: it cannot be changed }
      namespace:
        type: string
        description: Where the server runs. It is made if it is missing.
        maxLength: 63
        pattern: *label
        x-kubernetes-validations: *fixed
      name:
        type: string
        description: The server's name. By default this resource's.
        maxLength: 50
        pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
        x-kubernetes-validations: *fixed
      instances:
        type: integer
        description: One primary, and the rest as replicas.
        default: 1
        minimum: 1
        maximum: 9
      size:
        type: string
        description: The volume of each instance. Existing ones grow only if storageClass names a class that can.
        default: 10Gi
        maxLength: 12
        pattern: ^[1-9][0-9]*[MGT]i?$
        x-kubernetes-validations:
          - { rule: "!quantity(self).isLessThan(quantity(oldSelf))", message: a volume cannot shrink }
      storageClass:
        type: string
        description: By default the cluster's.
        minLength: 1
      image:
        type: string
        description: An image built for CloudNativePG, with a tag that starts with its version.
        default: ghcr.io/cloudnative-pg/postgresql:17.6-standard-trixie
        pattern: ^\S+:[0-9]\S*$
  status:
    type: object
    properties:
      waitingFor:
        type: string
        description: The parts that have been made and are not yet ready.
