"""What is found in settings of an unknown syntax."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.host.surroundings.units import parse_declared
from ebph.model.changes.configuration import MAX_PATHS, mentions_in


@pytest.mark.parametrize(
    ("text", "address", "is_listener"),
    [
        ("listen 8443 ssl;", "0.0.0.0", True),
        ("Listen *:8443", "[::]", True),
        ("8443 inet n - y - - smtpd", "0.0.0.0", True),
        ("proxy_pass http://10.0.0.7:8443/;", "10.0.0.7", False),
        ("url = https://LOCALHOST:8443", "[::1]", False),
        ("a.example smtp:[10.0.0.7]:8443", "10.0.0.7", False),
        ("server=192.0.2.1#8443", "192.0.2.1", False),
        ("server [2001:db8::1]:8443", "[2001:db8::1]", False),
        ('{"host": "10.0.0.7",\n"db_port": 8443}', "10.0.0.7", False),
    ],
)
def test_an_endpoint(text, address, is_listener):
    mentions = mentions_in(text.encode())
    assert mentions.has_endpoint(address, "8443", is_listener=is_listener)
    assert not mentions.has_endpoint(address, "443", is_listener=is_listener)
    assert not mentions.has_endpoint("203.0.113.9", "8443", is_listener=False)


@pytest.mark.parametrize(
    "content",
    [
        b"# port 8443",
        b"a = b # port 8443",
        b"; port=8443",
        b"export 8443",
        b"#!/bin/sh\nport=8443",
        b"\0port 8443",
    ],
)
def test_comments_scripts_binaries_and_other_numbers_name_nothing(content):
    assert not mentions_in(content).has_endpoint("0.0.0.0", "8443", is_listener=True)


def test_paths_and_their_folders():
    mentions = mentions_in(b'root "/srv/blog/";\nlog=/var/app/*.log http://a/b/c\nhome /srv /a/$x')
    assert {"/srv/blog", "/var/app", "/srv", "/a"} <= mentions.paths
    assert not any(it.endswith("/b/c") for it in mentions.paths)
    assert mentions.has_folder_of("/srv/blog/a/b")
    assert not mentions.has_folder_of("/srv/blogger/a")


LINES = st.lists(
    st.sampled_from(["port = 80", "root /srv/a", "# x", "", "80 inet n", "a 10.0.0.1:5"])
)


@given(LINES, st.sampled_from(["\r\n", "\r", "\r\n\r\n"]))
def test_a_file_reads_alike_however_it_was_saved(lines, ending):
    saved = "\ufeff" + ending.join(lines) + ending
    assert mentions_in(saved.encode()) == mentions_in("\n".join(lines).encode())


@given(st.binary() | st.text("/:[]#;*$ \n01af.port", max_size=300).map(str.encode))
def test_any_content_is_read(content):
    paths = mentions_in(content).paths
    assert len(paths) <= MAX_PATHS
    assert all(it.startswith("/") for it in paths)


def test_the_folders_that_a_unit_declares():
    folders = parse_declared("RuntimeDirectory=a b/c\nStateDirectory=d\nLogsDirectory=\nOther=e\n")
    assert folders == ("/run/a", "/run/b/c", "/var/lib/d", "/var/lib/private/d")
