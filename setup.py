"""Puts the BPF sources and a built libebph.so inside the package. The rest is in pyproject.toml."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

try:
    from setuptools.command.bdist_wheel import bdist_wheel
except ImportError:  # before setuptools 70
    from wheel.bdist_wheel import bdist_wheel  # type: ignore[no-redef,import-untyped]


class BuildWithKernelSide(build_py):
    """Builds the package as ebph/kernel/assets.py expects to find it."""

    def run(self) -> None:
        super().run()
        package = Path(self.build_lib, "ebph")
        shutil.rmtree(package / "bpf", ignore_errors=True)
        shutil.copytree("bpf", package / "bpf")
        library = package / "libebph"
        library.mkdir(exist_ok=True)
        shutil.copy("libebph/commands.h", library)
        compiler = shlex.split(os.environ.get("CC", "cc"))
        if not shutil.which(compiler[0]):
            raise SystemExit("Building libebph.so needs a C compiler: apt install gcc libc6-dev")
        flags = ["-O2", "-fPIC", "-shared", "-Wl,-Bsymbolic-functions"]
        output = str(library / "libebph.so")
        subprocess.run([*compiler, *flags, "-o", output, "libebph/libebph.c"], check=True)


class PlatformDistribution(Distribution):
    """libebph.so ties the package to a platform."""

    def has_ext_modules(self) -> bool:
        return True


class AnyPythonWheel(bdist_wheel):
    """libebph.so is loaded with ctypes, so it ties the package to no one Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    distclass=PlatformDistribution,
    cmdclass={"build_py": BuildWithKernelSide, "bdist_wheel": AnyPythonWheel},
)
