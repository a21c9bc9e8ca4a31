"""Export, import, diff and merge; and the typed client."""

import os
from dataclasses import replace
from pathlib import Path

from ebph.store import bundle
from ebph.store.seal import seal, unseal
from ebph.wire import replies
from tests.capped import MIB, tiny_profile
from tests.harness import BIN, assert_one_line, at_pause, run, running, wait_for


def unique(path, mark):
    """Content that no other test's program has."""
    path.write_bytes(path.read_bytes() + str(mark).encode())
    return path


def exported(daemon, path, file, *words):
    daemon.train(path, *words)
    daemon.admin("export", path, "-o", file)
    daemon.ask("delete", path)
    return file


def test_train_on_two_hosts_merge_and_detect_at_the_first_run(daemon, play, tmp_path):
    unique(play, tmp_path)
    files = [exported(daemon, play, tmp_path / str(call), 39, call) for call in (102, 104)]
    lines = run(BIN / "ebph-admin", "diff", *files).stdout.splitlines()
    assert {"- getuid after getpid at 1", "+ getgid after getpid at 1"} < set(lines)
    run(BIN / "ebph-admin", "merge", *files, "-o", tmp_path / "both")
    assert "normal" in daemon.admin("import", tmp_path / "both").stdout
    assert daemon.admin("diff", tmp_path / "both", play, "--json").stdout == "[]\n"
    for call in (110, 102, 104):
        run(play, 39, call)
    assert [event["sequence"][-1] for event in daemon.events("anomaly", play)] == ["getppid"]
    assert daemon.events("command")[-1]["command"] == "import"


def test_matching_by_content_or_by_to(daemon, program, tmp_path):
    first, elsewhere = (unique(program("play", name), tmp_path) for name in ("first", "elsewhere"))
    file = exported(daemon, first, tmp_path / "file", 39)
    unique(first, "changed")
    assert "waiting" in daemon.admin("import", file).stdout
    run(elsewhere, 39)
    wait_for(lambda: daemon.inspect(elsewhere)["status"] == "normal")

    run(first, 110)
    assert daemon.inspect(first)["status"] == "training"
    daemon.admin("import", file, "--to", first)
    profile = daemon.inspect(first)
    assert profile["test"] == daemon.inspect(elsewhere)["test"]
    assert ["getppid", "execve", [4]] in profile["train"]
    daemon.ask("lock", first)
    assert_one_line(daemon.admin("import", file, "--to", first, check=False), 1, "locked")


def test_an_import_that_waited_takes_away_neither_pairs_nor_a_lock(daemon, program, tmp_path):
    play, upgrade = unique(program("play"), tmp_path), unique(program("play", "next"), tmp_path)
    unique(upgrade, "upgraded")
    run(upgrade, 110)
    daemon.admin("export", upgrade, "-o", tmp_path / "training")
    daemon.ask("delete", upgrade)
    content = upgrade.read_bytes()
    upgrade.unlink()
    daemon.train(play, 39, then="lock")
    before = daemon.inspect(play)
    assert "waiting" in daemon.admin("import", tmp_path / "training").stdout
    play.write_bytes(content)
    run(play, 39)
    [event] = wait_for(lambda: daemon.events("executable_replaced", play))
    after = daemon.inspect(play)
    assert (event["status"], after["status"], after["test"]) == ("locked", "locked", before["test"])
    assert ["getppid", "execve", [4]] in after["train"]


def test_a_bad_file_changes_nothing(daemon, play, tmp_path):
    good = exported(daemon, unique(play, tmp_path), tmp_path / "good", 39)
    run("true")
    run("sh", "-c", ":")
    daemon.admin("export", "--all", "-o", tmp_path / "all")
    whole = (tmp_path / "all").read_bytes()
    assert bundle.unpack(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n\r\n")) == bundle.unpack(
        whole
    )
    foreign = unseal("profile", 1, good.read_bytes()) | {"architecture": "aarch64"}
    for content, cause in (
        (seal("profile", 1, foreign), "for aarch64"),
        (whole[:-20], "checksum"),
        (whole[: whole.rindex(b"ebpH profile")], "of its"),
        (b"", "empty"),
    ):
        (tmp_path / "bad").write_bytes(content)
        assert_one_line(daemon.admin("import", good, tmp_path / "bad", check=False), 1, cause)
        assert daemon.profiles(play) == []


def test_a_profile_from_replay(daemon, play, tmp_path):
    run("strace", "-f", "-o", tmp_path / "trace", play, 39)
    daemon.ask("delete", play)
    run(BIN / "ebph-replay", "train", tmp_path / "trace", "-o", tmp_path / "file")
    assert_one_line(daemon.admin("import", tmp_path / "file", check=False), 1, "--to")
    daemon.admin("import", tmp_path / "file", "--to", play)
    run(play, 39, 110)
    assert len(daemon.events("anomaly", play)) == 1


def test_the_client(daemon, play):
    client = daemon.client
    run(play, 39)
    assert client.change("lock", play).endswith("is locked")
    stream = client.subscribe(["incident"])
    run(play, 110)
    event = next(each for each in stream if each["path"] == str(play))
    assert client.incident(event["id"])["evidence"]["calls"][0]["call"] == "getppid"
    assert client.accept(event["id"]).startswith("Accepted")
    assert ["getppid", "execve", [4]] in client.inspect(event["key"])["test"]
    with running(play, ".") as process:
        at_pause(process)
        [row] = [row for row in client.processes() if row["pid"] == process.pid]
    for kind, reply in {
        replies.Status: client.status(),
        replies.Process: row,
        replies.Inspection: client.inspect(play),
        replies.Incident: client.incidents()[0],
    }.items():
        assert kind.__required_keys__ <= reply.keys()


def test_imports_that_all_name_one_file_have_it_hashed_once(own, play, tmp_path):
    def bytes_read():
        return int(Path(f"/proc/{own.pid}/io").read_text().split()[1])

    os.truncate(play, 16 * MIB)
    profiles = [
        replace(each, executable=replace(each.executable, path=str(play)))
        for each in map(tiny_profile, range(20))
    ]
    (tmp_path / "file").write_bytes(bundle.pack(profiles))
    own.start()
    before = bytes_read()
    own.ask("import", files=[str(tmp_path / "file")])
    assert bytes_read() - before < 64 * MIB
