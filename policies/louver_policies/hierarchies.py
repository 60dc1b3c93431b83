"""Reads a hierarchy for `generalize`: a CSV file with one row for each value, coarser to the right.

Its separator is worked out from all its rows; where two fit equally well, it is refused.
"""

import csv
import io
from pathlib import Path

from louver_policies.reading import Unreadable, read_text

_SEPARATORS = ",;\t|"

_Rows = dict[int, list[str]]


def read_ancestors(path: Path, level: int) -> tuple[tuple[str, str], ...]:
    """Each value with its ancestor at `level`, sorted. Raises `Unreadable`."""
    return tuple(sorted((cells[0], cells[level]) for cells in read_hierarchy(path, level)))


def read_hierarchy(path: Path, level: int = 0) -> list[list[str]]:
    """Each value and then its ancestors, which must reach `level`. Raises `Unreadable`.

    With no level to reach, a title is just a value that nobody has, and a row for NULL is passed over.
    """
    rows = {line: cells for line, cells in _rows(read_text(path)).items() if level or cells[0]}
    lines: dict[str, int] = {}
    for line, cells in rows.items():
        value = cells[0]
        if not value:
            raise Unreadable(f"has no value in the first column of line {line}")
        if len(cells) <= level or not cells[level]:
            raise Unreadable(
                f'has no level {level} for "{value}" on line {line}; each row is a value and then its '
                "ancestors, with no titles or notes between"
            )
        if lines.setdefault(value, line) != line:
            raise Unreadable(f'lists "{value}" twice, on lines {lines[value]} and {line}')
    return list(rows.values())


def _rows(text: str) -> _Rows:
    if "\0" in text:
        raise Unreadable("is not UTF-8 text; save it as UTF-8")
    readings, broken = [], None
    for separator in _SEPARATORS:
        try:
            readings.append(_split(text, separator))
        except Unreadable as error:
            broken = broken or error
    readings.sort(key=_fit, reverse=True)
    if not readings or not _fit(readings[0])[0]:
        raise broken or Unreadable("has no row with a value and an ancestor, separated by , ; | or a tab")
    if len(readings) > 1 and _fit(readings[0]) == _fit(readings[1]):
        raise Unreadable("can be split in two ways; put quotes around cells that hold , ; or |")
    return readings[0]


def _fit(rows: _Rows) -> tuple[float, int]:
    """The share of rows that the separator splits, then how many end in the usual root."""
    split = [cells for cells in rows.values() if len(cells) > 1]
    return len(split) / (len(rows) or 1), sum(cells[-1] == "*" for cells in split)


def _split(text: str, separator: str) -> _Rows:
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows: _Rows = {}
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            # Excel reads a first line such as "sep=;" as the name of the separator.
            if cells and not (reader.line_num == 1 and cells[0].lower().startswith("sep=")):
                rows[reader.line_num] = cells
    except csv.Error as error:
        raise Unreadable(f"is not valid CSV on line {reader.line_num}: {error}") from None
    return rows
