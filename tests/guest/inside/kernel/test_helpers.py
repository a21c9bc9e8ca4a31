"""Programs that the kernel starts by itself, such as modprobe or the handler of core dumps."""

from contextlib import contextmanager
from pathlib import Path

from tests.harness import WHOLE_HOST, run, wait_for
from tests.reference import Reference

CALLS = [39, 110, 102]


@contextmanager
def handling_core_dumps(command):
    setting = Path("/proc/sys/kernel/core_pattern")
    before = setting.read_text()
    setting.write_text("|" + " ".join(map(str, command)))
    try:
        yield
    finally:
        setting.write_text(before)


def test_a_program_that_the_kernel_starts_has_the_same_calls(own, play, tmp_path):
    own.start(under=WHOLE_HOST)
    reference = Reference()
    run(play, *CALLS)
    reference.play(CALLS)
    of_one_run = reference.profile.train_count
    with handling_core_dumps([play, *CALLS]):
        run("sh", "-c", "kill -SEGV $$", check=False)
    reference.play(CALLS)
    wait_for(lambda: own.inspect(play)["train_count"] > of_one_run and not own.threads(tmp_path))
    reference.assert_matches(own.inspect(play))
