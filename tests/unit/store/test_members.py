import os
import subprocess

from hypothesis import given
from hypothesis import strategies as st

from ebph.store import members
from ebph.store.reading import DamagedError
from ebph.store.seal import seal, unseal


def test_only_processes_that_still_run_are_remembered(tmp_path):
    assert members.read(tmp_path) == {}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as ended:
        content = members.encode({os.getpid(): "/srv/a,[b\n", ended.pid: "/bin/cat"})
    (tmp_path / members.FILE_NAME).write_bytes(content)
    assert members.read(tmp_path) == {os.getpid(): "/srv/a,[b\n"}
    fields = unseal("members", 1, content) | {"boot": "another"}
    (tmp_path / members.FILE_NAME).write_bytes(seal("members", 1, fields))
    assert members.read(tmp_path) == {}


@given(st.lists(st.lists(st.none() | st.integers(-9, 2**62) | st.text(max_size=3), max_size=4)))
def test_any_content_is_read_or_called_damaged(tmp_path_factory, rows):
    folder, fields = tmp_path_factory.getbasetemp(), unseal("members", 1, members.encode({}))
    (folder / members.FILE_NAME).write_bytes(seal("members", 1, fields | {"members": rows}))
    try:
        assert all(isinstance(name, str) for name in members.read(folder).values())
    except DamagedError as error:
        assert "list of processes" in str(error)
