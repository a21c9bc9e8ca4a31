"""Containers with no runtime: a real cgroup, and the files that a runtime would keep."""

import json
import secrets
import shutil
from contextlib import contextmanager

from tests.harness import separate_cgroup

ENTER = "sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"'


@contextmanager
def container(store, image="shop/web:1", name="app", *, below=()):
    """A cgroup and a bundle as containerd has them. Gives the ID, and the command to enter it."""
    names = {"container-name": name, "image-name": image, "container-type": "container"}
    names |= {"sandbox-name": "web-0", "sandbox-namespace": "shop"}
    notes = {f"io.kubernetes.cri.{key}": value for key, value in names.items()}
    bundle = store / "io.containerd.runtime.v2.task/k8s.io" / (number := secrets.token_hex(32))
    bundle.mkdir(parents=True)
    (bundle / "config.json").write_text(json.dumps({"annotations": notes}))
    with separate_cgroup(*below, f"kubepods-pod12_ab.slice:cri-containerd:{number}") as cgroups:
        yield number, (*ENTER, cgroups[-1])
    shutil.rmtree(bundle)
