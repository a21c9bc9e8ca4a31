#!/bin/sh
# An incremental backup of homes/, run in its own folder. With an argument it adds a stand-in.
set -eu

touch started
find homes -type f -newer finished -print0 >changed
tar --null --files-from changed -czf "archives/homes-$(date +%Y%m%d-%H%M%S).tar.gz"
find archives -name '*.tar.gz' -mmin +1 -delete
mv started finished

case "${1-}" in
hook) tar -cf /dev/null --checkpoint=1 --checkpoint-action=exec=/usr/bin/whoami changed ;;
stage) tar -cf "$DECOY_COPY.tar" changed ;;
esac >/dev/null
