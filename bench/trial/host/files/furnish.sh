#!/bin/sh
# Makes a fresh Debian into a small web host. It runs in the image's chroot, before any boot.
set -eu
[ -e /.ebph-guest ]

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
