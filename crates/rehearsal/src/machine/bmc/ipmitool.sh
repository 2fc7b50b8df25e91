#!/bin/sh
# Stands in for ipmitool where it is not installed: hands the call to the practice lab.
set -eu
call=$(mktemp -d)
trap 'rm -r "$call"' EXIT
printf '%s\n' "$@" >"$call/arguments"
cat >"$call/input"
mkfifo "$call/answer"
echo "$call" >"$0.calls"
{
    read -r status
    if [ "$status" = 0 ]; then cat; else cat >&2; fi
} <"$call/answer"
exit "$status"
