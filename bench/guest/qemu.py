"""The machine of a guest: emulated in software, with no network, on a disk that is thrown away."""

from pathlib import Path

# With addresses that stay the same, the emulator translates each program's code only once.
_KERNEL_OPTIONS = "quiet panic=-1 norandmaps mitigations=off cryptomgr.notests"
# Each emulator and its console. The arm64 processor is a server's, and also runs 32-bit programs.
_MACHINES = {
    "amd64": ("qemu-system-x86_64 -device pvpanic", "ttyS0"),
    "arm64": ("qemu-system-aarch64 -machine virt -cpu neoverse-n1 -device pvpanic-pci", "ttyAMA0"),
}


def qemu_command(
    image: Path,
    kernel: str,
    exchange: Path,
    serial: str,
    options: str = "",
    architecture: str = "amd64",
) -> list[str]:
    """The command that boots one of an image's kernels, with a folder shared as /exchange."""
    emulator, console = _MACHINES[architecture]
    return [
        # With a thread for each CPU, QEMU 7.2 can hang while the kernel patches its own code.
        *(*emulator.split(), "-accel", "tcg,thread=single", "-smp", "2", "-m", "3G"),
        *("-nic", "none", "-nodefaults", "-display", "none", "-serial", serial),
        *("-kernel", f"{image}/vmlinuz-{kernel}"),
        *("-initrd", f"{image}/initramfs-{kernel}"),
        *("-append", f"console={console} {_KERNEL_OPTIONS} {options}"),
        *("-action", "panic=shutdown"),
        *("-drive", f"file={image}/disk,format=raw,if=virtio,snapshot=on"),
        *("-virtfs", f"local,path={exchange},mount_tag=exchange,security_model=none"),
    ]
