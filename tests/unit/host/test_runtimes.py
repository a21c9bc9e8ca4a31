"""Reading what container runtimes keep, as they lay it out and as it may be damaged."""

import json
import os
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.host import runtimes
from ebph.host.runtimes import bundles, docker, podman
from ebph.host.runtimes.store import Store
from ebph.model.workloads.naming import MAX_NAME

ID, OTHER_ID = "a1" * 32, "b2" * 32
TASK = f"io.containerd.runtime.v2.task/k8s.io/{ID}/config.json"
BUNDLE = f"overlay-containers/{ID}/userdata/config.json"
DOCKERS = f"containers/{ID}/config.v2.json"
POD_LABELS = {
    "io.kubernetes.container.name": "app",
    "io.kubernetes.pod.name": "web-0",
    "io.kubernetes.pod.namespace": "shop",
}
CRI = {
    "io.kubernetes.cri.container-type": "container",
    "io.kubernetes.cri.container-name": "app",
    "io.kubernetes.cri.image-name": "web:1",
    "io.kubernetes.cri.sandbox-name": "web-0",
    "io.kubernetes.cri.sandbox-namespace": "shop",
}
CRI_O = {"io.kubernetes.cri-o.ContainerID": ID, "io.kubernetes.cri-o.ImageName": "web:1"}
LISTED = [
    {"id": it, "names": [name], "metadata": json.dumps({"image-name": "web:1", "name": "old"})}
    for it, name in ((OTHER_ID, "other"), (ID, "app"))
]


def put(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(content))


def described(folder):
    return runtimes.describe(ID, 0, [str(folder)])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (TASK, {"annotations": CRI}),
        (BUNDLE, {"annotations": CRI_O | POD_LABELS}),
        (DOCKERS, {"Name": "/k8s_app_web-0", "Config": {"Image": "web:1", "Labels": POD_LABELS}}),
    ],
)
def test_a_container_of_kubernetes(tmp_path, name, content):
    put(tmp_path, name, content)
    assert described(tmp_path)[:2] == (("app", "web:1", "web-0", "shop"), None)


@pytest.mark.parametrize(
    ("config", "checks"),
    [
        ({}, []),
        ({"Healthcheck": {"Test": ["NONE"]}}, []),
        ({"Healthcheck": {"Test": ["CMD", "check", "-q"]}}, [["check", "-q"]]),
        ({"Healthcheck": {"Test": ["CMD-SHELL", "a b"]}}, [["/bin/sh", "-c", "a b"]]),
        (
            {"Healthcheck": {"Test": ["CMD-SHELL", "a"]}, "Shell": ["zsh", "-c"]},
            [["zsh", "-c", "a"]],
        ),
    ],
)
def test_dockers_health_checks(tmp_path, config, checks):
    put(tmp_path, DOCKERS, {"Name": "/app", "Config": {"Image": "web:1", **config}})
    assert described(tmp_path)[:2] == (("app", "web:1", None, None), checks)


def podmans_config(container, command):
    config = {"spec": {}, "id": container, "name": "app", "healthcheck": {"Test": ["CMD", command]}}
    return json.dumps(config, separators=(",", ":"))


def test_podmans_names_and_both_its_databases(tmp_path):
    put(tmp_path, "overlay-containers/volatile-containers.json", LISTED)
    put(tmp_path, BUNDLE, {"annotations": {"io.container.manager": "libpod", **CRI}})
    assert described(tmp_path)[:2] == (("app", "web:1", None, None), None)
    values = [podmans_config(it, f"bolt-{it[0]}").encode() for it in (OTHER_ID, ID, OTHER_ID)]
    (tmp_path / "libpod").mkdir()
    (tmp_path / "libpod/bolt_state.db").write_bytes(b"\0\xff".join(values))
    assert described(tmp_path).health_checks == [["bolt-a"]]
    with closing(sqlite3.connect(tmp_path / "db.sql", isolation_level=None)) as database:
        database.execute("CREATE TABLE ContainerConfig (ID TEXT, JSON TEXT)")
        database.execute("INSERT INTO ContainerConfig VALUES (?, ?)", (ID, podmans_config(ID, "x")))
        database.execute("BEGIN EXCLUSIVE")  # as Podman does
        assert described(tmp_path).health_checks == [["x"]]


