#!/bin/sh
# The machine behind ipmi_sim, which calls this with `get power` or `set WHAT VALUE`.
case "$1 $2" in
"get power") echo "power:$(cat power)" ;;
"set power") echo "$3" >power ;;
esac
if [ "$1" = set ]; then echo "$2 $3" >>orders; fi
