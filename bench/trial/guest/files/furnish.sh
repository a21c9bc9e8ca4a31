#!/bin/sh
# Gives a fresh Debian an administrator and the driver's unit. It runs in the image's chroot.
set -eu
[ -e /.ebph-guest ]

printf '127.0.0.1 localhost guest\n::1 localhost\n' >/etc/hosts
echo '/dev/vda / ext4 defaults 0 0' >/etc/fstab

# An administrator, who logs in with a key. The key stands for one on another machine.
useradd --create-home --shell /bin/bash --groups sudo,adm admin
echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
mkdir -p /opt/trial /home/admin/.ssh
ssh-keygen -q -t ed25519 -N '' -f /opt/trial/key
cp /opt/trial/key.pub /home/admin/.ssh/authorized_keys
chown -R admin: /home/admin
echo "127.0.0.1 $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >/opt/trial/known_hosts

cat >/etc/systemd/system/trial.service <<'END'
[Unit]
Description=The driver of the trial, which stands for the world outside
After=nginx.service redis-server.service mariadb.service ssh.service cron.service
RequiresMountsFor=/exchange

[Service]
ExecStart=/bin/sh /exchange/bench/trial/guest/files/job.sh
Environment=LANG=C.UTF-8

[Install]
WantedBy=multi-user.target
END
systemctl --quiet enable trial.service
