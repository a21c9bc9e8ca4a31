"""The list of commands in `ebph-admin --help`."""

import re

from ebph.cli.admin import HEADINGS, build_parser
from installer.manuals import subparsers


def test_each_command_has_one_line_under_a_heading(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("NO_COLOR", "1")
    parser = build_parser()
    groups = dict(re.findall(r"^([A-Z].*):\n((?: {4}.*\n)+)", parser.format_help(), re.MULTILINE))
    assert list(groups) == list(HEADINGS.values())
    assert "\n    accept " in groups["Deal with incidents"]
    entries = re.split(r"^ {4}(?=\S)", "".join(groups.values()), flags=re.MULTILINE)[1:]
    names, summaries = zip(*(entry.split(maxsplit=1) for entry in entries), strict=True)
    assert list(names) == [each.prog.split()[1] for each in subparsers(parser)]
    assert [each for each in summaries if each.count("\n") > 1] == []
