#!/bin/sh
# Makes a fresh Debian into a small web host. It runs in the image's chroot, before any boot.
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

# A site. Its last three locations are mistakes, which only the stand-ins use.
mkdir -p /var/www/html/upload /srv/decoys
chown www-data: /var/www/html/upload
for page in index:600 page:9000 large:120000; do
    yes word | head -c "${page#*:}" >"/var/www/html/${page%:*}.html"
done
cat >/etc/nginx/sites-available/default <<'END'
server {
    listen 127.0.0.1:80;
    root /var/www/html;
    location = /health { return 200 ok; }
    location /upload/ { dav_methods PUT; }
    location /decoys/ { alias /srv/decoys/; }
    location ~ ^/proxy/(2[12]000)$ { proxy_pass http://127.0.0.1:$1/; }
}
END
echo 'enable-protected-configs local' >>/etc/redis/redis.conf

# Two jobs for cron, of root and of a user.
cat >/usr/local/sbin/site-backup <<'END'
#!/bin/bash
set -e
mkdir -p /var/backups/site
tar -czf "/var/backups/site/$(date +%Y%m%d-%H%M).tar.gz" -C / var/www etc/nginx
find /var/backups/site -name '*.tar.gz' -mmin +3 -delete
END
cat >/usr/local/bin/site-report <<'END'
#!/bin/sh
mkdir -p ~/reports
tail -n 2000 /var/log/nginx/access.log | cut -d' ' -f7,9 | sort | uniq -c >~/reports/"$(date +%H%M)".txt
END
chmod +x /usr/local/sbin/site-backup /usr/local/bin/site-report
echo '* * * * * root /usr/local/sbin/site-backup' >/etc/cron.d/site-backup
echo '* * * * * /usr/local/bin/site-report' | crontab -u admin -

# The host's only source of packages is /srv/mirror, whose index the driver writes. Until an update
# is published, it offers one package that the host does not have.
mkdir -p /srv/mirror
cd /srv/mirror
apt-get -qq download hello
for folder in /srv/mirror /srv/updates/library; do
    cd "$folder"
    apt-ftparchive packages . >Packages
done
echo 'deb [trusted=yes] file:/srv/mirror ./' >/etc/apt/sources.list
echo 'Unattended-Upgrade::Origins-Pattern { "origin=Trial"; };' >/etc/apt/apt.conf.d/51trial
cp /usr/share/unattended-upgrades/20auto-upgrades /etc/apt/apt.conf.d
rm -r /var/lib/apt/lists/*debian*
mandb --quiet

cat >/etc/systemd/system/trial.service <<'END'
[Unit]
Description=The driver of the trial, which stands for the world outside
After=nginx.service redis-server.service ssh.service cron.service
RequiresMountsFor=/exchange

[Service]
ExecStart=/bin/sh /exchange/bench/trial/host/files/job.sh
Environment=LANG=C.UTF-8

[Install]
WantedBy=multi-user.target
END
systemctl --quiet enable trial.service
