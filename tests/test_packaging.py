"""Each way to install gives working commands outside the checkout."""

import hashlib
import json
import os
import re
import shutil
import sys
import tarfile

import pytest

from ebph.settings.fields import Settings
from ebph.settings.sources import parse_file
from installer import deb, image
from installer.manuals import commands
from tests.guest.machine import checkout_files
from tests.harness import HOME, Daemon, run


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The project's files as a repository, with a wheel and an sdist built from them."""
    folder = tmp_path_factory.mktemp("source")
    for name in checkout_files():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(HOME / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "commit",
        "-m.",
        cwd=folder,
    )
    run(sys.executable, "-m", "build", cwd=folder)
    return folder


def assert_detects(bin_directory, tmp_path, anomaly):
    for name in commands():
        assert run(bin_directory / name, "--version", cwd="/").stdout.startswith("ebpH")
    daemon = Daemon(tmp_path / "root", bin_directory)
    try:
        daemon.start()
        run(anomaly)
        daemon.admin("normalize", anomaly)
        run(anomaly, "please")
        assert len(daemon.events("anomaly", anomaly)) == 1
        daemon.admin("stop")
    finally:
        daemon.kill()


@pytest.mark.parametrize("form", ["*.whl", "*.tar.gz", "git"])
def test_pip_in_an_ordinary_virtual_environment(source, tmp_path, program, form):
    run("/usr/bin/python3", "-m", "venv", "--without-pip", tmp_path / "venv")
    [target] = [f"git+file://{source}"] if form == "git" else source.glob(f"dist/{form}")
    run(sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python", "install", target)
    assert_detects(tmp_path / "venv/bin", tmp_path, program("anomaly"))


def test_make_install_and_uninstall(tmp_path, program):
    stage = tmp_path / "stage"
    run("make", "install", f"DESTDIR={stage}", cwd=HOME)
    assert_detects(stage / "usr/local/bin", tmp_path, program("anomaly"))

    settings = stage / "etc/ebpH/ebph.toml"
    uncommented = re.sub(r"^#(?=\w)", "", settings.read_text(), flags=re.MULTILINE)
    assert uncommented != settings.read_text()
    assert parse_file(uncommented.encode()) == Settings()
    share = stage / "usr/local/share"
    for page in share.glob("man/*/*"):
        shown = run("man", "--warnings", "--local-file", page)
        assert ("SEE ALSO" in shown.stdout, shown.stderr) == (True, "")
    completing = (
        f". {share}/bash-completion/completions/ebph-admin; COMP_WORDS=(ebph-admin ins); "
        "COMP_CWORD=1; _shtab_ebph_admin; echo $COMPREPLY"
    )
    assert run("bash", "-c", completing).stdout == "inspect\n"

    settings.write_text("anomaly_limit = 5\n")
    run("make", "install", f"DESTDIR={stage}", cwd=HOME)
    run("make", "uninstall", f"DESTDIR={stage}", cwd=HOME)
    notify = settings.with_name("notify.toml")
    assert {path for path in stage.rglob("*") if not path.is_dir()} == {settings, notify}
    assert notify.stat().st_mode & 0o777 == 0o600
    assert settings.read_text() == "anomaly_limit = 5\n"


def test_the_daemon_installs_where_textual_cannot_be_fetched(source, tmp_path, program):
    offline = os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    result = run("make", "install", f"DESTDIR={tmp_path}/stage", cwd=source, env=offline)
    assert "ebph-top will not start" in result.stderr
    assert_detects(tmp_path / "stage/usr/local/bin", tmp_path, program("anomaly"))
    assert "pip" not in run("make", "--dry-run", "--always-make", "run", "demo", cwd=source).stdout


def test_lintian_finds_no_error_in_the_package(tmp_path):
    run("lintian", "--fail-on", "error", deb.build(tmp_path))


def test_the_manifest_and_the_manual_name_the_image_that_is_built():
    for path in ("kubernetes/ebphd.yaml", "docs/containers.md"):
        assert set(re.findall(r"localhost/ebph:\S+", (HOME / path).read_text())) == {image.NAME}


def test_every_part_of_an_image_is_under_its_digest(tmp_path):
    (tmp_path / "layer").write_bytes(b"files")
    image.pack(tmp_path / "layer", tmp_path / "image")
    with tarfile.open(tmp_path / "image") as archive:

        def blob(descriptor):
            content = archive.extractfile(f"blobs/{descriptor['digest'].replace(':', '/')}").read()
            digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
            assert (digest, len(content)) == (descriptor["digest"], descriptor["size"])
            return content

        manifest = json.loads(blob(json.load(archive.extractfile("index.json"))["manifests"][0]))
        assert [blob(layer) for layer in manifest["layers"]] == [b"files"]
        assert "EBPH_HOST=/host" in json.loads(blob(manifest["config"]))["config"]["Env"]
