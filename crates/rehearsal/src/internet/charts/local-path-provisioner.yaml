apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local-path
  annotations:
    storageclass.kubernetes.io/is-default-class: {{ (.Values.storageClass).defaultClass | default false | quote }}
provisioner: cluster.local/{{ .Release.Name }}
{{- template "workload" (list . dict) }}
