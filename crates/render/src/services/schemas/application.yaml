type: object
description: One Helm chart on one cluster. Deleting this leaves the release installed.
required: [spec]
x-kubernetes-validations:
  - rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,44}[a-z0-9])?$')
    message: the name must be at most 46 lower-case letters, digits and hyphens, starting with a letter
properties:
  spec:
    type: object
    required: [namespace, chart]
    x-kubernetes-validations:
      - { rule: has(self.releaseName) == has(oldSelf.releaseName), message: releaseName cannot be changed }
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
        description: Where the release goes. It is made if it is missing.
        maxLength: 63
        pattern: *label
        x-kubernetes-validations: *fixed
      podSecurity:
        type: string
        description: The level to enforce on the namespace. By default it is left as it is.
        enum: [restricted, baseline, privileged]
      releaseName:
        type: string
        description: By default this resource's name.
        maxLength: 53
        pattern: *label
        x-kubernetes-validations: *fixed
      chart:
        type: object
        required: [repository, name, version]
        properties:
          repository:
            type: string
            description: A Helm repository, or the OCI folder that holds the chart.
            pattern: ^(https?|oci)://\S+$
          name: { type: string, minLength: 1 }
          version:
            type: string
            description: One exact version, not a range.
            pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$
      values: { type: object, x-kubernetes-preserve-unknown-fields: true }
  status:
    type: object
    properties:
      waitingFor:
        type: string
        description: The parts that have been made and are not yet ready.
