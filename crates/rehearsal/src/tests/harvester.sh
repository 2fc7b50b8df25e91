# shellcheck shell=bash
# Runs after prelude.sh.
for file in amd64.iso vmlinuz-amd64 initrd-amd64 rootfs-amd64.squashfs amd64.sha512; do
  mirror releases.rancher.com/harvester/v1.8.2/harvester-v1.8.2-$file
done
sha512sum --check --quiet harvester-v1.8.2-amd64.sha512
files=http://10.9.0.5:8080
arm() {
  cat >"02-00-00-00-00-0$1.ipxe" <<END
#!ipxe
kernel harvester-v1.8.2-vmlinuz-amd64 ip=dhcp rd.cos.disable root=live:$files/harvester-v1.8.2-rootfs-amd64.squashfs \\
  harvester.install.automatic=true harvester.install.config_url=$files/$1.yaml
initrd harvester-v1.8.2-initrd-amd64
boot
END
  cat >"$1.yaml" <<END
scheme_version: 1
token: shared
server_url: "$3"
os: {hostname: node-$1, password: x, dns_nameservers: [10.9.0.1]}
install:
  {mode: $2, device: /dev/sda, iso_url: "$files/harvester-v1.8.2-amd64.iso", vip: 10.9.30.20, vip_mode: static,
   management_interface: {interfaces: [{name: eth0}], vlan_id: 30, method: static, ip: 10.9.30.2$1,
                          subnet_mask: 255.255.255.0, gateway: 10.9.30.1}}
END
}
arm 1 create ""
arm 2 join https://10.9.30.20:443

send() { curl -sk --max-time 10 --write-out '\n%{http_code}\n' --header 'Content-Type: application/json' "$@"; }
system=https://10.9.0.120/redfish/v1/Systems/System.Played.1
reset() { expect 204 send --user "$BMC_LOGIN" --data '{"ResetType": "'"$1"'"}' $system/Actions/ComputerSystem.Reset; }
expect 401 send --user admin:wrong $system
expect '"PowerState":"Off"' send --user "$BMC_LOGIN" $system
reset On
press second

rancher=https://10.9.30.20
await pong send $rancher/ping
curl -sk $rancher/cacerts >ca.pem
proof=$({ printf 'nonce\0'; cat ca.pem; printf '\0'; } | openssl sha512 -hmac shared -binary | base64 -w0)
bearer=$(printf shared | openssl sha256 -binary | base64)
expect "$proof" curl -si --cacert ca.pem --header 'X-Cattle-Nonce: nonce' --oauth2-bearer "$bearer" $rancher/cacerts

login() { send --data '{"username": "admin", "password": "'"$1"'"}' "$rancher/v3-public/localProviders/local?action=login"; }
token=$(login admin | sed -n 's/.*"token":"\([^"]*\)".*/\1/p')
change() { send --oauth2-bearer "$token" --data '{"currentPassword": "admin", "newPassword": "'"$1"'"}' "$rancher/v3/users?action=changepassword"; }
expect 'at least 12' change short
expect 200 change long-enough-now
expect 'authentication failed' login admin
export KUBECONFIG=$PWD/kubeconfig
config=$(send --oauth2-bearer "$token" --data '' "$rancher/v1/management.cattle.io.clusters/local?action=generateKubeconfig")
printf '%b' "$(sed -n 's/.*"config":"\(.*\)"}/\1/; s/\\"/"/gp' <<<"$config")" >"$KUBECONFIG"
await 'node-2   Ready' kubectl get nodes
expect 'must be logged in' kubectl get nodes --token wrong

apply() { kubectl apply --server-side --filename - <<<"$1"; }
network() {
  apply '{"apiVersion": "k8s.cni.cncf.io/v1", "kind": "NetworkAttachmentDefinition", "metadata": {"name": "lan"},
    "spec": {"config": "{\"type\": \"bridge\", \"bridge\": \"'"$1"'\"}"}}'
}
vm() {
  apply '{"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine", "metadata": {"name": "one"},
    "spec": {"runStrategy": "RerunOnFailure", "template": {"spec": {
      "domain": {"devices": {}, "resources": {"limits": {'"$1"'}}},
      "networks": [{"name": "a", "multus": {"networkName": "default/lan"}}],
      "volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "root"}}]}}}}'
}
expect '"lan" not found' vm '"memory": "1Gi"'
expect 'none-existing cluster network data' network data-br
network mgmt-br
expect 'resources.limits.memory must be set' vm ''
vm '"memory": "1Gi"'
await ErrorPvcNotFound kubectl get virtualmachine one --output yaml

apply '{"apiVersion": "harvesterhci.io/v1beta1", "kind": "VirtualMachineImage", "metadata": {"name": "os"},
  "spec": {"displayName": "os", "sourceType": "download", "url": "https://example.com/os.img"}}'
kubectl wait --for=condition=Imported virtualmachineimage/os --timeout=120s
class=lh-$(kubectl get virtualmachineimage os --output 'jsonpath={.metadata.uid}')
apply '{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "root"},
  "spec": {"storageClassName": "'"$class"'", "accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "9Gi"}}}}'
kubectl wait --for=condition=Ready virtualmachine/one --timeout=120s

# What is on the disk outlives the power.
reset ForceOff
await 000 send --max-time 1 $rancher/ping
reset On
await 'printableStatus: Running' kubectl get virtualmachine one --output yaml --request-timeout 5s
