# shellcheck shell=bash disable=SC2154
# Runs as root in VyOS's live system, and answers its installer. Seedbed writes these above:
# disk, bytes, started, succeeded, failed, answers and config.
set -u -o pipefail

# A report may reach nobody: the install goes on if Seedbed is stopped.
report() {
  curl --silent --max-time 10 --retry 2 --data-binary @- "$1" || true
}

fail() {
  echo "seedbed: $1"
  report "$failed" <<<"$1"
  exit 1
}

# Nothing has waited for the disks and their links yet.
udevadm settle
device=$(readlink --canonicalize-existing "$disk") || fail "there is no disk $disk"
# Another kernel than the probe's may have named the disks in another order.
[[ $(blockdev --getsize64 "$device") == "$bytes" ]] ||
  fail "$disk is not the disk that was probed; name it by its path under /dev/disk/by-id"

# The installer copies this file to the disk.
mkdir -p /opt/vyatta/etc/config
(umask 007 && printf '%s\n' "$config" >/opt/vyatta/etc/config/config.boot) ||
  fail 'cannot write the config'

mkfifo /run/seedbed-answers
exec 3<>/run/seedbed-answers
report "$started" </dev/null
# With no terminal, Python asks for the password as it asks for the rest. This is what
# `install image` runs.
converse 300 < <(PYTHONUNBUFFERED=1 setsid /usr/libexec/vyos/op_mode/image_installer.py \
  --action install 2>&1 <&3)
report "$succeeded" </dev/null
