#!/bin/sh
# What trial.service runs at each boot. At the first, it installs ebpH as the manual says,
# but gives it longer to start: compiling takes several minutes in an emulator.
[ -e /.ebph-guest ] || exit 1
exec >>/exchange/driver.log 2>&1

install_ebph() {
    echo 'installing ebpH' &&
        cp -r /exchange/bench /opt/trial &&
        install /exchange/bench/trial/guest/files/driver /opt/trial &&
        dpkg --install /exchange/ebph_*.deb >/exchange/install.log &&
        cat /exchange/ebph.toml >>/etc/ebpH/ebph.toml &&
        cp -r --no-target-directory /exchange/bytecode /var/cache/ebpH &&
        mkdir /etc/systemd/system/ebphd.service.d &&
        printf '[Service]\nTimeoutStartSec=20min\n' >/etc/systemd/system/ebphd.service.d/slow.conf &&
        systemctl --quiet enable --now ebphd &&
        cp -r --no-target-directory /var/cache/ebpH /exchange/bytecode
}

if [ -e /opt/trial/driver ] || install_ebph; then
    /opt/trial/driver "$(cat /exchange/part)"
fi
journalctl --output short-unix >/exchange/results/journal.txt
for log in ebph.log events.jsonl; do
    printf '%s\n' /var/log/ebpH/$log* | sort --version-sort --reverse |
        xargs zcat --force >/exchange/results/$log
done
sync
systemctl poweroff --force
