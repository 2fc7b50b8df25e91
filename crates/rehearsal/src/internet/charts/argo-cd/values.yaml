nameOverride: argocd
fullnameOverride: ""
global:
  tolerations: []
crds:
  install: true
configs:
  cm: {}
  params: {}
  ssh:
    # Hosts only: nothing here checks a key.
    knownHosts: |
      [ssh.github.com]:443
      bitbucket.org
      github.com
      gitlab.com
      ssh.dev.azure.com
      vs-ssh.visualstudio.com
    extraHosts: ""
controller: { replicas: 1 }
repoServer: { replicas: 1 }
server: { replicas: 1 }
applicationSet: { replicas: 1 }
redis: { enabled: true }
redisSecretInit: { enabled: true }
dex: { enabled: true }
notifications: { enabled: true }
