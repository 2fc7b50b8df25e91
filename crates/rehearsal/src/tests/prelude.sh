# shellcheck shell=bash
# What every script starts with: ways to assert, and a boot server that is not ours.
set -euo pipefail

# Succeeds if a command's output holds the text, whatever its status.
says() {
  said=$("${@:2}" 2>&1) || true
  [[ $said == *"$1"* ]]
}
expect() { says "$@" || { echo "'${*:2}' did not say '$1' but: $said" >&2; exit 1; }; }
await() {
  local deadline=$((SECONDS + 60))
  until says "$@" || ((SECONDS > deadline)); do sleep 0.3; done
  [[ $said == *"$1"* ]] || expect "$@"
}

mirror() { curl -fsS --cacert "$SSL_CERT_FILE" -O "$SEEDBED_MIRROR/$1"; }
press() { echo '{"event":"ask","request":"network-boot","subject":"'"$1"'"}' >>"$lab/.seedbed/events.jsonl"; }

lab=$PWD
mkdir "$TMPDIR/boot" && cd "$TMPDIR/boot"
mirror github.com/ipxe/ipxe/releases/download/v2.0.0/ipxeboot.tar.gz
tar --no-same-owner -xf ipxeboot.tar.gz
# shellcheck disable=SC2016 # The setting is for iPXE to expand.
printf '#!ipxe\nchain ${mac:hexhyp}.ipxe || exit\n' >boot.ipxe
busybox httpd -p 10.9.0.5:8080 -h . </dev/null >/dev/null 2>&1
"$DNSMASQ" --no-daemon --conf-file=/dev/null --port=0 --no-ping --leasefile-ro --enable-tftp --tftp-root="$PWD" \
  --dhcp-range=10.9.0.200,10.9.0.210 --dhcp-userclass=set:ipxe,iPXE \
  --dhcp-boot=tag:!ipxe,ipxeboot/snponly.efi --dhcp-boot=tag:ipxe,http://10.9.0.5:8080/boot.ipxe >/dev/null 2>&1 &
