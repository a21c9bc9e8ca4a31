# A day's work, which is all that ebpH learns from.
for page in about.html index.php?page=order "index.php?page=order&name=$NAME"; do
    get "http://127.0.0.1/$page" "https://127.0.0.1/$page" >/dev/null
done
for picture in a b c; do
    NAME=$NAME$picture shop upload picture
    get "http://127.0.0.1/uploads/$NAME$picture.jpg" >/dev/null
    NAME=$NAME$picture notes keep
done
mariadb shop -e 'select count(*) from orders' >/dev/null
host shop.example.org 127.0.0.1 >/dev/null
for user in alice bob; do
    mail_to "$user@guest.example.org"
    await has_mail "$user"
    imap "$user" 'imap://127.0.0.1/INBOX;MAILINDEX=1' >/dev/null
done
rotate_after 1 'nginx|mysql'
systemctl start man-db.service dpkg-db-backup.service phpsessionclean.service \
    systemd-tmpfiles-clean.service
