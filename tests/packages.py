"""The real dpkg with a database of its own, and packages that install into a test's folder."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from tests.harness import run


class Dpkg:
    """Keeps its database in `folder`/dpkg, and installs files only under `folder`.

    A daemon reads that database if it is started with `within=dpkg.within`.
    """

    def __init__(self, folder):
        self.folder = Path(folder)
        self.database = self.folder / "dpkg"
        for name in ("info", "updates"):
            (self.database / name).mkdir(parents=True)
        (self.database / "status").touch()
        self.within = "env", f"DPKG_ADMINDIR={self.database}"

    def build(self, name, version, files, scripts=None, conffiles=(), md5sums=True, **fields):
        """Make a .deb, and return its path.

        `files` maps each absolute path to what is put there: a copy of a `Path`, with its mode; or
        text or bytes, which are executable if they begin with `#!`. `scripts` maps names such as
        `postinst` to shell commands. `fields` go into the control file, as in `Replaces="other"`.
        """
        tree = Path(tempfile.mkdtemp(prefix="deb-", dir=self.folder))
        tree.chmod(0o755)
        sums = b""
        for path, content in files.items():
            assert Path(os.path.realpath(path)).is_relative_to(self.folder.resolve())
            staged = _write(tree / Path(path).relative_to("/"), content)
            if path not in conffiles:
                md5 = hashlib.md5(staged.read_bytes()).hexdigest()
                sums += os.fsencode(f"{md5}  {staged.relative_to(tree)}\n")
        control = {"Package": name, "Version": version, "Architecture": "all"}
        control |= {"Maintainer": "Nobody <nobody@example.org>", "Description": "a test"} | fields
        _write(tree / "DEBIAN/control", "".join(f"{n}: {v}\n" for n, v in control.items()))
        (tree / "DEBIAN").chmod(0o755)
        if md5sums:
            _write(tree / "DEBIAN/md5sums", sums)
        if conffiles:
            _write(tree / "DEBIAN/conffiles", "".join(f"{path}\n" for path in conffiles))
        for script, commands in (scripts or {}).items():
            _write(tree / "DEBIAN" / script, f"#!/bin/sh\nset -e\n{commands}\n")
        deb = tree.with_suffix(".deb")
        run("dpkg-deb", "--root-owner-group", "-Znone", "--build", tree, deb)
        shutil.rmtree(tree)
        return deb

    def command(self, *arguments):
        """The command line of dpkg, for a test that runs it in the background."""
        own = f"--admindir={self.database}", f"--log={self.database}/log"
        return *self.within, "dpkg", *own, "--force-not-root", "--force-bad-path", *arguments

    def install(self, name, version, files, **options):
        """Build a package, and install it or upgrade to it."""
        run(*self.command("--install", self.build(name, version, files, **options)))

    def remove(self, name):
        run(*self.command("--remove", name))

    def divert(self, path, to, package):
        """Have the file of every other package go to `to` instead of `path`."""
        options = f"--admindir={self.database}", "--package", package, "--divert", to, "--rename"
        run("dpkg-divert", *options, "--add", path)


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path):
        return Path(shutil.copy(content, path))
    content = os.fsencode(content)
    path.write_bytes(content)
    path.chmod(0o755 if content.startswith(b"#!") else 0o644)
    return path
