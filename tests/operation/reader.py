"""A workload that reads whichever file it is told to."""

from contextlib import contextmanager

from tests.harness import at_pause, running

_SCRIPT = '#!/bin/sh\nwhile printf . && read -r name; do read -r line < "$name"; done\n'


@contextmanager
def reader(path):
    """Runs a new script at `path`, and gives a function that has it read a new file."""

    def read(file):
        file.write_text("decoy\n")
        process.stdin.write(bytes(file) + b"\n")
        at_pause(process)

    path.write_text(_SCRIPT)
    path.chmod(0o755)
    with running(path) as process:
        at_pause(process)
        yield read
