{{- $secret := required "Either set .Values.zitadel.masterkey xor .Values.zitadel.masterkeySecretName" (.Values.zitadel).masterkeySecretName }}
{{- $key := dict "name" "ZITADEL_MASTERKEY" "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" "masterkey")) }}
{{- template "workload" (list . (dict "env" (append (.Values.env | default list) $key))) }}
{{- template "service" (list . .Release.Name 8080 "zitadel") }}
{{- template "service" (list . (print .Release.Name "-login") 3000 "zitadel") }}
