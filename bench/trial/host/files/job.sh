#!/bin/sh
# What trial.service runs at each boot. At the first, it installs ebpH as the manual says.
[ -e /.ebph-guest ] || exit 1
exec >>/exchange/driver.log 2>&1

install_ebph() {
    echo 'installing ebpH' &&
        cp -r /exchange/bench /opt/trial &&
        install /exchange/bench/trial/host/files/driver /opt/trial &&
        dpkg --install /exchange/ebph_*.deb >/exchange/install.log &&
        cat /exchange/ebph.toml >>/etc/ebpH/ebph.toml &&
        systemctl --quiet enable --now ebphd
}

if [ -e /opt/trial/driver ] || install_ebph; then
    /opt/trial/driver
fi
journalctl --output short-unix >/exchange/results/journal.txt
cp /var/log/ebpH/* /exchange/results
sync
systemctl poweroff --force
