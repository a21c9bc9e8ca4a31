"""The image of the month's host: mail, a database, a PHP site, DNS, fail2ban, cron and at."""

from pathlib import Path

from bench.guest.image import Recipe
from bench.trial.guest.machine import FURNISH, KERNEL, furnish

_FILES = Path(__file__).with_name("files")
_PACKAGES = """
    systemd systemd-sysv systemd-timesyncd udev dbus libpam-systemd login kmod mount procps
    e2fsprogs cron at logrotate man-db openssh-server sudo iproute2 curl openssl bind9-host
    postfix dovecot-imapd mariadb-server php-fpm php-mysql php-gd php-zip nginx dnsmasq fail2ban
    python3-systemd
    python3 python3-bpfcc python3-daemon python3-ujson python3-prometheus-client
"""

RECIPE = Recipe(
    name="trial-month",
    suite="trixie",
    packages=_PACKAGES.split(),
    kernels={KERNEL: "linux-image-amd64"},
    furnish=lambda root: furnish(root, _FILES / "furnish.sh"),
    sources=[Path(__file__), FURNISH, *sorted(_FILES.glob("*.*"))],
)
