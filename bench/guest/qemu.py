"""The machine of a guest: emulated in software, with no network, on a disk that is thrown away."""

from pathlib import Path

# With addresses that stay the same, the emulator translates each program's code only once.
_KERNEL_OPTIONS = "console=ttyS0 quiet panic=-1 norandmaps mitigations=off cryptomgr.notests"


def qemu_command(
    image: Path, kernel: str, exchange: Path, serial: str, options: str = ""
) -> list[str]:
    """The command that boots one of an image's kernels, with a folder shared as /exchange."""
    return [
        # With a thread for each CPU, QEMU 7.2 can hang while the kernel patches its own code.
        *("qemu-system-x86_64", "-accel", "tcg,thread=single", "-smp", "2", "-m", "3G"),
        *("-nic", "none", "-nodefaults", "-display", "none", "-serial", serial),
        *("-kernel", f"{image}/vmlinuz-{kernel}"),
        *("-initrd", f"{image}/initramfs-{kernel}"),
        *("-append", f"{_KERNEL_OPTIONS} {options}"),
        *("-action", "panic=shutdown", "-device", "pvpanic"),
        *("-drive", f"file={image}/disk,format=raw,if=virtio,snapshot=on"),
        *("-virtfs", f"local,path={exchange},mount_tag=exchange,security_model=none"),
    ]
