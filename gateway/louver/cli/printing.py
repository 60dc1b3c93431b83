"""What commands print. No value can steer the terminal, and none is cut short to fit it."""

import os
import re
import sys
from collections.abc import Iterable, Sequence

import click
from rich.cells import cell_len

from louver.errors import FORBIDDEN, SPENT, WRITE
from louver.pipeline.bugs import shown
from louver_policies.problems import PolicyError

_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDEST_PADDED = 60


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def notice(text: str) -> None:
    click.echo("\n".join(map(printable, text.split("\n"))), err=True)


def report(error: Exception) -> None:
    if isinstance(error, PolicyError):
        notice(str(error))
        return
    if isinstance(error, OSError) and error.errno:
        notice(f"error: {os.strerror(error.errno)}")
        return
    error = shown(error)
    label = "refused" if error.sqlstate in (FORBIDDEN, SPENT, WRITE) else "error"
    notice(f"{label}: {error.message} (SQLSTATE {error.sqlstate})")
    if error.hint:
        notice(f"hint: {error.hint}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class Table:
    """Prints rows as they come. The first rows settle the widths, and a wider cell pushes its line out."""

    def __init__(self, header: Sequence[str], right: Sequence[bool] = ()) -> None:
        self._header = [printable(name) for name in header]
        self._right = right or [False] * len(header)
        self._widths: list[int] | None = None

    def print(self, rows: Iterable[Sequence[str]]) -> None:
        lines = [[printable(cell) for cell in row] for row in rows]
        if self._widths is None:
            columns = zip(self._header, *lines, strict=True)
            self._widths = [min(max(map(cell_len, column)), _WIDEST_PADDED) for column in columns]
            lines[:0] = [self._header, ["-" * width for width in self._widths]]
        sys.stdout.writelines(f"{self._line(cells, self._widths)}\n" for cells in lines)
        sys.stdout.flush()

    def _line(self, cells: list[str], widths: list[int]) -> str:
        padded = []
        for cell, width, right in zip(cells, widths, self._right, strict=True):
            padding = " " * (width - cell_len(cell))
            padded.append(padding + cell if right else cell + padding)
        return "  ".join(padded).rstrip()
