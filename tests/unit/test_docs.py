"""The links in the manual, and its generated pages."""

import re

import pytest

from ebph.settings.fields import FIELDS
from installer import manuals
from scripts import reference
from tests.harness import HOME


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize(
    "page", [HOME / "README.md", *HOME.glob("docs/*.md")], ids=lambda it: it.name
)
def test_each_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize("name", reference.PAGES)
def test_a_generated_page_is_up_to_date(name):
    assert (HOME / name).read_text() == reference.page(name), "Run `make docs`."


def test_the_reference_has_every_setting():
    listed = re.findall(r"^\| `(\w+)` \|", (HOME / "docs/settings.md").read_text(), re.MULTILINE)
    assert listed == list(FIELDS)


@pytest.mark.parametrize("program", manuals.commands())
def test_the_reference_has_every_command_and_option(program):
    text, parser = (HOME / "docs/commands.md").read_text(), manuals.parser_of(program)
    for each in [parser, *manuals.subparsers(parser)]:
        assert f"# {each.prog.split()[-1]}" in text
        for option in re.findall(r"^  (?:-\w.*?, )?(--[\w-]+)", each.format_help(), re.MULTILINE):
            assert re.search(rf"[`/]{option}[` ]", text), option
