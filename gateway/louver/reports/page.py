"""A report as one HTML page that loads nothing and runs nothing, or as lines for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Final, NamedTuple

_OPENING: Final = b'<!doctype html>\n<html lang="en">\n<meta name="generator" content="Louver">'


class Plot(NamedTuple):
    """A bar for each label in each series. The values are shares of 1."""

    title: str
    labels: Sequence[str]
    series: Mapping[str, Sequence[float]]


class Curves(NamedTuple):
    """A line for each series, through points whose x and y run from 0 to 1, as do the places of the ticks."""

    title: str
    x_title: str
    y_title: str
    x_ticks: Mapping[str, float]
    y_ticks: Mapping[str, float]
    series: Mapping[str, Sequence[tuple[float, float]]]


class Section(NamedTuple):
    """`facts` maps what was measured to its figure. The first row of `table` is its header.

    With `told`, the notes matter enough to be in the summary too.
    """

    title: str
    facts: Mapping[str, str] = {}
    notes: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    plots: Sequence[Plot] = ()
    told: bool = False
    curves: Sequence[Curves] = ()


class Page(NamedTuple):
    title: str
    subtitle: str
    sections: Sequence[Section]

    def html(self) -> bytes:
        from jinja2 import Environment, StrictUndefined

        pages = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        template = pages.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
        return _OPENING + template.render(page=self, percent=percent).encode(errors="replace")

    def summary(self) -> Iterator[str]:
        for section in self.sections:
            if section.facts:
                yield section.title
                yield from (f"  {what}: {figure}" for what, figure in section.facts.items())
                yield from (f"  {note}" for note in section.notes if section.told)


def is_page(path: Path) -> bool:
    """Whether that file is a report that Louver wrote."""
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING


def percent(share: float) -> str:
    """Never rounded to none or to all."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}".replace(".0%", "%")
