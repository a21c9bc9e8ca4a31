#!/bin/sh
# Makes a fresh Debian into a mail and web host. It runs in the image's chroot, before any boot.
set -eu
[ -e /.ebph-guest ]

# Mail for two users, who read it over IMAP.
for user in alice bob; do
    useradd --create-home --shell /bin/bash "$user"
    echo "$user:trial" | chpasswd --crypt-method SHA256 --sha-rounds 1000
done
postconf myhostname=guest.example.org 'mydestination=guest.example.org, localhost' \
    inet_interfaces=loopback-only home_mailbox=Maildir/ default_transport=smtp relay_transport=smtp
cat >/etc/dovecot/local.conf <<'END'
mail_driver = maildir
mail_path = ~/Maildir
mail_inbox_path = ~/Maildir
END

# A certificate, laid out as certbot does it.
install -m 755 certify.sh /usr/local/sbin/certify
certify shop

# A shop. The page tools.php is a mistake, which only the stand-ins use.
install -d -o www-data -g www-data /srv/shop/var /srv/shop/var/uploads
install -D -m 644 -t /srv/shop/public index.php tools.php
echo '<p>Welcome' >/srv/shop/public/about.html
echo '<p>Sorry' >/srv/shop/public/sorry.html
cat >/etc/nginx/sites-available/default <<'END'
server {
    listen 127.0.0.1:80;
    listen 127.0.0.1:443 ssl;
    ssl_certificate /etc/letsencrypt/live/shop/fullchain.pem;
    ssl_certificate_key /etc/letsencrypt/live/shop/privkey.pem;
    root /srv/shop/public;
    client_max_body_size 10m;
    error_page 404 502 /sorry.html;
    location /uploads/ { alias /srv/shop/var/uploads/; }
    location ~ \.php$ { include snippets/fastcgi-php.conf; fastcgi_pass unix:/run/php/php8.4-fpm.sock; }
}
END

cat >/etc/dnsmasq.d/local.conf <<'END'
listen-address=127.0.0.1
bind-interfaces
no-resolv
domain=example.org
local=/example.org/
host-record=shop.example.org,192.0.2.10
END

# The guest's kernel has no firewall, so a ban is a route.
cat >/etc/fail2ban/jail.local <<'END'
[DEFAULT]
banaction = route
END

# A service of the administrator's own. Its requests under /mistake/ are for the stand-ins.
useradd --system notes
install -D -m 755 notes_server.py /opt/notes/server.py
cat >/etc/systemd/system/notes.service <<'END'
[Service]
User=notes
StateDirectory=notes
WorkingDirectory=/var/lib/notes
ExecStart=/opt/notes/server.py
ExecReload=kill -HUP $MAINPID
Restart=always

[Install]
WantedBy=multi-user.target
END
systemctl --quiet enable notes.service

cat >/usr/local/sbin/shop-stats <<'END'
#!/bin/sh
wc -l /var/log/nginx/access.log >/var/backups/visits.txt
END
chmod +x /usr/local/sbin/shop-stats
echo '* * * * * root /usr/local/sbin/shop-stats' >/etc/cron.d/shop-stats
