# What each act's script begins with. It runs as root in the administrator's login, and has
# NAME, a word that is new in each round, and PORT, a free port that is the act's own.
set -eu

await() {
    for _ in $(seq 400); do
        if "$@" >/dev/null 2>&1; then return; fi
        sleep 0.5
    done
    echo "gave up waiting for $*"
    return 1
}
get() { curl --silent --show-error --fail --insecure "$@"; }
shop() { [ "$(get "http://127.0.0.1/index.php?page=$1&name=$NAME" --data "${2-}")" = done ]; }
notes() { get "http://127.0.0.1:8100/$1/$NAME"; }
imap() { user=$1 && shift && get --user "$user:trial" "$@"; }
mail_to() {
    printf 'Subject: %s\r\n\r\nHello\r\n' "$NAME" |
        get smtp://127.0.0.1 --mail-from "${2-alice@guest.example.org}" --mail-rcpt "$1" -T -
}
has_mail() { grep -rqs "Subject: $NAME" "/home/$1/Maildir"; }
queue_is_empty() { [ -z "$(find /var/spool/postfix/incoming /var/spool/postfix/active -type f)" ]; }
add_user() {
    useradd --create-home --shell /bin/bash "$1"
    echo "$1:trial" | chpasswd --crypt-method SHA256 --sha-rounds 1000
}
as_visitor() {
    ssh -F /dev/null -i /opt/trial/key -oBatchMode=yes -oUserKnownHostsFile=/opt/trial/known_hosts "$@"
}
# Makes the logs that match $2 seem to have been rotated $1 days ago, and runs logrotate.
rotate_after() {
    touch /var/lib/logrotate/status
    sed -i -E "/$2/s/\" [0-9]+-[0-9]+-[0-9]+/\" $(date -d "$1 days ago" +%Y-%-m-%-d)/" /var/lib/logrotate/status
    systemctl start logrotate.service
}
# Has cron run the scripts of /etc/cron.$1 at the next minute, by the command in /etc/crontab.
run_cron() {
    printf '#!/bin/sh\ntouch /run/cron.%s.done\n' "$1" >"/etc/cron.$1/zz-done"
    chmod +x "/etc/cron.$1/zz-done"
    rm -f "/run/cron.$1.done"
    sed -n "/cron\.$1/s/^.*root/* * * * * root/p" /etc/crontab >"/etc/cron.d/now-$1"
    await test -e "/run/cron.$1.done"
    rm "/etc/cron.d/now-$1"
}
tool() { [ "$(get "http://127.0.0.1/tools.php?tool=$1&decoy=$2")" = done ]; }
mistake() { get "http://127.0.0.1:8100/mistake/$1/${2-}"; }
