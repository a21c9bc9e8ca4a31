"""Builds an OCI image of ebpH from Debian's packages, in the folder that is given."""

import hashlib
import io
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from ebph import __version__
from ebph.host.architecture import ARCHITECTURE
from installer import deb

SUITE = "trixie"
NAME = f"localhost/ebph:{__version__}"
_MEDIA = "application/vnd.oci.image"
_CONFIG = {
    "Cmd": ["ebphd", "run"],
    "Env": ["PATH=/usr/sbin:/usr/bin", "LANG=C.UTF-8", "EBPH_HOST=/host"],
    "Labels": {"org.opencontainers.image.title": "ebpH"},
}
_LEFT_OUT = "/usr/share/man/*", "/usr/share/locale/*", "/usr/share/info/*"


def _build_layer(layer: Path) -> None:
    """A root folder with the package and what it depends on, as a tar file."""
    package = deb.build(layer.parent)
    layer.parent.chmod(0o755)  # so that apt's own user can read the package
    options = [
        *("--variant=essential", f"--include={package}", "--format=tar"),
        "--include=apprise,ca-certificates",
        "--hook-dir=/usr/share/mmdebstrap/hooks/file-mirror-automount",
        '--customize-hook=cd "$1" && rm -f etc/resolv.conf etc/hostname',  # the build machine's
        *(f"--dpkgopt=path-exclude={pattern}" for pattern in _LEFT_OUT),
    ]
    subprocess.run(["mmdebstrap", *options, SUITE, layer], check=True)


def _add(archive: tarfile.TarFile, name: str, value: object) -> None:
    content, member = json.dumps(value).encode(), tarfile.TarInfo(name)
    member.size = len(content)
    archive.addfile(member, io.BytesIO(content))


def _path_of(descriptor: dict[str, Any]) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"


def _add_blob(archive: tarfile.TarFile, kind: str, value: object) -> dict[str, Any]:
    """Add some JSON under its digest, and return its descriptor."""
    content = json.dumps(value).encode()
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    descriptor = {"mediaType": f"{_MEDIA}.{kind}.v1+json", "digest": digest, "size": len(content)}
    _add(archive, _path_of(descriptor), value)
    return descriptor


def pack(layer: Path, image: Path) -> None:
    """Write an image of one layer, as an OCI layout that `docker load` takes too."""
    with layer.open("rb") as stream:
        digest = f"sha256:{hashlib.file_digest(stream, 'sha256').hexdigest()}"
    files = {"mediaType": f"{_MEDIA}.layer.v1.tar", "digest": digest, "size": layer.stat().st_size}
    about = {"architecture": ARCHITECTURE.debian, "os": "linux", "config": _CONFIG}
    with tarfile.open(image, "w") as archive:
        config = _add_blob(
            archive, "config", {**about, "rootfs": {"type": "layers", "diff_ids": [digest]}}
        )
        manifest = {"schemaVersion": 2, "mediaType": f"{_MEDIA}.manifest.v1+json"}
        entry = _add_blob(archive, "manifest", {**manifest, "config": config, "layers": [files]})
        names = {"org.opencontainers.image.ref.name": NAME, "io.containerd.image.name": NAME}
        index = {"schemaVersion": 2, "manifests": [{**entry, "annotations": names}]}
        for_docker = {"Config": _path_of(config), "RepoTags": [NAME], "Layers": [_path_of(files)]}
        _add(archive, "oci-layout", {"imageLayoutVersion": "1.0.0"})
        _add(archive, "index.json", index)
        _add(archive, "manifest.json", [for_docker])
        archive.add(layer, _path_of(files))


def build(folder: Path) -> Path:
    """The image's archive, newly built."""
    image = folder / f"ebph_{__version__}_image.tar"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        _build_layer(layer := Path(scratch, "layer.tar"))
        pack(layer, image)
    return image


if __name__ == "__main__":
    print(f"Load {NAME} with `podman load -i {build(Path(sys.argv[1]))}`, or with docker.")
