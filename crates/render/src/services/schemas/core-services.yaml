type: object
description: What every cluster gets (storage, cert-manager and CloudNativePG), and its way in.
required: [spec]
properties:
  spec:
    type: object
    required: [cluster]
    x-kubernetes-validations:
      - rule: "!has(self.gateway) || has(self.domain) && has(self.authority) && has(self.loadBalancer)"
        message: gateway needs domain, authority and loadBalancer
      - rule: "!has(self.externalDns) || has(self.domain)"
        message: externalDns needs domain
    properties:
      cluster:
        type: string
        description: The platform, or a TenantCluster by name.
        maxLength: 63
        pattern: &label ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
        x-kubernetes-validations:
          - { rule: self == oldSelf, message: it cannot be changed }
      domain:
        type: string
        description: The DNS zone that services are named in.
        maxLength: 240
        pattern: &host ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
      authority:
        type: object
        description: A root CA made on the cluster, and the ClusterIssuer lab-ca that signs with it.
        required: [commonName]
        properties:
          commonName: { type: string, minLength: 1, maxLength: 64 }
      loadBalancer:
        type: object
        description: Announces Services' addresses by BGP. Cilium needs bgpControlPlane.enabled.
        required: [asn, peer]
        properties:
          asn: &asn { type: integer, format: int64, minimum: 1, maximum: 4294967295 }
          peer:
            type: object
            required: [address, asn]
            properties:
              address: &address { type: string, format: ipv4 }
              asn: *asn
          addresses:
            type: array
            description: The ranges that Services draw from. They must leave out gateway.address.
            items:
              type: object
              required: [start, stop]
              properties: { start: *address, stop: *address }
      gateway:
        type: object
        description: The Gateway gateway/lab, run by Istio, which serves HTTPS for names in the domain.
        required: [address]
        properties:
          address: *address
          names:
            type: array
            description: First labels for its certificate to spell out, since browsers refuse *.lan and the like.
            items: { type: string, maxLength: 63, pattern: *label }
      mesh:
        type: boolean
        description: Runs Istio's ambient mesh. Cilium needs cni.exclusive to be false.
      externalDns:
        type: object
        description: A DNS server that takes RFC 2136 updates and allows transfers of the zone.
        required: [host]
        properties:
          host: { type: string, maxLength: 253, pattern: *host }
          port: { type: integer, default: 53, minimum: 1, maximum: 65535 }
          tsigKey:
            type: string
            description: The name of an HMAC-SHA256 key, held under `secret` in the Secret external-dns/tsig.
            maxLength: 253
            pattern: *host
      charts:
        type: object
        description: Another version of a chart, or values to merge over the Composition's.
        properties:
          cert-manager: &chart
            type: object
            properties:
              version:
                type: string
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$
              values: { type: object, x-kubernetes-preserve-unknown-fields: true }
          cloudnative-pg: *chart
          external-dns: *chart
          istio-base: *chart
          istio-cni: *chart
          istiod: *chart
          local-path-provisioner: *chart
          ztunnel: *chart
  status:
    type: object
    properties:
      waitingFor:
        type: string
        description: The parts that have been made and are not yet ready.
