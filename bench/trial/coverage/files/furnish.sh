#!/bin/sh
# Adds a user whose services outlive her logins, and root's key. It runs in the image's chroot.
set -eu
[ -e /.ebph-guest ]

useradd --create-home --shell /bin/bash maria
install -D /dev/null /var/lib/systemd/linger/maria
install -D -m 600 /opt/trial/key.pub /root/.ssh/authorized_keys
echo overlay >/etc/modules-load.d/overlay.conf

# Each job gets a session's scope, as under cronie.
echo 'session optional pam_systemd.so' >>/etc/pam.d/cron
