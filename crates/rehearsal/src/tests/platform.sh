# shellcheck shell=bash
# shellcheck disable=SC2154 # It runs after prelude.sh.
factory=factory.talos.dev/image/376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba/v1.12.6
mirror $factory/kernel-amd64
mirror $factory/initramfs-amd64.xz
expect 404 mirror factory.talos.dev/image/unknown/v1.12.6/kernel-amd64
for n in 1 2; do
  cat >02-00-00-00-00-0$n.ipxe <<END
#!ipxe
kernel kernel-amd64 talos.platform=metal slab_nomerge pti=on ip=10.9.0.1$n::10.9.0.1:24::enx02000000000$n:off
initrd initramfs-amd64.xz
boot
END
done
press first
press second

export TALOSCONFIG=$PWD/talosconfig KUBECONFIG=$PWD/kubeconfig
talosctl gen config bench https://10.9.30.5:6443 --config-patch \
  '{"cluster": {"allowSchedulingOnControlPlanes": true, "network": {"cni": {"name": "none"}}, "proxy": {"disabled": true}}}'
talos() { talosctl --endpoints "10.9.30.1$1" --nodes "10.9.30.1$1" "${@:2}"; }
configure() {
  cat controlplane.yaml - >"$1.yaml" <<END
---
{apiVersion: v1alpha1, kind: VLANConfig, name: eth0.30, parent: eth0, vlanID: 30,
 addresses: [{address: 10.9.30.1$1/24}], routes: [{gateway: 10.9.30.1}]}
---
{apiVersion: v1alpha1, kind: Layer2VIPConfig, name: 10.9.30.5, link: eth0.30}
---
{apiVersion: v1alpha1, kind: TimeSyncConfig, ntp: {servers: [$2]}}
END
}
for n in 1 2; do
  await '"permanentAddr": "02:00:00:00:00:0'$n talosctl get links --insecure --nodes 10.9.0.1$n --output json
  configure $n 10.9.30.99
done
expect '"size": 500000000000' talosctl get disks sda --insecure --nodes 10.9.0.11 --output json
expect 'not implemented in maintenance mode' talosctl version --insecure --nodes 10.9.0.11
sed 's/kubelet:v1.35/kubelet:v1.29/' 1.yaml >old.yaml
expect 'too old' talosctl apply-config --insecure --nodes 10.9.0.11 --file old.yaml
for n in 1 2; do talosctl apply-config --insecure --nodes 10.9.0.1$n --file $n.yaml; done

await 'time is not in sync yet' talos 1 bootstrap
expect 'code = Unavailable' talosctl get links --insecure --nodes 10.9.30.11
expect 'No changes.' talos 1 apply-config --dry-run --file 1.yaml
for n in 1 2; do
  configure $n pool.ntp.org
  await 'without a reboot' talos $n apply-config --file $n.yaml
done
await 'etcd data directory is not empty' talos 1 bootstrap
await talos-10-9-30-11 talos 2 etcd members
talos 1 kubeconfig "$KUBECONFIG"
await 'talos-10-9-30-12   NotReady' kubectl get nodes

install() { helm template "$1" "$2" --namespace "$3" "${@:4}" | kubectl apply --server-side --filename -; }
mirror helm.cilium.io/cilium-1.19.6.tgz
mirror github.com/argoproj/argo-helm/releases/download/argo-cd-10.1.1/argo-cd-10.1.1.tgz
kubectl create namespace argocd
install argocd argo-cd-10.1.1.tgz argocd
install cilium cilium-1.19.6.tgz kube-system
await 2/ kubectl get daemonset cilium --namespace kube-system --output 'jsonpath={.status.numberUnavailable}/'
await 0/1 kubectl get statefulset --namespace argocd
install cilium cilium-1.19.6.tgz kube-system --set kubeProxyReplacement=true,k8sServiceHost=localhost,k8sServicePort=7445 \
  --set 'securityContext.capabilities.ciliumAgent={NET_ADMIN},securityContext.capabilities.cleanCiliumState={NET_ADMIN}'
kubectl wait --for=condition=Ready nodes --all --timeout=120s
kubectl rollout status statefulset/argocd-application-controller --namespace argocd --timeout=120s

url=https://git.example.com/lab.git
application() { kubectl get application one --namespace argocd --output json; }
commit() {
  echo "{apiVersion: v1, kind: ConfigMap, metadata: {name: $1}, $2: {a: b}}" >"$lab/apps/$1.yaml"
  git -C "$lab" add apps && git -C "$lab" commit --quiet --message "$1"
}
push() {
  git -C "$lab" push --quiet $url main
  kubectl annotate application one --namespace argocd argocd.argoproj.io/refresh=normal
}
git init --quiet --initial-branch=main "$lab" && mkdir "$lab/apps"
commit first data
kubectl apply --filename - <<END
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: one, namespace: argocd}
spec:
  project: default
  source: {repoURL: "$url", path: apps, targetRevision: main}
  destination: {name: in-cluster, namespace: default}
  syncPolicy: {automated: {selfHeal: true, prune: true}, retry: {limit: 0}}
END
await 'authentication required' application
kubectl create secret generic lab --namespace argocd --from-literal=url=$url \
  --from-literal=username="${GIT_LOGIN%:*}" --from-literal=password="${GIT_LOGIN#*:}"
kubectl label secret lab --namespace argocd argocd.argoproj.io/secret-type=repository
await 'remote repository is empty' application
push
await '"phase": "Succeeded"' application
kubectl delete configmap first
await 'a: b' kubectl get configmap first --output yaml

commit second dtaa
push
await '"type": "SyncError"' application
expect '.dtaa: field not declared in schema' application
rm "$lab/apps/first.yaml"
commit second data
push
await 'not found' kubectl get configmap first
await "Synced $(git -C "$lab" rev-parse HEAD)" kubectl get application one --namespace argocd \
  --output 'jsonpath={.status.sync.status} {.status.sync.revision}'

# What is on the disk outlives a reboot, and the VIP and the controllers come back.
expect 'with a reboot' talos 1 apply-config --mode reboot --file 1.yaml
sleep 1
await AlreadyExists talos 1 bootstrap
await deleted kubectl delete configmap second --wait=false --request-timeout 5s
await 'a: b' kubectl get configmap second --output yaml --request-timeout 5s
