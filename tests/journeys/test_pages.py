"""The manual holds together: its links, its list of pages, and the commands that it names."""

import re
import shlex

import click
import pytest

from louver.cli import main
from testbed.manual import PAGES, ROOT, commands


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_exist(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text()
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)]
    for line in re.findall(r"^(?:\w+=\S+ )*louver (.*)", "\n".join(commands(page)), re.MULTILINE):
        words, command = shlex.split(line, comments=True), main
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command, resilient_parsing=True), words.pop(0))
            assert command, line
        command.make_parser(click.Context(command, **command.context_settings)).parse_args(words)


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/(\S+\.md)\)", (ROOT / "README.md").read_text().partition("## Docs")[2])
    assert sorted(listed) == [page.name for page in PAGES[2:]]
