#!/bin/sh
# Installs the server for each subject, and a backup and a job. It runs in the guest, as root.
set -eu
[ -e /.ebph-guest ]

server=/opt/stand-ins/server.py
install -D -m 755 "$(dirname "$0")/server.py" $server
for subject in system:root user:maria container:maria su:maria login:root; do
    $server lay "/srv/${subject%:*}"
    chown -R "${subject#*:}:" "/srv/${subject%:*}"
done

unit() { printf '[Service]\n%s\n' "$2" | install -D -m 644 /dev/stdin "$1.service"; }
unit /etc/systemd/system/stand-ins "ExecStart=$server serve /srv/system 8001"
unit /etc/systemd/system/by-su "ExecStart=su - maria -c '$server serve /srv/su 8004'"
unit /etc/systemd/system/backup "Type=oneshot
ExecStart=tar -cf /var/backups/data.tar /srv/system/data"
unit /home/maria/.config/systemd/user/stand-ins "ExecStart=$server serve /srv/user 8002"
unit /home/maria/.config/systemd/user/container "ExecStart=podman run --rm --network=host \
    -v /usr:/usr:ro -v /opt/stand-ins:/opt/stand-ins:ro -v /srv/container:/srv/container \
    -v /dev/vda:/dev/vda localhost/stand-ins $server serve /srv/container 8003"
chown -R maria: /home/maria
echo '* * * * * maria /usr/bin/id' >/etc/cron.d/minutely

# The image has only links into the host's /usr.
mkdir -p /srv/image/opt /srv/image/etc
ln -s usr/bin usr/lib usr/lib64 /srv/image
tar -C /srv/image -cf /srv/image.tar .
systemctl daemon-reload
systemd-run --machine maria@ --user --wait --quiet podman import /srv/image.tar localhost/stand-ins
systemctl --machine maria@ --user daemon-reload