def test_only_a_plain_file_of_the_stores_owner_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "roots").write_text("{}")
    (tmp_path / "link").symlink_to("/dev/zero")
    for name, size in (("own", 2), ("large", 2 << 20)):
        (tmp_path / name).write_bytes(b" " * size)
        os.chown(tmp_path / name, 1234, 1234)
    store = Store(str(tmp_path), 1234)
    assert [it.name for it in tmp_path.iterdir() if store.read(it.name)] == ["own"]


@pytest.mark.parametrize("content", [b"", b"{", b"\xff", b"[" * 10**5, b"null", b'{"Name": 1}'])
def test_a_damaged_file_names_nothing(tmp_path, content):
    for name in (TASK, BUNDLE, DOCKERS, "overlay-containers/containers.json", "db.sql"):
        put(tmp_path, name, None)
        (tmp_path / name).write_bytes(content)
    assert described(tmp_path) is None


_KEYS = [*CRI, *CRI_O, *POD_LABELS, "annotations", "Name", "Config", "Labels", "Image", "Shell"]
_KEYS += ["Healthcheck", "Test", "id", "names", "metadata"]
_VALUES = st.recursive(
    st.none() | st.integers() | st.text() | st.sampled_from([ID, "CMD", "\udc80", "x" * 9999]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS), inner),
)


@given(_VALUES, st.binary())
def test_any_content_gives_short_and_valid_names_or_none(value, noise):
    spec, entry = {"annotations": value}, {"id": ID, "names": value, "metadata": json.dumps(value)}
    found = docker.parse_config({"Name": value, "Config": value}), bundles.parse_bundle(spec)
    for names in [*(it.names for it in found if it), podman.parse_list([value, entry], ID)]:
        assert all(it is None or len(it.encode().decode()) <= MAX_NAME for it in names)
    assert podman.find_in_bolt(b'{"spec":%s"id":"%s","name":' % (noise, ID.encode()), ID) is None


@pytest.mark.parametrize(
    ("image", "labels", "is_build_step"),
    [
        (f"sha256:{ID}", {}, True),
        (f"sha256:{ID}", {"com.docker.compose.service": "web"}, False),
        (f"sha256:{ID}", POD_LABELS, False),
        (f"web@sha256:{ID}", {}, False),
        (ID[:12], {}, False),
    ],
)
def test_which_of_dockers_containers_are_steps_of_a_build(tmp_path, image, labels, is_build_step):
    config = {"Image": image, "Labels": labels, "Healthcheck": {"Test": ["NONE"]}}
    put(tmp_path, DOCKERS, {"Name": "/odd_name", "Config": config})
    assert described(tmp_path).is_build_step == is_build_step


def test_a_container_that_was_started_by_its_images_id_has_the_images_name(tmp_path):
    image = f"sha256:{ID}"
    container = {"Name": "/web", "Driver": "overlay2", "Image": image, "Config": {"Image": image}}
    put(tmp_path, DOCKERS, container)
    assert described(tmp_path) == (("web", image, None, None), [], False)
    tags = {"redis": {"redis:7": "sha256:0"}, "nginx": {"nginx:1": image}}
    put(tmp_path, "image/overlay2/repositories.json", {"Repositories": tags})
    assert described(tmp_path).names.image == "nginx:1"


@given(st.recursive(st.none() | st.text(), lambda it: st.dictionaries(st.text(), it), max_leaves=8))
def test_any_list_of_tags_gives_a_short_name_or_none(repositories):
    name = docker.tag_of({"Repositories": repositories}, "a")
    assert name is None or 0 < len(name) <= MAX_NAME
