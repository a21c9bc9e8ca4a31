"""Naming a workload by its first program."""

import posixpath
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.model.workloads.naming import (
    END_BYTES,
    INTERPRETERS,
    LAUNCHERS,
    MAX_ARGUMENT_BYTES,
    MAX_NAME,
    SHELLS,
    abridged,
    is_launcher,
    job_command,
    tree_name,
)

ITSELF = None
NAMES = [
    ("nginx -c nginx.conf", ITSELF),
    ("python3.11 app.py --port 1", "/srv/app.py"),
    ("python3.13t -W ignore -Xutf8 -uB ../lib/./app.py", "/lib/app.py"),
    ("python3 -um http.server 80", "http.server"),
    ("python3 -mhttp.server", "http.server"),
    ("python3 --check-hash-based-pycs never -- -odd.py", "/srv/-odd.py"),
    ("python3 //opt//app.py", "/opt/app.py"),
    ("python3 -Ic pass app.py", ITSELF),
    ("python3 - app.py", ITSELF),
    ("python3 -m", ITSELF),
    ("python3-config app.py", ITSELF),
    ("perl5.36.0 -I lib -Mfeature=say -wT app.pl", "/srv/app.pl"),
    ("perl -lne print log", ITSELF),
    ("ruby3.1 -r json -C sub -W:no-deprecated app.rb", "/srv/sub/app.rb"),
    ("node --require ./hook.js --max-old-space-size=64 --title x index.js", "/srv/index.js"),
    ("node --eval=1 word", ITSELF),
    ("php8.2 -d a=b -c php.ini -f worker.php", "/srv/worker.php"),
    ("php -S 127.0.0.1:80 -t public router.php", "/srv/router.php"),
    ("php -r echo", ITSELF),
    ("php-fpm8.2 --fpm-config /etc/fpm.conf", ITSELF),
    ("java -Xmx1g -Dcp=x @options -jar -server app.jar", "/srv/app.jar"),
    ("java -cp a:b --add-opens x/y=z org.example.Main run", "org.example.Main"),
    ("java -p mods --module=app/org.Main", "app/org.Main"),
    ("java @app.args", "/srv/app.args"),
    ("java @app.args serve", "/srv/app.args"),
    ("java @options org.example.Main", "org.example.Main"),
    ("python3 -m gunicorn --preload shop:app", "gunicorn shop:app"),
    ("java --source 17 Main.java", "/srv/Main.java"),
    ("lua5.4 -l lib -e x=1 app.lua", "/srv/app.lua"),
    ("ld-linux-x86-64.so.2 --library-path lib bin/app -v", "/srv/bin/app"),
    ("ld-musl-aarch64.so.1 -- /bin/app", "/bin/app"),
    ("bash -euo pipefail +x --norc job.sh -c", "/srv/job.sh"),
    ("dash - job.sh", "/srv/job.sh"),
    ("busybox sh job.sh", "/srv/job.sh"),
    ("busybox httpd -f", "/bin/busybox httpd"),
]
PROGRAMS = st.sampled_from(sorted({f"/bin/{line.split()[0]}" for line, _ in NAMES}))
WORDS = st.sampled_from(sorted({word for line, _ in NAMES for word in line.split()}))
ARGUMENTS = st.lists(WORDS | st.text("-+@=/.cemoé\udcff ", max_size=5) | st.just("é" * 250))


@pytest.mark.parametrize(("line", "name"), NAMES)
def test_a_tree_is_named_by_what_it_runs(line, name):
    base, *_ = arguments = line.split()
    assert tree_name(f"/bin/{base}", arguments, "/srv") == (name or f"/bin/{base}")
    assert not is_launcher(f"/bin/{base}", arguments)
    if name:
        assert any(fnmatchcase(base, each) for each in INTERPRETERS + SHELLS)


@pytest.mark.parametrize(
    "line", ["env A=b app", "sh", "sh -ec app", "bash -oc posix app", "bash -s a", "busybox env a"]
)
def test_launchers(line):
    assert is_launcher(f"/bin/{line.split()[0]}", line.split())


def test_a_program_cannot_pass_for_a_launcher_by_its_arguments():
    assert not is_launcher("/bin/app", ["env"])
    assert is_launcher("/bin/busybox", ["-sh"])
    assert not set(LAUNCHERS) & set(SHELLS)


@pytest.mark.parametrize("arguments", [[], ["app: worker process"], ["app", "", ""], ["app", " "]])
def test_a_title_leaves_the_interpreter(arguments):
    assert tree_name("/bin/perl", arguments, "/srv") == "/bin/perl"


@given(PROGRAMS, ARGUMENTS, st.sampled_from(["/", "", "/srv", "/long" * 200]))
def test_any_arguments_give_a_bounded_name(program, arguments, cwd):
    name = tree_name(program, arguments, cwd)
    assert 0 < len(name) <= MAX_NAME
    assert not (is_launcher(program, arguments) and posixpath.basename(program) == "nginx")


@given(st.integers(900, 5000), st.integers(0, 400))
def test_a_long_class_path_does_not_hide_the_main_class(length, after):
    line = "\0".join(["java", "-cp", "x" * length, "org.example.Main", "y" * after, ""]).encode()
    from_event = abridged(line[:MAX_ARGUMENT_BYTES], line[-END_BYTES:], len(line))
    assert from_event == abridged(line, line, len(line))
    assert tree_name("/bin/java", from_event, "/") == "org.example.Main"


def test_what_is_left_out_of_a_command_line_names_nothing():
    line = b"python3\0" + b"x" * 2000 + b".py\0"
    assert tree_name("/bin/python3", abridged(line, line, len(line)), "/") == "/bin/python3"


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("python3 /bin/serve -w 4 shop.wsgi:application", "/bin/serve shop.wsgi:application"),
        (
            "python3 /bin/serve -b localhost:80 shop:create_app('s3cret')",
            "/bin/serve shop:create_app",
        ),
        ("python3 /bin/serve --auth alice:s3cret", "/bin/serve"),
    ],
)
def test_an_entry_point_joins_the_name_of_a_script(line, name):
    assert tree_name("/bin/serve", line.split(), "/", is_script=True) == name


@pytest.mark.parametrize(
    ("program", "arguments", "command"),
    [
        ("/bin/dash", ["/bin/sh", "-c", " cd /  &&\tbackup"], "cd / && backup"),
        ("/bin/dash", ["sh"], None),
        ("/bin/mail", ["mail", "-s", "done"], "/bin/mail"),
    ],
)
def test_a_job_is_named_by_its_command(program, arguments, command):
    assert job_command(program, arguments, is_script=False) == command
