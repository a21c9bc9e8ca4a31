"""containerd and CRI-O, which put a container's names into the annotations of its OCI bundle."""

import os
from contextlib import suppress

from ebph.host.runtimes.store import Store, field, text
from ebph.model.workloads.containers import Description, Names

_TASKS = "io.containerd.runtime.v2.task"
# The annotations that have a container's name, image, pod and namespace.
_OF_CRI_O = ("container.name", "cri-o.ImageName", "pod.name", "pod.namespace")
_OF_CONTAINERD = ("container-name", "image-name", "sandbox-name", "sandbox-namespace")


def parse_bundle(spec: object) -> Description | None:
    """The content of a config.json, if its annotations name the container or its pod."""
    notes = field(spec, "annotations")
    if field(notes, "io.container.manager") == "libpod":
        return None  # an image can set these under Podman, whose own files have the names
    if field(notes, "io.kubernetes.cri.container-type"):
        names = Names(*(text(notes, f"io.kubernetes.cri.{key}") for key in _OF_CONTAINERD))
    elif field(notes, "io.kubernetes.cri-o.ContainerID"):
        names = Names(*(text(notes, f"io.kubernetes.{key}") for key in _OF_CRI_O))
    else:
        names = Names(text(notes, "nerdctl/name"))
    return Description(names) if any(names) else None


def describe(store: Store, container: str) -> Description | None:
    """A container's details, if the store is containerd's or CRI-O's and has the container."""
    bundles = [f"overlay-containers/{container}/userdata"]
    with suppress(OSError):
        bundles += [f"{_TASKS}/{it}/{container}" for it in os.listdir(f"{store.folder}/{_TASKS}")]
    found = (parse_bundle(store.load(f"{bundle}/config.json")) for bundle in bundles)
    return next(filter(None, found), None)
