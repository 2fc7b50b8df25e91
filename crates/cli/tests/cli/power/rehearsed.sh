#!/bin/sh
# Runs inside a rehearsal. Seedbed's exit statuses and the consoles are judged outside.
set -eu
for machine in "$@"; do
    for action in on on cycle netboot off off netboot; do
        seedbed power "$action" "$machine" >/dev/null
    done
    seedbed power status "$machine"
    login=$(sops decrypt --extract "[\"bmcLogin.$machine\"]" secrets.sops.yaml)
    if [ "$machine" = amt ]; then
        # Another client's digest is let in, and its empty request then refused.
        curl -sk --digest --user "$login" --data '' --write-out '\ncurl: %{http_code}\n' \
            https://10.80.1.101:16993/wsman
    fi
    echo admin:wrong | seedbed secrets set "bmcLogin.$machine"
    seedbed power off "$machine" || true
done
seedbed power on asleep
seedbed power netboot asleep
