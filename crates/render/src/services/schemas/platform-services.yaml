type: object
description: Identity, secrets, routes and backups. It needs the platform's CoreServices, with an authority.
required: [spec]
x-kubernetes-validations:
  - { rule: self.metadata.name == 'platform', message: "there is only one, and it is named platform" }
properties:
  spec:
    type: object
    required: [domain]
    x-kubernetes-validations:
      - rule: has(self.gatewayAddress) || self.zitadel || self.openbao || has(self.backup)
        message: ask for at least one of gatewayAddress, zitadel, openbao and backup
      - rule: "!oldSelf.zitadel || self.domain == oldSelf.domain"
        message: the domain cannot be changed under Zitadel, whose instance and clients are named by it
    properties:
      domain:
        type: string
        description: The DNS zone that services are named in.
        maxLength: 240
        pattern: &host ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
      gatewayAddress:
        type: string
        description: The address of CoreServices' Gateway. Without it there are no routes and no sign-in.
        format: ipv4
      zitadel:
        type: boolean
        description: Runs Zitadel. It needs the Secret zitadel/zitadel-keys.
        default: false
      openbao:
        type: boolean
        description: Runs OpenBao and the Vault Secrets Operator. It needs the Secret openbao/openbao-unseal.
        default: false
      grafana:
        type: boolean
        description: Registers Grafana with Zitadel, in the Secret observability/grafana-oidc.
        default: false
      backup:
        type: object
        description: Daily snapshots of etcd and OpenBao, under platform/ on an NFS export.
        required: [server, path, talosVersion]
        properties:
          server: { type: string, maxLength: 253, pattern: *host }
          path: { type: string, pattern: ^/ }
          hour: { type: integer, description: In UTC., default: 2, minimum: 0, maximum: 23 }
          retain: { type: integer, description: How many of each to keep., default: 14, minimum: 1 }
          talosVersion:
            type: string
            description: The release of talosctl that takes etcd's snapshot.
            pattern: ^v[0-9]+\.[0-9]+\.[0-9]+$
      charts:
        type: object
        description: Another version of a chart, or values to merge over the Composition's.
        properties:
          openbao: &chart
            type: object
            properties:
              version:
                type: string
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$
              values: { type: object, x-kubernetes-preserve-unknown-fields: true }
          vault-secrets-operator: *chart
          zitadel: *chart
  status:
    type: object
    properties:
      waitingFor:
        type: string
        description: The parts that have been made and are not yet ready.
