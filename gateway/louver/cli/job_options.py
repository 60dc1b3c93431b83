"""The options that `release`, `train`, `predict` and `assess` share, so that each reads the same in all."""

import csv
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Final

import click

Option = Callable[[Any], Any]

FILE: Final = click.Path(dir_okay=False, path_type=Path)
FORMAT: Final = click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True
)
SPEND: Final = click.option(
    "--spend", metavar="N", help="Pay N ordinary queries, for less noise. [default: 1]"
)
# For commands that need neither, as scripts pass them to every command.
UNUSED_HOME: Final = click.option("--policy", "--state", hidden=True, multiple=True, expose_value=False)


def listed(name: str, help: str, metavar: str = "A,B", **settings: Any) -> Option:
    """An option that lists names. It may be repeated, and a name with a comma goes in double quotes."""
    return click.option(name, metavar=metavar, multiple=True, callback=_split, help=help, **settings)


def with_options(*options: Option) -> Option:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _split(_: click.Context, __: click.Parameter, lists: Sequence[str]) -> list[str]:
    rows = (row for text in lists for row in csv.reader(text.splitlines(), skipinitialspace=True))
    names = [name for row in rows for part in row if (name := part.strip())]
    if lists and not names:
        raise click.BadParameter("it lists nothing")
    return names
