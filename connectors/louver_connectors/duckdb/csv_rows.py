"""Splits a CSV file into its header and rows of text.

No row that holds data is ever skipped, padded or cut: a file that is not one table is `Unreadable`.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Final, TextIO
from unicodedata import normalize

Row = tuple[int, list[str]]

SEPARATORS: Final = ",;\t|"
MAX_FIELD: Final = 16 * 2**20
MAX_COLUMNS: Final = 1600

_SAMPLE_LINES: Final = 200
_SEPARATOR_LINE: Final = re.compile(r"sep=(.)\s*")
# An email, a date or a decimal is no column's name. Years are, so whole numbers count only when first.
_VALUE: Final = re.compile(r"\S+@\S+\.\w+|\d{1,4}([-/.])\d\d?\1\d{1,4}|-?\d+[.,]\d+")
_CAUSES: Final = {
    "unexpected end of data": "a quote opened here is never closed",
    "expected after": 'text follows a closing quote; write a quote inside a field as ""',
    "field larger": f"a field is longer than {MAX_FIELD // 2**20} MiB, or a quote is never closed",
}

csv.field_size_limit(MAX_FIELD)


class Unreadable(Exception):
    """Why a file is no table. It names places in the file, never what they hold."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause if line is None else f"line {line}: {cause}")


class CsvRows:
    """`names` are the header's, empty where it has none. Iterating gives each row after its line number.

    `blanks` gathers the lines that are passed over although they have fields, all of them empty.
    """

    def __init__(self, file: TextIO) -> None:
        sample = list(islice(file, _SAMPLE_LINES))
        if sample and (stated := _SEPARATOR_LINE.fullmatch(sample[0])):
            self.separator, sample[0] = stated[1], "\n"
        else:
            self.separator = max(SEPARATORS, key=lambda separator: _regularity(sample, separator))
        self.blanks: list[int] = []
        rows = _rows(chain(sample, file), self.separator, self.blanks)
        first = list(islice(rows, _SAMPLE_LINES))
        start = _header_position(first)
        self.header_line, self.names = first[start][0], _names(*first[start])
        self._rows = chain(first[start + 1 :], rows)

    def __iter__(self) -> Iterator[Row]:
        width = len(self.names)
        needed = _reach(self.names)
        for row in self._rows:
            line, cells = row
            if len(cells) != width:
                if len(cells) < needed or _reach(cells) > width:
                    raise Unreadable(f"the row has {len(cells)} fields, but the header has {needed}", line)
                row = line, (cells + [""] * width)[:width]
            yield row


def undecodable_line(path: Path) -> int:
    with path.open(encoding="utf-8", errors="replace") as file:
        return next((number for number, line in enumerate(file, 1) if "\ufffd" in line), 1)


def _rows(lines: Iterable[str], separator: str, blanks: list[int], *, strict: bool = True) -> Iterator[Row]:
    """The rows that are not empty."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            joined = "".join(cells)
            if "\0" in joined:
                raise Unreadable("it holds a NUL character; save the file as UTF-8 text", line)
            if joined.strip():
                yield line, cells
            elif cells:
                blanks.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        cause = next((cause for text, cause in _CAUSES.items() if text in str(error)), "it is not valid CSV")
        raise Unreadable(cause, line) from None


def _regularity(sample: list[str], separator: str) -> tuple[int, bool, int]:
    """How many lines `separator` cuts into the same number of fields, whether the first is one, how many."""
    widths = [len(cells) for _, cells in _rows(sample, separator, [], strict=False)]
    counts = Counter(width for width in widths if width > 1)
    # A separator that cuts only a few lines is punctuation inside a single column.
    if counts.total() * 2 < len(widths) and widths[0] == 1:
        return 0, False, 0
    return max(((n, width == widths[0], width) for width, n in counts.items()), default=(0, False, 0))


def _reach(cells: list[str]) -> int:
    """The number of fields up to the last that is not empty."""
    return max((position for position, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _header_position(rows: list[Row]) -> int:
    """Passes over titles, and over notes of a label and a value that an empty line sets apart."""
    if not rows:
        raise Unreadable("the file is empty")
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    wide = next((position for position, count in enumerate(filled) if count > 2), 0)
    if wide and rows[wide][0] > rows[wide - 1][0] + 1 and _is_header(rows[wide][1]):
        return wide
    start = next((position for position, count in enumerate(filled) if count > 1), 0)
    # A lone name after an empty field heads a table with an index column, and is no title.
    return start if rows[0][1][0].strip() and _is_header(rows[start][1]) else 0


def _is_header(cells: list[str]) -> bool:
    return not (cells[0].strip().isdigit() or any(_VALUE.fullmatch(cell.strip()) for cell in cells))


def _names(line: int, cells: list[str]) -> list[str]:
    if len(cells) > MAX_COLUMNS:
        raise Unreadable(f"there are more than {MAX_COLUMNS} columns", line)
    if not _is_header(cells):
        raise Unreadable("the first row holds values; add a header that names the columns", line)
    names = [normalize("NFC", " ".join(cell.split())) for cell in cells]
    seen: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if name and seen.setdefault(name.lower(), position) != position:
            raise Unreadable(f"columns {seen[name.lower()]} and {position} have the same name", line)
    return names
