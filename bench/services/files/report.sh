#!/bin/sh
# A short timed job, run in its own folder. With an argument it adds a stand-in, on decoys.
set -eu

draft=$(mktemp)
trap 'rm -f "$draft"' EXIT
{
    date
    df -P . | awk 'NR > 1 { print $5 }'
    cut -d ' ' -f 1-3 /proc/loadavg
    sort visits.log | uniq -c | sort -rn | sed 5q
} >"$draft"
gzip <"$draft" >"reports/report-$(date +%Y%m%d-%H%M%S).txt.gz"
find reports -name '*.gz' -mmin +1 -delete

case "${1-}" in
fetch) curl -q --silent --noproxy '*' "http://127.0.0.1:$BACKEND/" ;;
encode) base64 visits.log ;;
key) sed 1q "$DECOY_KEY" ;;
trace)
    sleep 0.5 &
    strace -o /dev/null -e trace=none -p $!
    ;;
esac >/dev/null
