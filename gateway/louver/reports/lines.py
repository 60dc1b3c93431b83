"""Columns of text as lines of a file.

In CSV, NULL is an empty cell, and text that a spreadsheet would run as a formula gets an apostrophe first.
"""

import re
from collections.abc import Sequence
from typing import Final

import pyarrow as pa
import pyarrow.compute as pc

from louver_connectors.batches.cells import contents
from louver_connectors.types import SqlType
from louver_connectors.values.columns import joined

# Arrow's RE2 and Python's re both read these, and must agree on them.
_FORMULA: Final = "^[\t\r\n]|^[\t\n\f\r ]*[-=+@\uff1d\uff0b\uff0d\uff20]"
_NEGATIVE_NUMBER: Final = r"^-[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?$"
_NEEDS_QUOTES: Final = r'^$|[",;\t\r\n]'
_is_formula, _needs_quotes = re.compile(_FORMULA).match, re.compile(_NEEDS_QUOTES).search
# Booleans, numbers, dates and intervals: the types whose text nobody chooses freely.
_NEVER_FORMULAS: Final = frozenset("BNDT")


def lines(before: str, cells: list[pa.StringArray], after: str, rows: int) -> bytes:
    if not cells:
        return (before + after).encode() * rows
    separated = [part for column in cells for part in (",", column)]
    return bytes(contents(joined(before, *separated[1:], after)))


def csv_header(names: Sequence[str]) -> bytes:
    return (",".join(_csv_cell(name, True) for name in names) + "\n").encode()


def csv_row(texts: Sequence[str | None], types: Sequence[SqlType]) -> bytes:
    """As `csv_rows` writes it. For a few rows this is quicker."""
    null = '""' if len(texts) == 1 else ""
    cells = [
        null if text is None else _csv_cell(text, type.category not in _NEVER_FORMULAS)
        for text, type in zip(texts, types, strict=True)
    ]
    return (",".join(cells) + "\n").encode()


def csv_rows(columns: Sequence[pa.StringArray], types: Sequence[SqlType], rows: int) -> bytes:
    # Readers skip an empty line, and so would lose a row whose only cell is NULL.
    null = '""' if len(columns) == 1 else ""
    cells = [
        _csv_cells(texts, type.category not in _NEVER_FORMULAS).fill_null(null)
        for texts, type in zip(columns, types, strict=True)
    ]
    return lines("", cells, "\n", rows)


def _csv_cell(text: str, guarded: bool) -> str:
    if guarded and _is_formula(text) and not re.fullmatch(_NEGATIVE_NUMBER, text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text


def _csv_cells(texts: pa.StringArray, guarded: bool) -> pa.StringArray:
    if guarded and (formulas := pc.match_substring_regex(texts, _FORMULA)).true_count:
        formulas = pc.and_not(formulas, pc.match_substring_regex(texts, _NEGATIVE_NUMBER))
        texts = pc.if_else(formulas, joined("'", texts), texts)
    special = pc.match_substring_regex(texts, _NEEDS_QUOTES)
    if not special.true_count:
        return texts
    return pc.if_else(special, joined('"', pc.replace_substring(texts, '"', '""'), '"'), texts)
