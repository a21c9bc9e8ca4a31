"""Debian's podman and docker, and an image of a small web server that is built for them."""

import json
import os
import shutil
from pathlib import Path

from tests.guest.inside.service import SERVICE, spare_compiling
from tests.harness import CACHE, built, package, run, wait_for

USER = "33"  # the host calls it www-data
HEALTH_CHECK = "wget -qO- http://127.0.0.1:8080/"
_SERVER = '["/bin/httpd", "-f", "-p", "127.0.0.1:8080", "-h", "/www"]'
# The page has a hole: it runs what it is sent. That is how a stand-in gets inside.
_PAGE = '#!/bin/sh\nprintf "Content-Type: text/plain\\n\\n"\neval "$(cat)"\n'


def installed_service():
    """The package's service, which watches the whole guest."""
    if not Path("/usr/bin/ebphd").exists():
        run("dpkg", "--install", package(1))
        if CACHE.exists():
            spare_compiling()
    SERVICE.start()
    return SERVICE


def _root_folder(root):
    for folder in ("bin", "www/cgi-bin", "data"):
        (root / folder).mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "bin")
    for applet in ("cat", "cp", "httpd", "ls", "sh", "touch", "wget"):
        (root / "bin" / applet).symlink_to("busybox")
    shutil.copy(built("play"), root / "bin/decoy")
    (root / "www/index.html").write_text("Hello\n")
    (root / "www/cgi-bin/page").write_text(_PAGE)
    (root / "www/cgi-bin/page").chmod(0o755)
    os.chown(root / "data", int(USER), int(USER))


class Engine:
    """`podman` or `docker`. Containers have only their own loopback."""

    def __init__(self, name):
        self.name = name
        if name == "docker":  # the guest has no modules for a network
            offline = {"bridge": "none", "iptables": False, "ip6tables": False}
            Path("/etc/docker").mkdir(exist_ok=True)
            Path("/etc/docker/daemon.json").write_text(json.dumps(offline))
            run("systemctl", "start", "docker")

    def __call__(self, *arguments, **options):
        return run(self.name, *arguments, **options).stdout.strip()

    def build(self, folder, repository, tag):
        """An image with layers of its own. Returns its whole name."""
        _root_folder(root := folder / tag)
        (root / "www/version").write_text(f"{repository} {tag}")
        run("tar", "-C", root, "-cf", archive := folder / f"{tag}.tar", ".")
        changes = "--change", f"CMD {_SERVER}", "--change", f"USER {USER}"
        self("import", *changes, archive, image := f"localhost/{repository}:{tag}")
        return image

    def serve(self, name, image, *options):
        """Start a server, and return it once it answers."""
        self("run", "--detach", "--network=none", f"--name={name}", *options, image)
        server = Server(name, *self("inspect", "-f", "{{.Id}} {{.State.Pid}}", name).split())
        wait_for(lambda: server.ask("echo up", check=False) == "up\n", "the server")
        return server

    def once(self, image, *command, options=()):
        return self("run", "--rm", "--network=none", *options, image, *command)

    def remove(self, *containers):
        at_once = ["--time=0"] if self.name == "podman" else []
        self("rm", "--force", *at_once, *containers)

    def remove_all(self):
        if containers := self("ps", "--all", "--quiet").split():
            self.remove(*containers)


class Server:
    """A running container of the image."""

    def __init__(self, name, container, pid):
        self.name, self.id, self.pid = name, container, int(pid)

    def ask(self, script, check=True):
        """Have the page run a script."""
        return self.get("cgi-bin/page", "--post-data", script, check=check)

    def get(self, path, *options, check=True):
        wget = "busybox", "wget", "-qO-", *options, f"http://127.0.0.1:8080/{path}"
        return run("nsenter", "--net", "--target", self.pid, *wget, check=check).stdout
